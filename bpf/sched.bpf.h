/* Switches, wakeups and migrations. These hooks run with interrupts off, unless a task wakes
 * itself. */
#ifndef SR_BPF_SCHED_H
#define SR_BPF_SCHED_H

#include "bpf/callchains.bpf.h"
#include "bpf/classes.bpf.h"
#include "bpf/haste.bpf.h"
#include "bpf/io_limit.bpf.h"
#include "bpf/lifecycle.bpf.h"
#include "bpf/objects/objects.bpf.h"
#include "bpf/replies.bpf.h"
#include "bpf/steal.bpf.h"
#include "bpf/throttle.bpf.h"

static __always_inline void emit_switch(void *ctx, const struct sr_hook *hook,
                                        struct task_struct *prev, struct task_struct *next,
                                        enum sr_task_state state, uint8_t flags)
{
    struct sr_raw_stacks stacks = {0};
    struct sr_raw_switch *record;
    uint32_t prev_tid = prev->pid, next_tid = next->pid;

    if (prev_tid && !is_final(state)) {
        flags |= is_in_iowait(prev) ? SR_SWITCH_IOWAIT : 0;
        flags |= is_throttled(prev) ? SR_SWITCH_THROTTLED : 0;
        mark_queue(prev);
        if (settings.io_limits && flags & SR_SWITCH_IOWAIT)
            report_io_limits();
        stacks = stacks_in_haste(
            ctx, hook, SR_SITE_SWITCH, SR_CONTEXT_TASK,
            is_urgent(next) ? haste_of_switch(next_tid, flags & SR_SWITCH_PREEMPT || !state) : 0);
        if (!(flags & SR_SWITCH_PREEMPT)) {
            watch_sleep(hook, prev, state, stacks);
            flags |= object_flags_of_switch(ctx, hook, prev, state);
            if (settings.trigger_ns[SR_TRIGGER_WAIT] && flags & SR_SWITCH_OBJECT)
                watch_reply(2 * hook->cpu_id, prev_tid, false);
        }
    }
    record =
        reserve_with_stacks(hook, SR_RAW_CLASS_SCHED, SR_EVENT_SWITCH, sizeof(*record), stacks);
    if (!record)
        return;
    stamp(hook, &record->head, SR_EVENT_SWITCH, prev_tid, flags);
    record->next_tid = next_tid;
    record->task_cpu = task_cpu(prev);
    record->state = state;
    record->padding = 0;
    submit(record);
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempt, struct task_struct *prev, struct task_struct *next)
{
    uint32_t prev_tid = prev->pid, next_tid = next->pid, raw_state;
    enum sr_task_state state, effective;
    struct sr_hook hook;

    if (!begin_hook(&hook))
        return 0;
    /* Before 5.18 there is no fourth argument, and a waker may have changed the field. But some
     * kernels pass the state that the task asked for even if a pending signal has undone it. */
    raw_state = task_raw_state(prev);
    state = task_state(prev, settings.switch_has_state && raw_state ? ctx[3] : raw_state);
    effective = preempt ? SR_TASK_RUNNABLE : state;

    notice_tid_swap(&hook, prev);
    hook.slot->running_task = number_of(next);
    hook.slot->running_tid = next_tid;

    if (is_recorded_here(&hook)) {
        if (settings.steal)
            report_steal(hook.cpu_id);
        describe_if_changed(&hook, prev, prev_tid);
        describe_if_changed(&hook, next, next_tid);
        emit_switch(ctx, &hook, prev, next, state,
                    (preempt ? SR_SWITCH_PREEMPT : 0) |
                        (next_tid && was_held_since_mark(next) ? SR_SWITCH_NEXT_THROTTLED : 0));
        explain_switch(&hook, prev, effective, next);
    } else if (is_final(effective)) {
        emit_note(&hook, SR_RAW_DEATH, prev_tid, 0);
    }
    if (has_triggers())
        time_switch(&hook, prev, effective, next_tid);
    if (watches_stalls())
        watch_run(next_tid);
    if (is_final(effective)) {
        leave_focus(prev_tid);
        unwatch(prev_tid);
    }
    return end_hook(&hook);
}

static __always_inline bool is_timer_expiring(const struct sr_hook *hook, enum sr_context context,
                                              uint32_t tid)
{
    /* On PREEMPT_RT another task can preempt the one that runs the soft timers. */
    bool in_soft_timer = hook->slot->soft_timer_tid == tid + 1;

    if (context == SR_CONTEXT_HARDIRQ)
        return hook->slot->in_hard_timer;
    if (context == SR_CONTEXT_SOFTIRQ)
        return in_soft_timer;
    return context == SR_CONTEXT_UNKNOWN && (hook->slot->in_hard_timer || in_soft_timer);
}

/* With threadirqs or PREEMPT_RT, an interrupt wakes its CPU's softirq thread as it leaves, when the
 * preempt count no longer shows it. A task does that only right after it has raised a softirq. */
