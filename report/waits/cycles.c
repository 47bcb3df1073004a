#include "report/waits/cycles.h"

#include "report/replay/select.h"
#include "report/timing/period.h"
#include "report/waits/tracker.h"

/* Cycles are judged this many at a time, by their own period and their usual delay. */
#define BATCH SR_MAX_BEATS
#define MAX_LAPSES 4096
/* A thread that has run this long without rest has no cycles, only waits. */
#define ENDLESS_NS (100 * SR_MS)

struct cycle {
    struct sr_window span;
    struct sr_window wait; /* Its longest for a CPU. The first begins with the cycle. */
    struct sr_hindrance cause, wait_cause;
    struct sr_actor victim;
    int64_t own_ns, asked_ns;
    uint32_t cpu;
    bool timed, finished;
};

struct sr_rhythm {
    struct cycle open; /* None if its span starts at 0. */
    struct sr_split split, wait_split;
    int64_t wait_from_ns; /* Of the wait in progress, if that began before its waking. */
    struct sr_pace pace;
    uint64_t cycles;
    bool has_lapses;
    SR_ARRAY(struct cycle) batch;
};

struct sr_timed_wake {
    struct sr_wake wake;
    int64_t ran_ns;
    uint32_t tid;
};

struct lapses_key {
    struct sr_lapse_cause cause;
    uint32_t thread;
};

struct sr_cycles *sr_cycles_new(struct sr_ledger *ledger)
{
    struct sr_cycles *cycles = malloc(sizeof(*cycles));

    if (!cycles)
        return NULL;
    *cycles = (struct sr_cycles){
        .cpu_log.replay = ledger->replay,
        .ledger = ledger,
        .classifier = &ledger->classifier,
        .min_delay_ns = (int64_t)SR_MIN(sr_call_number(ledger->input->call, "min-delay", 0),
                                        (uint64_t)INT64_MAX),
        .lapses = SR_MAP(struct lapses_key, struct sr_lapses),
        .counts = SR_MAP(uint32_t, uint64_t)};
    return cycles;
}

void sr_cycles_free(struct sr_cycles *cycles)
{
    if (!cycles)
        return;
    sr_cpu_log_free(&cycles->cpu_log);
    sr_map_free(&cycles->lapses);
    sr_map_free(&cycles->counts);
    sr_array_free(&cycles->wakes);
    free(cycles);
}

struct sr_lapse_cause sr_lapse_cause_of(const struct sr_lapse *lapse)
{
    const struct sr_hindrance *cause = &lapse->cause;
    bool is_own = cause->obstacle == SR_OBSTACLE_SLACK || cause->obstacle == SR_OBSTACLE_OWN_WORK ||
                  cause->obstacle == SR_OBSTACLE_BLOCKED || cause->obstacle == SR_OBSTACLE_UNKNOWN;
    const struct sr_actor *actor = is_own ? &lapse->victim : &cause->actor;

    return (struct sr_lapse_cause){cause->obstacle, actor->tgid, actor->who.name, cause->number};
}

static void add_lapse(struct sr_cycles *cycles, struct sr_rhythm *rhythm,
                      const struct sr_thread *thread, const struct sr_lapse *lapse)
{
    const struct sr_ledger *ledger = cycles->ledger;
    const struct sr_filter *filter = &ledger->input->call->filter;
    struct lapses_key key = {sr_lapse_cause_of(lapse), thread->index};
    struct sr_lapses *lapses;

    if (!sr_window_overlap(ledger->window, lapse->window.from_ns, lapse->window.to_ns) ||
        !sr_filter_has_cpu(filter, lapse->cpu) ||
        !sr_filter_has_thread(filter, ledger->replay, thread))
        return;
    if (cycles->lapses.count == MAX_LAPSES && !sr_map_find(&cycles->lapses, &key)) {
        cycles->dropped++;
        return;
    }
    lapses = sr_map_put(&cycles->lapses, &key);
    cycles->failed |= !lapses;
    if (!lapses)
        return;
    if (sr_window_ns(lapse->window) > sr_window_ns(lapses->worst.window))
        lapses->worst = *lapse;
    lapses->thread = thread->index;
    lapses->count++;
    lapses->missed += lapse->missed;
    lapses->total_ns = sr_add_ns(lapses->total_ns, sr_window_ns(lapse->window));
    rhythm->has_lapses = true;
    if (ledger->listener)
        cycles->failed |= !ledger->listener->lapse(ledger->listener->context, thread, lapse);
}

