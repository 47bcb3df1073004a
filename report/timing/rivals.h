/* Whose threads a cgroup's waited behind, by cgroup. */
#ifndef SR_REPORT_TIMING_RIVALS_H
#define SR_REPORT_TIMING_RIVALS_H

#include "base/map.h"
#include "report/timing/cpu_log.h"

/* The two paths. A rival of 0 stands for all of the victim's waits. */
struct sr_rivalry_key {
    uint32_t victim, rival;
};

struct sr_rivalry {
    int64_t ns;           /* Of all the victim's threads together. */
    int64_t wall_ns;      /* With each moment counted once. */
    int64_t until_ns;     /* The end of the latest wait. */
    uint64_t thread_bits; /* The rival's threads, by tid, modulo 64. */
};

/* A wait for that CPU has just ended, and stands for `weight_ns` of such waits. `rivalries` maps
 * the key to the struct. False if memory ran out. */
SR_MUST_CHECK bool sr_rivalries_add(struct sr_map *rivalries, const struct sr_cpu_log *cpu_log,
                                    const struct sr_delay *delay, struct sr_window span,
                                    int64_t weight_ns);

/* The cgroups that have a weight or a quota of their own. Zeroed, there are none. */
struct sr_cgroup_settings {
    SR_ARRAY(struct sr_replay_cgroup) list;
    uint32_t scheduler; /* That of sched_ext, which may ignore weights; so there are none then. */
};

/* Replaces them with those that the replay has seen. False if memory ran out. */
SR_MUST_CHECK bool sr_cgroup_settings_read(struct sr_cgroup_settings *settings,
                                           const struct sr_replay *replay);

/* The cgroup that the first `length` bytes of a path name. */
struct sr_share_of_cpu {
    const char *path;
    int length;
    uint32_t weight, shares;
    int64_t quota_ns, period_ns;
};

/* Finds the siblings, at or above two cgroups, that share a CPU by their weights. False if either
 * path is NULL, or lies within the other. */
bool sr_find_competitors(const struct sr_cgroup_settings *settings, const struct sr_dict *dict,
                         const char *path, const char *other, struct sr_share_of_cpu out[2]);
/* The path may be NULL. */
bool sr_share_holds(const struct sr_share_of_cpu *share, const char *path);

static inline bool sr_shares_differ(const struct sr_share_of_cpu shares[2])
{
    return shares[0].weight != shares[1].weight || shares[0].shares != shares[1].shares;
}

#endif
