/* The threads that -p, -t, --name and --cgroup name, and their descendants. */
#ifndef SR_BPF_FOCUS_H
#define SR_BPF_FOCUS_H

#include "bpf/batch.bpf.h"
#include "bpf/cgroup.bpf.h"

/* With a tgid, as a key: a process that took a name of --name when it had threads already. */
#define WHOLE_PROCESS 0x80000000U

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

__noinline int is_in_named_process(uint64_t address)
{
    struct task_struct *task = (struct task_struct *)address;
    uint32_t key = BPF_CORE_READ(task, tgid) | WHOLE_PROCESS;

    return bpf_map_lookup_elem(&sr_focus, &key) != NULL;
}

__noinline int matches_glob(uint32_t index, uint64_t first_bytes, uint64_t last_bytes)
{
    const uint64_t name[] = {first_bytes, last_bytes};
    const struct sr_glob *glob = (const struct sr_glob *)&settings.globs[index % SR_MAX_GLOBS];

    /* Without `volatile`, a new clang would take the settings for the zeros that they start as. */
    barrier_var(glob);
    return sr_glob_takes(glob, (const char *)name);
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
    if (settings.glob_count && is_in_named_process(address_of(task)))
        return true;
    return settings.focus_cgroup && is_in_focus_cgroup(address_of(task));
}

static __always_inline bool is_current_in_focus(void)
{
    return !has_focus() || is_in_focus(current_task(), current_tid());
}

static __always_inline void enter_focus(const struct sr_hook *hook, uint32_t key)
{
    const uint8_t present = 1;

    if (bpf_map_update_elem(&sr_focus, &key, &present, BPF_ANY))
        count_loss(hook, SR_RAW_MAP_FULL, SR_RAW_CLASS_NONE);
}

/* From the current thread, which has or had the tid `from_tid`. */
static __always_inline void inherit_focus(const struct sr_hook *hook, uint32_t from_tid,
                                          uint32_t tid)
{
    if (settings.focus_threads &&
        (bpf_map_lookup_elem(&sr_focus, &from_tid) ||
         (settings.glob_count && is_in_named_process((uint64_t)current_task()))))
        enter_focus(hook, tid);
}

/* A thread stays in the focus whatever it is called later. */
static __always_inline void focus_by_name(const struct sr_hook *hook, struct task_struct *task,
                                          const char *new_name)
{
    uint64_t name[SR_COMM_BYTES / sizeof(uint64_t)] = {};

    if (!settings.glob_count)
        return;
    bpf_probe_read_kernel_str(name, sizeof(name), new_name);
    for (uint32_t i = 0; i < SR_MAX_GLOBS && i < settings.glob_count; i++) {
        if (!matches_glob(i, name[0], name[1]))
            continue;
        enter_focus(hook, task->pid);
        if (task->pid == task->tgid)
            enter_focus(hook, task->tgid | WHOLE_PROCESS);
        return;
    }
}

static __always_inline void leave_focus(uint32_t tid)
{
    uint32_t process = tid | WHOLE_PROCESS;

    if (settings.focus_threads)
        bpf_map_delete_elem(&sr_focus, &tid);
    if (settings.glob_count)
        bpf_map_delete_elem(&sr_focus, &process);
}

#endif
