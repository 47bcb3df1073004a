#include "base/map.h"

#include <stdlib.h>
#include <string.h>

/* Open addressing with linear probing, at most half full. */
struct sr_map_slot {
    uint32_t hash;
    uint32_t entry; /* Index plus one; 0 is a free slot. */
};

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
    return hash ^ (hash >> 29);
}

static uint32_t load_word(const unsigned char *at)
{
    return at[0] | (uint32_t)at[1] << 8 | (uint32_t)at[2] << 16 | (uint32_t)at[3] << 24;
}

static inline uint64_t hash_from(uint64_t hash, const unsigned char *at, size_t size)
{
    for (; size >= 8; size -= 8, at += 8)
        hash = mix(hash, load_word(at) | (uint64_t)load_word(at + 4) << 32);
    for (; size >= 4; size -= 4, at += 4)
        hash = mix(hash, load_word(at));
    for (; size; size--, at++)
        hash = mix(hash, *at);
    return mix(hash, hash >> 32);
}

uint64_t sr_hash_bytes(const void *bytes, size_t size)
{
    return hash_from(size * 0xc2b2ae3d27d4eb4fU, bytes, size);
}

/* Seeded by an address, which is randomised. */
static inline uint32_t hash_key(const struct sr_map *map, const void *key)
{
    static const char seed = 0;
    const unsigned char *bytes = key;
    uint64_t word;

    if (map->key_bytes == 4)
        word = load_word(bytes);
    else if (map->key_bytes == 8)
        word = load_word(bytes) | (uint64_t)load_word(bytes + 4) << 32;
    else
        word = hash_from((uintptr_t)&seed, bytes, map->key_bytes);
    return (uint32_t)(mix(mix((uintptr_t)&seed, word), word >> 32) >> 32);
}

uint32_t sr_map_hash(const struct sr_map *map, const void *key)
{
    return hash_key(map, key);
}

static size_t aligned(size_t bytes)
{
    return (bytes + 7) & ~(size_t)7;
}

static size_t entry_bytes(const struct sr_map *map)
{
    return aligned(map->key_bytes) + aligned(map->value_bytes);
}

static unsigned char *entry_at(const struct sr_map *map, size_t index)
{
    return map->entries + index * entry_bytes(map);
}

const void *sr_map_key_at(const struct sr_map *map, size_t index)
{
    return entry_at(map, index);
}

void *sr_map_value_at(const struct sr_map *map, size_t index)
{
    return entry_at(map, index) + aligned(map->key_bytes);
}

size_t sr_map_index_of(const struct sr_map *map, const void *value)
{
    return (size_t)((const unsigned char *)value - map->entries) / entry_bytes(map);
}

static bool keys_equal(const void *a, const void *b, size_t bytes)
{
    /* Constant sizes compile to one comparison. */
    if (bytes == 4)
        return memcmp(a, b, 4) == 0;
    if (bytes == 8)
        return memcmp(a, b, 8) == 0;
    return memcmp(a, b, bytes) == 0;
}

/* The key's slot, or the free one where it belongs. */
static inline struct sr_map_slot *probe(const struct sr_map *map, const void *key, uint32_t hash)
{
    size_t mask = map->slot_count - 1;

    for (size_t at = hash & mask;; at = (at + 1) & mask) {
        struct sr_map_slot *slot = &map->slots[at];

        if (!slot->entry ||
            (slot->hash == hash && keys_equal(entry_at(map, slot->entry - 1), key, map->key_bytes)))
            return slot;
    }
}

static bool grow(struct sr_map *map)
{
    size_t slot_count = map->slot_count ? map->slot_count * 2 : 8;
    struct sr_map_slot *slots;
    unsigned char *entries;

    if (slot_count > UINT32_MAX / 2 || slot_count > SIZE_MAX / entry_bytes(map))
        return false;
    entries = realloc(map->entries, slot_count / 2 * entry_bytes(map));
    if (!entries)
        return false;
    map->entries = entries;
    slots = calloc(slot_count, sizeof(*slots));
    if (!slots)
        return false;
    for (size_t old = 0; old < map->slot_count; old++) {
        size_t at = map->slots[old].hash & (slot_count - 1);

        if (!map->slots[old].entry)
            continue;
        while (slots[at].entry)
            at = (at + 1) & (slot_count - 1);
        slots[at] = map->slots[old];
    }
    free(map->slots);
    map->slots = slots;
    map->slot_count = slot_count;
    return true;
}

void *sr_map_find(const struct sr_map *map, const void *key)
{
    const struct sr_map_slot *slot;

    if (!map->count)
        return NULL;
    slot = probe(map, key, hash_key(map, key));
    return slot->entry ? sr_map_value_at(map, slot->entry - 1) : NULL;
}

void *sr_map_put(struct sr_map *map, const void *key)
{
    uint32_t hash = hash_key(map, key);
    struct sr_map_slot *slot;

    if (!map->slot_count && !grow(map))
        return NULL;
    slot = probe(map, key, hash);
    if (slot->entry)
        return sr_map_value_at(map, slot->entry - 1);
    if (map->count == map->slot_count / 2) {
        if (!grow(map))
            return NULL;
        slot = probe(map, key, hash);
    }
    memset(entry_at(map, map->count), 0, entry_bytes(map));
    memcpy(entry_at(map, map->count), key, map->key_bytes);
    *slot = (struct sr_map_slot){.hash = hash, .entry = (uint32_t)++map->count};
    return sr_map_value_at(map, map->count - 1);
}

void sr_map_prefetch(const struct sr_map *map, const void *soon, const void *later)
{
    uint32_t entry;

    if (!map->count)
        return;
    __builtin_prefetch(&map->slots[hash_key(map, later) & (map->slot_count - 1)]);
    entry = map->slots[hash_key(map, soon) & (map->slot_count - 1)].entry;
    if (entry) {
        __builtin_prefetch(entry_at(map, entry - 1));
        __builtin_prefetch(entry_at(map, entry) - 1);
    }
}

/* Moves later slots of the same run back, so that no probe stops early at the hole. */
static void close_hole(struct sr_map *map, size_t hole)
{
    size_t mask = map->slot_count - 1;

    for (size_t at = (hole + 1) & mask; map->slots[at].entry; at = (at + 1) & mask) {
        if (((at - map->slots[at].hash) & mask) >= ((at - hole) & mask)) {
            map->slots[hole] = map->slots[at];
            hole = at;
        }
    }
    map->slots[hole].entry = 0;
}

void sr_map_remove(struct sr_map *map, const void *key)
{
    struct sr_map_slot *slot = map->count ? probe(map, key, hash_key(map, key)) : NULL;
    uint32_t entry = slot ? slot->entry : 0;
    const unsigned char *last;

    if (!entry)
        return;
    close_hole(map, (size_t)(slot - map->slots));
    last = entry_at(map, map->count - 1);
    if (entry != map->count) {
        probe(map, last, hash_key(map, last))->entry = entry;
        memcpy(entry_at(map, entry - 1), last, entry_bytes(map));
    }
    map->count--;
}

void sr_map_clear(struct sr_map *map)
{
    if (map->count)
        memset(map->slots, 0, map->slot_count * sizeof(*map->slots));
    map->count = 0;
}

void sr_map_free(struct sr_map *map)
{
    free(map->slots);
    free(map->entries);
    *map = (struct sr_map){.key_bytes = map->key_bytes, .value_bytes = map->value_bytes};
}
