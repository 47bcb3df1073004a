/* Waits for a CPU, and what had it meanwhile. */
#include "report/timing/barrier.h"
#include "report/timing/rivals.h"
#include "report/waits/tracker.h"

/* A thread that has run this long without rest is computing, not answering. */
#define COMPUTING_NS (100 * SR_MS)
#define LOWEST_PRIORITY (SR_NICE_0_PRIORITY + 19)
#define MIN_IRQ_NS (5 * SR_MS)
#define MIN_SOFTIRQ_NS (10 * SR_MS)
/* On a larger host, each search for an idle CPU goes on from where the last one ended. */
#define MAX_SEARCHED_CPUS 64

static uint32_t detail_of(const struct sr_thread *rival, int64_t start_ns)
{
    int priority = sr_rank_of_run(rival, start_ns).priority;

    return priority == SR_NO_PRIORITY ? 0 : (uint32_t)(priority + 2);
}

void sr_cpu_see_use(struct sr_tracker *tracker, const struct sr_cpu_interval *interval)
{
    struct sr_tracked_cpu *cpu = interval->cpu->data;
    const struct sr_thread *thread = interval->thread;
    struct sr_trail trail = {.path.end = SR_END_IDLE_CPU};

    cpu->seen_until_ns = interval->end_ns;
    if (interval->end_ns - interval->start_ns < SR_MIN_STRETCH_NS ||
        (!thread && interval->use != SR_USE_IDLE))
        return;
    if (thread)
        trail = (struct sr_trail){
            .path = {.end = SR_END_RIVAL, .at = sr_track(tracker, thread)->process},
            .end = sr_who_is(thread),
            .detail = detail_of(thread, interval->start_ns)};
    sr_recent_add(&cpu->recent, (struct sr_window){interval->start_ns, interval->end_ns}, &trail);
}

static uint32_t plain_edge(struct sr_tracker *tracker, uint32_t process,
                           enum sr_mechanism mechanism)
{
    uint32_t place = sr_place_id(tracker->ledger, process, sr_plain_site_id(mechanism), true);

    return sr_checked(tracker, sr_edge_id(tracker->ledger, (struct sr_edge_key){.place = place}));
}

void sr_cpu_see_interrupt(struct sr_tracker *tracker, const struct sr_work_run *run)
{
    const struct sr_ledger *ledger = tracker->ledger;
    const struct sr_kernel_work *work = &run->work;
    const struct sr_cpu *cpu = sr_replay_find_cpu(ledger->replay, work->cpu);
    struct sr_window span = {SR_MAX(work->start_ns, ledger->input->start_ns), run->end_ns};
    bool soft = work->work_class == SR_WORK_SOFTIRQ;
    int64_t least_ns = soft ? MIN_SOFTIRQ_NS : MIN_IRQ_NS;
    const struct sr_trail trail = {.path = {.end = SR_END_INTERRUPT, .at = work->number * 2 + soft},
                                   .end =
                                       work->queuer ? sr_who_is(work->queuer) : (struct sr_who){0},
                                   .detail = work->name};
    struct sr_hold hold;

    if (cpu)
        sr_recent_add(&((struct sr_tracked_cpu *)cpu->data)->recent, span, &trail);
    if (run->self_ns < least_ns || !sr_window_overlap(ledger->window, span.from_ns, span.to_ns) ||
        !sr_filter_has_cpu(tracker->filter, work->cpu) ||
        (run->thread ? !sr_thread_is_selected(tracker, run->thread)
                     : sr_filter_names_threads(tracker->filter)))
        return;
    hold = sr_hold_of(run->thread, plain_edge(tracker, SR_NOBODY, SR_BY_RUN_QUEUE),
                      SR_HOLD_INTERRUPT, span, &trail);
    hold.held.worst.cpu = work->cpu;
    sr_hold_add_unless_stolen(tracker, &hold, least_ns);
}

/* The CPU's present use, which no interval has told yet. */
static struct sr_stretch open_use(struct sr_tracker *tracker, const struct sr_cpu *cpu)
{
    const struct sr_thread *thread = sr_replay_running(tracker->ledger->replay, cpu->id);
    struct sr_stretch open = {
        .span = {((const struct sr_tracked_cpu *)cpu->data)->seen_until_ns, INT64_MAX},
        .ns = INT64_MAX};

    if (thread)
        open.trail = (struct sr_trail){
            .path = {.end = SR_END_RIVAL, .at = sr_track(tracker, thread)->process},
            .end = sr_who_is(thread),
            .detail = detail_of(thread, open.span.from_ns)};
    else if (sr_replay_is_idle(tracker->ledger->replay, cpu))
        open.trail.path.end = SR_END_IDLE_CPU;
    return open;
}

static bool was_mostly_idle(struct sr_tracker *tracker, const struct sr_cpu *cpu,
                            struct sr_window span)
{
    const struct sr_tracked_cpu *tracked = cpu->data;
    int64_t ns = sr_recent_ns(&tracked->recent, span, SR_END_IDLE_CPU);

