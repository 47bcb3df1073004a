/* A thread's states, and the intervals and delays that they yield. */
#include "base/units.h"
#include "report/replay/machine.h"

/* A waking this soon after a switch-in that had none is that switch-in's, by a skewed clock. */
#define MAX_SKEW_NS (10 * SR_US)
/* A waking names the CPU where the thread last ran, and moves it on within this time. */
#define MAX_PLACEMENT_NS (50 * SR_US)

static void restart(const struct sr_replay *replay, struct sr_interval *open, enum sr_state state,
                    int64_t since_ns, uint32_t flags)
{
    open->state = state;
    open->since_ns = open->start_ns = since_ns;
    open->flags = flags;
    open->object = NULL;
    if (since_ns < replay->totals.start_ns) {
        open->start_ns = replay->totals.start_ns;
        open->flags |= SR_INTERVAL_CUT_START;
    }
}

void sr_state_begin(struct sr_replay *replay, struct sr_live_thread *thread, enum sr_state state,
                    int64_t since_ns, uint32_t flags)
{
    restart(replay, &thread->open, state, since_ns, flags);
    thread->open.kernel_stack = thread->open.user_stack = 0;
    thread->open.stack_source = SR_STACKS_TAKEN;
    thread->open.task_state = SR_TASK_RUNNABLE;
    thread->has_wake = thread->found = false;
    thread->held = SR_NOT_HELD;
    thread->moves.count = 0;
}

inline void sr_state_begin_off_cpu(struct sr_replay *replay, struct sr_live_thread *thread,
                                   enum sr_state state, uint32_t flags)
{
    /* The CPU that is losing events could wake the thread, or run it, unseen. */
    if (replay->now_ns < replay->gaps_anywhere.end_ns[SR_GAP_SCHED]) {
        sr_state_begin(replay, thread, SR_UNKNOWN, replay->now_ns, SR_INTERVAL_LOST);
        return;
    }
    restart(replay, &thread->open, state, replay->now_ns, flags);
    thread->found = false;
    thread->held = SR_NOT_HELD;
    thread->moves.count = 0;
    if (!thread->listed)
        thread->listed = sr_machine_check(replay, sr_array_push(&replay->off_cpu_threads, thread));
}

static void report(struct sr_replay *replay, struct sr_interval *interval, int64_t end_ns,
                   const struct sr_wake *wake)
{
    if (!replay->observer.interval || end_ns < interval->start_ns)
        return;
    interval->end_ns = end_ns;
    interval->wake = wake;
    SR_NOTIFY(replay, interval, interval);
}

static void report_unless_empty(struct sr_replay *replay, struct sr_interval *interval,
                                int64_t end_ns)
{
    if (end_ns > interval->start_ns)
        report(replay, interval, end_ns, NULL);
}

/* A wait for a CPU that is being reported part by part. */
struct wait {
    const struct sr_live_thread *thread;
    struct sr_throttling own;
    int64_t done_ns, end_ns;
    int64_t throttled_ns;
    uint32_t end_flags;
};

static void report_part(struct sr_replay *replay, struct wait *wait, uint32_t cpu, int64_t end_ns,
                        const struct sr_throttling *hold)
{
    const struct sr_live_thread *thread = wait->thread;
    struct sr_interval part = thread->open;
    uint32_t flags = part.flags;

    if (end_ns <= wait->done_ns)
        return;
    if (wait->done_ns > part.since_ns)
        flags &= ~(uint32_t)(SR_INTERVAL_CUT_START | SR_INTERVAL_FOUND);
    if (end_ns == wait->end_ns)
        flags |= wait->end_flags;
    if (hold) {
        flags |= hold->inferred ? SR_INTERVAL_INFERRED : 0;
        flags |= hold->depleted ? SR_INTERVAL_DEPLETED : 0;
        part.cgroup = hold->cgroup;
        wait->throttled_ns += end_ns - wait->done_ns;
    }
    restart(replay, &part, hold ? SR_THROTTLED : SR_RUNNABLE, wait->done_ns, flags);
    part.cpu = cpu;
    if (end_ns > part.start_ns)
        report(replay, &part, end_ns, thread->has_wake ? &thread->wake : NULL);
    wait->done_ns = end_ns;
}

