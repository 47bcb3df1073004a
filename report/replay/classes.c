/* Timers' due times, priorities, and the limits on real-time and deadline threads. */
#include "base/units.h"
#include "report/replay/machine.h"

/* A switch, which keeps interrupts off, takes far less. */
#define MAX_SWITCH_NS SR_MS

void sr_class_set_rank(const struct sr_replay *replay, struct sr_live_thread *thread,
                       const struct sr_attributes *attributes)
{
    struct sr_thread *seen = &thread->seen;
    struct sr_rank rank = {SR_NO_PRIORITY, SR_NO_PRIORITY, 0};

    if (attributes->priority >= -1 && attributes->priority < SR_PRIORITIES &&
        attributes->boost < (uint32_t)(SR_PRIORITIES - attributes->priority))
        rank = (struct sr_rank){(int16_t)attributes->priority,
                                (int16_t)(attributes->priority + (int32_t)attributes->boost),
                                (uint8_t)attributes->policy};
    if (seen->has_attributes && rank.priority != thread->rank.priority) {
        thread->former_rank = thread->rank;
        thread->ranked_ns = replay->now_ns;
    }
    thread->rank = rank;
}

/* A change shows only at the thread's next switch, so it came at some time since the last. */
static struct sr_rank rank_since(const struct sr_thread *seen, int64_t since_ns, bool highest)
{
    const struct sr_live_thread *thread = (const struct sr_live_thread *)seen;

    if (!seen || !seen->has_attributes)
        return (struct sr_rank){SR_NO_PRIORITY, SR_NO_PRIORITY, 0};
    return thread->ranked_ns > since_ns &&
                   (thread->former_rank.priority < thread->rank.priority) == highest
               ? thread->former_rank
               : thread->rank;
}

struct sr_rank sr_rank_of_run(const struct sr_thread *thread, int64_t start_ns)
{
    return rank_since(thread, start_ns, true);
}

struct sr_rank sr_rank_of_wait(const struct sr_thread *thread, int64_t start_ns)
{
    return rank_since(thread, start_ns, false);
}

static int64_t bounded(uint64_t ns, int64_t most_ns)
{
    return (int64_t)SR_MIN(ns, (uint64_t)most_ns);
}

static void apply_timer(const struct sr_replay *replay, struct sr_live_cpu *cpu,
                        const struct sr_event *event)
{
    const struct sr_kernel_work *top = cpu->depth ? &cpu->nest[cpu->depth - 1].work : NULL;

    cpu->timer = *event;
    cpu->timer.time_ns = replay->now_ns;
    if (!(event->timer.flags & SR_TIMER_SOFT) && top && top->work_class == SR_WORK_IRQ)
        cpu->tick_irq = top->number + 1;
}

/* Another thread can set a timer for a time that has passed. That shows if the CPU has had the
 * chance to run it since: in an earlier timer interrupt, or well before its last switch. */
static bool was_set_late(const struct sr_live_cpu *cpu, struct sr_due due)
{
    int64_t expiry_ns = due.time_ns + due.slack_ns;

    return !due.soft && (cpu->tick_ns > expiry_ns || cpu->since_ns - expiry_ns > MAX_SWITCH_NS);
}

struct sr_due sr_class_take_due(struct sr_live_cpu *cpu, const struct sr_live_thread *thread)
{
    const struct sr_timer *timer = &cpu->timer.timer;
    int64_t fired_ns = cpu->timer.time_ns, since_ns = SR_MIN(thread->open.since_ns, fired_ns);
    struct sr_due due = {.time_ns = fired_ns - bounded(timer->overdue_ns, fired_ns),
                         .slack_ns = bounded(timer->slack_ns, INT64_MAX - fired_ns),
                         .idle_state = timer->idle_state,
                         .soft = timer->flags & SR_TIMER_SOFT};
    bool is_its = cpu->timer.type && timer->tid == thread->key_tid && sr_thread_is_asleep(thread);

    cpu->timer.type = 0;
    if (due.time_ns < since_ns) {
        due.slack_ns = SR_MAX(due.slack_ns - (since_ns - due.time_ns), 0);
        due.time_ns = since_ns;
    }
    if (!is_its || (!(timer->flags & SR_TIMER_OWN) && was_set_late(cpu, due)))
        return (struct sr_due){0};
    return due;
}

/* A yield gives up the rest of the period, so it is a sleep until the next. */
static void apply_depletion(struct sr_replay *replay, const struct sr_depleted *depleted)
{
    struct sr_live_thread *thread = sr_thread_find(replay, depleted->tid);

    if (!thread || thread->open.state != SR_RUNNABLE)
        return;
    thread->depleted_since_ns = thread->open.since_ns;
    thread->replenished_ns =
        replay->now_ns + bounded(depleted->duration_ns, INT64_MAX - replay->now_ns);
    thread->seen.runtime_ns = bounded(depleted->runtime_ns, INT64_MAX);
    thread->seen.period_ns = bounded(depleted->period_ns, INT64_MAX);
    if (depleted->flags & SR_DEPLETED_YIELDED && !thread->has_wake) {
        thread->open.state = SR_SLEEPING;
        thread->open.task_state = SR_TASK_SLEEPING;
        thread->open.flags &= ~(uint32_t)SR_INTERVAL_PREEMPTED;
    } else {
        replay->throttling = true;
    }
}

void sr_class_apply(struct sr_replay *replay, struct sr_live_cpu *cpu, const struct sr_event *event)
{
    if (event->type == SR_EVENT_SCHEDULER) {
        replay->scheduler = sr_dict_string(sr_reader_dict(replay->reader), event->scheduler.name)
                                ? event->scheduler.name
                                : replay->scheduler;
    } else if (event->type == SR_EVENT_DEPLETED) {
        apply_depletion(replay, &event->depleted);
    } else if (cpu && event->type == SR_EVENT_TIMER) {
        apply_timer(replay, cpu, event);
    } else if (cpu) {
        cpu->reserved = event->reserved;
        cpu->reserved_since_ns = cpu->since_ns + 1;
    }
}

const struct sr_reserved *sr_cpu_reserved(const struct sr_cpu *cpu)
{
    const struct sr_live_cpu *live = (const struct sr_live_cpu *)cpu;

    return live->reserved_since_ns == live->since_ns + 1 ? &live->reserved : NULL;
}

const struct sr_cpu_interval *sr_cpu_open_interval(const struct sr_cpu *cpu)
{
    return &((const struct sr_live_cpu *)cpu)->open;
}

uint32_t sr_replay_scheduler(const struct sr_replay *replay)
{
    return replay->scheduler;
}
