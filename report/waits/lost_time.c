/* Time that a thread lost while it seemed to be running: to the hypervisor, or in reclaim. */
#include "report/waits/tracker.h"

/* Steal is seen at the next tick or switch, and the slowest tick is 10 ms. */
#define TICK_NS (10 * SR_MS)

static struct sr_window span_before(const struct sr_tracker *tracker, const struct sr_event *event,
                                    uint64_t duration_ns)
{
    int64_t most_ns = SR_MAX(event->time_ns - tracker->ledger->input->start_ns, 0);

    return (struct sr_window){event->time_ns - (int64_t)SR_MIN(duration_ns, (uint64_t)most_ns),
                              event->time_ns};
}

/* Cuts the span out of the thread's present run, so that no path takes it for computing. */
static void take_from_run(struct sr_tracker *tracker, const struct sr_thread *thread,
                          struct sr_window span, uint32_t edge, const struct sr_trail *trail)
{
    struct sr_tracked *tracked = thread->data;
    struct sr_window before = {SR_MAX(tracked->seen_until_ns, thread->start_ns), span.from_ns};
    struct sr_trail running = sr_trail_running(thread);
    struct sr_trail behind = sr_trail_behind(tracker->ledger, edge, sr_who_is(thread), trail);

    if (sr_window_ns(span) < SR_MIN_STRETCH_NS)
        return;
    if (sr_window_ns(before) >= SR_MIN_STRETCH_NS)
        sr_thread_remember(tracker, thread, before, &running);
    sr_thread_remember(tracker, thread, span, &behind);
    tracked->seen_until_ns = span.to_ns;
}

static void lose(struct sr_tracker *tracker, const struct sr_thread *thread, uint32_t cpu,
                 struct sr_window span, enum sr_mechanism mechanism, const struct sr_trail *trail)
{
    struct sr_ledger *ledger = tracker->ledger;
    struct sr_tracked *tracked = thread->data;
    uint32_t place = sr_place_id(ledger, tracked->process, sr_plain_site_id(mechanism), true);
    uint32_t edge = sr_checked(tracker, sr_edge_id(ledger, (struct sr_edge_key){.place = place}));
    int64_t weight_ns = -1;

    if (!edge || sr_window_ns(span) <= 0)
        return;
    if (sr_thread_count_wait(tracker, thread, edge, span, cpu))
        weight_ns = sr_hold_weight(tracker, tracked, edge, sr_window_ns(span));
    if (weight_ns >= 0) {
        struct sr_hold hold = sr_hold_of(thread, edge, SR_HOLD_WAIT, span, trail);

        hold.held.total_ns = weight_ns;
        hold.held.worst.cpu = cpu;
        sr_hold_add(tracker, &hold);
    }
    span.from_ns = SR_MAX(span.from_ns, tracked->seen_until_ns);
    take_from_run(tracker, thread, span, edge, trail);
}

/* A sleep inside it has been counted as such. */
void sr_lost_time_see_reclaim(struct sr_tracker *tracker, const struct sr_event *event)
{
    const struct sr_thread *thread = sr_replay_running(tracker->ledger->replay, event->cpu);
    struct sr_window span = span_before(tracker, event, event->reclaim.duration_ns);
    const struct sr_tracked *tracked;

    if (!thread || thread->tid != event->reclaim.tid)
        return;
    tracked = sr_track(tracker, thread);
    span.from_ns = SR_MAX(span.from_ns, tracked->wait.span.to_ns);
    lose(tracker, thread, event->cpu, span,
         event->reclaim.kind == SR_RECLAIM_COMPACTION ? SR_BY_COMPACTION : SR_BY_RECLAIM,
         &(struct sr_trail){0});
}

void sr_lost_time_see_steal(struct sr_tracker *tracker, const struct sr_event *event)
{
    const struct sr_replay *replay = tracker->ledger->replay;
    const struct sr_thread *thread = sr_replay_running(replay, event->cpu);
    const struct sr_cpu *cpu = sr_replay_find_cpu(replay, event->cpu);
    struct sr_window span = span_before(tracker, event, event->steal.duration_ns);
    const struct sr_trail trail = {.path.end = SR_END_STEAL};
    struct sr_tracked_cpu *tracked = cpu ? cpu->data : NULL;

    tracker->places_steal = true;
    if (!tracked)
        return;
    tracked->steals[tracked->steal_count++ % SR_REMEMBERED_STEALS] = span;
    sr_recent_add(&tracked->recent, span, &trail);
    sr_holds_take_out_steal(tracker, event->cpu, span);
    if (!thread)
        return;
    span.from_ns = SR_MAX(span.from_ns, sr_track(tracker, thread)->seen_until_ns);
    lose(tracker, thread, event->cpu, span, SR_BY_STEAL, &trail);
}

int64_t sr_stolen_from(struct sr_window window, struct sr_window steal)
{
    return SR_MIN(sr_window_overlap(window, steal.from_ns - TICK_NS, steal.to_ns),
                  sr_window_ns(steal));
}

int64_t sr_stolen_lately(const struct sr_tracker *tracker, uint32_t cpu_id, struct sr_window window)
{
    const struct sr_cpu *cpu = sr_replay_find_cpu(tracker->ledger->replay, cpu_id);
    const struct sr_tracked_cpu *tracked = cpu ? cpu->data : NULL;
    int64_t ns = 0;

    for (size_t i = 0; tracked && i < SR_MIN(tracked->steal_count, SR_REMEMBERED_STEALS); i++)
        ns = sr_add_ns(ns, sr_stolen_from(window, tracked->steals[i]));
    return ns;
}
