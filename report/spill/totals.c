#include "report/spill/totals.h"

#include "base/units.h"
#include "report/spill/sorter.h"

#include <string.h>

#define MAP_BYTES_PER_ENTRY 16
#define HASH_BITS 24
#define SERIAL_MASK (UINT64_MAX >> HASH_BITS)
#define DIGIT_BITS 8

/* A record is a tag, the key and the figures. The tag has some of the key's hash, by which runs are
 * sorted first, above the serial number of the entry. */
static size_t padded(size_t bytes)
{
    return (bytes + 7) & ~(size_t)7;
}

static size_t figures_offset(const struct sr_map *map)
{
    return sizeof(uint64_t) + padded(map->key_bytes);
}

static size_t record_bytes(const struct sr_map *map)
{
    return figures_offset(map) + padded(map->value_bytes);
}

static uint64_t tag_of(const void *record)
{
    return *(const uint64_t *)record;
}

static const void *key_of(const void *record)
{
    return (const uint64_t *)record + 1;
}

static int compare_keys(const struct sr_map *map, uint64_t tag_a, const void *a, uint64_t tag_b,
                        const void *b)
{
    if ((tag_a ^ tag_b) & ~SERIAL_MASK)
        return tag_a < tag_b ? -1 : 1;
    return memcmp(a, b, map->key_bytes);
}

static int compare_records(const void *context, const void *a, const void *b)
{
    const struct sr_totals *totals = context;

    return compare_keys(&totals->map, tag_of(a), key_of(a), tag_of(b), key_of(b));
}

static void combine_records(const void *context, void *into, const void *from)
{
    const struct sr_totals *totals = context;
    size_t offset = figures_offset(&totals->map);

    totals->add((char *)into + offset, (const char *)from + offset);
}

/* One pass of a radix sort. */
static void sort_by_digit(const uint64_t *from, uint64_t *to, size_t count, unsigned shift)
{
    size_t starts[1 << DIGIT_BITS] = {0}, start = 0;

    for (size_t i = 0; i < count; i++)
        starts[(from[i] >> shift) % SR_COUNT(starts)]++;
    for (size_t digit = 0; digit < SR_COUNT(starts); digit++) {
        start += starts[digit];
        starts[digit] = start - starts[digit];
    }
    for (size_t i = 0; i < count; i++)
        to[starts[(from[i] >> shift) % SR_COUNT(starts)]++] = from[i];
}

static const void *key_for(const struct sr_map *map, uint64_t tag)
{
    return sr_map_key_at(map, (size_t)(tag & SERIAL_MASK));
}

static void sort_equal_hashes(const struct sr_map *map, uint64_t *tags)
{
    for (size_t i = 1; i < map->count; i++) {
        uint64_t tag = tags[i];
        size_t at = i;

        for (; at && compare_keys(map, tags[at - 1], key_for(map, tags[at - 1]), tag,
                                  key_for(map, tag)) > 0;
             at--)
            tags[at] = tags[at - 1];
        tags[at] = tag;
    }
}

/* Returns the entries' tags in order, with indexes for serial numbers. They lie in `room`, which
 * must hold twice as many. */
static const uint64_t *sort_entries(const struct sr_map *map, uint64_t *room)
{
    uint64_t *tags = room, *spare = room + map->count;

    for (size_t i = 0; i < map->count; i++)
        tags[i] = ((uint64_t)sr_map_hash(map, sr_map_key_at(map, i)) << 32 & ~SERIAL_MASK) | i;
    for (unsigned shift = 64 - HASH_BITS; shift < 64; shift += DIGIT_BITS) {
        uint64_t *sorted = spare;

        sort_by_digit(tags, sorted, map->count, shift);
        spare = tags;
        tags = sorted;
    }
    sort_equal_hashes(map, tags);
    return tags;
}

static bool put_entries(struct sr_totals *totals, const uint64_t *tags, uint64_t *record,
                        struct sr_error *err)
{
    const struct sr_map *map = &totals->map;

    for (size_t i = 0; i < map->count; i++) {
        size_t index = (size_t)(tags[i] & SERIAL_MASK);

        __builtin_prefetch(key_for(map, tags[SR_MIN(i + 16, map->count - 1)]));
        record[0] = tags[i] + totals->spilled;
        memcpy(record + 1, sr_map_key_at(map, index), map->key_bytes);
        memcpy((char *)record + figures_offset(map), sr_map_value_at(map, index), map->value_bytes);
        if (!sr_runs_put(&totals->runs, record, err))
            return false;
    }
    return sr_runs_end_batch(&totals->runs, err);
}

