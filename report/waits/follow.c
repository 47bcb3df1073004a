/* What the end of a sleep shows: who ended it, what that thread had been doing, and which of the
 * two was working for the other. */
#include "report/replay/frames.h"
#include "report/waits/tracker.h"

#define SENDS_SIGNAL (1U << 30)
#define EXAMINED (1U << 31)
#define MAX_REMEMBERED_STACKS 16384
#define BROADCAST_NS (100 * SR_US)
/* From a signal until its target stops, and from the end of a cause until the answer. */
#define STOP_LAG_NS (100 * SR_MS)
#define ANSWER_LAG_NS (10 * SR_MS)

struct ending {
    const struct sr_thread *waker; /* NULL unless a thread's own work ended the sleep. */
    uint32_t process;
    bool by_message; /* On a socket. */
};

static uint32_t waking_traits(struct sr_tracker *tracker, uint32_t stack)
{
    struct sr_ledger *ledger = tracker->ledger;
    uint32_t *traits;

    if (!stack)
        return 0;
    if (tracker->waking_traits.count == MAX_REMEMBERED_STACKS)
        sr_map_clear(&tracker->waking_traits);
    traits = sr_map_put(&tracker->waking_traits, &stack);
    if (traits && !*traits)
        *traits = sr_stack_traits(&ledger->classifier, stack, true) | EXAMINED |
                  (sr_stack_sends_signal(ledger->input->dict, stack) ? SENDS_SIGNAL : 0);
    tracker->failed |= !traits;
    return traits ? *traits : 0;
}

static void note_signal(struct sr_tracker *tracker, const struct sr_interval *sleep,
                        const struct sr_thread *sender)
{
    uint32_t from = sr_track(tracker, sender)->process;
    uint32_t to = ((const struct sr_tracked *)sleep->thread->data)->process;
    struct sr_process *process = sr_process_at(tracker->ledger, to);

    if (from != to) {
        process->signaller = sr_who_is(sender);
        process->signaller_process = from;
        process->signalled_ns = sleep->end_ns;
    }
}

static struct ending read_ending(struct sr_tracker *tracker, const struct sr_interval *sleep,
                                 enum sr_role role)
{
    struct sr_ledger *ledger = tracker->ledger;
    const struct sr_wake *wake = sleep->wake;
    uint32_t own = ((const struct sr_tracked *)sleep->thread->data)->process, traits;
    struct ending ending = {.process = SR_INTERRUPT};
    const struct sr_thread *waker;

    /* A kernel can withhold a waking. That of a plain sleep was its timer's all the same. */
    if (!wake || (wake->context == SR_CONTEXT_UNKNOWN && !wake->timer))
        return (struct ending){
            .process = role == SR_ROLE_PAUSE && !(sleep->flags & SR_INTERVAL_CUT_END) ? SR_TIMER
                                                                                      : SR_NOBODY};
    /* Where timers were not recorded, any interrupt may be one. */
    if (wake->timer || (!(ledger->input->header->facts & SR_FACT_TIMERS) && !wake->waker &&
                        !sr_wake_sender(wake) && sleep->state == SR_SLEEPING))
        return (struct ending){.process = SR_TIMER};
    waker = wake->waker ? wake->waker : sr_wake_sender(wake);
    traits = waking_traits(tracker, wake->kernel_stack);
    if (traits & SENDS_SIGNAL) {
        if (waker && role != SR_ROLE_STOPPED)
            note_signal(tracker, sleep, waker);
        return (struct ending){.process = SR_SIGNAL};
    }
    ending.by_message = (traits & SR_TRAIT_DELIVERY) || (waker && !wake->waker);
    /* A kernel thread that finishes an I/O or delivers a packet only stands in for a device. */
    if (waker && waker != sleep->thread &&
        (!(waker->flags & SR_THREAD_KERNEL) || role == SR_ROLE_LOCK))
        ending = (struct ending){waker, sr_track(tracker, waker)->process, ending.by_message};
    if (traits & SR_TRAIT_CONNECTION)
        tracker->failed |= !sr_note_connection(ledger, ending.process, own);
    return ending;
}

void sr_note_notable(struct sr_tracker *tracker, uint32_t process, struct sr_window span,
                     const struct sr_trail *trail)
{
    for (uint32_t i = 0; i < SR_MIN(tracker->notable_count, SR_NOTABLES); i++) {
        struct sr_notable *known = &tracker->notables[i];

        if (known->span.from_ns == span.from_ns && known->trail.end.tid == trail->end.tid) {
            known->span = span;
            return;
        }
    }
    tracker->notables[tracker->notable_count++ % SR_NOTABLES] =
        (struct sr_notable){span, process, *trail};
}