static bool slack_matters(int64_t slack_ns, int64_t asked_ns)
{
    return slack_ns >= SR_SLACK_NS && slack_ns >= asked_ns / 2;
}

static bool has_missed(const struct cycle *cycle, struct sr_pace pace)
{
    int64_t ns = sr_window_ns(cycle->span);

    /* Only a thread that keeps to a timetable can be said to have too much work for it. */
    return pace.period_ns > 0 && sr_rank_is_urgent(cycle->victim.rank) &&
           (cycle->finished ? ns > pace.period_ns && (pace.exact || cycle->own_ns < ns / 2)
                            : sr_window_ns(cycle->wait) > pace.period_ns);
}

/* Of a wait, or an inversion, in a cycle that was done in time. */
static bool is_late(const struct cycle *cycle, const struct sr_hindrance *cause, int64_t ns,
                    struct sr_pace pace)
{
    if (cause->obstacle == SR_OBSTACLE_SLACK)
        return slack_matters(cause->ns, cycle->asked_ns);
    if (!sr_rank_is_urgent(cycle->victim.rank))
        return false;
    if (cause->obstacle == SR_OBSTACLE_RUNTIME || cause->obstacle == SR_OBSTACLE_RT_THROTTLING ||
        cause->obstacle == SR_OBSTACLE_FAIR_SERVER)
        return ns >= SR_DISTURBED_NS;
    /* To wait for a higher priority is what the design of a real-time system allows for. */
    if (cause->obstacle == SR_OBSTACLE_THREAD && (pace.period_ns > 0 || ns < SR_OUTRANKED_NS))
        return false;
    return ns >= sr_pace_limit_ns(pace);
}

static void judge(struct sr_cycles *cycles, struct sr_rhythm *rhythm,
                  const struct sr_thread *thread, const struct cycle *cycle, struct sr_pace pace)
{
    struct sr_lapse lapse = {.window = cycle->wait,
                             .victim = cycle->victim,
                             .cause = cycle->wait_cause,
                             .period_ns = pace.period_ns > 0 ? pace.period_ns : -1,
                             .usual_ns = pace.gap_ns ? pace.usual_ns : -1,
                             .asked_ns = cycle->asked_ns,
                             .cpu = cycle->cpu,
                             .missed = has_missed(cycle, pace)};
    int64_t ns = sr_window_ns(cycle->wait), whole_ns = sr_window_ns(cycle->span);
    bool is_inverted = cycle->cause.obstacle == SR_OBSTACLE_INVERSION && cycle->cause.ns > ns;

    if (is_inverted || (lapse.missed && cycle->finished &&
                        (cycle->own_ns > pace.period_ns || ns < (whole_ns - cycle->own_ns) / 2))) {
        lapse.window = cycle->span;
        lapse.cause = cycle->cause;
        lapse.whole = true;
        ns = lapse.missed ? whole_ns : cycle->cause.ns;
    }
    /* Work that alone would have missed is the cause; but a runtime is a limit on just that. */
    if (lapse.missed && cycle->own_ns > pace.period_ns &&
        cycle->cause.obstacle != SR_OBSTACLE_RUNTIME)
        lapse.cause = (struct sr_hindrance){.obstacle = SR_OBSTACLE_OWN_WORK,
                                            .actor = cycle->victim,
                                            .cpu = cycle->cpu,
                                            .ns = cycle->own_ns};
    lapse.timed = cycle->timed && lapse.window.from_ns == cycle->span.from_ns;
    if (cycles->min_delay_ns ? ns >= cycles->min_delay_ns
                             : lapse.missed || is_late(cycle, &lapse.cause, ns, pace))
        add_lapse(cycles, rhythm, thread, &lapse);
}

