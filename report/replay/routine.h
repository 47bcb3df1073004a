/* Nearly every switch is routine: it agrees with what is known, and no gap, quota, interrupt or
 * exit is involved. This is sr_cpu_switch for that case alone, which saves `rep latency` a fifth of
 * its time. Whatever it declines, untouched, goes the general way. Only replay.c includes it, to
 * have it inlined. */
#ifndef SR_REPORT_REPLAY_ROUTINE_H
#define SR_REPORT_REPLAY_ROUTINE_H

#include "report/replay/machine.h"

static inline bool sr_routine_may_leave(const struct sr_replay *replay,
                                        const struct sr_live_cpu *cpu,
                                        const struct sr_switch *switched)
{
    return replay->now_ns >= replay->routine_from_ns && switched->prev_tid == cpu->tid &&
           cpu->tid != SR_NO_TID && !cpu->postponing && !cpu->depth && !cpu->worker &&
           (!cpu->thread || cpu->thread->listed) &&
           !(switched->flags &
             (SR_SWITCH_THROTTLED | SR_SWITCH_NEXT_THROTTLED | SR_SWITCH_UNSEEN)) &&
           !switched->stack_flags && switched->state != SR_TASK_DEAD &&
           switched->state != SR_TASK_ZOMBIE;
}

static inline bool sr_routine_may_enter(const struct sr_replay *replay,
                                        const struct sr_live_thread *thread, uint32_t cpu)
{
    return thread && thread->open.state == SR_RUNNABLE && thread->open.cpu == cpu &&
           !thread->work && !(replay->observer.interval && thread->moves.count) &&
           !(replay->throttling && sr_quota_concerns(thread));
}

static inline void sr_routine_leave(struct sr_replay *replay, const struct sr_live_cpu *cpu,
                                    const struct sr_switch *switched)
{
    struct sr_live_thread *thread = cpu->thread;
    struct sr_interval *open = &thread->open;
    bool voluntary = sr_switch_is_voluntary(switched);

    if (replay->observer.interval) {
        open->end_ns = replay->now_ns;
        open->wake = NULL;
        SR_NOTIFY(replay, interval, open);
    }
    open->state = voluntary ? sr_state_of_task(switched->state) : SR_RUNNABLE;
    open->flags = !voluntary                           ? SR_INTERVAL_PREEMPTED
                  : switched->flags & SR_SWITCH_IOWAIT ? SR_INTERVAL_IOWAIT
                                                       : 0;
    open->task_state = (enum sr_task_state)switched->state;
    open->kernel_stack = switched->kernel_stack;
    open->user_stack = switched->user_stack;
    open->stack_source = SR_STACKS_TAKEN;
    open->since_ns = open->start_ns = thread->last_out_ns = replay->now_ns;
    thread->has_wake &= voluntary;
    thread->found = false;
    if (switched->flags & SR_SWITCH_OBJECT)
        sr_objects_sleep(replay, thread);
}

static inline void sr_routine_enter(struct sr_replay *replay, struct sr_live_thread *thread)
{
    struct sr_interval *open = &thread->open;
    const struct sr_delay delay = sr_delay_of(replay, thread, open->cpu);

    if (replay->observer.interval && replay->now_ns > open->start_ns) {
        open->end_ns = replay->now_ns;
        open->wake = delay.wake;
        SR_NOTIFY(replay, interval, open);
    }
    SR_NOTIFY(replay, delay, &delay);
    open->state = SR_RUNNING;
    open->flags = open->kernel_stack = open->user_stack = 0;
    open->task_state = SR_TASK_RUNNABLE;
    open->since_ns = open->start_ns = replay->now_ns;
    thread->has_wake = thread->unwoken = thread->found = false;
    thread->moves.count = 0;
}

/* False if the switch is not routine. */
static inline bool sr_routine_switch(struct sr_replay *replay, struct sr_live_cpu *cpu,
                                     const struct sr_event *event)
{
    const struct sr_switch *switched = &event->switched;
    struct sr_live_thread *prev = cpu->thread, *next = sr_thread_find(replay, switched->next_tid);

    if (!sr_routine_may_leave(replay, cpu, switched) ||
        (switched->next_tid && !sr_routine_may_enter(replay, next, event->cpu)))
        return false;
    if (replay->observer.cpu_interval && replay->now_ns > cpu->open.start_ns) {
        cpu->open.end_ns = replay->now_ns;
        SR_NOTIFY(replay, cpu_interval, &cpu->open);
    }
    if (prev)
        sr_routine_leave(replay, cpu, switched);
    if (next)
        sr_routine_enter(replay, next);
    cpu->since_ns = cpu->open.start_ns = replay->now_ns;
    cpu->open.use = next ? SR_USE_BUSY : SR_USE_IDLE;
    cpu->open.thread = sr_thread_seen(next);
    cpu->thread = next;
    cpu->tid = switched->next_tid;
    cpu->found = false;
    sr_cpu_report_handover(replay, cpu, prev, next, event);
    return true;
}

#endif