    if (sr_replay_is_idle(tracker->ledger->replay, cpu))
        ns += sr_window_overlap(span, tracked->seen_until_ns, INT64_MAX);
    return ns > sr_window_ns(span) / 2;
}

static void look_for_idle_cpu(struct sr_tracker *tracker, const struct sr_thread *thread,
                              struct sr_hold *hold)
{
    static const uint16_t flags[] = {[SR_BARRIER_NONE] = SR_HOLD_BESIDE_IDLE,
                                     [SR_BARRIER_ISOLATED] = SR_HOLD_BESIDE_IDLE,
                                     [SR_BARRIER_AFFINITY] = SR_HOLD_CONFINED,
                                     [SR_BARRIER_CPUSET] = SR_HOLD_CONFINED};
    const struct sr_ledger *ledger = tracker->ledger;
    struct sr_example *example = &hold->held.worst;
    const struct sr_cpu *queue = sr_replay_find_cpu(ledger->replay, example->cpu);
    size_t count = sr_replay_cpu_count(ledger->replay);

    for (size_t i = 0; i < SR_MIN(count, MAX_SEARCHED_CPUS); i++, tracker->next_idle_cpu++) {
        const struct sr_cpu *cpu = sr_replay_cpu_at(ledger->replay, tracker->next_idle_cpu % count);
        enum sr_barrier barrier;

        if (cpu == queue || !was_mostly_idle(tracker, cpu, example->window))
            continue;
        barrier = sr_barrier_to(ledger->input->dict, thread->affinity, thread->cpuset, queue, cpu);
        if (barrier == SR_BARRIER_SET_ASIDE ||
            (example->idle_cpu != SR_NO_CPU && barrier > example->barrier))
            continue;
        example->idle_cpu = cpu->id;
        example->barrier = barrier;
        example->affinity = barrier == SR_BARRIER_CPUSET ? thread->cpuset : thread->affinity;
        if (barrier == SR_BARRIER_NONE)
            break;
    }
    if (example->idle_cpu != SR_NO_CPU)
        hold->key.flags |= flags[example->barrier];
}

static struct sr_trail find_rivals(struct sr_tracker *tracker, const struct sr_delay *delay,
                                   struct sr_window span, struct sr_who *runner_up)
{
    const struct sr_cpu *cpu = sr_replay_find_cpu(tracker->ledger->replay, delay->cpu);
    struct sr_stretch open;
    struct sr_path_share leaders[2];

    if (!cpu)
        return (struct sr_trail){0};
    open = delay->finished ? (struct sr_stretch){0} : open_use(tracker, cpu);
    sr_recent_leaders(&((const struct sr_tracked_cpu *)cpu->data)->recent, &open, span, leaders);
    if (!leaders[0].trail || leaders[0].trail->end.tid == delay->thread->tid)
        return (struct sr_trail){0};
    if (!leaders[1].trail)
        return *leaders[0].trail;
    /* An interrupt's time is also in that of what it interrupted. */
    if ((leaders[1].trail->path.end == SR_END_INTERRUPT ||
         leaders[1].trail->path.end == SR_END_STEAL) &&
        leaders[0].trail->path.end != SR_END_STEAL && leaders[1].ns > sr_window_ns(span) / 2)
        return *leaders[1].trail;
    if (leaders[1].trail->path.end == SR_END_RIVAL && leaders[1].ns > sr_window_ns(span) / 5)
        *runner_up = leaders[1].trail->end;
    /* A thread that has waited on a busy CPU is often pulled to an idle one at last. */
    if (leaders[0].trail->path.end == SR_END_IDLE_CPU && !delay->wake)
        return (struct sr_trail){0};
    return *leaders[0].trail;
}

/* A raised nice value asks to run last. But a service that was given one still has clients. */
static bool has_low_urgency(const struct sr_ledger *ledger, const struct sr_thread *thread,
                            bool computes)
{
    const struct sr_tracked *tracked = thread->data;
    bool lowest = thread->priority >= LOWEST_PRIORITY || thread->policy == SR_POLICY_IDLE;

    if (!thread->has_attributes || (!lowest && thread->priority <= SR_NICE_0_PRIORITY))
        return false;
    return computes || (lowest && !sr_process_at(ledger, tracked->process)->networked);
}

static enum sr_urgency urgency_of(const struct sr_ledger *ledger, const struct sr_thread *thread)
{
    const struct sr_tracked *tracked = thread->data;
    bool computes = tracked->in_batch || tracked->computed_ns > COMPUTING_NS;

    if (thread->has_attributes && !thread->flags &&
        sr_rank_is_urgent(sr_rank_of_wait(thread, sr_thread_open_interval(thread)->since_ns)))
        return SR_URGENCY_REAL_TIME;
    if (has_low_urgency(ledger, thread, computes))
        return SR_URGENCY_LOW;
    /* One that a lock's holder has just woken is queueing for that lock more than for a CPU. */
    if (tracked->wait.place && tracked->wait.span.from_ns == tracked->last_lock.from_ns)
        return SR_URGENCY_LOW;
    return computes ? SR_URGENCY_COMPUTING : SR_URGENCY_ANSWERING;
}