static void report_queue(struct sr_replay *replay, struct wait *wait, uint32_t cpu, int64_t end_ns)
{
    struct sr_throttling hold;

    end_ns = SR_MIN(end_ns, wait->end_ns);
    report_part(replay, wait, cpu, SR_MIN(wait->own.end_ns, end_ns), &wait->own);
    while (replay->throttling && wait->done_ns < end_ns &&
           sr_quota_shared_hold(replay, wait->thread, cpu,
                                (struct sr_window){wait->done_ns, end_ns}, &hold)) {
        report_part(replay, wait, cpu, hold.start_ns, NULL);
        report_part(replay, wait, cpu, hold.end_ns, &hold);
    }
    report_part(replay, wait, cpu, end_ns, NULL);
}

/* Returns the throttled time. `last_cpu` overrides the events, which may lack a migration. */
static int64_t report_wait(struct sr_replay *replay, struct sr_live_thread *thread, int64_t end_ns,
                           uint32_t last_cpu, uint32_t switch_flags)
{
    struct wait wait = {.thread = thread, .done_ns = thread->open.since_ns, .end_ns = end_ns};

    wait.end_flags = last_cpu == SR_NO_CPU ? SR_INTERVAL_CUT_END : 0;
    if (replay->throttling)
        wait.own = sr_quota_own_hold(replay, thread, switch_flags);
    for (size_t i = 0; i < thread->moves.count; i++)
        report_queue(replay, &wait, thread->moves.items[i].from_cpu,
                     thread->moves.items[i].time_ns);
    report_queue(replay, &wait, last_cpu == SR_NO_CPU ? thread->open.cpu : last_cpu, end_ns);
    return wait.throttled_ns;
}

/* `cpu` is SR_NO_CPU if the pass ended first. */
static void end_wait(struct sr_replay *replay, struct sr_live_thread *thread, uint32_t cpu,
                     uint32_t switch_flags)
{
    struct sr_delay delay = sr_delay_of(replay, thread, cpu);

    if (replay->throttling ||
        (replay->observer.interval && (thread->moves.count || !delay.finished))) {
        delay.delay_ns -= report_wait(replay, thread, delay.end_ns, cpu, switch_flags);
    } else if (delay.end_ns > thread->open.start_ns) {
        thread->open.cpu = delay.cpu;
        report(replay, &thread->open, delay.end_ns, delay.wake);
    }
    SR_NOTIFY(replay, delay, &delay);
}

/* Reports the open interval as cut short. */
static void cut(struct sr_replay *replay, struct sr_live_thread *thread, int64_t end_ns)
{
    struct sr_interval *open = &thread->open;

    if (open->state == SR_RUNNABLE) {
        report_wait(replay, thread, end_ns, SR_NO_CPU, 0);
        return;
    }
    open->flags |= SR_INTERVAL_CUT_END;
    report_unless_empty(replay, open, end_ns);
}

void sr_state_forget(struct sr_replay *replay, struct sr_live_thread *thread, int64_t until_ns,
                     uint32_t reason)
{
    if (thread->open.state == SR_UNKNOWN)
        return;
    until_ns = SR_MAX(until_ns, thread->open.since_ns);
    cut(replay, thread, until_ns);
    sr_state_begin(replay, thread, SR_UNKNOWN, until_ns, reason);
}

void sr_state_end_life(struct sr_replay *replay, struct sr_live_thread *thread)
{
    if (thread->open.state == SR_UNKNOWN)
        report_unless_empty(replay, &thread->open, replay->now_ns);
    sr_state_begin(replay, thread, SR_UNKNOWN, replay->now_ns, 0);
    thread->seen.exited = true;
    replay->exits_until_sweep--;
    thread->seen.end_ns = SR_MAX(replay->now_ns, thread->seen.start_ns);
    sr_array_free(&thread->moves);
    free(thread->locks);
    thread->locks = NULL;
    sr_objects_forget(replay, thread);
}

