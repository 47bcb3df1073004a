/* Exec, exit and rename, which are recorded on every CPU. Forks come with the first wakeup. */
#ifndef SR_BPF_LIFECYCLE_H
#define SR_BPF_LIFECYCLE_H

#include "bpf/describe.bpf.h"
#include "bpf/stalls.bpf.h"

#define SWAP_SLOTS 64
#define RENAME_COST_US 1000
#define RENAME_BURST 100

/* The exchanges of tids that have been reported, by old tid. */
volatile uint32_t swapped_tids[SWAP_SLOTS] = {};

/* A thread that is not the leader swaps tids with it early in exec, and both may switch, or be
 * renamed, before the tracepoint. Whichever hook notices first reports the exec. */
static __always_inline void report_tid_swap(const struct sr_hook *hook, uint32_t tid,
                                            uint32_t old_tid)
{
    if (swapped_tids[old_tid % SWAP_SLOTS] == old_tid)
        return;
    swapped_tids[old_tid % SWAP_SLOTS] = old_tid;
    emit_pair(hook, SR_RAW_CLASS_SCHED, SR_EVENT_EXEC, tid, old_tid, 0);
    inherit_focus(hook, old_tid, tid);
}

static __always_inline void forget_tid_swap(uint32_t reused_tid)
{
    if (swapped_tids[reused_tid % SWAP_SLOTS] == reused_tid)
        swapped_tids[reused_tid % SWAP_SLOTS] = 0;
}

/* For the task that this CPU is running. */
static __always_inline void notice_tid_swap(const struct sr_hook *hook, struct task_struct *task)
{
    uint32_t was = hook->slot->running_tid, tid = task->pid;
    bool has_become_leader;

    if (was == tid || hook->slot->running_task != number_of(task))
        return;
    hook->slot->running_tid = tid;
    has_become_leader = tid == (uint32_t)task->tgid;
    report_tid_swap(hook, task->tgid, has_become_leader ? was : tid);
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_exec, struct task_struct *task, int old_tid)
{
    uint32_t tid = task->pid;
    struct sr_hook hook;

    if (!begin_hook(&hook))
        return 0;
    if ((uint32_t)old_tid == tid) {
        emit_pair(&hook, SR_RAW_CLASS_SCHED, SR_EVENT_EXEC, tid, tid, 0);
    } else {
        report_tid_swap(&hook, tid, old_tid);
        /* The old leader may have left unseen, under either tid. */
        leave_focus(old_tid);
        if (has_triggers())
            bpf_map_delete_elem(&sr_waits, &old_tid);
    }
    unwatch(old_tid);
    unwatch(tid);
    forget_description(tid);
    return end_hook(&hook);
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_exit, struct task_struct *task)
{
    struct sr_hook hook;

    if (!begin_hook(&hook))
        return 0;
    unwatch(task->pid);
    emit_head(&hook, SR_RAW_CLASS_SCHED, SR_EVENT_EXIT, task->pid, 0);
    return end_hook(&hook);
}

/* Loaded only in place of the switch hook. */
SEC("tp_btf/sched_process_free")
int BPF_PROG(on_free, struct task_struct *task)
{
    struct sr_hook hook;

    if (!begin_hook(&hook))
        return 0;
    emit_note(&hook, SR_RAW_DEATH, task->pid, 0);
    leave_focus(task->pid);
    return end_hook(&hook);
}

/* A thread can rename itself a million times a second, and so fill the ring that others need. */
static __always_inline bool is_renamed_too_often(struct sr_cpu_slot *slot, uint32_t tid)
{
    uint32_t now_us = bpf_ktime_get_ns() / 1000, ahead_us = slot->renamed_until_us - now_us;

    if (slot->renamed_tid != tid || ahead_us > (RENAME_BURST + 1) * RENAME_COST_US)
        ahead_us = 0;
    if (ahead_us >= RENAME_BURST * RENAME_COST_US)
        return true;
    slot->renamed_tid = tid;
    slot->renamed_until_us = now_us + ahead_us + RENAME_COST_US;
    return false;
}

SEC("tp_btf/task_rename")
int BPF_PROG(on_rename, struct task_struct *task, const char *name)
{
    struct sr_raw_rename *rename;
    struct sr_hook hook;

    if (!begin_hook(&hook))
        return 0;
    notice_tid_swap(&hook, task);
    focus_by_name(&hook, task, name);
    if (is_renamed_too_often(hook.slot, task->pid)) {
        /* Its next switch tells the name that it has then. */
        forget_description(task->pid);
        count_loss(&hook, SR_RAW_NAME_LIMIT, SR_RAW_CLASS_NONE);
        return end_hook(&hook);
    }
    /* The tracepoint may have only the start of a kernel thread's name. */
    if (task->flags & PF_KTHREAD)
        forget_description(task->pid);
    rename = reserve_event(&hook, SR_RAW_CLASS_SCHED, SR_EVENT_RENAME, sizeof(*rename));
    if (rename) {
        stamp(&hook, &rename->head, SR_EVENT_RENAME, task->pid, 0);
        __builtin_memset(rename->name, 0, sizeof(rename->name));
        bpf_probe_read_kernel_str(rename->name, sizeof(rename->name), name);
        rename->account = account_of(address_of(task));
        rename->padding = 0;
        submit(rename);
    }
    return end_hook(&hook);
}

#endif
