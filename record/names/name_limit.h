/* Bounds the dictionary in bytes, and shares it out. In the common pool, the more that a process,
 * its parent's other children and its user hold, the sooner it is refused. But what is held comes
 * back only at a sweep, so for those that are refused there is a reserve, in small fixed shares.
 * Call these with the dictionary's lock. */
#ifndef SR_RECORD_NAMES_NAME_LIMIT_H
#define SR_RECORD_NAMES_NAME_LIMIT_H

#include "format/dict.h"
#include "record/stacks/owner.h"

struct sr_name_tally {
    uint32_t held_bytes;
    /* New bytes count twice, and the second count fades. So room comes back steadily between
     * sweeps, and a process that has used up its share still gets the stacks that recur. */
    uint32_t recent_bytes;
};

struct sr_pool {
    struct sr_name_tally total;
    struct sr_name_tally users[SR_ACCOUNT_USERS];
    struct sr_name_tally parents[SR_ACCOUNT_PARENTS];
    struct sr_name_tally processes[SR_ACCOUNT_PROCESSES];
};

enum sr_pool_kind {
    SR_POOL_COMMON,
    SR_POOL_RESERVE,
    SR_POOLS
};

/* Set the limit, and zero the rest. */
struct sr_name_limit {
    uint64_t limit_bytes;
    uint64_t refusals, refused_names;
    int64_t faded_ns;
    struct sr_pool pools[SR_POOLS];
};

/* The limit for a host, which has room for its samples. */
uint64_t sr_name_limit_bytes(uint32_t cpu_count, uint32_t sample_hz);
struct sr_dict_meter sr_name_limit_meter(struct sr_name_limit *name_limit);
/* Call it several times a second. */
void sr_name_limit_fade(struct sr_name_limit *name_limit, int64_t now_ns);

#endif
