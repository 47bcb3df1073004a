/* The strings that a dictionary has from a file, packed: a storm of threads can bring a million
 * names. They are never forgotten, and never move. For format/ alone. */
#ifndef SR_FORMAT_STRING_POOL_H
#define SR_FORMAT_STRING_POOL_H

#include "base/array.h"
#include "base/map.h"

struct sr_string_pool {
    size_t count;
    /* Private. */
    struct sr_map groups;
    SR_ARRAY(char *) blocks;
    size_t used_bytes; /* Of the last block. */
};

struct sr_string_pool sr_string_pool_new(void);
void sr_string_pool_free(struct sr_string_pool *pool);

/* The id must be free, and the text within SR_MAX_STRING_BYTES. False if memory ran out. */
bool sr_string_pool_add(struct sr_string_pool *pool, uint32_t id, const void *text, size_t size);
/* NULL if it has no such id. */
const char *sr_string_pool_get(const struct sr_string_pool *pool, uint32_t id);
/* The same, but only the first time that it is asked for that segment. */
const char *sr_string_pool_get_once(struct sr_string_pool *pool, uint32_t id, uint32_t segment);
/* Visits each string, or until a visit returns false. */
bool sr_string_pool_visit(const struct sr_string_pool *pool,
                          bool (*visit)(void *context, const char *text), void *context);

#endif
