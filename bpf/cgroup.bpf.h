/* Walks cgroups. The pointers here are plain addresses. */
#ifndef SR_BPF_CGROUP_H
#define SR_BPF_CGROUP_H

#include "bpf/context.bpf.h"

static __always_inline bool has_cpu_controller(void)
{
    return bpf_core_enum_value_exists(enum cgroup_subsys_id, cpu_cgrp_id);
}

/* The cpu controller's entry in an array of all controllers' states. */
static __always_inline struct task_group *cpu_group_in(const void *states)
{
    uint64_t index = bpf_core_enum_value(enum cgroup_subsys_id, cpu_cgrp_id);

    return (struct task_group *)read_word((const uint64_t *)states + index);
}

static __always_inline struct cgroup *unified_cgroup_of(struct task_struct *task)
{
    return BPF_CORE_READ(task, cgroups, dfl_cgrp);
}

/* In version 2 the controller may stop at an ancestor, and the task's own cgroup says more. */
static __always_inline struct cgroup *cpu_cgroup_of(struct task_struct *task)
{
    struct css_set *set = BPF_CORE_READ(task, cgroups);
    struct cgroup *unified = BPF_CORE_READ(set, dfl_cgrp);
    struct task_group *group;
    struct cgroup *cgroup;

    if (!has_cpu_controller())
        return unified;
    group = cpu_group_in((char *)set + FIELD_OFFSET(struct css_set, subsys));
    cgroup = BPF_CORE_READ(group, css.cgroup);
    return BPF_CORE_READ(cgroup, root) == BPF_CORE_READ(unified, root) ? unified : cgroup;
}

/* A cgroup begins with its own state, so the parent's state is the parent. */
static __always_inline struct cgroup *parent_of(struct cgroup *cgroup)
{
    return (struct cgroup *)BPF_CORE_READ(cgroup, self.parent);
}

/* The mask of the task's cpuset, or NULL if that is the root. */
static __always_inline const void *cpuset_of(struct task_struct *task)
{
    const uint64_t *states =
        (void *)((char *)BPF_CORE_READ(task, cgroups) + FIELD_OFFSET(struct css_set, subsys));
    struct cgroup_subsys_state *state;

    if (!bpf_core_enum_value_exists(enum cgroup_subsys_id, cpuset_cgrp_id))
        return NULL;
    state = (void *)read_word(states + bpf_core_enum_value(enum cgroup_subsys_id, cpuset_cgrp_id));
    if (!BPF_CORE_READ(state, parent))
        return NULL;
    if (HAS_FIELD(struct cpuset, effective_cpus))
        return BPF_CORE_READ((struct cpuset *)state, effective_cpus);
    if (HAS_FIELD(struct cpuset___inline, effective_cpus))
        return (char *)state + FIELD_OFFSET(struct cpuset___inline, effective_cpus);
    return NULL;
}

/* All are 0 where the cgroup has no controller of its own. No quota is all ones. */
static __always_inline void read_quota(struct cgroup *cgroup, struct sr_raw_cgroup_level *level)
{
    struct task_group *group;

    level->quota_ns = level->period_ns = level->shares = 0;
    if (!has_cpu_controller())
        return;
    group = cpu_group_in((char *)cgroup + FIELD_OFFSET(struct cgroup, subsys));
    if (HAS_FIELD(struct task_group, shares))
        level->shares = BPF_CORE_READ(group, shares);
    if (!HAS_FIELD(struct cfs_bandwidth, quota))
        return;
    level->quota_ns = BPF_CORE_READ(group, cfs_bandwidth.quota);
    level->period_ns = BPF_CORE_READ(group, cfs_bandwidth.period);
}

#endif