static void judge_batch(struct sr_cycles *cycles, struct sr_rhythm *rhythm,
                        const struct sr_thread *thread)
{
    const struct cycle *batch = rhythm->batch.items;
    struct sr_beat beats[BATCH];

    for (size_t i = 0; i < rhythm->batch.count; i++)
        beats[i] =
            (struct sr_beat){batch[i].span.from_ns, sr_window_ns(batch[i].wait), batch[i].timed};
    sr_pace_update(&rhythm->pace, beats, rhythm->batch.count);
    for (size_t i = 0; i < rhythm->batch.count; i++)
        judge(cycles, rhythm, thread, &batch[i], rhythm->pace);
    rhythm->batch.count = 0;
}

/* Whatever was on a CPU while the hypervisor had it is a bystander. */
static bool allow_for_steal(const struct sr_cycles *cycles, uint32_t cpu, struct sr_window window,
                            struct sr_hindrance *cause)
{
    int64_t ns = sr_stolen_lately(cycles->tracker, cpu, window);

    if (ns <= sr_window_ns(window) / 2)
        return false;
    *cause = (struct sr_hindrance){.obstacle = SR_OBSTACLE_STEAL, .cpu = cpu, .ns = ns};
    return true;
}

static void close_cycle(struct sr_cycles *cycles, struct sr_rhythm *rhythm,
                        const struct sr_thread *thread, int64_t end_ns, bool finished)
{
    struct cycle *cycle = &rhythm->open;

    if (cycle->span.from_ns && cycle->wait.to_ns) {
        cycle->span.to_ns = SR_MAX(end_ns, cycle->wait.to_ns);
        cycle->finished = finished;
        cycle->cause = sr_split_leader(&rhythm->split);
        allow_for_steal(cycles, cycle->cpu, cycle->wait, &cycle->wait_cause);
        if (allow_for_steal(cycles, cycle->cpu, cycle->span, &cycle->cause))
            cycle->own_ns = 0;
        rhythm->cycles += sr_window_holds(cycles->ledger->window, cycle->span.from_ns);
        cycles->failed |= !sr_array_push(&rhythm->batch, *cycle);
        if (rhythm->batch.count == BATCH)
            judge_batch(cycles, rhythm, thread);
    }
    cycle->span.from_ns = cycle->wait.to_ns = cycle->wait.from_ns = cycle->own_ns = 0;
    rhythm->wait_from_ns = 0;
    sr_split_clear(&rhythm->split);
    sr_split_clear(&rhythm->wait_split);
}

static bool is_held_up(const struct sr_cycles *cycles, const struct sr_interval *sleep,
                       bool *on_lock)
{
    struct sr_site site;

    if (sleep->wake->timer && sleep->state == SR_SLEEPING)
        return false;
    site =
        sr_site_of(cycles->classifier, (struct sr_stacks){sleep->kernel_stack, sleep->user_stack},
                   sleep->task_state, sleep->flags & SR_INTERVAL_IOWAIT);
    if (sr_object_is_mutex(sleep->object))
        sr_site_see_owner(&site);
    *on_lock = sr_site_role(&site) == SR_ROLE_LOCK ||
               (sleep->state == SR_BLOCKED &&
                sr_waits_for_rt_lock(cycles->ledger->input->dict, sleep->kernel_stack));
    return sleep->state == SR_BLOCKED || sr_role_is_harm(sr_site_role(&site));
}

