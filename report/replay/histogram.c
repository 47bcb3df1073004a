#include "report/replay/histogram.h"

#include "base/array.h"

#define MAX_EXACT_VALUES 128U
#define STEP_BITS 5 /* Each power of two has 32 buckets. */
#define STEPS (1U << STEP_BITS)

static unsigned bucket_of(uint64_t ns)
{
    unsigned shift = 63 - STEP_BITS - (unsigned)__builtin_clzll(ns | STEPS);

    return shift * STEPS + (unsigned)(ns >> shift);
}

/* A coarse histogram's bucket is several of the usual ones. */
static unsigned own_bucket_of(const struct sr_histogram *histogram, uint64_t ns)
{
    return bucket_of(ns) >> histogram->coarseness;
}

static int64_t middle_of(const struct sr_histogram *histogram, unsigned own_bucket)
{
    unsigned bucket = own_bucket << histogram->coarseness;
    unsigned shift = bucket < STEPS ? 0 : bucket / STEPS - 1;
    uint64_t width = UINT64_C(1) << (shift + histogram->coarseness);

    return (int64_t)(((uint64_t)(bucket - shift * STEPS) << shift) + width / 2);
}

static uint64_t count_at(const struct sr_histogram *histogram, unsigned index)
{
    return histogram->wide ? ((const uint64_t *)histogram->cells)[index]
                           : ((const uint16_t *)histogram->cells)[index];
}

static void set_count(struct sr_histogram *histogram, unsigned index, uint64_t count)
{
    if (histogram->wide)
        ((uint64_t *)histogram->cells)[index] = count;
    else
        ((uint16_t *)histogram->cells)[index] = (uint16_t)count;
}

/* Grows by whole powers of two, until `bucket` is covered. */
static bool reshape(struct sr_histogram *histogram, unsigned bucket, bool wide)
{
    struct sr_histogram old = *histogram;
    unsigned steps = STEPS >> old.coarseness, first = bucket / steps * steps, end = first + steps;
    void *cells;

    if (old.bucket_count) {
        first = SR_MIN(first, old.first_bucket);
        end = SR_MAX(end, (unsigned)old.first_bucket + old.bucket_count);
    }
    cells = calloc(end - first, wide ? sizeof(uint64_t) : sizeof(uint16_t));
    if (!cells)
        return false;
    histogram->cells = cells;
    histogram->first_bucket = (uint16_t)first;
    histogram->bucket_count = (uint16_t)(end - first);
    histogram->wide = wide;
    for (unsigned i = 0; old.cells && i < old.bucket_count; i++)
        set_count(histogram, old.first_bucket - first + i, count_at(&old, i));
    free(old.cells);
    return true;
}

static bool add_to_bucket(struct sr_histogram *histogram, unsigned bucket, uint64_t count)
{
    if ((!histogram->cells || bucket - histogram->first_bucket >= histogram->bucket_count) &&
        !reshape(histogram, bucket, histogram->wide))
        return false;
    count += count_at(histogram, bucket - histogram->first_bucket);
    if (count > UINT16_MAX && !histogram->wide && !reshape(histogram, bucket, true))
        return false;
    set_count(histogram, bucket - histogram->first_bucket, count);
    return true;
}

static bool turn_to_buckets(struct sr_histogram *histogram)
{
    int64_t *values = histogram->cells;
    bool added;

    histogram->cells = NULL;
    added = !histogram->count ||
            (reshape(histogram, own_bucket_of(histogram, (uint64_t)histogram->min_ns), false) &&
             reshape(histogram, own_bucket_of(histogram, (uint64_t)histogram->max_ns), false));
    for (uint64_t i = 0; added && i < histogram->count; i++)
        added = add_to_bucket(histogram, own_bucket_of(histogram, (uint64_t)values[i]), 1);
    free(values);
    return added;
}

/* In room that doubles. */
static bool add_exactly(struct sr_histogram *histogram, int64_t ns)
{
    size_t index = (size_t)histogram->count;
    int64_t *values = histogram->cells;

    if (!(index & (index - 1)))
        values = realloc(values, SR_MAX(2 * index, 1) * sizeof(*values));
    if (!values)
        return false;
    values[index] = ns;
    histogram->cells = values;
    return true;
}

static void add_totals(struct sr_histogram *histogram, uint64_t count, int64_t total_ns,
                       int64_t min_ns, int64_t max_ns)
{
    if (min_ns < histogram->min_ns || !histogram->count)
        histogram->min_ns = min_ns;
    if (max_ns > histogram->max_ns)
        histogram->max_ns = max_ns;
    histogram->total_ns = sr_add_ns(histogram->total_ns, total_ns);
    histogram->count += count;
}

