/* A hash map with keys and values of fixed size. Keys are compared as bytes, so zero any
 * padding. Entries are dense and in insertion order, which keeps output deterministic.
 * Adding or removing an entry invalidates pointers into the map. */
#ifndef SR_BASE_MAP_H
#define SR_BASE_MAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct sr_map {
    size_t key_bytes;
    size_t value_bytes;
    size_t count;
    /* Private. */
    size_t slot_count;
    struct sr_map_slot *slots;
    unsigned char *entries;
};

/* An empty map, which holds no memory yet. */
#define SR_MAP(key_type, value_type) \
    ((struct sr_map){.key_bytes = sizeof(key_type), .value_bytes = sizeof(value_type)})

/* The key's value, or NULL. */
void *sr_map_find(const struct sr_map *map, const void *key);
/* The key's value, added as zeros if it was absent. NULL if memory ran out. */
void *sr_map_put(struct sr_map *map, const void *key);
/* For a loop over many keys: starts loading what two coming lookups will need. Pass each key as
 * `later` first, and as `soon` a few turns on. */
void sr_map_prefetch(const struct sr_map *map, const void *soon, const void *later);
/* The last entry takes the removed one's index, so remove while walking backwards. */
void sr_map_remove(struct sr_map *map, const void *key);
/* Differs between runs of the program, so that a file cannot be built to collide. */
uint32_t sr_map_hash(const struct sr_map *map, const void *key);
const void *sr_map_key_at(const struct sr_map *map, size_t index);
void *sr_map_value_at(const struct sr_map *map, size_t index);
size_t sr_map_index_of(const struct sr_map *map, const void *value);
/* Both leave an empty, usable map; clearing keeps its memory. */
void sr_map_clear(struct sr_map *map);
void sr_map_free(struct sr_map *map);

/* The same on every platform. */
uint64_t sr_hash_bytes(const void *bytes, size_t size);

#endif