static __always_inline enum sr_context find_wakers_context(const struct sr_hook *hook,
                                                           struct task_struct *woken)
{
    enum sr_context context = find_context(hook);

    if (context == SR_CONTEXT_TASK && woken->flags & PF_KTHREAD && !hook->slot->task_has_raised &&
        task_cpu(woken) == hook->cpu_id && is_softirq_thread(address_of(woken)))
        return SR_CONTEXT_HARDIRQ;
    return context;
}

static __always_inline void emit_waking(void *ctx, const struct sr_hook *hook, uint8_t type,
                                        enum sr_site site, struct task_struct *task)
{
    uint32_t waker_tid = current_tid(), target_cpu = task_cpu(task);
    struct sr_raw_waking *record;
    struct sr_raw_stacks stacks;
    enum sr_context context;
    uint64_t due_ns = 0;
    uint8_t flags;

    if (type == SR_EVENT_WAKING && !is_recorded_here(hook) && !is_recorded(target_cpu)) {
        if (has_triggers())
            time_waking(hook, task, 0);
        return;
    }

    context = type == SR_EVENT_WAKING ? find_wakers_context(hook, task) : find_context(hook);
    flags = is_timer_expiring(hook, context, waker_tid) ? SR_WAKING_TIMER : 0;
    if (watches_stalls())
        watch_waking(task->pid, flags & SR_WAKING_TIMER);
    if (type == SR_EVENT_WAKING && flags)
        due_ns = report_timer(hook->cpu_id, address_of(task), context,
                              settings.stacks && is_urgent(task));
    if (has_triggers())
        time_waking(hook, task, due_ns);
    flags |= is_throttled(task) ? SR_WAKING_THROTTLED : 0;
    mark_queue(task);
    stacks = stacks_in_haste(ctx, hook, site, context,
                             type == SR_EVENT_WAKING && is_urgent(task)
                                 ? haste_of_waking(task->pid, due_ns)
                                 : HASTE_NONE);
    if (type == SR_EVENT_WAKING)
        flags |= object_flags_of_waking(hook, task, waker_tid, context);
    record = reserve_with_stacks(hook, SR_RAW_CLASS_SCHED, type, sizeof(*record), stacks);
    if (!record)
        return;
    stamp(hook, &record->head, type, task->pid, flags);
    record->waker_tid = waker_tid;
    record->target_cpu = target_cpu;
    record->context = context;
    record->padding = 0;
    submit(record);
    if (type == SR_EVENT_WAKING && task->prio < 0)
        report_depletion(hook->cpu_id, address_of(task));
}

SEC("tp_btf/sched_waking")
int BPF_PROG(on_waking, struct task_struct *task)
{
    struct sr_hook hook;

    if (!begin_hook(&hook))
        return 0;
    emit_waking(ctx, &hook, SR_EVENT_WAKING, SR_SITE_WAKING, task);
    return end_hook(&hook);
}

/* Reports the fork too. The fork tracepoint misses io_uring's and vhost's threads. */
SEC("tp_btf/sched_wakeup_new")
int BPF_PROG(on_wakeup_new, struct task_struct *task)
{
    struct sr_hook hook;
    uint32_t size;

    if (!begin_hook(&hook))
        return 0;
    forget_tid_swap(task->pid);
    leave_focus(task->pid);
    inherit_focus(&hook, current_tid(), task->pid);

    count_attempt(&hook, SR_EVENT_FORK);
    size = fill_description(hook.cpu_id, address_of(task));
    if (send_scratch(hook.cpu_id, SR_EVENT_FORK, SR_DESCRIBE_IDENTITY, size)) {
        if (!is_name_pending(address_of(task)))
            mark_described(task);
    } else {
        forget_description(task->pid);
        count_loss(&hook, SR_RAW_RING_FULL, SR_RAW_CLASS_SCHED);
    }
    if (!settings.lifecycle_only)
        emit_waking(ctx, &hook, SR_EVENT_WAKEUP_NEW, SR_SITE_WAKEUP_NEW, task);
    return end_hook(&hook);
}

SEC("tp_btf/sched_wakeup")
int BPF_PROG(on_wakeup, struct task_struct *task)
{
    uint32_t target_cpu = task_cpu(task);
    struct sr_hook hook;

    if (!begin_hook(&hook))
        return 0;
    if (is_recorded(target_cpu))
        emit_pair(&hook, SR_RAW_CLASS_WAKEUP, SR_EVENT_WAKEUP, task->pid, target_cpu, 0);
    return end_hook(&hook);
}

SEC("tp_btf/sched_migrate_task")
int BPF_PROG(on_migrate, struct task_struct *task, int to_cpu)
{
    uint32_t from_cpu = task_cpu(task);
    struct sr_hook hook;

    if (!begin_hook(&hook))
        return 0;
    if (is_recorded(from_cpu) || is_recorded(to_cpu))
        emit_pair(&hook, SR_RAW_CLASS_SCHED, SR_EVENT_MIGRATE, task->pid, from_cpu, to_cpu);
    return end_hook(&hook);
}

#endif