void sr_state_end_unknown(struct sr_replay *replay, struct sr_live_thread *thread, int64_t end_ns)
{
    report_unless_empty(replay, &thread->open, end_ns);
}

void sr_state_found(struct sr_replay *replay, struct sr_live_thread *thread,
                    const struct sr_snapshot *snapshot)
{
    struct sr_interval *open = &thread->open;
    uint32_t iowait = snapshot->flags & SR_SNAPSHOT_IOWAIT ? SR_INTERVAL_IOWAIT : 0;

    if (snapshot->state == SR_TASK_DEAD || snapshot->state == SR_TASK_ZOMBIE) {
        sr_state_end_life(replay, thread);
        return;
    }
    sr_state_end_unknown(replay, thread, replay->now_ns);
    open->cpu = snapshot->task_cpu;
    open->task_state = (enum sr_task_state)snapshot->state;
    open->kernel_stack = snapshot->kernel_stack;
    open->user_stack = snapshot->user_stack;
    sr_state_begin_off_cpu(replay, thread, sr_state_of_task(snapshot->state),
                           SR_INTERVAL_CUT_START | SR_INTERVAL_FOUND | iowait);
    thread->found = open->state != SR_UNKNOWN;
    if (snapshot->flags & SR_SNAPSHOT_THROTTLED && open->state == SR_RUNNABLE) {
        thread->held = SR_HELD_ITSELF;
        sr_quota_throttled(replay, thread, snapshot->task_cpu);
    }
}

void sr_state_end_pass(struct sr_replay *replay, struct sr_live_thread *thread)
{
    thread->seen.end_ns = replay->now_ns;
    /* It may have been woken, or pulled away, by a CPU that is not recorded. */
    if (replay->partial && thread->open.state != SR_RUNNING)
        sr_state_forget(replay, thread, 0, 0);
    if (thread->open.state == SR_RUNNABLE)
        end_wait(replay, thread, SR_NO_CPU, 0);
    else
        cut(replay, thread, replay->now_ns);
}

static enum sr_stack_source source_of_stacks(const struct sr_replay *replay,
                                             struct sr_live_thread *thread,
                                             const struct sr_switch *switched)
{
    const struct sr_stack *stack;

    if (!(switched->stack_flags & SR_STACKS_ARE_SAMPLED))
        return switched->stack_flags & SR_STACKS_ARE_PRESUMED ? SR_STACKS_PRESUMED
                                                              : SR_STACKS_TAKEN;
    stack = sr_dict_stack(sr_reader_dict(replay->reader),
                          switched->kernel_stack ? switched->kernel_stack : switched->user_stack);
    if (stack && stack->status == SR_STACK_SHED)
        return SR_STACKS_UNSAMPLED;
    thread->sampled_kernel_stack = switched->kernel_stack;
    thread->sampled_user_stack = switched->user_stack;
    return SR_STACKS_TAKEN;
}

struct sr_interval sr_interval_for_totals(const struct sr_interval *interval)
{
    const struct sr_live_thread *thread = (const struct sr_live_thread *)interval->thread;
    struct sr_interval estimate = *interval;

    if (interval->stack_source == SR_STACKS_UNSAMPLED &&
        (thread->sampled_kernel_stack || thread->sampled_user_stack)) {
        estimate.kernel_stack = thread->sampled_kernel_stack;
        estimate.user_stack = thread->sampled_user_stack;
    }
    return estimate;
}

