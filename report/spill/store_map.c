#include "report/spill/store_map.h"

#include "base/map.h"

#define FIRST_SLOTS 256

struct slot {
    uint64_t key, value;
};

/* The place of the key's slot, or of the free one where it belongs. Slots are in the order of their
 * hashes, so that growing reads and writes the stores in order. */
static uint64_t probe(struct sr_store_map *map, uint64_t key, struct slot *slot)
{
    uint64_t at = sr_map_hash(&SR_MAP(uint64_t, uint64_t), &key) * map->slot_count >> 32;

    while (sr_store_read(&map->slots, at * sizeof(*slot), slot, sizeof(*slot)) && slot->value &&
           slot->key != key)
        at = (at + 1) % map->slot_count;
    return at * sizeof(*slot);
}

uint64_t sr_store_map_get(struct sr_store_map *map, uint64_t key)
{
    struct slot slot = {0};

    if (map->count)
        probe(map, key, &slot);
    return slot.value;
}

static bool put(struct sr_store_map *map, struct slot slot)
{
    struct slot old;
    uint64_t offset = probe(map, slot.key, &old);

    map->count += !old.value;
    return sr_store_write(&map->slots, offset, &slot, sizeof(slot));
}

static void grow(struct sr_store_map *map)
{
    struct sr_store_map old = *map;
    struct slot slot;

    *map = (struct sr_store_map){.slot_count = old.slot_count ? 2 * old.slot_count : FIRST_SLOTS};
    for (uint64_t i = 0; i < old.slot_count; i++)
        if (sr_store_read(&old.slots, i * sizeof(slot), &slot, sizeof(slot)) && slot.value)
            put(map, slot);
    if (old.slots.error.kind)
        map->slots.error = old.slots.error;
    sr_store_free(&old.slots);
}

bool sr_store_map_set(struct sr_store_map *map, uint64_t key, uint64_t value)
{
    if (map->count == map->slot_count / 2)
        grow(map);
    return put(map, (struct slot){key, value});
}
