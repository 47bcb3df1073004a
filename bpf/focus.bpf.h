/* The threads that -p, -t and --cgroup name, and their descendants. */
#ifndef SR_BPF_FOCUS_H
#define SR_BPF_FOCUS_H

#include "bpf/cgroup.bpf.h"
#include "bpf/emit.bpf.h"

/* By tid. Rec puts in those that exist at the start. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, uint32_t);
    __type(value, uint8_t);
} sr_focus SEC(".maps");

__noinline int is_in_focus_cgroup(uint64_t address)
{
    struct task_struct *task = (struct task_struct *)address;
    struct cgroup *cgroup;

    if (!settings.focus_cgroup)
        return false;
    cgroup = settings.focus_in_unified ? unified_cgroup_of(task) : cpu_cgroup_of(task);
    for (int depth = 0; depth < 2 * SR_MAX_CGROUP_DEPTH && cgroup; depth++) {
        if (BPF_CORE_READ(cgroup, kn, id) == control.focus_cgroup_id)
            return true;
        cgroup = parent_of(cgroup);
    }
    return false;
}

/* A global function takes no typed pointer, and a cast does not make the verifier forget one. */
static __always_inline uint64_t address_of(const void *object)
{
    return read_word(&object);
}

static __always_inline bool has_focus(void)
{
    return settings.focus_threads || settings.focus_cgroup;
}

static __always_inline bool is_in_focus(struct task_struct *task, uint32_t tid)
{
    if (!has_focus())
        return true;
    if (settings.focus_threads && bpf_map_lookup_elem(&sr_focus, &tid))
        return true;
    return settings.focus_cgroup && is_in_focus_cgroup(address_of(task));
}

static __always_inline bool is_current_in_focus(void)
{
    return !has_focus() || is_in_focus(current_task(), current_tid());
}

static __always_inline void inherit_focus(const struct sr_hook *hook, uint32_t from_tid,
                                          uint32_t tid)
{
    const uint8_t present = 1;

    if (!settings.focus_threads || !bpf_map_lookup_elem(&sr_focus, &from_tid))
        return;
    if (bpf_map_update_elem(&sr_focus, &tid, &present, BPF_ANY))
        count_loss(hook, SR_RAW_MAP_FULL, SR_RAW_CLASS_NONE);
}

static __always_inline void leave_focus(uint32_t tid)
{
    if (settings.focus_threads)
        bpf_map_delete_elem(&sr_focus, &tid);
}

#endif
