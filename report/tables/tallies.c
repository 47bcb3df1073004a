#include "report/tables/tallies.h"

#include <assert.h>
#include <string.h>

#define MAX_HELD 16384
#define MAX_KEY_BYTES 96
#define SORTER_BYTES (2U << 20)

/* A part is stored as its key, its value and its histogram's cells. This finds it by key. */
struct place {
    uint64_t offset;
    uint64_t key_bytes; /* Because a sorter's comparison has no context. */
    unsigned char key[MAX_KEY_BYTES];
};

/* A part, and the first one with its key. */
struct member {
    uint64_t first_offset, offset;
};

static int compare_numbers(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int compare_places(const void *left, const void *right)
{
    const struct place *a = left, *b = right;
    int order = memcmp(a->key, b->key, (size_t)a->key_bytes);

    return order ? order : compare_numbers(a->offset, b->offset);
}

static int compare_members(const void *left, const void *right)
{
    const struct member *a = left, *b = right;
    int order = compare_numbers(a->first_offset, b->first_offset);

    return order ? order : compare_numbers(a->offset, b->offset);
}

static bool leads(const struct sr_tally *from, const struct sr_tally *into)
{
    return from->durations.count &&
           (sr_tally_would_lead(into, from->durations.max_ns) ||
            (from->durations.max_ns == into->durations.max_ns && from->max_file == into->max_file &&
             from->max_start_ns < into->max_start_ns));
}

static bool merge(const struct sr_tallies *tallies, struct sr_tally *into,
                  const struct sr_tally *from, struct sr_error *err)
{
    bool longest = leads(from, into);

    if (tallies->add_rest)
        tallies->add_rest(into, from, longest);
    sr_tally_add_untimed(into, from->untimed, from->untimed_ns);
    if (longest) {
        into->max_start_ns = from->max_start_ns;
        into->max_end_ns = from->max_end_ns;
        into->max_file = from->max_file;
    }
    return sr_histogram_merge(&into->durations, &from->durations) || sr_fail_memory(err);
}

static void clear_held(struct sr_tallies *tallies)
{
    for (size_t i = 0; i < tallies->map.count; i++)
        sr_histogram_free(&((struct sr_tally *)sr_map_value_at(&tallies->map, i))->durations);
    sr_map_clear(&tallies->map);
}

static bool spill(struct sr_tallies *tallies, struct sr_error *err)
{
    const struct sr_map *map = &tallies->map;

    assert(map->key_bytes <= MAX_KEY_BYTES);
    if (!tallies->places.compare)
        tallies->places = (struct sr_sorter){.record_bytes = offsetof(struct place, key) +
                                                             (map->key_bytes + 7) / 8 * 8,
                                             .max_bytes = SORTER_BYTES,
                                             .compare = compare_places};
    for (size_t i = 0; i < map->count; i++) {
        const struct sr_tally *tally = sr_map_value_at(map, i);
        struct place place = {.offset = tallies->parts.size, .key_bytes = map->key_bytes};

        memcpy(place.key, sr_map_key_at(map, i), map->key_bytes);
        sr_store_append(&tallies->parts, place.key, map->key_bytes);
        sr_store_append(&tallies->parts, tally, map->value_bytes);
        sr_histogram_save(&tally->durations, &tallies->parts);
        if (!sr_sorter_put(&tallies->places, &place, err))
            return false;
    }
    clear_held(tallies);
    return sr_store_check(&tallies->parts, err);
}

void *sr_tallies_put(struct sr_tallies *tallies, const void *key)
{
    void *value;

    if (tallies->error.kind || (tallies->map.count == MAX_HELD && !spill(tallies, &tallies->error)))
        return NULL;
    value = sr_map_put(&tallies->map, key);
    if (!value)
        sr_error_set(&tallies->error, SR_NO_MEMORY, "out of memory");
    return value;
}

bool sr_tallies_add(struct sr_tallies *tallies, const void *key, const void *value,
                    struct sr_error *err)
{
    void *part = sr_tallies_put(tallies, key);

    if (!part)
        *err = tallies->error;
    return part && merge(tallies, part, value, err);
}

struct drain {
    struct sr_tallies *tallies;
    sr_totals_visitor *visit;
    void *context;
    struct sr_sorter members;
    bool begun;
    struct place first; /* Of the key at hand. */
    struct sr_tally *sum, *part;
};

static bool list_member(void *context, const void *record, struct sr_error *err)
{
    struct drain *drain = context;
    const struct place *place = record;

    if (!drain->begun || memcmp(place->key, drain->first.key, (size_t)place->key_bytes) != 0)
        memcpy(&drain->first, place, drain->tallies->places.record_bytes);
    drain->begun = true;
    return sr_sorter_put(&drain->members, &(struct member){drain->first.offset, place->offset},
                         err);
}

static bool finish_key(struct drain *drain, struct sr_error *err)
{
    bool visited = !drain->begun || drain->visit(drain->context, drain->first.key, drain->sum, err);

    sr_histogram_free(&drain->sum->durations);
    memset(drain->sum, 0, drain->tallies->map.value_bytes);
    return visited;
}

static bool add_member(void *context, const void *record, struct sr_error *err)
{
    struct drain *drain = context;
    const struct member *member = record;
    const struct sr_map *map = &drain->tallies->map;
    struct sr_store *parts = &drain->tallies->parts;
    uint64_t value_offset = member->offset + map->key_bytes;
    bool added;

    if (member->offset == member->first_offset && !finish_key(drain, err))
        return false;
    drain->begun = true;
    sr_store_read(parts, member->offset, drain->first.key, map->key_bytes);
    sr_store_read(parts, value_offset, drain->part, map->value_bytes);
    added =
        sr_histogram_load(&drain->part->durations, parts, value_offset + map->value_bytes, err) &&
        merge(drain->tallies, drain->sum, drain->part, err);
    sr_histogram_free(&drain->part->durations);
    return added;
}

static bool drain_parts(struct drain *drain, struct sr_error *err)
{
    struct sr_tallies *tallies = drain->tallies;
    bool done = sr_sorter_visit(&tallies->places, list_member, drain, err);

    sr_map_free(&tallies->map);
    sr_sorter_free(&tallies->places);
    drain->begun = false;
    drain->sum = calloc(1, tallies->map.value_bytes);
    drain->part = calloc(1, tallies->map.value_bytes);
    done = done && ((drain->sum && drain->part) || sr_fail_memory(err)) &&
           sr_sorter_visit(&drain->members, add_member, drain, err) && finish_key(drain, err);
    if (drain->sum)
        sr_histogram_free(&drain->sum->durations);
    free(drain->sum);
    free(drain->part);
    sr_sorter_free(&drain->members);
    return done;
}

bool sr_tallies_drain(struct sr_tallies *tallies, sr_totals_visitor *visit, void *context,
                      struct sr_error *err)
{
    const struct sr_map *map = &tallies->map;
    struct drain drain = {tallies, visit, context,
                          .members = {.record_bytes = sizeof(struct member),
                                      .max_bytes = SORTER_BYTES,
                                      .compare = compare_members}};
    bool done = !tallies->error.kind;

    if (!done)
        *err = tallies->error;
    else if (tallies->parts.size)
        done = spill(tallies, err) && drain_parts(&drain, err);
    for (size_t i = 0; done && i < map->count; i++)
        done = visit(context, sr_map_key_at(map, i), sr_map_value_at(map, i), err);
    sr_tallies_free(tallies);
    return done;
}

void sr_tallies_free(struct sr_tallies *tallies)
{
    clear_held(tallies);
    sr_map_free(&tallies->map);
    sr_store_free(&tallies->parts);
    sr_sorter_free(&tallies->places);
    tallies->error.kind = 0;
}
