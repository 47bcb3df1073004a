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
#include "bpf/presume.bpf.h"
#include "bpf/replies.bpf.h"
#include "bpf/steal.bpf.h"
#include "bpf/throttle.bpf.h"

static __always_inline void take_stacks_of_switch(void *ctx, const struct sr_hook *hook,
                                                  struct task_struct *prev,
                                                  struct task_struct *next,
                                                  struct sr_raw_switch *record)
{
    bool preempts = record->head.flags & SR_SWITCH_PREEMPT;
    bool is_runnable = preempts || !record->state;
    uint64_t key = 0;

    if (settings.samples_preemptions && !is_urgent(prev) && is_current_in_focus()) {
        bool presumes =
            hook->slot->detail.presumes &&
            (is_runnable || (settings.presumes_sleeps && record->state == SR_TASK_SLEEPING));

        if (!preempts && (is_runnable || presumes))
            key = key_of_call(prev, record->state);
        if (is_runnable && !key) {
            record->stack_flags = SR_STACKS_ARE_SAMPLED;
            if (!samples_preemption(hook->slot)) {
                record->stacks = skip_stacks(SR_SITE_SAMPLE, SR_CONTEXT_TASK, SR_REF_SHED);
                return;
            }
        }
        if (!presumes)
            key = 0;
        if (presume(key, &record->stacks)) {
            record->stack_flags = SR_STACKS_ARE_PRESUMED;
            hook->slot->has_presumed = true;
            return;
        }
    }
    record->stacks = stacks_in_haste(ctx, hook, SR_SITE_SWITCH, SR_CONTEXT_TASK,
                                     is_urgent(next) ? haste_of_switch(next->pid, is_runnable) : 0);
    if (key)
        check_place(key, pack_stacks(record->stacks), false);
}

/* Returns its time. */
static __always_inline uint64_t emit_switch(void *ctx, const struct sr_hook *hook,
                                            struct task_struct *prev, struct task_struct *next,
                                            enum sr_task_state state, uint8_t flags)
{
    uint32_t prev_tid = prev->pid;
    struct sr_raw_switch record = {.head = head_of(hook, SR_EVENT_SWITCH, prev_tid, flags),
                                   .next_tid = next->pid,
                                   .task_cpu = task_cpu(prev),
                                   .state = state};

    if (prev_tid && !is_final(state)) {
        record.head.flags |= is_in_iowait(prev) * SR_SWITCH_IOWAIT;
        record.head.flags |= is_throttled(prev) * SR_SWITCH_THROTTLED;
        mark_queue(prev);
        if (settings.io_limits && record.head.flags & SR_SWITCH_IOWAIT)
            report_io_limits();
        if (settings.stacks)
            take_stacks_of_switch(ctx, hook, prev, next, &record);
        if (!(flags & SR_SWITCH_PREEMPT)) {
            watch_sleep(hook, prev, state, record.stacks);
            record.head.flags |= object_flags_of_switch(ctx, hook, prev, state);
            if (settings.trigger_ns[SR_TRIGGER_WAIT] && record.head.flags & SR_SWITCH_OBJECT)
                watch_reply(2 * hook->cpu_id, prev_tid, false);
        }
    }
    emit(hook, SR_RAW_CLASS_SCHED, &record.head, sizeof(record));
    if (settings.presumes_wakings && prev_tid && state && !(flags & SR_SWITCH_PREEMPT))
        note_last_sleep(prev_tid, record.head.time_ns, record.stack_flags);
    return record.head.time_ns;
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempt, struct task_struct *prev, struct task_struct *next)
{
    uint32_t prev_tid = prev->pid, next_tid = next->pid, raw_state;
    enum sr_task_state state, effective;
    struct sr_hook hook;
    uint64_t now_ns = 0;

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
        look_for_steal(&hook);
        if (settings.softirq_counts_offset && hook.slot->softirq)
            end_softirq(hook.cpu_id);
        describe_if_changed(&hook, prev, prev_tid);
        describe_if_changed(&hook, next, next_tid);
        now_ns = hook.slot->switched_ns =
            emit_switch(ctx, &hook, prev, next, state,
                        (preempt ? SR_SWITCH_PREEMPT : 0) |
                            (next_tid && was_held_since_mark(next) ? SR_SWITCH_NEXT_THROTTLED : 0));
        explain_switch(&hook, prev, effective, next);
        if (settings.samples_softirqs || settings.presumes_wakings)
            hook.slot->has_run_urgent |= hook.slot->is_urgent = is_urgent(next);
    } else if (is_final(effective)) {
        emit_note(&hook, SR_RAW_DEATH, prev_tid, 0);
    }
    if (settings.presumes_sleeps)
        note_resuming(hook.slot, next_tid);
    if (has_triggers())
        time_switch(&hook, prev, effective, next_tid, now_ns ? now_ns : bpf_ktime_get_ns());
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