/* A runtime can park a request where no thread shows it. If another thread of the process was
 * busy or asleep for just as long, that is the likely cause. */
static void infer_from_process(const struct sr_tracker *tracker, uint32_t process,
                               struct sr_whole_wait *wait)
{
    for (uint32_t i = 0; i < SR_MIN(tracker->notable_count, SR_NOTABLES); i++) {
        const struct sr_notable *notable = &tracker->notables[i];

        if (notable->process == process && wait->span.to_ns - notable->span.to_ns < ANSWER_LAG_NS &&
            sr_window_overlap(wait->span, notable->span.from_ns, notable->span.to_ns) >
                sr_window_ns(wait->span) / 4 * 3 &&
            sr_window_ns(notable->span) / 2 < sr_window_ns(wait->span)) {
            wait->trail = notable->trail;
            wait->flags |= SR_HOLD_INFERRED;
        }
    }
}

/* Nobody wakes a thread that retries. Its cause began shortly before it, and ended during its last
 * sleep; if several stretches did, none is named. On a busy host some stretch of another process
 * always fits, so such a one counts only if it was alone. */
void sr_follow_retries(struct sr_tracker *tracker, struct sr_whole_wait *wait)
{
    const struct sr_notable *found = NULL;
    uint32_t process = sr_place_at(tracker->ledger, wait->place)->process;
    size_t matches = 0, strangers = 0;

    wait->flags |= SR_HOLD_RETRIED;
    for (uint32_t i = 0; i < SR_MIN(tracker->notable_count, SR_NOTABLES); i++) {
        const struct sr_notable *notable = &tracker->notables[i];
        int64_t lead_ns = wait->span.from_ns - notable->span.from_ns;

        strangers += notable->process != process && notable->span.to_ns > wait->span.from_ns;
        if (notable->span.to_ns > wait->last_sleep_ns - SR_MS &&
            notable->span.to_ns < wait->span.to_ns && lead_ns > -SR_MS &&
            lead_ns < sr_window_ns(wait->span) / 2) {
            found = notable;
            matches++;
        }
    }
    if (matches == 1 && (found->process == process || strangers == 1) &&
        wait->trail.path.end == SR_END_UNKNOWN) {
        wait->trail = found->trail;
        wait->flags |= SR_HOLD_INFERRED;
    }
}

static void follow_stop(struct sr_tracker *tracker, const struct sr_interval *sleep,
                        struct sr_whole_wait *wait)
{
    const struct sr_ledger *ledger = tracker->ledger;
    const struct sr_thread *resumer = sleep->wake ? sleep->wake->waker : NULL;
    const struct sr_process *process =
        sr_process_at(ledger, sr_place_at(ledger, wait->place)->process);
    int64_t lag_ns = wait->span.from_ns - process->signalled_ns;

    if (process->signaller_process && lag_ns >= 0 && lag_ns < STOP_LAG_NS) {
        wait->trail =
            (struct sr_trail){.path = {.end = SR_END_RUNNING, .at = process->signaller_process},
                              .end = process->signaller};
    } else if (resumer && sr_track(tracker, resumer)) {
        /* A signal to a running thread wakes nobody, so only its end is seen. */
        wait->trail = sr_trail_running(resumer);
        wait->flags |= SR_HOLD_INFERRED;
    }
}

static enum sr_role first_role(const struct sr_ledger *ledger, const struct sr_trail *trail)
{
    uint32_t edge = sr_trail_first_edge(trail);

    return edge ? sr_site_role(sr_site_of_edge(ledger, edge)) : SR_ROLE_CPU;
}

/* The waker was ahead in the same queue, so both waited for the holders before it. One of those is
 * named if it took much of the time, or far more than the waker's own turn. Otherwise this is a
 * convoy, and that turn is a fair sample of them all. */
static void follow_queue(const struct sr_ledger *ledger, const struct sr_thread *waker,
                         struct sr_window part, enum sr_role role, struct sr_whole_wait *wait)
{
    const struct sr_tracked *tracked = waker->data;
    struct sr_window root = wait->trail.root;
    int64_t passed_ns = role == SR_ROLE_LOCK ? tracked->last_lock.to_ns : tracked->last_futex_ns;
    struct sr_window turn = {SR_MAX(part.from_ns, passed_ns), part.to_ns};
    int64_t root_ns = sr_window_overlap(part, root.from_ns, root.to_ns);
    uint32_t edge = sr_trail_enter(&wait->trail);
    struct sr_trail own;
    int64_t own_ns = sr_thread_main_path(waker, turn, &own);