/* Out of line, so that the usual case saves no registers. */
__attribute__((noinline)) static bool add_slowly(struct sr_histogram *histogram, int64_t ns)
{
    if (!histogram->bucket_count && histogram->count < MAX_EXACT_VALUES >> histogram->coarseness) {
        if (!add_exactly(histogram, ns))
            return false;
    } else if ((!histogram->bucket_count && !turn_to_buckets(histogram)) ||
               !add_to_bucket(histogram, own_bucket_of(histogram, (uint64_t)ns), 1)) {
        return false;
    }
    add_totals(histogram, 1, ns, ns, ns);
    return true;
}

bool sr_histogram_add(struct sr_histogram *histogram, int64_t ns)
{
    unsigned index = own_bucket_of(histogram, (uint64_t)ns) - histogram->first_bucket;

    if (index >= histogram->bucket_count ||
        (!histogram->wide && count_at(histogram, index) == UINT16_MAX))
        return add_slowly(histogram, ns);
    set_count(histogram, index, count_at(histogram, index) + 1);
    add_totals(histogram, 1, ns, ns, ns);
    return true;
}

void sr_histogram_prefetch(const struct sr_histogram *histogram, int64_t ns)
{
    unsigned index = own_bucket_of(histogram, (uint64_t)ns) - histogram->first_bucket;

    if (index < histogram->bucket_count && !histogram->wide)
        __builtin_prefetch((const uint16_t *)histogram->cells + index);
    else if (!histogram->bucket_count && histogram->count)
        __builtin_prefetch((const int64_t *)histogram->cells + histogram->count);
}

bool sr_histogram_merge(struct sr_histogram *into, const struct sr_histogram *from)
{
    if (!from->bucket_count) {
        for (uint64_t i = 0; i < from->count; i++)
            if (!sr_histogram_add(into, ((const int64_t *)from->cells)[i]))
                return false;
        return true;
    }
    if (!into->bucket_count && !turn_to_buckets(into))
        return false;
    for (unsigned i = 0; i < from->bucket_count; i++)
        if (!add_to_bucket(into, from->first_bucket + i, count_at(from, i)))
            return false;
    add_totals(into, from->count, from->total_ns, from->min_ns, from->max_ns);
    return true;
}

void sr_histogram_free(struct sr_histogram *histogram)
{
    free(histogram->cells);
    *histogram = (struct sr_histogram){0};
}

static size_t used_bytes(const struct sr_histogram *histogram)
{
    if (!histogram->bucket_count)
        return (size_t)histogram->count * sizeof(int64_t);
    return histogram->bucket_count * (histogram->wide ? sizeof(uint64_t) : sizeof(uint16_t));
}

void sr_histogram_save(const struct sr_histogram *histogram, struct sr_store *store)
{
    sr_store_append(store, histogram->cells, used_bytes(histogram));
}

bool sr_histogram_load(struct sr_histogram *copy, struct sr_store *store, uint64_t offset,
                       struct sr_error *err)
{
    size_t bytes = used_bytes(copy);

    /* Values expect room up to the next power of two. */
    copy->cells = bytes ? malloc(copy->bucket_count ? bytes : 2 * bytes) : NULL;
    if (bytes && !copy->cells)
        return sr_fail_memory(err);
    if (bytes)
        sr_store_read(store, offset, copy->cells, bytes);
    return sr_store_check(store, err);
}

/* The values' order is no part of the histogram's meaning. Most histograms turn to buckets before
 * anyone asks, and the rest are nearly sorted from the time before. */
static const int64_t *sorted_values(const struct sr_histogram *histogram)
{
    int64_t *values = histogram->cells;

    for (size_t next = 1; next < histogram->count; next++) {
        int64_t ns = values[next];
        size_t index = next;

        for (; index && values[index - 1] > ns; index--)
            values[index] = values[index - 1];
        values[index] = ns;
    }
    return values;
}

int64_t sr_histogram_percentile(const struct sr_histogram *histogram, unsigned per_mille)
{
    uint64_t rank = SR_MAX((histogram->count * per_mille + 999) / 1000, 1), seen = 0;
    unsigned index = 0;

    if (rank >= histogram->count)
        return histogram->max_ns;
    if (!histogram->bucket_count)
        return sorted_values(histogram)[rank - 1];
    while ((seen += count_at(histogram, index)) < rank)
        index++;
    return SR_MAX(SR_MIN(middle_of(histogram, histogram->first_bucket + index), histogram->max_ns),
                  histogram->min_ns);
}

uint64_t sr_histogram_count_below(const struct sr_histogram *histogram, unsigned power)
{
    uint64_t count = 0;

    if (power >= 63)
        return histogram->count;
    for (uint64_t i = 0; !histogram->bucket_count && i < histogram->count; i++)
        count += ((const int64_t *)histogram->cells)[i] < INT64_C(1) << power;
    for (unsigned i = 0; i < histogram->bucket_count; i++)
        if (histogram->first_bucket + i < own_bucket_of(histogram, UINT64_C(1) << power))
            count += count_at(histogram, i);
    return count;
}
