/* What a wait's object adds to its path: who had it, though that one never woke anybody. */
#include "report/waits/tracker.h"

/* A holder that is asleep has told nothing of that sleep yet. */
static bool sleeping_trail(struct sr_tracker *tracker, const struct sr_thread *holder,
                           struct sr_window window, struct sr_trail *trail)
{
    struct sr_ledger *ledger = tracker->ledger;
    const struct sr_tracked *tracked = holder->data;
    const struct sr_interval *open = sr_thread_open_interval(holder);
    int64_t middle_ns = window.from_ns + sr_window_ns(window) / 2;
    uint32_t edge;

    if (tracked->wait.cut && tracked->wait.span.from_ns <= middle_ns &&
        tracked->wait.span.to_ns >= window.to_ns) {
        edge = tracked->wait.edge;
    } else if ((open->state == SR_SLEEPING || open->state == SR_BLOCKED) &&
               open->since_ns <= middle_ns) {
        uint32_t place = sr_place_of_sleep(ledger, tracked->process, open, true);

        edge = sr_checked(tracker, sr_edge_id(ledger, (struct sr_edge_key){.place = place}));
    } else {
        return false;
    }
    *trail =
        (struct sr_trail){.path = {.end = SR_END_ASLEEP, .at = edge}, .end = sr_who_is(holder)};
    return edge != 0;
}

static struct sr_trail trail_of(struct sr_tracker *tracker, const struct sr_object *object,
                                struct sr_window window)
{
    const struct sr_thread *holder = object->holder;
    uint32_t process = sr_track(tracker, holder)->process;
    struct sr_trail trail;

    /* Which of a process's threads took a file's lock is not known. */
    if (sr_object_has_owner(object->kind) ||
        sr_process_at(tracker->ledger, process)->threads == 1) {
        if (!((const struct sr_tracked *)holder->data)->wait.cut)
            sr_wait_finish(tracker, holder);
        if (sleeping_trail(tracker, holder, window, &trail) ||
            sr_thread_main_path(holder, window, &trail) >= sr_window_ns(window) / 3)
            return trail;
    }
    return (struct sr_trail){.path = {.end = SR_END_HOLDER, .at = process},
                             .end = sr_who_is(holder)};
}

static bool is_holder(const struct sr_object *object, const struct sr_thread *thread)
{
    return thread && (sr_object_has_owner(object->kind) ? thread == object->holder
                                                        : thread->tgid == object->holder->tgid);
}

static bool is_unanswered(const struct sr_interval *sleep)
{
    const uint32_t asked = SR_OBJECT_OPENED | SR_OBJECT_SENT_LAST;

    return (sleep->flags & SR_INTERVAL_CUT_END) && (sleep->object->flags & asked) == asked;
}

bool sr_follow_holder(struct sr_tracker *tracker, const struct sr_interval *sleep,
                      const struct sr_thread *waker, struct sr_whole_wait *wait)
{
    const struct sr_object *object = sleep->object;
    enum sr_role role = sr_site_role(sr_site_of_place(tracker->ledger, wait->place));
    struct sr_window part = {wait->part_from_ns, sleep->end_ns}, held = part;
    struct sr_trail trail;

    if (!object || !object->holder || object->holder == sleep->thread ||
        (role != SR_ROLE_LOCK && (waker || (role != SR_ROLE_WRITE && !is_unanswered(sleep)))) ||
        sr_window_ns(part) < SR_MAX(wait->followed_ns, SR_FOLLOWED_NS) || is_holder(object, waker))
        return false;
    held.to_ns = SR_MIN(sr_object_released_ns(object), part.to_ns);
    if (sr_window_ns(held) < sr_window_ns(part) / 2)
        return false;
    trail = trail_of(tracker, object, held);
    /* It let go unseen, if it has been waiting for the lock itself. */
    if (sr_trail_first_edge(&trail) &&
        sr_object_of_edge(tracker->ledger, sr_trail_first_edge(&trail))->serial == object->id)
        return false;
    wait->trail = trail;
    wait->release = (struct sr_stacks){0};
    wait->followed_ns = sr_window_ns(part);
    if (waker)
        wait->part_from_ns = sleep->end_ns;
    return true;
}

void sr_note_owner(struct sr_tracker *tracker, const struct sr_interval *sleep,
                   struct sr_whole_wait *wait)
{
    const struct sr_object *object = sleep->object;
    const struct sr_thread *holder =
        object ? sr_replay_holder_now(tracker->ledger->replay, object) : NULL;

    if (!holder)
        return;
    if (holder != object->holder)
        wait->trail = (struct sr_trail){0};
    wait->owner = sr_who_is(holder);
    wait->owner_process = sr_track(tracker, holder)->process;
    wait->owner_is_thread = sr_object_has_owner(object->kind);
    wait->glimpse = sr_thread_last_glimpse(holder, wait->span.from_ns);
    wait->sole_owner = !(object->flags & SR_OBJECT_HOLDER_FLAGS);
}
