#include "report/page/series.h"

#include "report/replay/histogram.h"

#include <string.h>

/* Roughly what a record takes in the page, with its part of a subject. */
#define RECORD_BYTES 24
#define LEAST_RECORDS 256
#define ONE_SLOT 63
#define SAMPLED_RECORDS 255
/* A new key gets in once so many times the floor has been turned away. */
#define ADMISSION_RATIO 16

void sr_series_start(struct sr_series *series, uint64_t most_bytes)
{
    size_t most = (size_t)SR_MAX(most_bytes / RECORD_BYTES, LEAST_RECORDS);

    for (size_t i = 0; i < SR_COUNT(series->parts); i++) {
        series->parts[i].records = SR_MAP(struct sr_series_key, struct sr_series_record);
        series->parts[i].most_records = i ? most / 3 : most;
        series->parts[i].slot_shift = series->is_timeless ? ONE_SLOT : 0;
    }
}

void sr_series_free(struct sr_series *series)
{
    for (size_t i = 0; i < SR_COUNT(series->parts); i++)
        sr_map_free(&series->parts[i].records);
}

static void widen(struct sr_window *window, struct sr_window more)
{
    window->from_ns = SR_MIN(window->from_ns, more.from_ns);
    window->to_ns = SR_MAX(window->to_ns, more.to_ns);
}

static inline void merge_longest(struct sr_series_record *sum, const struct sr_series_case *other)
{
    struct sr_series_case *longest = &sum->longest;

    for (size_t i = 0; i < SR_COUNT(longest->extras); i++)
        longest->extras[i] = sr_add_ns(longest->extras[i], other->extras[i]);
    if (other->ns <= longest->ns) {
        widen(&sum->others, other->span);
        return;
    }
    widen(&sum->others, longest->span);
    longest->span = other->span;
    longest->ns = other->ns;
    longest->cpu = other->cpu;
}

static void merge(struct sr_series_record *sum, const struct sr_series_record *more)
{
    if (!sum->count) {
        *sum = *more;
        return;
    }
    sum->count += more->count;
    sum->total_ns = sr_add_ns(sum->total_ns, more->total_ns);
    widen(&sum->others, more->others);
    merge_longest(sum, &more->longest);
}

static void fold_key(const struct sr_series *series, struct sr_series_key *key)
{
    if (series->keeps_threads ? key->subject[1] == SR_FOLDED : key->thread != SR_FOLDED) {
        key->thread = SR_FOLDED;
        return;
    }
    for (size_t i = 1; i < SR_SUBJECT_WORDS; i++)
        key->subject[i] = SR_FOLDED;
}

/* Widens the slots to `slot_shift`, and folds the records that have no more than `floor_ns`. */
static bool rebuild(const struct sr_series *series, struct sr_series_part *part,
                    unsigned slot_shift, int64_t floor_ns)
{
    size_t count = part->records.count;
    bool ok = true;

    /* In place: clearing leaves the entries, and a put overwrites only one that has been read. */
    sr_map_clear(&part->records);
    for (size_t i = 0; ok && i < count; i++) {
        struct sr_series_key key = *(const struct sr_series_key *)sr_map_key_at(&part->records, i);
        struct sr_series_record record =
            *(const struct sr_series_record *)sr_map_value_at(&part->records, i);
        struct sr_series_record *sum;

        key.slot >>= slot_shift - part->slot_shift;
        if (record.total_ns <= floor_ns)
            fold_key(series, &key);
        sum = sr_map_put(&part->records, &key);
        if (sum)
            merge(sum, &record);
        ok = sum != NULL;
    }
    memset(part->recent, 0, sizeof(part->recent));
    part->slot_shift = slot_shift;
    return ok;
}

static int compare_times(const void *a, const void *b)
{
    int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;

    return (left > right) - (left < right);
}