void sr_state_switch_out(struct sr_replay *replay, struct sr_live_thread *thread,
                         const struct sr_event *event)
{
    const struct sr_switch *switched = &event->switched;
    struct sr_interval *open = &thread->open;
    enum sr_state state = sr_state_of_task(switched->state);
    uint32_t flags = switched->flags & SR_SWITCH_IOWAIT ? SR_INTERVAL_IOWAIT : 0;

    if (open->state == SR_RUNNING)
        report(replay, open, replay->now_ns, NULL);
    if (switched->flags & SR_SWITCH_THROTTLED) {
        sr_quota_running(replay, thread, event->cpu); /* Its switch-in may have been lost. */
        sr_quota_throttled(replay, thread, event->cpu);
    }
    if (!sr_switch_is_voluntary(switched)) {
        state = SR_RUNNABLE;
        flags = SR_INTERVAL_PREEMPTED;
        thread->has_wake = false;
    } else if (switched->state == SR_TASK_DEAD || switched->state == SR_TASK_ZOMBIE) {
        sr_state_end_life(replay, thread);
        return;
    }
    if (open->state == SR_UNKNOWN)
        report_unless_empty(replay, open, replay->now_ns);
    open->cpu = event->cpu;
    open->task_state = (enum sr_task_state)switched->state;
    open->kernel_stack = switched->kernel_stack;
    open->user_stack = switched->user_stack;
    open->stack_source = source_of_stacks(replay, thread, switched);
    thread->last_out_ns = replay->now_ns;
    if (switched->flags & SR_SWITCH_UNSEEN)
        sr_state_begin(replay, thread, SR_UNKNOWN, replay->now_ns, SR_INTERVAL_LOST);
    else
        sr_state_begin_off_cpu(replay, thread, state, flags);
    if (switched->flags & SR_SWITCH_OBJECT)
        sr_objects_sleep(replay, thread);
    if (switched->flags & SR_SWITCH_THROTTLED && open->state == SR_RUNNABLE)
        thread->held = SR_HELD_ITSELF;
}

static bool is_unrecorded(const struct sr_replay *replay, uint32_t cpu_id)
{
    const struct sr_live_cpu *cpu = sr_cpu_find(replay, cpu_id);

    return cpu && cpu->seen.unrecorded;
}

/* With some CPUs left out: whether the thread was in sight from its waking to this switch-in. */
static bool waited_in_sight(const struct sr_replay *replay, const struct sr_live_thread *thread,
                            uint32_t cpu)
{
    if (thread->open.state != SR_RUNNABLE || thread->open.cpu != cpu)
        return false;
    for (size_t i = 0; i < thread->moves.count; i++)
        if (is_unrecorded(replay, thread->moves.items[i].from_cpu) &&
            thread->moves.items[i].time_ns - thread->open.since_ns > MAX_PLACEMENT_NS)
            return false;
    return true;
}

/* The waking that came before the switch-out was the only one, so the sleep was empty. */
static void wake_early(struct sr_replay *replay, struct sr_live_thread *thread)
{
    struct sr_interval *open = &thread->open;

    thread->wake.early = true;
    report(replay, open, open->since_ns, &thread->wake);
    restart(replay, open, SR_RUNNABLE, open->since_ns, 0);
}

/* A deadline task that yielded is queued again by a timer, with no waking. */
static void end_yield(struct sr_replay *replay, struct sr_live_thread *thread, uint32_t cpu)
{
    struct sr_interval *open = &thread->open;
    int64_t due_ns = SR_MIN(thread->replenished_ns, replay->now_ns);

    thread->wake = (struct sr_wake){.time_ns = due_ns,
                                    .cpu = cpu,
                                    .context = SR_CONTEXT_HARDIRQ,
                                    .timer = true,
                                    .source.work_class = SR_WORK_NONE,
                                    .due.time_ns = due_ns};
    thread->has_wake = true;
    thread->replenished_ns = 0;
    report(replay, open, due_ns, &thread->wake);
    restart(replay, open, SR_RUNNABLE, due_ns, 0);
}

