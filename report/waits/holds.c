/* Enters single waits in the ledger's holds. */
#include "report/waits/tracker.h"

#define MAX_DOUBTS 4096
/* Steal is read about once a second. */
#define STEAL_REACH_NS (1500 * SR_MS)
#define LATEST_HOLDS 256
/* About this many short waits are followed for each thread, and for all of them together. */
#define SAMPLES_A_THREAD 256
#define SAMPLES_IN_ALL 32768

static uint32_t length_class(int64_t ns)
{
    uint32_t length_class = 0;

    for (int64_t limit_ns = SR_LONG_WAIT_NS; ns >= limit_ns && length_class < 4; limit_ns *= 4)
        length_class++;
    return length_class;
}

struct sr_hold sr_hold_of(const struct sr_thread *victim, uint32_t edge, enum sr_hold_kind kind,
                          struct sr_window window, const struct sr_trail *trail)
{
    const struct sr_tracked *tracked = victim ? victim->data : NULL;

    return (struct sr_hold){
        .key = {edge, (uint16_t)kind, 0, length_class(sr_window_ns(window)), trail->path},
        .held = {.count = 1,
                 .total_ns = sr_window_ns(window),
                 .thread_bits = tracked ? UINT64_C(1) << tracked->number % 64 : 0,
                 .worst = {.window = window,
                           .victim = victim ? sr_who_is(victim) : (struct sr_who){SR_NO_TID, 0},
                           .trail = *trail,
                           .cpu = SR_NO_CPU,
                           .idle_cpu = SR_NO_CPU}},
    };
}

int64_t sr_hold_weight(struct sr_tracker *tracker, struct sr_tracked *tracked, uint32_t edge,
                       int64_t ns)
{
    const struct sr_ledger *ledger = tracker->ledger;
    int64_t weight_ns;

    if (ns >= SR_LONG_WAIT_NS / 4)
        return ns;
    tracked->unsampled_ns += ns;
    /* The worst one is wanted as an example. */
    if (tracked->unsampled_ns < tracker->quantum_ns)
        return ns >= SR_FOLLOWED_NS && ns == sr_edge_at(ledger, edge)->tally.max_ns ? 0 : -1;
    weight_ns = tracked->unsampled_ns;
    tracked->unsampled_ns = 0;
    tracker->quantum_ns =
        sr_window_ns(ledger->window) /
        SR_MAX(SR_MIN(SAMPLES_IN_ALL / (int64_t)sr_replay_thread_count(ledger->replay),
                      SAMPLES_A_THREAD),
               1);
    return weight_ns;
}

static void add_glimpses(const struct sr_tracker *tracker, struct sr_held *held)
{
    const struct sr_example *example = &held->worst;
    const struct sr_thread *thread =
        sr_replay_find_thread(tracker->ledger->replay, example->trail.end.tid);
    const struct sr_activity *activity =
        thread ? ((const struct sr_tracked *)thread->data)->activity : NULL;
    const struct sr_interval *open = thread ? sr_thread_open_interval(thread) : NULL;

    for (uint32_t i = 0; activity && i < SR_MIN(activity->glimpse_count, SR_GLIMPSES); i++) {
        const struct sr_glimpse *glimpse = &activity->glimpses[i];

        if (glimpse->time_ns > example->window.from_ns && glimpse->time_ns <= example->window.to_ns)
            held->glimpses[held->glimpse_count++] = glimpse->stacks;
    }
    /* A rival is often preempted at the very end of the wait. */
    if (open && !held->glimpse_count && open->since_ns == example->window.to_ns &&
        sr_is_glimpse(tracker, open))
        held->glimpses[held->glimpse_count++] =
            (struct sr_stacks){open->kernel_stack, open->user_stack};
    for (uint32_t i = 0; i < held->glimpse_count; i++)
        held->glimpsed_tids[i] = example->trail.end.tid;
}

static void match_trigger(struct sr_ledger *ledger, const struct sr_hold *hold)
{
    const struct sr_trigger *trigger = &ledger->trigger.trigger;
    const struct sr_example *example = &hold->held.worst;
    int64_t to_ns = ledger->trigger.time_ns;
    struct sr_window stall = {to_ns - (int64_t)SR_MIN(trigger->waited_ns, (uint64_t)to_ns), to_ns};
    struct sr_window known = ledger->triggering.held.worst.window;
    bool is_delay = sr_site_role(sr_site_of_edge(ledger, hold->key.edge)) == SR_ROLE_CPU;

    if (trigger->kind != SR_TRIGGER_REQUEST &&
        hold->key.kind == (trigger->kind == SR_TRIGGER_LAG ? SR_HOLD_TURN : SR_HOLD_WAIT) &&
        trigger->kind != SR_TRIGGER_LATE && example->victim.tid == trigger->tid &&
        is_delay == (trigger->kind == SR_TRIGGER_DELAY) &&
        sr_window_overlap(stall, example->window.from_ns, example->window.to_ns) >
            sr_window_overlap(stall, known.from_ns, known.to_ns))
        ledger->triggering = *hold;
}

