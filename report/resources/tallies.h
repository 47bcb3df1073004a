/* What one pass gathers for sr_find_resources, and how that becomes an answer. */
#ifndef SR_REPORT_RESOURCES_TALLIES_H
#define SR_REPORT_RESOURCES_TALLIES_H

#include "base/map.h"
#include "report/resources/resource.h"

/* Equal names have one id in these. */
struct sr_candidate_key {
    uint32_t kind, device, cgroup, op;
};

/* A resource that some of the waiting leads to. */
struct sr_candidate_tally {
    int64_t ns;
    int64_t reading_ns, faulting_ns, swapping_ns; /* Parts of that. */
    uint64_t limit_bytes;
    uint32_t limit_ops;
    struct sr_traffic awaited;
};

struct sr_user_key {
    uint32_t device;
    uint32_t name, cgroup; /* The second only without the first. */
    uint32_t subject_tgid; /* 0 for others. */
};

struct sr_user_tally {
    struct sr_disk_user user;
    int64_t in_flight_ns; /* Within the window. */
    bool is_known; /* By a thread or a cgroup. Requests from before the trace may have neither. */
};

/* Of one question. What is "near" is within a second or so of the window. */
struct sr_resource_tallies {
    struct sr_map candidates, users;
    int64_t stage_ns[SR_IO_STAGES];
    uint64_t read_near_bytes, freed_near_bytes;
    struct sr_reclaim reclaim_near; /* The subjects' last for a shortage; or zeros. */
    struct sr_paging paging_near;   /* Summed, but for the least that was available. */
};

SR_MUST_CHECK bool sr_resource_conclude(struct sr_resource_tallies *tallies,
                                        struct sr_window window, struct sr_resource *out);

static inline enum sr_resource_kind sr_resource_of_reclaim(uint32_t kind)
{
    return kind == SR_RECLAIM_LIMIT  ? SR_RESOURCE_MEMORY_LIMIT
           : kind == SR_RECLAIM_HIGH ? SR_RESOURCE_MEMORY_HIGH
           : kind == SR_RECLAIM_HOST ? SR_RESOURCE_HOST_MEMORY
                                     : SR_RESOURCE_COMPACTION;
}

#endif