void sr_state_switch_in(struct sr_replay *replay, struct sr_live_thread *thread, uint32_t cpu,
                        uint32_t switch_flags)
{
    if (replay->partial && !waited_in_sight(replay, thread, cpu))
        sr_state_forget(replay, thread, 0, 0);
    if (replay->throttling)
        sr_quota_running(replay, thread, cpu);
    if (sr_thread_is_asleep(thread) && sr_thread_is_depleted(thread))
        end_yield(replay, thread, cpu);
    if (thread->has_wake && sr_thread_is_asleep(thread))
        wake_early(replay, thread);
    thread->unwoken = sr_thread_is_asleep(thread) && replay->in_pass;
    if (thread->open.state == SR_RUNNABLE)
        end_wait(replay, thread, cpu, switch_flags);
    else
        report_unless_empty(replay, &thread->open, replay->now_ns);
}

static void read_wake(struct sr_replay *replay, const struct sr_live_cpu *cpu,
                      const struct sr_event *event, struct sr_wake *wake)
{
    const struct sr_waking *waking = &event->waking;
    const struct sr_kernel_work *source = NULL;

    wake->time_ns = replay->now_ns;
    wake->cpu = event->cpu;
    wake->context = (enum sr_context)waking->context;
    wake->kernel_stack = waking->kernel_stack;
    wake->user_stack = waking->user_stack;
    wake->timer = waking->flags & SR_WAKING_TIMER;
    wake->first = event->type == SR_EVENT_WAKEUP_NEW;
    wake->early = false;
    wake->presumed = waking->flags & SR_WAKING_PRESUMED;
    wake->released = waking->flags & SR_WAKING_RELEASED;
    if (waking->context != SR_CONTEXT_TASK)
        wake->waker = NULL;
    else if (cpu && cpu->tid == waking->waker_tid)
        wake->waker = sr_thread_seen(cpu->thread);
    else if (replay->in_pass)
        wake->waker = sr_thread_seen(sr_thread_current(replay, cpu, waking->waker_tid));
    else /* A checkpoint leaves out wakers that have since exited. */
        wake->waker = sr_thread_seen(sr_thread_find(replay, waking->waker_tid));
    if (cpu && (cpu->depth || cpu->worker))
        source = sr_work_source(replay, cpu, waking->context);
    if (source)
        wake->source = *source;
    else if (waking->context == SR_CONTEXT_SOFTIRQ &&
             sr_reader_header(replay->reader)->classes & SR_CLASS_SOFTIRQ)
        wake->source = sr_work_skipped_source(replay, event);
    else
        wake->source.work_class = SR_WORK_NONE;
}

/* Ends a sleep, or unknown time, with thread->wake. */
static void wake_up(struct sr_replay *replay, struct sr_live_thread *thread, uint32_t target_cpu)
{
    report(replay, &thread->open, replay->now_ns, &thread->wake);
    thread->has_wake = true;
    thread->open.cpu = target_cpu;
    sr_state_begin_off_cpu(replay, thread, SR_RUNNABLE, 0);
}

/* With some CPUs left out: whether a waking shows that the thread has run on one of them. */
static bool ran_out_of_sight(const struct sr_replay *replay, const struct sr_live_thread *thread,
                             const struct sr_event *event)
{
    if (thread->open.state == SR_RUNNABLE)
        return thread->has_wake || thread->open.task_state == SR_TASK_RUNNABLE;
    return sr_thread_is_asleep(thread) && event->type == SR_EVENT_WAKING &&
           (thread->open.cpu != event->waking.target_cpu ||
            is_unrecorded(replay, thread->open.cpu));
}