static void see_sleep(struct sr_cycles *cycles, struct sr_rhythm *rhythm,
                      const struct sr_interval *sleep)
{
    const struct sr_wake *wake = sleep->wake;
    struct cycle *cycle = &rhythm->open;
    bool on_lock = false;

    if (wake && wake->early)
        return;
    if (wake && cycle->span.from_ns && is_held_up(cycles, sleep, &on_lock)) {
        if (on_lock && wake->waker)
            sr_cpu_log_split_hold(&cycles->cpu_log, sleep, &rhythm->split);
        else
            sr_split_add(&rhythm->split,
                         &(struct sr_hindrance){.obstacle = SR_OBSTACLE_BLOCKED,
                                                .cpu = sleep->cpu,
                                                .stacks = {sleep->kernel_stack, sleep->user_stack},
                                                .ns = sleep->end_ns - sleep->start_ns});
        return;
    }
    close_cycle(cycles, rhythm, sleep->thread, sleep->start_ns, true);
    if (!wake)
        return;
    cycle->timed = wake->due.time_ns;
    cycle->span.from_ns = rhythm->wait_from_ns = cycle->timed ? wake->due.time_ns : wake->time_ns;
    cycle->asked_ns = cycle->timed ? wake->due.time_ns - sleep->since_ns : 0;
    if (cycle->timed)
        sr_cpu_log_split_timer(&cycles->cpu_log, wake, &rhythm->wait_split);
}

/* Kernel threads serve others, and are judged only when asked for. */
static bool is_worth_watching(const struct sr_cycles *cycles, const struct sr_interval *interval)
{
    const struct sr_thread *thread = interval->thread;
    const struct sr_wake *wake = interval->wake;

    if (thread->flags && !sr_filter_names_threads(&cycles->ledger->input->call->filter))
        return false;
    return cycles->min_delay_ns ||
           (thread->priority < SR_FIRST_FAIR_PRIORITY && thread->has_attributes) ||
           (wake && wake->due.slack_ns >= SR_SLACK_NS && interval->state == SR_SLEEPING &&
            slack_matters(SR_MIN(wake->due.slack_ns, wake->time_ns - wake->due.time_ns),
                          wake->due.time_ns - interval->since_ns));
}

void sr_cycles_see_interval(struct sr_cycles *cycles, struct sr_rhythm **rhythm,
                            const struct sr_interval *interval)
{
    struct sr_rhythm *own = *rhythm;

    if (!own && is_worth_watching(cycles, interval)) {
        own = *rhythm = calloc(1, sizeof(*own));
        cycles->failed |= !own;
    }
    if (!own)
        return;
    switch (interval->state) {
    case SR_RUNNING:
        own->open.own_ns += interval->end_ns - interval->start_ns;
        break;
    case SR_RUNNABLE:
    case SR_THROTTLED:
        sr_cpu_log_split_wait(&cycles->cpu_log, interval, &own->wait_split);
        break;
    case SR_UNKNOWN:
        close_cycle(cycles, own, interval->thread, interval->start_ns, false);
        break;
    default:
        see_sleep(cycles, own, interval);
    }
}

static void note_timed_wake(struct sr_cycles *cycles, const struct sr_delay *delay)
{
    const struct sr_cpu *cpu = sr_replay_find_cpu(cycles->ledger->replay, delay->cpu);

    while (cpu && !cycles->failed && cycles->wakes.count <= cpu->index)
        cycles->failed = !sr_array_push(&cycles->wakes, (struct sr_timed_wake){0});
    if (cpu && !cycles->failed)
        cycles->wakes.items[cpu->index] =
            (struct sr_timed_wake){*delay->wake, delay->end_ns, delay->thread->tid};
}

void sr_cycles_see_delay(struct sr_cycles *cycles, struct sr_rhythm *rhythm,
                         const struct sr_delay *delay)
{
    struct cycle lone = {0}, *cycle;
    struct sr_window wait;

    sr_cpu_log_see_delay(&cycles->cpu_log, delay);
    if (sr_lateness_ns(delay) >= 0)
        note_timed_wake(cycles, delay);
    if (!rhythm)
        return;
    if (rhythm->open.own_ns > ENDLESS_NS)
        sr_split_clear(&rhythm->split);
    cycle = rhythm->open.span.from_ns && rhythm->open.own_ns <= ENDLESS_NS ? &rhythm->open : &lone;
    wait = (struct sr_window){SR_MAX(rhythm->wait_from_ns ? rhythm->wait_from_ns : delay->start_ns,
                                     cycles->ledger->input->start_ns),
                              delay->end_ns};
    if (!cycle->wait.to_ns || sr_window_ns(wait) > sr_window_ns(cycle->wait)) {
        cycle->wait = wait;
        cycle->wait_cause = sr_split_leader(&rhythm->wait_split);
        cycle->cpu = delay->cpu;
        cycle->victim = sr_actor_of(delay->thread, sr_rank_of_wait(delay->thread, delay->start_ns));
    }
    if (cycle == &lone) {
        allow_for_steal(cycles, lone.cpu, lone.wait, &lone.wait_cause);
        judge(cycles, rhythm, delay->thread, &lone, (struct sr_pace){0});
    } else {
        sr_split_merge(&rhythm->split, &rhythm->wait_split);
    }
    sr_split_clear(&rhythm->wait_split);
    rhythm->wait_from_ns = 0;
}