    if (role != SR_ROLE_LOCK && own_ns < SR_FOLLOWED_NS / 2)
        root_ns = INT64_MAX; /* It only passed the wakeup on. */
    if (root_ns < sr_window_ns(part) / 3 && (wait->trail.path.via[0] || root_ns / 2 <= own_ns))
        wait->trail = own;
    else if (role != SR_ROLE_LOCK && sr_edge_at(ledger, edge)->key.place == wait->place)
        wait->edge = edge;
}

static void follow_thread(struct sr_tracker *tracker, const struct sr_interval *sleep,
                          struct ending ending, struct sr_whole_wait *wait)
{
    const struct sr_ledger *ledger = tracker->ledger;
    const struct sr_site *site = sr_site_of_place(ledger, wait->place);
    const struct sr_tracked *waker = ending.waker->data;
    enum sr_role role = sr_site_role(site), next;
    struct sr_window part = {wait->part_from_ns, sleep->end_ns};
    int64_t ns = sr_window_ns(part), covered_ns;
    uint32_t first;

    wait->part_from_ns = sleep->end_ns;
    if (ns < wait->followed_ns)
        return;
    wait->followed_ns = ns;
    wait->release = (struct sr_stacks){sleep->wake->kernel_stack, sleep->wake->user_stack};
    if (ns < (sr_role_is_harm(role) ? SR_MIN_STRETCH_NS : SR_FOLLOWED_NS)) {
        wait->trail = sr_role_is_harm(role) ? sr_trail_running(ending.waker) : (struct sr_trail){0};
        return;
    }
    /* Until the first holder let go, the lock was not the waker's. */
    if (role == SR_ROLE_LOCK && sleep->object &&
        sr_object_released_ns(sleep->object) < part.to_ns - SR_FOLLOWED_NS)
        part.from_ns = SR_MAX(part.from_ns, sr_object_released_ns(sleep->object));
    covered_ns = sr_thread_main_path(ending.waker, part, &wait->trail);
    /* What a holder did before it queued for this lock is beside the point. */
    if (role == SR_ROLE_LOCK && first_role(ledger, &wait->trail) != SR_ROLE_LOCK &&
        waker->last_lock_site == sr_place_at(ledger, wait->place)->site &&
        waker->last_lock.from_ns > part.from_ns) {
        part.from_ns = waker->last_lock.from_ns;
        covered_ns = sr_thread_main_path(ending.waker, part, &wait->trail);
    }
    first = sr_trail_first_edge(&wait->trail);
    next = first_role(ledger, &wait->trail);
    if (role == SR_ROLE_LOCK
            ? next == SR_ROLE_LOCK
            : first && sr_site_is(site, SR_FAMILY_FUTEX) && sr_site_of_edge(ledger, first) == site)
        follow_queue(ledger, ending.waker, part, role, wait);
    else if (!sr_role_is_harm(role) && covered_ns < ns / 3)
        wait->trail = (struct sr_trail){0};
    if (ns >= SR_LONG_WAIT_NS && ending.by_message &&
        (covered_ns < ns / 3 || next == SR_ROLE_WORK || next == SR_ROLE_UNKNOWN))
        infer_from_process(tracker, ending.process, wait);
}

static void count_conversation(struct sr_ledger *ledger, const struct sr_interval *sleep,
                               struct ending ending, const struct sr_whole_wait *wait)
{
    const struct sr_tracked *tracked = sleep->thread->data;
    struct sr_edge *edge = sr_edge_at(ledger, wait->edge);
    struct sr_place *place = sr_place_at(ledger, wait->place);
    const struct sr_tracked *waker;
    const struct sr_errand *errand;

    if (edge->waits == UINT32_MAX)
        return;
    edge->waits++;
    edge->asked += wait->asked;
    if (!ending.waker)
        return;
    waker = ending.waker->data;
    errand = &waker->errand;
    edge->behind_leader += waker->rests_under == place->site && waker->computed_ns < SR_FOLLOWED_NS;
    edge->driven += wait->asked && tracked->spoke_for != ending.process;
    edge->broadcast += sleep->end_ns - place->last_woken_ns < BROADCAST_NS;
    place->last_woken_ns = sleep->end_ns;
    if (errand->caller_tid == sleep->thread->tid || errand->origin == tracked->process)
        *(errand->paused ? &edge->answered_late : &edge->answered) += 1;
}