void sr_state_waking(struct sr_replay *replay, struct sr_live_cpu *cpu,
                     const struct sr_event *event)
{
    struct sr_live_thread *thread = sr_thread_find(replay, event->waking.tid);

    if (event->waking.object && !replay->in_pass)
        sr_objects_released_earlier(replay, event->waking.object);
    if (!thread || thread->seen.exited)
        thread = event->type == SR_EVENT_WAKEUP_NEW ? sr_thread_live(replay, event->waking.tid)
                                                    : sr_thread_named(replay, event->waking.tid);
    if (!thread || thread->seen.exited)
        return;
    if (replay->partial && ran_out_of_sight(replay, thread, event))
        sr_state_forget(replay, thread, 0, 0);
    if (thread->open.state == SR_RUNNABLE)
        return;
    if (thread->open.state == SR_RUNNING && thread->unwoken &&
        replay->now_ns - thread->open.since_ns <= MAX_SKEW_NS) {
        thread->unwoken = false;
        sr_machine_anomaly(replay, SR_ANOMALY_LATE_WAKING, event->cpu, thread->seen.tid);
        return;
    }
    read_wake(replay, cpu, event, &thread->wake);
    thread->wake.due = cpu && cpu->timer.type ? sr_class_take_due(cpu, thread) : (struct sr_due){0};
    if (thread->seen.flags & SR_THREAD_RECORDER && cpu && cpu->depth && !thread->wake.timer &&
        thread->wake.source.work_class == SR_WORK_IRQ)
        cpu->nest[cpu->depth - 1].work.for_recorder = true;
    if (thread->open.state == SR_RUNNING) {
        thread->has_wake = true;
        return;
    }
    if (thread->locks && thread->wake.waker)
        sr_locks_woken(replay, thread);
    if (event->waking.flags & (SR_WAKING_RELEASED | SR_WAKING_READY))
        sr_objects_woken(replay, thread, event->waking.flags);
    wake_up(replay, thread, event->waking.target_cpu);
    if (event->waking.flags & SR_WAKING_UNSEEN)
        sr_state_begin(replay, thread, SR_UNKNOWN, replay->now_ns, SR_INTERVAL_LOST);
    if (event->waking.flags & SR_WAKING_THROTTLED && thread->open.state == SR_RUNNABLE) {
        thread->held = SR_HELD_AT_WAKING;
        sr_quota_throttled(replay, thread, event->waking.target_cpu);
    }
}

/* The end of a wakeup stands in for its start only where that was not seen. */
void sr_state_wakeup(struct sr_replay *replay, const struct sr_event *event)
{
    struct sr_live_thread *thread = sr_thread_find(replay, event->wakeup.tid);

    /* Its waking is complete, and so ends no later sleep. */
    if (thread && thread->open.state == SR_RUNNING)
        thread->has_wake = false;
    if (!thread || !sr_thread_is_asleep(thread) || thread->has_wake)
        return;
    if (replay->partial)
        sr_state_forget(replay, thread, 0, 0);
    thread->wake = (struct sr_wake){.time_ns = replay->now_ns,
                                    .cpu = event->cpu,
                                    .context = SR_CONTEXT_UNKNOWN,
                                    .source.work_class = SR_WORK_NONE};
    wake_up(replay, thread, event->wakeup.target_cpu);
}

void sr_state_migrate(struct sr_replay *replay, const struct sr_event *event)
{
    const struct sr_migrate *migrate = &event->migrate;
    struct sr_live_thread *thread = sr_thread_named(replay, migrate->tid);

    if (!thread || thread->seen.exited)
        return;
    if (thread->open.state != SR_RUNNING)
        thread->open.cpu = migrate->to_cpu;
    if (migrate->from_cpu == migrate->to_cpu)
        return;
    if (thread->open.state == SR_RUNNABLE || (sr_thread_is_asleep(thread) && thread->has_wake))
        sr_machine_check(
            replay,
            sr_array_push(&thread->moves, (struct sr_move){replay->now_ns, migrate->from_cpu}));
    SR_NOTIFY(replay, migration, &thread->seen, event);
}

void sr_state_late_stack(struct sr_replay *replay, const struct sr_late_stack *stack)
{
    struct sr_live_thread *thread = sr_thread_find(replay, stack->tid);

    if (!thread || thread->open.state == SR_RUNNING || thread->open.state == SR_UNKNOWN)
        return;
    if (stack->kernel_stack)
        thread->open.kernel_stack = stack->kernel_stack;
    if (!stack->user_stack)
        return;
    thread->open.user_stack = stack->user_stack;
    thread->open.stack_source = SR_STACKS_TAKEN;
}