static void hold_delay(struct sr_tracker *tracker, const struct sr_delay *delay,
                       struct sr_hold *hold)
{
    enum sr_path_end end = hold->key.path.end;

    hold->key.flags = (uint16_t)((delay->wake ? 0 : SR_HOLD_PREEMPTED) |
                                 (delay->finished ? 0 : SR_HOLD_UNFINISHED));
    hold->held.worst.cpu = delay->cpu;
    look_for_idle_cpu(tracker, delay->thread, hold);
    if (delay->delay_ns >= SR_LONG_WAIT_NS && (end == SR_END_IDLE_CPU || end == SR_END_INTERRUPT))
        sr_hold_add_unless_stolen(tracker, hold, SR_LONG_WAIT_NS / 2);
    else
        sr_hold_add(tracker, hold);
}

/* Some kernels withhold a thread's switches. It then seems to wait beside an idle CPU, whose events
 * do not add up. */
static bool ran_unseen(struct sr_tracker *tracker, const struct sr_delay *delay,
                       struct sr_window span)
{
    const struct sr_cpu *cpu = sr_window_ns(span) < SR_FOLLOWED_NS
                                   ? NULL
                                   : sr_replay_find_cpu(tracker->ledger->replay, delay->cpu);

    return cpu && ((const struct sr_tracked_cpu *)cpu->data)->anomaly_ns > span.from_ns &&
           sr_recent_ns(&((const struct sr_tracked_cpu *)cpu->data)->recent, span,
                        SR_END_IDLE_CPU) >= SR_FOLLOWED_NS;
}

void sr_cpu_see_delay(struct sr_tracker *tracker, const struct sr_delay *delay)
{
    struct sr_ledger *ledger = tracker->ledger;
    const struct sr_thread *thread = delay->thread;
    struct sr_tracked *tracked = sr_track(tracker, thread);
    /* Any time under a quota comes first, and is a wait of its own. */
    struct sr_window span = {SR_MAX(delay->end_ns - delay->delay_ns, ledger->input->start_ns),
                             delay->end_ns};
    struct sr_who runner_up = {0};
    struct sr_trail trail = {0};
    int64_t weight_ns = -1;
    uint32_t edge;

    if (span.to_ns <= span.from_ns || ran_unseen(tracker, delay, span))
        return;
    if (!tracked->queue)
        tracked->queue =
            sr_place_id(ledger, tracked->process, sr_plain_site_id(SR_BY_RUN_QUEUE), true);
    edge = sr_edge_id(
        ledger, (struct sr_edge_key){.place = tracked->queue, .from = urgency_of(ledger, thread)});
    if (sr_checked(tracker, edge) && sr_thread_count_wait(tracker, thread, edge, span, delay->cpu))
        weight_ns = sr_hold_weight(tracker, tracked, edge, sr_window_ns(span));
    if (weight_ns < 0 && sr_window_ns(span) < SR_FOLLOWED_NS)
        return;
    trail = find_rivals(tracker, delay, span, &runner_up);
    if (weight_ns >= 0) {
        struct sr_hold hold = sr_hold_of(thread, edge, SR_HOLD_WAIT, span, &trail);

        hold.held.total_ns = weight_ns;
        hold.held.worst.runner_up = runner_up;
        hold_delay(tracker, delay, &hold);
        tracker->failed |=
            !sr_rivalries_add(&ledger->rivalries, &ledger->cycles->cpu_log, delay, span, weight_ns);
    }
    trail = sr_trail_behind(ledger, edge, sr_who_is(thread), &trail);
    sr_thread_remember(tracker, thread, span, &trail);
}

void sr_cpu_see_throttling(struct sr_tracker *tracker, const struct sr_interval *interval)
{
    const struct sr_ledger *ledger = tracker->ledger;
    const struct sr_thread *thread = interval->thread;
    struct sr_window span = {SR_MAX(interval->since_ns, ledger->input->start_ns), interval->end_ns};
    uint32_t edge = plain_edge(tracker, sr_track(tracker, thread)->process, SR_BY_QUOTA);
    struct sr_trail trail = {
        .path = {.end = SR_END_QUOTA, .at = interval->cgroup ? interval->cgroup->path : 0}};

    /* A deadline task that is out of runtime is judged by its cycles. */
    if (!edge || span.to_ns <= span.from_ns || interval->flags & SR_INTERVAL_DEPLETED)
        return;
    if (sr_thread_count_wait(tracker, thread, edge, span, interval->cpu)) {
        struct sr_hold hold = sr_hold_of(thread, edge, SR_HOLD_WAIT, span, &trail);

        hold.held.worst.cpu = interval->cpu;
        sr_hold_add(tracker, &hold);
    }
    trail = sr_trail_behind(ledger, edge, sr_who_is(thread), &trail);
    sr_thread_remember(tracker, thread, span, &trail);
}