/* 0 if this waking's stacks must be taken. */
static __always_inline uint64_t key_of_waking(const struct sr_hook *hook, struct task_struct *woken,
                                              const struct sr_raw_waking *record)
{
    struct task_struct *waker = stack_owner();
    uint64_t kind = 1 << 15 | record->context << 8 | record->head.flags, key;

    if (!settings.presumes_wakings || !hook->slot->detail.presumes || is_urgent(woken) ||
        hook->slot->is_urgent || !is_current_in_focus())
        return 0;
    if (record->context == SR_CONTEXT_TASK)
        return key_of_call(waker, kind);
    if (record->context == SR_CONTEXT_SOFTIRQ && !(record->head.flags & SR_WAKING_TIMER) &&
        (key = key_of_call(waker, kind)))
        return key;
    /* What an interrupt does for a thread is much the same each time. */
    return record->context == SR_CONTEXT_UNKNOWN
               ? 0
               : sr_mix(sr_mix(0, kind << 32 | record->head.subject), !record->waker_tid) | 1;
}

/* For the end of a short sleep. False if the waking needs all of its detail. */
static __always_inline bool emit_presumed_waking(const struct sr_hook *hook, uint64_t key,
                                                 struct sr_raw_waking *record)
{
    bool is_batched;

    if (!presume(key, &record->stacks))
        return false;
    is_batched = claim_batch(hook);
    record->head.time_ns = bpf_ktime_get_ns();
    if (is_last_sleep_older(record->head.subject, record->head.time_ns, SR_LONG_WAIT_NS)) {
        if (is_batched)
            release_batch(hook);
        return false;
    }
    record->head.flags |= SR_WAKING_PRESUMED;
    hook->slot->has_presumed = true;
    if (is_batched)
        add_to_batch(hook, &record->head, sizeof(*record));
    else
        emit(hook, SR_RAW_CLASS_SCHED, &record->head, sizeof(*record));
    return true;
}

static __always_inline void detail_waking(void *ctx, const struct sr_hook *hook,
                                          struct task_struct *task, struct sr_raw_waking *record,
                                          uint64_t due_ns)
{
    uint64_t key = key_of_waking(hook, task, record);
    enum sr_stack_site site = SR_SITE_WAKING;
    bool asks_later = key && is_polling(task->pid);

    if (!asks_later)
        record->head.flags |=
            object_flags_of_waking(hook, task, record->waker_tid, record->context);
    if (emit_presumed_waking(hook, key, record))
        return;
    /* An interrupt meets a new instruction each time, which matters only to a real-time thread. */
    if (settings.presumes_wakings && !is_urgent(task) && !wants_user_stack(site, record->context))
        site = SR_SITE_INTERRUPT;
    record->stacks = stacks_in_haste(ctx, hook, site, record->context,
                                     is_urgent(task) ? haste_of_waking(task->pid, due_ns) : 0);
    if (key)
        check_place(key, pack_stacks(record->stacks), record->context != SR_CONTEXT_TASK);
    if (asks_later)
        record->head.flags |=
            object_flags_of_waking(hook, task, record->waker_tid, record->context);
    emit(hook, SR_RAW_CLASS_SCHED, &record->head, sizeof(*record));
}

static __always_inline void emit_waking(void *ctx, const struct sr_hook *hook, uint8_t type,
                                        struct task_struct *task)
{
    struct sr_raw_waking record = {.head = head_of(hook, type, task->pid, 0),
                                   .waker_tid = current_tid(),
                                   .target_cpu = task_cpu(task)};
    enum sr_context context;
    uint64_t due_ns = 0;
    uint8_t flags;

    if (type == SR_EVENT_WAKING && !is_recorded_here(hook) && !is_recorded(record.target_cpu)) {
        if (has_triggers())
            time_waking(hook, task, 0, bpf_ktime_get_ns());
        return;
    }

    context = type == SR_EVENT_WAKING ? find_wakers_context(hook, task) : find_context(hook);
    flags = is_timer_expiring(hook, context, record.waker_tid) ? SR_WAKING_TIMER : 0;
    if (watches_stalls())
        watch_waking(task->pid, flags & SR_WAKING_TIMER);
    if (type == SR_EVENT_WAKING && settings.samples_softirqs) {
        hook->slot->is_urgent |= is_urgent(task);
        if (context == SR_CONTEXT_SOFTIRQ)
            flags |= softirq_flags_of_waking(hook->slot, record.waker_tid);
    }
    if (type == SR_EVENT_WAKING && flags & SR_WAKING_TIMER)
        due_ns = report_timer(hook->cpu_id, address_of(task), context,
                              settings.stacks && is_urgent(task));
    mark_queue(task);
    record.head.flags = flags | is_throttled(task) * SR_WAKING_THROTTLED;
    record.context = context;
    if (type == SR_EVENT_WAKING) {
        detail_waking(ctx, hook, task, &record, due_ns);
    } else {
        record.stacks = stacks_for(ctx, hook, SR_SITE_WAKEUP_NEW, context);
        emit(hook, SR_RAW_CLASS_SCHED, &record.head, sizeof(record));
    }
    if (has_triggers())
        time_waking(hook, task, due_ns, record.head.time_ns);
    if (type == SR_EVENT_WAKING && settings.presumes_sleeps)
        end_last_sleep(record.head.subject, record.head.time_ns);
    if (type == SR_EVENT_WAKING && task->prio < 0)
        report_depletion(hook->cpu_id, address_of(task));
}

SEC("tp_btf/sched_waking")
int BPF_PROG(on_waking, struct task_struct *task)
{
    struct sr_hook hook;

    if (!begin_hook(&hook))
        return 0;
    emit_waking(ctx, &hook, SR_EVENT_WAKING, task);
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
        emit_waking(ctx, &hook, SR_EVENT_WAKEUP_NEW, task);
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
