#include "format/string_pool.h"

#include "format/limits.h"

#include <string.h>

/* A writer's ids are dense, so neighbours share an entry of the map. */
#define GROUP_IDS 16
#define BLOCK_BYTES (2 * ((size_t)SR_MAX_STRING_BYTES + 1))
#define MAX_BLOCKS (UINT32_MAX / BLOCK_BYTES)

struct group {
    uint32_t segment;
    uint16_t defined, asked;     /* A bit for each id. The second is of `segment`. */
    uint32_t offsets[GROUP_IDS]; /* As if the blocks were one. */
};

struct sr_string_pool sr_string_pool_new(void)
{
    return (struct sr_string_pool){.groups = SR_MAP(uint32_t, struct group),
                                   .used_bytes = BLOCK_BYTES};
}

void sr_string_pool_free(struct sr_string_pool *pool)
{
    for (size_t i = 0; i < pool->blocks.count; i++)
        free(pool->blocks.items[i]);
    sr_array_free(&pool->blocks);
    sr_map_free(&pool->groups);
}

static uint16_t bit_of(uint32_t id)
{
    return (uint16_t)(1U << id % GROUP_IDS);
}

static bool add_block(struct sr_string_pool *pool)
{
    char *block = pool->blocks.count < MAX_BLOCKS ? malloc(BLOCK_BYTES) : NULL;

    if (!block || !sr_array_push(&pool->blocks, block)) {
        free(block);
        return false;
    }
    pool->used_bytes = 0;
    return true;
}

bool sr_string_pool_add(struct sr_string_pool *pool, uint32_t id, const void *text, size_t size)
{
    struct group *group = sr_map_put(&pool->groups, &(uint32_t){id / GROUP_IDS});
    char *place;

    if (!group || (size >= BLOCK_BYTES - pool->used_bytes && !add_block(pool)))
        return false;
    place = pool->blocks.items[pool->blocks.count - 1] + pool->used_bytes;
    memcpy(place, text, size);
    place[size] = '\0';
    group->defined |= bit_of(id);
    group->offsets[id % GROUP_IDS] =
        (uint32_t)((pool->blocks.count - 1) * BLOCK_BYTES + pool->used_bytes);
    pool->used_bytes += size + 1;
    pool->count++;
    return true;
}

static const char *text_of(const struct sr_string_pool *pool, const struct group *group,
                           uint32_t id)
{
    uint32_t offset;

    if (!group || !(group->defined & bit_of(id)))
        return NULL;
    offset = group->offsets[id % GROUP_IDS];
    return pool->blocks.items[offset / BLOCK_BYTES] + offset % BLOCK_BYTES;
}

static struct group *group_of(const struct sr_string_pool *pool, uint32_t id)
{
    return sr_map_find(&pool->groups, &(uint32_t){id / GROUP_IDS});
}

const char *sr_string_pool_get(const struct sr_string_pool *pool, uint32_t id)
{
    return text_of(pool, group_of(pool, id), id);
}

const char *sr_string_pool_get_once(struct sr_string_pool *pool, uint32_t id, uint32_t segment)
{
    struct group *group = group_of(pool, id);

    if (!group || (group->segment == segment && group->asked & bit_of(id)))
        return NULL;
    group->asked = (group->segment == segment ? group->asked : 0) | bit_of(id);
    group->segment = segment;
    return text_of(pool, group, id);
}

bool sr_string_pool_visit(const struct sr_string_pool *pool,
                          bool (*visit)(void *context, const char *text), void *context)
{
    for (size_t i = 0; i < pool->groups.count * GROUP_IDS; i++) {
        const char *text =
            text_of(pool, sr_map_value_at(&pool->groups, i / GROUP_IDS), (uint32_t)i);

        if (text && !visit(context, text))
            return false;
    }
    return true;
}
