/* What all address spaces share: one bound on their memory, and one copy of each file's path.
 * One thread at a time. */
#ifndef SR_RECORD_STACKS_SPACE_MEMORY_H
#define SR_RECORD_STACKS_SPACE_MEMORY_H

#include "base/map.h"
#include "record/stacks/mapping.h"

#define SR_PARENT_TALLIES 512
#define SR_SPACE_OVERHEAD_BYTES 80 /* Of malloc, and of a place in a hash table. */

/* Begin with sr_space_memory_init. */
struct sr_space_memory {
    struct sr_map files; /* hash -> struct sr_mapped_file * */
    size_t bytes, bytes_by_parent[SR_PARENT_TALLIES];
};

void sr_space_memory_init(struct sr_space_memory *memory);
/* Once every file has been released. */
void sr_space_memory_free(struct sr_space_memory *memory);

/* Whether a child of this parent, which holds so much already, may have more. */
bool sr_space_memory_has_room(const struct sr_space_memory *memory, uint32_t parent_tgid,
                              size_t own_bytes);
void sr_space_memory_charge(struct sr_space_memory *memory, uint32_t parent_tgid, size_t bytes);
void sr_space_memory_refund(struct sr_space_memory *memory, uint32_t parent_tgid, size_t bytes);

/* One use of a mapping's file; or NULL if it is new, and there is no room for it. */
struct sr_mapped_file *sr_mapped_file_hold(struct sr_space_memory *memory, uint32_t parent_tgid,
                                           size_t own_bytes, const struct sr_new_mapping *mapping);
void sr_mapped_file_release(struct sr_space_memory *memory, struct sr_mapped_file *file);

#endif