void sr_cycles_see_interrupt(struct sr_cycles *cycles, struct sr_rhythm *rhythm,
                             const struct sr_interrupt_slice *slice)
{
    sr_cpu_log_see_interrupt(&cycles->cpu_log, slice);
    /* A softirq that the thread itself raised is part of its work. */
    if (rhythm && rhythm->open.span.from_ns && slice->work->queuer != slice->thread) {
        struct sr_hindrance cut_in = sr_hindrance_of_interrupt(slice);

        sr_split_add(&rhythm->split, &cut_in);
        rhythm->open.own_ns -= cut_in.ns;
    }
}

/* The trigger is stamped just after the switch that ended the lateness. */
void sr_cycles_see_trigger(struct sr_cycles *cycles, const struct sr_event *event)
{
    const struct sr_thread *thread =
        sr_replay_find_thread(cycles->ledger->replay, event->trigger.tid);
    const struct sr_timed_wake *last = NULL;
    struct sr_split split = {0};
    struct sr_interval wait = {.thread = thread, .state = SR_RUNNABLE};

    if (event->trigger.kind == SR_TRIGGER_SIGNAL ||
        !sr_input_covers(cycles->ledger->input, event->time_ns))
        return;
    cycles->triggering = (struct sr_lapse){0};
    for (size_t i = 0; thread && event->trigger.kind == SR_TRIGGER_LATE && i < cycles->wakes.count;
         i++) {
        const struct sr_timed_wake *timed = &cycles->wakes.items[i];

        if (timed->tid == thread->tid && (!last || timed->ran_ns > last->ran_ns) &&
            (uint64_t)(event->time_ns - timed->ran_ns) < event->trigger.waited_ns) {
            last = timed;
            wait.cpu = sr_replay_cpu_at(cycles->ledger->replay, i)->id;
        }
    }
    if (!last)
        return;
    wait.start_ns = last->wake.time_ns;
    wait.end_ns = last->ran_ns;
    wait.wake = &last->wake;
    sr_cpu_log_split_timer(&cycles->cpu_log, &last->wake, &split);
    sr_cpu_log_split_wait(&cycles->cpu_log, &wait, &split);
    cycles->triggering_thread = thread->index;
    cycles->triggering =
        (struct sr_lapse){.window = {last->wake.due.time_ns, last->ran_ns},
                          .victim = sr_actor_of(thread, sr_rank_of_wait(thread, wait.start_ns)),
                          .cause = sr_split_leader(&split),
                          .period_ns = -1,
                          .usual_ns = -1,
                          .cpu = wait.cpu,
                          .timed = true};
    allow_for_steal(cycles, wait.cpu, cycles->triggering.window, &cycles->triggering.cause);
}

void sr_cycles_see_gone(struct sr_cycles *cycles, struct sr_rhythm *rhythm,
                        const struct sr_thread *thread)
{
    uint64_t *count;

    if (!rhythm)
        return;
    close_cycle(cycles, rhythm, thread, 0, false);
    judge_batch(cycles, rhythm, thread);
    if (rhythm->has_lapses) {
        count = sr_map_put(&cycles->counts, &thread->index);
        cycles->failed |= !count;
        if (count)
            *count = rhythm->cycles;
    }
    sr_array_free(&rhythm->batch);
    free(rhythm);
}