static void enter(struct sr_tracker *tracker, const struct sr_hold *hold)
{
    const struct sr_ledger_listener *listener = tracker->ledger->listener;
    struct sr_held *held = sr_totals_put(&tracker->ledger->holds, &hold->key);

    if (held)
        sr_held_add(held, &hold->held);
    tracker->failed |= !held || (listener && !listener->hold(listener->context, hold));
}

static void complete(struct sr_tracker *tracker, struct sr_hold *hold)
{
    struct sr_ledger *ledger = tracker->ledger;
    enum sr_path_end end = hold->key.path.end;

    hold->held.ends[0] = (struct sr_frequent){hold->held.worst.trail.end, hold->held.total_ns};
    if (!hold->held.glimpse_count && (end == SR_END_RUNNING || end == SR_END_RIVAL))
        add_glimpses(tracker, &hold->held);
    if (ledger->trigger.type)
        match_trigger(ledger, hold);
    if (sr_window_ns(hold->held.worst.window) < SR_FOLLOWED_NS)
        return;
    if (tracker->latest.count < LATEST_HOLDS)
        tracker->failed |= !sr_array_push(&tracker->latest, *hold);
    else
        tracker->latest.items[tracker->latest_count % LATEST_HOLDS] = *hold;
    tracker->latest_count++;
}

void sr_hold_add(struct sr_tracker *tracker, struct sr_hold *hold)
{
    complete(tracker, hold);
    enter(tracker, hold);
}

void sr_hold_offer_to_trigger(struct sr_tracker *tracker, struct sr_hold *hold)
{
    complete(tracker, hold);
}

static void settle_doubts(struct sr_tracker *tracker, int64_t before_ns)
{
    size_t kept = 0;

    for (size_t i = 0; i < tracker->doubts.count; i++) {
        const struct sr_doubt *doubt = &tracker->doubts.items[i];

        if (doubt->excess_ns < 0)
            continue;
        if (doubt->settled || doubt->hold.held.worst.window.to_ns < before_ns)
            enter(tracker, &doubt->hold);
        else
            tracker->doubts.items[kept++] = *doubt;
    }
    tracker->doubts.count = kept;
}

/* A turn or a wait took as long as it did; an interrupt or a spin only seemed to. */
static void take_out(struct sr_doubt *doubt, int64_t ns)
{
    struct sr_held *held = &doubt->hold.held;

    doubt->excess_ns -= ns;
    if (doubt->excess_ns >= 0 && (doubt->hold.key.kind == SR_HOLD_INTERRUPT ||
                                  (doubt->hold.key.flags & SR_HOLD_KERNEL_LOCK))) {
        held->total_ns -= ns;
        held->worst.window.to_ns -= ns;
    }
}

void sr_holds_take_out_steal(struct sr_tracker *tracker, uint32_t cpu, struct sr_window steal)
{
    settle_doubts(tracker, steal.from_ns - STEAL_REACH_NS);
    for (size_t i = 0; i < tracker->doubts.count; i++) {
        struct sr_doubt *doubt = &tracker->doubts.items[i];

        if (doubt->hold.held.worst.cpu == cpu)
            take_out(doubt, sr_stolen_from(doubt->hold.held.worst.window, steal));
    }
}

void sr_hold_add_unless_stolen(struct sr_tracker *tracker, struct sr_hold *hold, int64_t least_ns)
{
    struct sr_window window = hold->held.worst.window;
    struct sr_doubt doubt;

    complete(tracker, hold);
    doubt = (struct sr_doubt){*hold, SR_MAX(sr_window_ns(window) - least_ns, 0), false};
    if (tracker->doubts.count == MAX_DOUBTS)
        settle_doubts(tracker, INT64_MAX);
    take_out(&doubt, sr_stolen_lately(tracker, hold->held.worst.cpu, window));
    tracker->failed |= !sr_array_push(&tracker->doubts, doubt);
}

void sr_holds_see_steal(struct sr_tracker *tracker, const struct sr_event *event, uint64_t ns)
{
    if (!ns || tracker->places_steal)
        return;
    settle_doubts(tracker, event->time_ns - STEAL_REACH_NS);
    for (size_t i = 0; i < tracker->doubts.count; i++) {
        struct sr_doubt *doubt = &tracker->doubts.items[i];

        if (doubt->hold.held.worst.cpu == event->counter.of_cpu) {
            doubt->excess_ns -= (int64_t)SR_MIN(ns, (uint64_t)INT64_MAX);
            doubt->settled = true;
        }
    }
}

/* A saved file can hold the triggers of earlier ones; its own is the last. */
void sr_holds_see_trigger(struct sr_tracker *tracker, const struct sr_event *event)
{
    struct sr_ledger *ledger = tracker->ledger;

    if (event->trigger.kind == SR_TRIGGER_SIGNAL || !sr_input_covers(ledger->input, event->time_ns))
        return;
    ledger->trigger = *event;
    ledger->triggering = (struct sr_hold){0};
    for (size_t i = 0; i < tracker->latest.count; i++)
        match_trigger(ledger, &tracker->latest.items[i]);
}

void sr_holds_finish(struct sr_tracker *tracker)
{
    settle_doubts(tracker, INT64_MAX);
    sr_array_free(&tracker->doubts);
    sr_array_free(&tracker->latest);
}
