/* A cgroup's I/O limit holds a bio before any tracepoint sees it. So as a thread goes to sleep for
 * I/O, this looks for bios that are held in its cgroup or above. */
#ifndef SR_BPF_IO_LIMIT_H
#define SR_BPF_IO_LIMIT_H

#include "bpf/block_types.bpf.h"
#include "bpf/cgroup_keys.bpf.h"

#define MAX_DISKS_OF_CGROUP 16
#define MAX_POLICIES 6

static __always_inline bool can_see_io_limits(void)
{
    return settings.io_limits && HAS_FIELD(struct throtl_grp, td) &&
           bpf_core_enum_value_exists(enum cgroup_subsys_id___block, io_cgrp_id___block);
}

/* No limit is all ones, which this makes 0. */
static __always_inline void read_limits(struct throtl_grp *group, uint32_t op,
                                        uint64_t *bytes_per_s, uint32_t *ops_per_s)
{
    /* Before 6.10 each direction has a low limit, and then the one that is enforced. */
    uint64_t last = bpf_core_field_size(group->bps) / 2 / sizeof(uint64_t) * (op + 1) - 1;
    uint64_t bytes_at = FIELD_OFFSET(struct throtl_grp, bps) + last * sizeof(uint64_t);
    uint64_t ops_at = FIELD_OFFSET(struct throtl_grp, iops) + last * sizeof(uint32_t);

    *bytes_per_s = read_word((char *)group + bytes_at);
    *ops_per_s = read_word((char *)group + ops_at);
    *bytes_per_s = ~*bytes_per_s ? *bytes_per_s : 0;
    *ops_per_s = ~*ops_per_s ? *ops_per_s : 0;
}

/* True if the group holds bios of that direction by a limit of its own. */
__noinline int report_if_held(uint64_t address, uint32_t op)
{
    struct throtl_grp *group = (void *)address;
    struct sr_hook hook = {.cpu_id = bpf_get_smp_processor_id()};
    struct sr_raw_io_limit *record;
    uint32_t ops_per_s, cgroup;
    uint64_t bytes_per_s;
    char *queued;

    if (!can_see_io_limits() || !(hook.slot = slot_of(hook.cpu_id)))
        return false;
    queued = (char *)group + FIELD_OFFSET(struct throtl_grp, service_queue.queued[0]) +
             op * 2 * sizeof(void *);
    if (read_word(queued) == (uint64_t)queued)
        return false;
    read_limits(group, op, &bytes_per_s, &ops_per_s);
    if (!bytes_per_s && !ops_per_s)
        return false;
    cgroup = cgroup_key((uint64_t)BPF_CORE_READ(group, pd.blkg, blkcg));
    record = reserve_event(&hook, SR_RAW_CLASS_BLOCK, SR_EVENT_IO_LIMIT, sizeof(*record));
    if (!record)
        return true;
    stamp(&hook, &record->head, SR_EVENT_IO_LIMIT, current_tid(), op);
    record->bytes_per_s = bytes_per_s;
    record->ops_per_s = ops_per_s;
    record->cgroup = cgroup;
    bpf_probe_read_kernel_str(record->disk, sizeof(record->disk),
                              disk_name_of(BPF_CORE_READ(group, pd.blkg, q)));
    submit(record);
    return true;
}

/* Policies are numbered as they register, so the throttle's state is known by its owner. */
static __always_inline struct throtl_grp *throttle_of(struct blkcg_gq *blkg,
                                                      const struct throtl_data *owner)
{
    const uint64_t *states = (void *)((char *)blkg + FIELD_OFFSET(struct blkcg_gq, pd[0]));

    for (int policy = 0; policy < MAX_POLICIES; policy++) {
        struct throtl_grp *group = (void *)read_word(states + policy);

        if (BPF_CORE_READ(group, td) == owner && BPF_CORE_READ(group, pd.blkg) == blkg)
            return group;
    }
    return NULL;
}

/* For one cgroup on one disk. */
__noinline int report_limits_of(uint64_t address)
{
    struct blkcg_gq *blkg = (void *)address;
    struct throtl_data *owner;
    struct throtl_grp *group;
    uint32_t is_held = 0;

    if (!can_see_io_limits() || !(owner = BPF_CORE_READ(blkg, q, td)) ||
        !(BPF_CORE_READ(owner, nr_queued[0]) | BPF_CORE_READ(owner, nr_queued[1])))
        return 0;
    group = throttle_of(blkg, owner);
    for (int depth = 0; group && !is_held && depth < SR_MAX_CGROUP_DEPTH; depth++) {
        struct throtl_service_queue *above = BPF_CORE_READ(group, service_queue.parent_sq);

        is_held = report_if_held((uint64_t)group, SR_BLOCK_READ) |
                  report_if_held((uint64_t)group, SR_BLOCK_WRITE);
        /* The last queue is the disk's own. */
        if (!BPF_CORE_READ(above, parent_sq))
            break;
        group = (void *)((char *)above - FIELD_OFFSET(struct throtl_grp, service_queue));
    }
    return 0;
}

/* Of the current thread. */
__noinline int report_io_limits(void)
{
    struct task_struct *task = current_task();
    struct cgroup_subsys_state *state;
    struct hlist_node___block *node;
    const uint64_t *states;

    if (!can_see_io_limits())
        return 0;
    states = (void *)((char *)BPF_CORE_READ(task, cgroups) + FIELD_OFFSET(struct css_set, subsys));
    state = (void *)read_word(
        states + bpf_core_enum_value(enum cgroup_subsys_id___block, io_cgrp_id___block));
    node = BPF_CORE_READ((struct blkcg *)state, blkg_list.first);
    for (int disk = 0; node && disk < MAX_DISKS_OF_CGROUP; disk++) {
        report_limits_of((uint64_t)node - FIELD_OFFSET(struct blkcg_gq, blkcg_node));
        node = BPF_CORE_READ(node, next);
    }
    return 0;
}

#endif