/* The median of a sample is near enough. */
static bool fold_lesser_half(const struct sr_series *series, struct sr_series_part *part)
{
    int64_t totals[SAMPLED_RECORDS];

    for (size_t i = 0; i < SAMPLED_RECORDS; i++) {
        const struct sr_series_record *record =
            sr_map_value_at(&part->records, i * part->records.count / SAMPLED_RECORDS);

        totals[i] = record->total_ns;
    }
    qsort(totals, SAMPLED_RECORDS, sizeof(*totals), compare_times);
    part->floor_ns = totals[SAMPLED_RECORDS / 2];
    return rebuild(series, part, ONE_SLOT, part->floor_ns);
}

static unsigned bits_of(uint64_t number)
{
    return 64 - (unsigned)__builtin_clzll(number | 1);
}

/* Leaves room for the rest of the window to be like its start, so as not to come here often. */
static bool make_room(const struct sr_series *series, struct sr_series_part *part)
{
    uint64_t elapsed_ns = part->elapsed_ns;
    uint64_t parts = (uint64_t)sr_window_ns(series->window) / (elapsed_ns + 1);
    size_t target = part->most_records / (part == series->parts ? SR_MIN(SR_MAX(parts, 2), 8) : 2);
    bool ok = true;

    while (ok && part->records.count > target && elapsed_ns >> part->slot_shift) {
        unsigned step = bits_of((part->records.count - 1) / target);

        if (!part->slot_shift)
            step = bits_of(elapsed_ns / target);
        ok = rebuild(series, part, SR_MIN(part->slot_shift + step, ONE_SLOT), -1);
    }
    while (ok && part->records.count > part->most_records / 4 * 3)
        ok = fold_lesser_half(series, part);
    return ok;
}

/* Once records have been folded, a new key would soon be too. It gets in by chance, in proportion
 * to its time, so that what turns frequent late in the trace is still seen. */
static struct sr_series_record *put_unless_slight(const struct sr_series *series,
                                                  struct sr_series_part *part,
                                                  struct sr_series_key key, int64_t ns)
{
    struct sr_series_record *record;

    part->unadmitted_ns = sr_add_ns(part->unadmitted_ns, ns);
    if (ns > part->floor_ns || part->unadmitted_ns / ADMISSION_RATIO > part->floor_ns) {
        part->unadmitted_ns = 0;
        return sr_map_put(&part->records, &key);
    }
    fold_key(series, &key);
    if ((record = sr_map_find(&part->records, &key)) ||
        part->records.count < part->most_records / 8 * 7)
        return record ? record : sr_map_put(&part->records, &key);
    fold_key(series, &key);
    return sr_map_put(&part->records, &key);
}

/* Most cases are of a key that has just been seen, and then need no search. */
static inline struct sr_recent_record *recent_of(struct sr_series_part *part,
                                                 const struct sr_series_key *key)
{
    uint32_t mixed = key->thread * 0x9e3779b1U + key->subject[0] * 0x85ebca6bU +
                     key->subject[1] * 0xc2b2ae35U + key->subject[2] * 0x27d4eb2fU;

    return &part->recent[(mixed >> 16) % SR_RECENT_RECORDS];
}

static bool add_slowly(struct sr_series *series, struct sr_series_part *part,
                       struct sr_series_key key, const struct sr_series_record *one,
                       uint64_t elapsed_ns)
{
    size_t count = part->records.count;
    struct sr_series_record *record =
        part->floor_ns ? sr_map_find(&part->records, &key) : sr_map_put(&part->records, &key);
    bool is_own = record != NULL;

    if (!record && part->floor_ns)
        record = put_unless_slight(series, part, key, one->total_ns);
    if (!record)
        return false;
    merge(record, one);
    part->elapsed_ns = SR_MAX(part->elapsed_ns, elapsed_ns);
    if (is_own)
        *recent_of(part, &key) =
            (struct sr_recent_record){key, sr_map_index_of(&part->records, record) + 1};
    return part->records.count == count || part->records.count < part->most_records ||
           make_room(series, part);
}

