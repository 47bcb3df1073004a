/* Lets a frequent event name any cgroup in four bytes. Each ring is told the path once. */
#ifndef SR_BPF_CGROUP_KEYS_H
#define SR_BPF_CGROUP_KEYS_H

#include "bpf/cgroup.bpf.h"
#include "bpf/emit.bpf.h"
#include "bpf/resources.h"

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, SR_CGROUP_SLOTS);
    __type(key, uint32_t);
    __type(value, uint32_t);
} sr_cgroup_keys SEC(".maps");

static __always_inline void fill_path(struct sr_raw_cgroup_path *path, struct cgroup *cgroup)
{
    uint64_t used = 0;
    uint32_t depth = 0;

    for (struct cgroup *parent; (parent = parent_of(cgroup)); cgroup = parent, depth++) {
        long length;

        barrier_var(used);
        if (depth == SR_MAX_CGROUP_DEPTH || used >= SR_CGROUP_PATH_BYTES ||
            (length = bpf_probe_read_kernel_str(path->names + used, SR_CGROUP_NAME_BYTES,
                                                BPF_CORE_READ(cgroup, kn, name))) <= 0) {
            path->head.flags = SR_DESCRIBE_TOO_DEEP;
            break;
        }
        used += length;
    }
    path->depth = depth;
    path->padding = 0;
}

/* Of the cgroup that a controller's state belongs to. 0 if there is none, or no room to tell it. */
__noinline uint32_t cgroup_key(uint64_t state_address)
{
    struct cgroup_subsys_state *state = (void *)state_address;
    struct cgroup *cgroup = BPF_CORE_READ(state, cgroup);
    struct sr_hook hook = {.cpu_id = bpf_get_smp_processor_id()};
    /* An address is used again, and an id is unique only in its own hierarchy. */
    uint64_t mixed =
        ((uint64_t)cgroup + (BPF_CORE_READ(cgroup, kn, id) << 32)) * 0x9e3779b97f4a7c15;
    uint32_t key = mixed >> 32 | 1U << 31, slot = key % SR_CGROUP_SLOTS;
    uint32_t *told = bpf_map_lookup_elem(&sr_cgroup_keys, &slot);
    struct sr_raw_cgroup_path *path;

    if (!cgroup || !told)
        return 0;
    if (*told == key)
        return key;
    path = reserve(&hook, sizeof(*path));
    if (!path)
        return 0;
    stamp(&hook, &path->head, SR_RAW_CGROUP_PATH, key, 0);
    fill_path(path, cgroup);
    submit(path);
    *told = key;
    return key;
}

#endif