static bool spill(struct sr_totals *totals, struct sr_error *err)
{
    struct sr_map *map = &totals->map;
    uint64_t *room = calloc(2 * map->count + record_bytes(map) / sizeof(*room), sizeof(*room));
    bool done;

    if (!room)
        return sr_fail_memory(err);
    totals->runs.rules =
        (struct sr_run_rules){record_bytes(map), compare_records, combine_records, totals};
    done = put_entries(totals, sort_entries(map, room), room + 2 * map->count, err);
    free(room);
    totals->spilled += map->count;
    sr_map_clear(map);
    return done;
}

/* A power of two, as a map's room is. */
static size_t entries_within(const struct sr_map *map, size_t max_bytes)
{
    size_t entry_bytes = map->key_bytes + map->value_bytes + MAP_BYTES_PER_ENTRY, entries = 1;

    while (2 * entries * entry_bytes <= max_bytes)
        entries *= 2;
    return entries;
}

static bool make_room(struct sr_totals *totals)
{
    totals->max_entries = entries_within(&totals->map, totals->max_bytes);
    if (totals->map.count < totals->max_entries)
        return true;
    if (totals->spilled || sr_runs_are_possible())
        return spill(totals, &totals->error);
    totals->max_entries = SIZE_MAX;
    return true;
}

void sr_totals_add_ns(void *total_ns, const void *more_ns)
{
    *(int64_t *)total_ns = sr_add_ns(*(int64_t *)total_ns, *(const int64_t *)more_ns);
}

void *sr_totals_put(struct sr_totals *totals, const void *key)
{
    void *figures;

    if (totals->error.kind || (totals->map.count == totals->max_entries && !make_room(totals)))
        return NULL;
    figures = sr_map_put(&totals->map, key);
    if (!figures)
        sr_error_set(&totals->error, SR_NO_MEMORY, "out of memory");
    return figures;
}

bool sr_totals_add(struct sr_totals *totals, const void *key, const void *figures,
                   struct sr_error *err)
{
    void *part = sr_totals_put(totals, key);

    if (part)
        totals->add(part, figures);
    else
        *err = totals->error;
    return part != NULL;
}

struct visit {
    sr_totals_visitor *visit;
    void *context;
    size_t figures_offset;
};

static int compare_serials(const void *a, const void *b)
{
    uint64_t left = tag_of(a) & SERIAL_MASK, right = tag_of(b) & SERIAL_MASK;

    return (left > right) - (left < right);
}

static bool put_in_sorter(void *sorter, const void *record, struct sr_error *err)
{
    return sr_sorter_put(sorter, record, err);
}

static bool visit_record(void *context, const void *record, struct sr_error *err)
{
    const struct visit *visit = context;

    return visit->visit(visit->context, key_of(record),
                        (const char *)record + visit->figures_offset, err);
}

/* Puts whole totals back in the order of their serial numbers. */
static bool drain_runs(struct sr_totals *totals, sr_totals_visitor *visit, void *context,
                       struct sr_error *err)
{
    size_t size = record_bytes(&totals->map);
    struct sr_sorter sorter = {
        .record_bytes = size, .max_bytes = totals->max_entries * size, .compare = compare_serials};
    struct visit each = {visit, context, figures_offset(&totals->map)};
    bool done = spill(totals, err);

    sr_map_free(&totals->map);
    done = done && sr_runs_visit(&totals->runs, UINT64_MAX, put_in_sorter, &sorter, err);
    sr_runs_free(&totals->runs);
    done = done && sr_sorter_visit(&sorter, visit_record, &each, err);
    sr_sorter_free(&sorter);
    return done;
}

bool sr_totals_drain(struct sr_totals *totals, sr_totals_visitor *visit, void *context,
                     struct sr_error *err)
{
    const struct sr_map *map = &totals->map;
    bool done = !totals->error.kind;

    if (!done)
        *err = totals->error;
    else if (totals->spilled)
        done = drain_runs(totals, visit, context, err);
    for (size_t i = 0; done && i < map->count; i++)
        done = visit(context, sr_map_key_at(map, i), sr_map_value_at(map, i), err);
    sr_totals_free(totals);
    return done;
}

void sr_totals_free(struct sr_totals *totals)
{
    sr_map_free(&totals->map);
    sr_runs_free(&totals->runs);
    totals->spilled = totals->max_entries = 0;
    totals->error.kind = 0;
}