/* The wakee is now working for its waker, or for whoever that one works for. */
static void pass_errand(struct sr_tracked *tracked, struct ending ending, int64_t time_ns)
{
    const struct sr_tracked *waker = ending.waker ? ending.waker->data : NULL;

    if (ending.by_message && ending.process != tracked->process)
        tracked->errand =
            (struct sr_errand){.origin = ending.process,
                               .loop = waker ? waker->loop : 0,
                               .sender = waker ? sr_who_is(ending.waker) : (struct sr_who){0},
                               .since_ns = time_ns};
    else if (waker && !waker->errand.paused && ending.process == tracked->process)
        tracked->errand = waker->errand;
    else
        tracked->errand = (struct sr_errand){0};
    tracked->errand.caller_tid = waker ? ending.waker->tid : 0;
}

static void note_habits(struct sr_ledger *ledger, struct sr_tracked *tracked,
                        const struct sr_site *site, struct ending ending)
{
    struct sr_process *process = sr_process_at(ledger, tracked->process);
    const struct sr_object_key *object = sr_object_of_edge(ledger, tracked->wait.edge);
    bool timed = ending.process == SR_TIMER;

    tracked->woken_by = ending.process;
    tracked->last_place = tracked->wait.place;
    tracked->computed_ns = 0;
    tracked->in_batch = sr_site_is(site, SR_FAMILY_PIPE | SR_FAMILY_CHILD) ||
                        ending.process == SR_SIGNAL ||
                        (sr_site_is(site, SR_FAMILY_POLL) && ending.waker && !ending.by_message &&
                         ending.process != tracked->process);
    if (sr_site_is(site, SR_FAMILY_POLL) && !timed && ending.process != SR_NOBODY) {
        struct sr_place *place = sr_place_at(ledger, tracked->wait.place);
        bool is_child_event = ending.process == SR_SIGNAL ||
                              (!ending.by_message &&
                               sr_process_at(ledger, ending.process)->parent == tracked->process);

        *(is_child_event ? &place->child_events : &place->inputs) += 1;
    }
    process->networked |= ending.by_message || (sr_site_is(site, SR_FAMILY_SOCKET));
    process->networked |= object->kind == SR_OBJECT_TCP || object->kind == SR_OBJECT_UDP;
    process->listens |= (object->flags & (SR_OBJECT_ACCEPT | SR_OBJECT_ACCEPTED)) != 0;
    process->listens |= site->mechanism == SR_BY_ACCEPT || site->mechanism == SR_BY_CLIENT;
    process->pauses |=
        timed && !sr_site_is(site, SR_FAMILY_FUTEX) && (site->what || !tracked->wait.found);
    process->pipes |= site->mechanism == SR_BY_PIPE_READ;
}

static struct sr_edge_key edge_key(struct sr_ledger *ledger, const struct sr_interval *sleep,
                                   const struct sr_whole_wait *wait, struct ending ending)
{
    const struct sr_site *site = sr_site_of_place(ledger, wait->place);
    struct sr_edge_key key = {.place = wait->place,
                              .waker = ending.process,
                              .object =
                                  sr_object_id(ledger, sleep, sr_site_role(site) == SR_ROLE_LOCK)};

    if (!sr_site_is(site, SR_FAMILY_FUTEX) || sr_site_role(site) != SR_ROLE_UNKNOWN)
        return key;
    if (ending.waker) {
        const struct sr_tracked *waker = ending.waker->data;

        key.from = waker->last_place;
        key.by_peer = sr_thread_has_visited(waker, sr_place_at(ledger, wait->place)->site);
    } else if (wait->found && wait->cut) {
        key.from = SR_NEVER_WOKEN;
    }
    return key;
}

static void note_own_stretch(struct sr_tracker *tracker, const struct sr_interval *sleep,
                             const struct sr_site *site)
{
    const struct sr_tracked *tracked = sleep->thread->data;
    struct sr_trail trail;

    /* A thread's own main loop sleeps to pace itself. */
    if (!sr_site_is(site, SR_FAMILY_CHILD) && sr_site_role(site) != SR_ROLE_IO &&
        (sr_site_role(site) != SR_ROLE_PAUSE || site->depth == 1))
        return;
    trail = (struct sr_trail){.path = {.end = SR_END_ASLEEP, .at = tracked->wait.edge},
                              .end = sr_who_is(sleep->thread)};
    sr_note_notable(tracker, tracked->process, (struct sr_window){sleep->start_ns, sleep->end_ns},
                    &trail);
}

