/* A set of 32-bit numbers, which takes half a byte for each where they are dense. */
#ifndef SR_BASE_SPARSE_SET_H
#define SR_BASE_SPARSE_SET_H

#include "base/map.h"

struct sr_sparse_set {
    size_t count;
    struct sr_map words; /* 64 bits, by number / 64. */
};

/* An empty set. Free its `words`. */
#define SR_SPARSE_SET ((struct sr_sparse_set){.words = SR_MAP(uint32_t, uint64_t)})

/* False if memory ran out. */
static inline bool sr_sparse_set_add(struct sr_sparse_set *set, uint32_t number)
{
    uint64_t *word = sr_map_put(&set->words, &(uint32_t){number / 64});

    if (!word)
        return false;
    set->count += !(*word >> number % 64 & 1);
    *word |= UINT64_C(1) << number % 64;
    return true;
}

static inline bool sr_sparse_set_has(const struct sr_sparse_set *set, uint32_t number)
{
    const uint64_t *word = sr_map_find(&set->words, &(uint32_t){number / 64});

    return word && *word >> number % 64 & 1;
}

/* For walking the set. Each place has a member, or 0. */
static inline size_t sr_sparse_set_places(const struct sr_sparse_set *set)
{
    return set->words.count * 64;
}

static inline uint32_t sr_sparse_set_at(const struct sr_sparse_set *set, size_t place)
{
    const uint32_t *high = sr_map_key_at(&set->words, place / 64);
    const uint64_t *word = sr_map_value_at(&set->words, place / 64);

    return *word >> place % 64 & 1 ? *high * 64 + (uint32_t)(place % 64) : 0;
}

#endif
