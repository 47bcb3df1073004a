/* The code that one run of one program has mapped, each mapping with the times when it came and
 * went. One thread at a time. */
#ifndef SR_RECORD_STACKS_SPACE_H
#define SR_RECORD_STACKS_SPACE_H

#include "base/array.h"
#include "record/stacks/space_memory.h"

struct sr_space {
    struct sr_space *older; /* With the same id. */
    struct sr_mapped_process process;
    int64_t born_ns, forked_ns;
    int64_t lost_ns;   /* From when it cannot be trusted. */
    int64_t gone_ns;   /* When it was found to have exited. */
    int64_t listed_ns; /* When /proc was last asked. */
    bool is_partial, may_be_gone, has_exited;
    SR_ARRAY(struct sr_mapping) mappings;
};

/* NULL if there is no room. */
struct sr_space *sr_space_new(struct sr_space_memory *memory, struct sr_mapped_process process,
                              int64_t born_ns);
/* Frees the older ones too. Accepts NULL. */
void sr_space_free(struct sr_space_memory *memory, struct sr_space *space);
bool sr_space_is_full(const struct sr_space *space);

/* Adds what the parent, which may be NULL, had at the fork, where the child knows nothing. */
void sr_space_inherit(struct sr_space_memory *memory, struct sr_space *child,
                      const struct sr_space *parent);
/* These two give the time from which some earlier mapping no longer holds, or SR_NEVER. */
int64_t sr_space_map(struct sr_space_memory *memory, struct sr_space *space, int64_t time_ns,
                     const struct sr_new_mapping *mapping);
int64_t sr_space_add_listed(struct sr_space_memory *memory, struct sr_space *space,
                            int64_t listed_ns, const struct sr_new_mapping *listed);
/* Forgets the mappings that ended before a time. */
void sr_space_prune(struct sr_space_memory *memory, struct sr_space *space, int64_t before_ns);

/* Valid until the space changes; or NULL. */
const struct sr_mapping *sr_space_find(const struct sr_space *space, int64_t time_ns,
                                       uint64_t address);
/* As their namesakes in spaces.h. */
size_t sr_space_select(const struct sr_space *space, int64_t time_ns,
                       bool (*is_wanted)(const char *path), struct sr_mapping *mappings,
                       size_t capacity);
int64_t sr_space_valid_until(const struct sr_space *space, int64_t time_ns, uint64_t mappings);

#endif