bool sr_series_add(struct sr_series *series, const struct sr_series_key *key,
                   const struct sr_series_case *one, bool is_near_finding)
{
    struct sr_series_part *part = &series->parts[is_near_finding];
    uint64_t elapsed_ns = (uint64_t)SR_MAX(one->span.to_ns - series->window.from_ns, 0);
    uint64_t slot = elapsed_ns >> part->slot_shift;
    const struct sr_recent_record *recent = recent_of(part, key);
    uint32_t differences = recent->key.thread ^ key->thread;
    struct sr_series_key whole;

    for (size_t i = 0; i < SR_SUBJECT_WORDS; i++)
        differences |= recent->key.subject[i] ^ key->subject[i];
    if (!differences && recent->key.slot == slot && recent->number) {
        struct sr_series_record *sum = sr_map_value_at(&part->records, recent->number - 1);

        sum->count++;
        sum->total_ns = sr_add_ns(sum->total_ns, one->ns);
        merge_longest(sum, one);
        return true;
    }
    whole = *key;
    whole.slot = slot;
    return add_slowly(series, part, whole,
                      &(struct sr_series_record){1, one->ns, *one, {INT64_MAX, INT64_MIN}},
                      elapsed_ns);
}

size_t sr_series_count(const struct sr_series *series)
{
    return series->parts[0].records.count + series->parts[1].records.count;
}

const struct sr_series_key *sr_series_key_at(const struct sr_series *series, size_t index)
{
    size_t first = series->parts[0].records.count;

    return sr_map_key_at(&series->parts[index >= first].records,
                         index >= first ? index - first : index);
}

const struct sr_series_record *sr_series_record_at(const struct sr_series *series, size_t index)
{
    size_t first = series->parts[0].records.count;

    return sr_map_value_at(&series->parts[index >= first].records,
                           index >= first ? index - first : index);
}

/* web/series.js reads this. A folded thread is 0, and none is 1. */
static void write_record(const struct sr_series *series, struct sr_page_data *data, size_t index,
                         int64_t *last_ns)
{
    const struct sr_series_record *record = sr_series_record_at(series, index);
    struct sr_window span = record->longest.span;

    sr_data_number(data, (uint32_t)(sr_series_key_at(series, index)->thread + 2));
    sr_data_signed(data, span.from_ns - *last_ns);
    sr_data_signed(data, sr_window_ns(span));
    sr_data_signed(data, sr_window_ns(span) - record->longest.ns);
    sr_data_number(data, (uint32_t)(record->longest.cpu + 1));
    sr_data_number(data, record->count - 1);
    if (record->count > 1) {
        sr_data_signed(data, record->total_ns - record->longest.ns);
        sr_data_signed(data, record->others.from_ns - span.from_ns);
        sr_data_signed(data, sr_window_ns(record->others));
    }
    for (size_t i = 0; series->has_extras && i < SR_COUNT(record->longest.extras); i++)
        sr_data_signed(data, record->longest.extras[i]);
    *last_ns = span.from_ns;
}

void sr_series_write(const struct sr_series *series, struct sr_page_data *data, const char *name,
                     const char *keys, sr_subject_writer *write_subject, void *context)
{
    struct sr_map numbers = SR_MAP(uint32_t[SR_SUBJECT_WORDS], uint32_t);
    int64_t last_ns = data->origin_ns;

    sr_json_object(&data->json, name);
    sr_json_bool(&data->json, "has_extras", series->has_extras);
    sr_json_uint(&data->json, "far_count", series->parts[0].records.count);
    sr_json_bool(&data->json, "has_near", series->parts[1].records.count != 0);
    sr_data_table(data, "subjects", keys);
    for (size_t i = 0; i < sr_series_count(series); i++) {
        const uint32_t *subject = sr_series_key_at(series, i)->subject;
        uint32_t *number = sr_map_put(&numbers, subject);

        data->out_of_memory |= !number;
        if (number && !*number) {
            *number = (uint32_t)numbers.count;
            sr_json_array(&data->json, NULL);
            write_subject(context, subject);
            sr_json_end(&data->json);
        }
        sr_data_number(data, number ? *number - 1 : 0);
        write_record(series, data, i, &last_ns);
    }
    sr_json_end(&data->json);
    sr_data_end_numbers(data, "records");
    sr_json_end(&data->json);
    sr_map_free(&numbers);
}