static void note_locking(const struct sr_ledger *ledger, struct sr_tracked *tracked,
                         const struct sr_site *site)
{
    const struct sr_whole_wait *wait = &tracked->wait;
    enum sr_role role = sr_site_role(site);
    bool at_once = tracked->last_lock.to_ns > tracked->last_rest_ns &&
                   wait->span.from_ns - tracked->last_lock.to_ns < SR_LONG_WAIT_NS &&
                   tracked->running_ns - tracked->ran_before_lock_ns < SR_FOLLOWED_NS;

    if (role == SR_ROLE_WORK || role == SR_ROLE_UNKNOWN) {
        if (tracked->last_rest_ns != wait->span.from_ns)
            tracked->rests_under = at_once && !wait->asked ? tracked->last_lock_site : 0;
        tracked->last_rest_ns = wait->span.from_ns;
    } else if (role == SR_ROLE_PAUSE || role == SR_ROLE_IO) {
        tracked->rests_under = 0;
    }
    if (role == SR_ROLE_LOCK) {
        tracked->last_lock = wait->span;
        tracked->ran_before_lock_ns = tracked->running_ns;
        tracked->last_lock_site = sr_place_at(ledger, wait->place)->site;
    }
    if (sr_site_is(site, SR_FAMILY_FUTEX))
        tracked->last_futex_ns = wait->span.to_ns;
}

/* One that gives up its place in a queue wakes the next, which finds the lock still held. */
static bool passes_timeout_on(const struct sr_ledger *ledger, struct ending ending, uint32_t place)
{
    const struct sr_whole_wait *own =
        ending.waker ? &((const struct sr_tracked *)ending.waker->data)->wait : NULL;

    return own && own->place == place && sr_edge_at(ledger, own->edge)->key.waker == SR_TIMER &&
           sr_site_is(sr_site_of_place(ledger, place), SR_FAMILY_FUTEX);
}

void sr_follow_wake(struct sr_tracker *tracker, const struct sr_interval *sleep)
{
    struct sr_ledger *ledger = tracker->ledger;
    struct sr_tracked *tracked = sleep->thread->data;
    struct sr_whole_wait *wait = &tracked->wait;
    const struct sr_site *site = sr_site_of_place(ledger, wait->place);
    enum sr_role role = sr_site_role(site);
    struct ending ending = read_ending(tracker, sleep, role);
    struct sr_tracked *waker;
    struct sr_edge_key key;
    bool held;

    if (passes_timeout_on(ledger, ending, wait->place))
        ending = (struct ending){.process = SR_TIMER};
    waker = ending.waker ? ending.waker->data : NULL;
    if (waker)
        sr_wait_finish(tracker, ending.waker);
    /* It paused while it held this lock, as no heartbeat does. No thread pauses with the GIL. */
    if (waker && role == SR_ROLE_LOCK &&
        sr_site_of_place(ledger, wait->place)->mechanism != SR_BY_GIL &&
        sleep->start_ns < waker->heartbeat.span.to_ns)
        waker->heartbeat.place = 0;
    key = edge_key(ledger, sleep, wait, ending);
    wait->edge = sr_checked(tracker, sr_window_ns(wait->span) < SR_LONG_WAIT_NS
                                         ? sr_edge_id_of_short_wait(ledger, key)
                                         : sr_edge_id(ledger, key));
    wait->timeouts += ending.process == SR_TIMER;
    held = sr_follow_holder(tracker, sleep, ending.waker, wait);
    /* That may have moved the sites. */
    site = sr_site_of_place(ledger, wait->place);
    if (site->mechanism == SR_BY_STOP)
        follow_stop(tracker, sleep, wait);
    else if (!held && waker && role != SR_ROLE_PAUSE && (role != SR_ROLE_IO || !site->iowait))
        follow_thread(tracker, sleep, ending, wait);
    if (sleep->end_ns - sleep->start_ns >= SR_LONG_WAIT_NS && !wait->cut && !wait->found)
        note_own_stretch(tracker, sleep, site);
    count_conversation(ledger, sleep, ending, wait);
    note_locking(ledger, tracked, site);
    if (site->mechanism == SR_BY_PIPE_WRITE)
        sr_process_at(ledger, tracked->process)->pipes = true;
    if (!sr_role_is_harm(role)) {
        note_habits(ledger, tracked, site, ending);
        if (sr_site_is(site, SR_FAMILY_TIMER | SR_FAMILY_CHILD))
            tracked->errand.paused = true;
        else
            pass_errand(tracked, ending, sleep->end_ns);
    }
    if (!waker)
        return;
    waker->spoke = true;
    waker->spoke_for = waker->woken_by;
    if (ending.by_message)
        sr_turn_see_send(tracker, ending.waker, sleep->end_ns, tracked->process, key.object);
}
