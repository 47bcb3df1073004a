/* An event loop's turns, and how long a process takes to answer a loop. A loop never sleeps on any
 * one request, so neither shows as a wait. */
#include "report/waits/tracker.h"

/* A large process's fork is worth knowing of, though it be shorter than other stalls. */
#define MIN_FORK_TURN_NS (4 * SR_MS)
#define MAX_LEAD 64

static bool is_selected(struct sr_tracker *tracker, const struct sr_thread *thread,
                        struct sr_window window)
{
    return sr_window_overlap(tracker->ledger->window, window.from_ns, window.to_ns) &&
           sr_thread_is_selected(tracker, thread);
}

/* The child is born when the copying is done. */
static bool ends_in_fork(const struct sr_tracked *tracked, struct sr_window turn)
{
    return tracked->forked_ns > turn.from_ns + sr_window_ns(turn) / 2;
}

static void hold_turn(struct sr_tracker *tracker, const struct sr_thread *thread,
                      struct sr_window turn, uint32_t flags)
{
    const struct sr_tracked *tracked = thread->data;
    uint32_t edge = sr_edge_id(tracker->ledger, (struct sr_edge_key){.place = tracked->loop});
    struct sr_trail trail;
    struct sr_hold hold;

    sr_wait_finish(tracker, thread);
    if (!sr_checked(tracker, edge) ||
        sr_thread_main_path(thread, turn, &trail) < sr_window_ns(turn) / 4)
        return;
    /* A long computation is the cause, though a busy host stretch it. */
    if (trail.path.end == SR_END_RIVAL && !trail.path.via[1] &&
        sr_edge_at(tracker->ledger, trail.path.via[0])->key.place == tracked->queue &&
        tracked->running_ns - tracked->ran_before_turn_ns >= SR_LONG_WAIT_NS)
        trail = sr_trail_running(thread);
    hold = sr_hold_of(thread, edge, SR_HOLD_TURN, turn, &trail);
    hold.key.flags = (uint16_t)flags;
    hold.held.worst.cpu = tracked->wait.cpu;
    if (!sr_filter_has_cpu(tracker->filter, tracked->wait.cpu))
        return;
    if (ends_in_fork(tracked, turn) && trail.path.end == SR_END_RUNNING && !trail.path.via[0]) {
        hold.key.flags |= SR_HOLD_FORKED;
        hold.held.worst.release = tracked->fork;
    }
    sr_hold_add_unless_stolen(tracker, &hold, MIN_FORK_TURN_NS);
}

void sr_turn_end(struct sr_tracker *tracker, const struct sr_thread *thread, int64_t time_ns,
                 uint32_t flags)
{
    struct sr_tracked *tracked = thread->data;
    struct sr_window turn = {tracked->turn_from_ns, time_ns};

    if (!tracked->turn_from_ns || time_ns <= turn.from_ns)
        return;
    sr_place_at(tracker->ledger, tracked->loop)->turns++;
    if (sr_window_ns(turn) >= (ends_in_fork(tracked, turn) ? MIN_FORK_TURN_NS : SR_LONG_WAIT_NS) &&
        is_selected(tracker, thread, turn))
        hold_turn(tracker, thread, turn, flags);
    tracked->turn_from_ns = time_ns;
    tracked->ran_before_turn_ns = tracked->running_ns + SR_MAX(time_ns - tracked->seen_until_ns, 0);
}

/* A blocking client with a timeout polls too, so epoll is the likelier to be the loop's own. */
static int strength(const struct sr_ledger *ledger, uint32_t place)
{
    enum sr_mechanism mechanism = sr_site_of_place(ledger, place)->mechanism;

    if (sr_place_at(ledger, place)->site == sr_plain_site_id(SR_BY_EPOLL) || !place)
        return 0;
    return mechanism == SR_BY_POLL || mechanism == SR_BY_SELECT ? 1 : 2;
}

static void vote(const struct sr_ledger *ledger, struct sr_tracked *tracked, uint32_t place)
{
    int advantage;

    if (place == tracked->loop) {
        tracked->loop_lead += tracked->loop_lead < MAX_LEAD;
        return;
    }
    advantage = strength(ledger, place) - strength(ledger, tracked->loop);
    if (advantage > 0 || (!advantage && !--tracked->loop_lead)) {
        tracked->loop = place;
        tracked->loop_lead = 1;
        tracked->turn_from_ns = 0;
    }
}

