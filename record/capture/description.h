/* Turns a hook's description of a thread or a cgroup into events. */
#ifndef SR_RECORD_CAPTURE_DESCRIPTION_H
#define SR_RECORD_CAPTURE_DESCRIPTION_H

#include "record/names/names.h"

/* The thread, its attributes, and a quota for each level. */
#define SR_DESCRIPTION_EVENTS (SR_MAX_CGROUP_DEPTH + 2)

struct sr_describer {
    struct sr_names *names;
    struct sr_objects *objects; /* NULL if they are not recorded. */
    uint32_t cpu_count;         /* One more than the highest possible CPU. */
    uint32_t recorder_tgid;
};

static inline uint32_t sr_affinity_bytes(uint32_t cpu_count)
{
    return (cpu_count + 63) / 64 * 8;
}

/* Takes a record of type fork, refill or SR_RAW_DESCRIPTION, and `size` bytes. Fills `events`,
 * all but their times and CPUs, and returns how many. */
size_t sr_describe(const struct sr_describer *describer, const struct sr_raw_description *raw,
                   size_t size, struct sr_event events[SR_DESCRIPTION_EVENTS]);

#endif