/* A loop that is never idle shows itself only by its frames. */
static void see_loop_frames(struct sr_tracker *tracker, const struct sr_interval *sleep)
{
    struct sr_tracked *tracked = sleep->thread->data;

    tracked->loop = sr_checked(tracker, sr_place_id(tracker->ledger, tracked->process,
                                                    sr_plain_site_id(SR_BY_EPOLL), true));
    tracked->loop_lead = 1;
    tracked->turn_from_ns = sleep->start_ns;
}

/* A loop that woke before its stack was read seems to have polled at another place. */
static bool is_found_loop(const struct sr_ledger *ledger, uint32_t loop, const struct sr_site *site)
{
    const struct sr_site *known = sr_site_of_place(ledger, loop);

    return !known->has_user_stack && known->mechanism == site->mechanism;
}

void sr_turn_see_sleep(struct sr_tracker *tracker, const struct sr_interval *sleep, uint32_t place)
{
    struct sr_ledger *ledger = tracker->ledger;
    struct sr_tracked *tracked = sleep->thread->data;
    const struct sr_site *site = sr_site_of_place(ledger, place);
    bool timed = sleep->wake && sleep->wake->timer;

    /* A JavaScript worker takes its jobs this way, from inside a turn of its own loop. */
    if (site->mechanism == SR_BY_ATOMICS && sleep->thread->tid != sleep->thread->tgid) {
        sr_turn_end(tracker, sleep->thread, sleep->start_ns, 0);
        tracked->turn_from_ns = 0;
        return;
    }
    if (!sr_site_is(site, SR_FAMILY_POLL)) {
        if (!tracked->loop && (site->hints & SR_TRAIT_LOOP) && !sleep->thread->forked &&
            !sr_site_is(site, SR_FAMILY_CHILD))
            see_loop_frames(tracker, sleep);
        return;
    }
    if (place == tracked->loop || is_found_loop(ledger, tracked->loop, site) ||
        (timed && strength(ledger, tracked->loop) < 2) || !strength(ledger, tracked->loop)) {
        sr_turn_end(tracker, sleep->thread, sleep->start_ns, 0);
        tracked->turn_from_ns = tracked->turn_from_ns ? sleep->end_ns : 0;
    }
    sr_process_at(ledger, tracked->process)->shares_poller |= site->mechanism == SR_BY_RUNTIME_POLL;
    vote(ledger, tracked, place);
    if (place != tracked->loop)
        return;
    sr_process_at(ledger, tracked->process)->loops = true;
    /* A runtime's threads take turns at its poller, and are idle in between. */
    tracked->turn_from_ns = site->mechanism == SR_BY_RUNTIME_POLL ? 0 : sleep->end_ns;
}

static void hold_answer(struct sr_tracker *tracker, const struct sr_thread *thread,
                        struct sr_window window, uint32_t object)
{
    const struct sr_tracked *tracked = thread->data;
    const struct sr_errand *errand = &tracked->errand;
    const struct sr_thread *asker =
        sr_replay_find_thread(tracker->ledger->replay, errand->sender.tid);
    uint32_t edge = sr_edge_id(
        tracker->ledger,
        (struct sr_edge_key){.place = errand->loop, .waker = tracked->process, .object = object});
    struct sr_trail trail;
    struct sr_hold hold;

    if (!sr_checked(tracker, edge) || !asker || !is_selected(tracker, asker, window) ||
        !sr_filter_has_cpu(tracker->filter, tracked->wait.cpu) ||
        sr_thread_main_path(thread, window, &trail) < sr_window_ns(window) / 2)
        return;
    hold = sr_hold_of(asker, edge, SR_HOLD_ANSWER, window, &trail);
    sr_hold_add(tracker, &hold);
}

void sr_turn_see_send(struct sr_tracker *tracker, const struct sr_thread *thread, int64_t time_ns,
                      uint32_t to, uint32_t object)
{
    struct sr_tracked *tracked = thread->data;
    struct sr_errand *errand = &tracked->errand;

    sr_wait_finish(tracker, thread);
    sr_turn_end(tracker, thread, time_ns, 0);
    tracked->spoke = true;
    tracked->spoke_for = tracked->woken_by;
    tracked->last_send_ns = time_ns;
    tracked->computed_ns = 0;
    tracked->in_batch = false;
    sr_process_at(tracker->ledger, tracked->process)->networked = true;
    if (!errand->since_ns || (to != SR_NOBODY && to != errand->origin))
        return;
    if (errand->loop && time_ns - errand->since_ns >= SR_LONG_WAIT_NS)
        hold_answer(tracker, thread, (struct sr_window){errand->since_ns, time_ns}, object);
    errand->since_ns = 0;
}
