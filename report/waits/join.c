/* Joins a thread's sleeps into whole waits: a timeout that is retried, a backoff, or a lock that
 * is lost again just after the wakeup is one wait. */
#include "report/waits/thresholds.h"
#include "report/waits/tracker.h"

#define MIN_RETRIES 3
#define MIN_OVERDUE_NS (500 * SR_MS)
/* A spinning wait for a kernel lock. */
#define MIN_SPIN_NS (10 * SR_MS)
/* After this, a process that shares an entry with its siblings gets its own. */
#define LASTING_NS SR_SECOND
/* A heartbeat pauses for this many times as long as it does anything else. */
#define HEARTBEAT_BREAK_RATIO 10

static void note_pause(struct sr_pauses *pauses, struct sr_window span)
{
    struct sr_window *last = &pauses->last;

    if (pauses->count && span.from_ns <= last->to_ns) {
        pauses->total_ns -= sr_window_ns(*last);
        *last = (struct sr_window){SR_MIN(span.from_ns, last->from_ns),
                                   SR_MAX(span.to_ns, last->to_ns)};
    } else {
        pauses->count++;
        *last = span;
    }
    pauses->total_ns = sr_add_ns(pauses->total_ns, sr_window_ns(*last));
}

/* Most waits for work can be told at once, and are no use to a detector. */
static bool may_be_harm(const struct sr_site *site, const struct sr_object_key *object,
                        const struct sr_whole_wait *wait)
{
    enum sr_role role = sr_site_role(site);

    if (sr_role_is_harm(role) || (wait->flags & SR_HOLD_RETRIED))
        return true;
    if (role == SR_ROLE_UNKNOWN && (object->flags & SR_OBJECT_SENT_LAST) &&
        (object->flags & SR_OBJECT_OPENED))
        return true;
    return role == SR_ROLE_UNKNOWN && (wait->trail.path.end != SR_END_UNKNOWN || wait->cut) &&
           (wait->asked || !sr_site_is(site, SR_FAMILY_POLL | SR_FAMILY_SOCKET));
}

/* The recorder trips on state D, which a parent in vfork is in although it waits by choice. */
static bool may_have_tripped(const struct sr_ledger *ledger, const struct sr_thread *thread,
                             const struct sr_site *site)
{
    return site->mechanism == SR_BY_VFORK ||
           (ledger->trigger.type && ledger->trigger.trigger.tid == thread->tid);
}

static void hold(struct sr_tracker *tracker, const struct sr_thread *thread,
                 const struct sr_whole_wait *wait,
                 void (*add)(struct sr_tracker *, struct sr_hold *))
{
    int64_t weight_ns = sr_hold_weight(tracker, thread->data, wait->edge, sr_window_ns(wait->span));
    struct sr_hold hold;

    if (weight_ns < 0)
        return;
    hold = sr_hold_of(thread, wait->edge, SR_HOLD_WAIT, wait->span, &wait->trail);
    hold.key.flags = (uint16_t)wait->flags;
    hold.held.total_ns = weight_ns;
    hold.held.worst.release = wait->release;
    hold.held.worst.cpu = wait->cpu;
    hold.held.worst.lock_name = wait->lock_name;
    add(tracker, &hold);
}

static void count_evidence(struct sr_tracker *tracker, const struct sr_thread *thread,
                           const struct sr_whole_wait *wait, bool selected)
{
    struct sr_ledger *ledger = tracker->ledger;
    struct sr_place *place = sr_place_at(ledger, wait->place);
    struct sr_known_site *site = &ledger->sites.items[place->site];
    int64_t ns = sr_window_ns(wait->span);

    if (wait->cut)
        return;
    place->waits++;
    place->waited_ns = sr_add_ns(place->waited_ns, ns);
    place->on_request += wait->on_request;
    if (sr_edge_at(ledger, wait->edge)->key.waker == SR_TIMER)
        return;
    site->longest_ns = SR_MAX(site->longest_ns, ns);
    if (wait->found)
        return;
    tracker->failed |= !sr_histogram_add(&place->lengths, ns);
    if (selected && ns > sr_window_ns(place->longest)) {
        place->longest = wait->span;
        place->longest_by = sr_who_is(thread);
        place->longest_edge = wait->edge;
    }
}

static void finish(struct sr_tracker *tracker, const struct sr_thread *thread, bool is_held)
{
    struct sr_ledger *ledger = tracker->ledger;
    struct sr_tracked *tracked = thread->data;
    struct sr_whole_wait *wait = &tracked->wait;
    const struct sr_site *site = sr_site_of_place(ledger, wait->place);
    bool selected = sr_thread_count_wait(tracker, thread, wait->edge, wait->span, wait->cpu);

    count_evidence(tracker, thread, wait, selected);
    if (sr_site_role(site) == SR_ROLE_PAUSE)
        sr_thread_count_paces(tracked, wait);
    if (wait->timeouts >= MIN_RETRIES && sr_window_ns(wait->span) >= SR_LONG_WAIT_NS &&
        !wait->cut && !wait->found && sr_edge_at(ledger, wait->edge)->key.waker == SR_TIMER)
        sr_follow_retries(tracker, wait);
    if (selected && sr_site_role(site) == SR_ROLE_STOPPED)
        note_pause(&sr_process_at(ledger, tracked->process)->stops, wait->span);
    if (selected && is_held && may_be_harm(site, sr_object_of_edge(ledger, wait->edge), wait))
        hold(tracker, thread, wait, sr_hold_add);
    else if (selected && may_have_tripped(ledger, thread, site))
        hold(tracker, thread, wait, sr_hold_offer_to_trigger);
    if (sr_window_ns(wait->span) >= SR_MIN_STRETCH_NS && (!wait->cut || tracked->loop)) {
        struct sr_trail trail =
            sr_trail_behind(ledger, wait->edge, sr_who_is(thread), &wait->trail);

        sr_thread_remember(tracker, thread, wait->span, &trail);
    }
    wait->place = 0;
}

void sr_wait_finish(struct sr_tracker *tracker, const struct sr_thread *thread)
{
    if (((struct sr_tracked *)thread->data)->wait.place)
        finish(tracker, thread, true);
}

static int64_t since_of(const struct sr_tracked *tracked)
{
    const struct sr_whole_wait *wait = &tracked->wait;
    const struct sr_heartbeat *beat = &tracked->heartbeat;

    if (wait->timeouts && beat->place == wait->place)
        return beat->found ? INT64_MIN : beat->span.from_ns;
    return wait->found ? INT64_MIN : wait->span.from_ns;
}

void sr_wait_outlast(struct sr_tracker *tracker, const struct sr_thread *thread)
{
    struct sr_ledger *ledger = tracker->ledger;
    struct sr_tracked *tracked = thread->data;
    struct sr_whole_wait *wait = &tracked->wait;
    int64_t ns = sr_window_ns(wait->span);
    struct sr_open_wait open;

    if (!wait->place || !wait->cut || thread->exited || wait->span.to_ns < thread->end_ns) {
        sr_wait_finish(tracker, thread);
        return;
    }
    open = (struct sr_open_wait){
        .edge = wait->edge,
        .thread_number = tracked->number,
        .who = sr_who_is(thread),
        .stacks = wait->stacks,
        .window = wait->span,
        .since_ns = since_of(tracked),
        .owner = wait->owner,
        .owner_process = wait->owner_process,
        .cpu = wait->cpu,
        .trail = wait->trail,
        .glimpse = wait->glimpse,
        .sole_owner = wait->sole_owner,
        .owner_is_thread = wait->owner_is_thread,
        .found = wait->found,
        .repeats = wait->timeouts > 0,
        .overdue = ns >= MIN_OVERDUE_NS &&
                   ns / 2 > ledger->sites.items[sr_place_at(ledger, wait->place)->site].longest_ns,
        .selected = sr_thread_is_selected(tracker, thread) &&
                    sr_filter_has_cpu(tracker->filter, wait->cpu) &&
                    wait->span.from_ns < ledger->window.to_ns,
        .on_request = wait->on_request,
    };
    wait->flags |= SR_HOLD_UNFINISHED;
    tracker->failed |= !sr_array_push(&ledger->open_waits, open);
    /* The stall that tripped a flight recorder is wanted as a hold too. */
    finish(tracker, thread,
           !open.overdue || sr_site_role(sr_site_of_edge(ledger, open.edge)) == SR_ROLE_STOPPED ||
               (ledger->trigger.type && ledger->trigger.trigger.tid == thread->tid));
}

static bool may_go_on(const struct sr_ledger *ledger, const struct sr_whole_wait *wait)
{
    const struct sr_site *site = sr_site_of_place(ledger, wait->place);

    if (wait->cut || sr_site_role(site) == SR_ROLE_LOCK)
        return true;
    /* Without stacks, two sleeps may be anywhere. A lock event may yet explain a blocked one. */
    if (site->mechanism == SR_BY_UNKNOWN || site->mechanism == SR_BY_BLOCKING)
        return site->mechanism == SR_BY_BLOCKING;
    return sr_edge_at(ledger, wait->edge)->key.waker == SR_TIMER;
}

/* 0 if the sleep does not tell one lock from another. A read-write lock has several futexes, and
 * so has the condition on which a runtime parks its threads. */
static uint32_t lock_of(const struct sr_site *site, const struct sr_interval *sleep)
{
    bool has_one_object = site->mechanism == SR_BY_FILE_LOCK ||
                          (site->mechanism == SR_BY_MUTEX && !(site->hints & SR_TRAIT_JIT));

    return has_one_object && sleep->object ? sleep->object->id : 0;
}

static bool continues(const struct sr_ledger *ledger, const struct sr_whole_wait *wait,
                      uint32_t place, uint32_t lock)
{
    return wait->place == place && !wait->cut && (!lock || !wait->lock || lock == wait->lock) &&
           (sr_site_of_place(ledger, place)->mechanism != SR_BY_BLOCKING ||
            sr_edge_at(ledger, wait->edge)->key.waker == SR_TIMER);
}

static void begin(struct sr_tracker *tracker, const struct sr_interval *sleep, uint32_t place)
{
    struct sr_tracked *tracked = sleep->thread->data;
    struct sr_whole_wait *wait = &tracked->wait;
    int64_t from_ns = SR_MAX(sleep->since_ns, tracker->ledger->input->start_ns);
    uint32_t origin = tracked->errand.origin;

    *wait = (struct sr_whole_wait){
        .place = place,
        .span.from_ns = SR_MIN(from_ns, sleep->end_ns),
        .part_from_ns = from_ns,
        .found = (sleep->flags & SR_INTERVAL_FOUND) || sleep->since_ns < from_ns,
        .asked = tracked->spoke,
        .on_request = tracked->errand.since_ns && !sr_process_at(tracker->ledger, origin)->listens,
    };
    tracked->spoke = false;
}

static void note_heartbeat(const struct sr_ledger *ledger, struct sr_tracked *tracked)
{
    const struct sr_whole_wait *wait = &tracked->wait;
    struct sr_heartbeat *beat = &tracked->heartbeat;
    int64_t break_ns = wait->span.from_ns - beat->span.to_ns;
    int64_t paused_ns = SR_MAX(sr_window_ns(beat->span), sr_window_ns(wait->span));
    /* A sleep that began before the trace may lack the frames that tell its place. */
    bool same_place =
        beat->place == wait->place ||
        (beat->place && beat->found && !sr_site_of_place(ledger, beat->place)->own.count);

    if (!same_place || break_ns > SR_MIN(paused_ns / HEARTBEAT_BREAK_RATIO, SR_STALL_NS))
        *beat = (struct sr_heartbeat){.found = wait->found, .span = wait->span};
    beat->place = wait->place;
    beat->span.to_ns = wait->span.to_ns;
}

static void give_own_entry(struct sr_tracker *tracker, const struct sr_thread *thread)
{
    struct sr_tracked *tracked = thread->data;
    uint32_t own = sr_process_id(tracker->ledger, thread,
                                 sr_process_at(tracker->ledger, tracked->process)->parent, true);

    if (own == tracked->process)
        return;
    sr_wait_finish(tracker, thread);
    free(tracked->activity);
    *tracked = (struct sr_tracked){.seen_until_ns = tracked->seen_until_ns};
    sr_thread_enrol(tracker, thread, true);
}

void sr_wait_add_sleep(struct sr_tracker *tracker, const struct sr_interval *sleep)
{
    struct sr_ledger *ledger = tracker->ledger;
    const struct sr_thread *thread = sleep->thread;
    struct sr_tracked *tracked = thread->data;
    struct sr_whole_wait *wait = &tracked->wait;
    uint32_t place, lock;

    if (sleep->end_ns - thread->start_ns >= LASTING_NS &&
        sr_process_at(ledger, tracked->process)->shared)
        give_own_entry(tracker, thread);
    place = sr_place_of_sleep(ledger, tracked->process, sleep,
                              sleep->end_ns - sleep->start_ns >= SR_LONG_WAIT_NS);
    if (!sr_checked(tracker, place))
        return;
    lock = lock_of(sr_site_of_place(ledger, place), sleep);
    if (wait->place && !continues(ledger, wait, place, lock))
        finish(tracker, thread, true);
    sr_turn_see_sleep(tracker, sleep, place);
    if (!wait->place)
        begin(tracker, sleep, place);
    wait->span.to_ns = sleep->end_ns;
    wait->last_sleep_ns = sleep->start_ns;
    wait->ran_ns = 0;
    wait->lock = lock;
    wait->cpu = sleep->cpu;
    wait->stacks = (struct sr_stacks){sleep->kernel_stack, sleep->user_stack};
    wait->cut = sleep->flags & SR_INTERVAL_CUT_END;
    if (sr_site_role(sr_site_of_place(ledger, place)) == SR_ROLE_PAUSE)
        note_heartbeat(ledger, tracked);
    sr_follow_wake(tracker, sleep);
    if (wait->cut)
        sr_note_owner(tracker, sleep, wait);
    if (!may_go_on(ledger, wait))
        finish(tracker, thread, true);
}

void sr_wait_add_run(struct sr_tracker *tracker, const struct sr_interval *run)
{
    struct sr_whole_wait *wait = &((struct sr_tracked *)run->thread->data)->wait;

    wait->ran_ns += run->end_ns - run->start_ns;
    if (wait->place && wait->ran_ns > SR_MAX_RETRY_NS)
        finish(tracker, run->thread, true);
}

static void add_spin(struct sr_tracker *tracker, const struct sr_lock_wait *lock)
{
    struct sr_ledger *ledger = tracker->ledger;
    const struct sr_tracked *tracked = lock->thread->data;
    struct sr_window span = {SR_MAX(lock->start_ns, ledger->input->start_ns), lock->end_ns};
    uint32_t place = sr_place_id(ledger, tracked->process, sr_plain_site_id(SR_BY_SPINNING), true);
    uint32_t edge = sr_checked(tracker, sr_edge_id(ledger, (struct sr_edge_key){.place = place}));
    struct sr_trail trail = {0};
    struct sr_hold hold;

    if (!edge || !sr_thread_count_wait(tracker, lock->thread, edge, span, lock->cpu))
        return;
    if (lock->owner && lock->owner != lock->thread && sr_track(tracker, lock->owner))
        trail = sr_trail_running(lock->owner);
    hold = sr_hold_of(lock->thread, edge, SR_HOLD_WAIT, span, &trail);
    hold.key.flags = SR_HOLD_KERNEL_LOCK;
    hold.held.worst.cpu = lock->cpu;
    hold.held.worst.lock_name = lock->name;
    sr_hold_add_unless_stolen(tracker, &hold, MIN_SPIN_NS);
}

void sr_wait_add_lock(struct sr_tracker *tracker, const struct sr_lock_wait *lock)
{
    struct sr_tracked *tracked = sr_track(tracker, lock->thread);
    struct sr_whole_wait *wait = &tracked->wait;

    if (wait->place && wait->span.to_ns > lock->start_ns) {
        wait->flags |= SR_HOLD_KERNEL_LOCK;
        wait->lock_name = lock->name;
        if (lock->owner && lock->owner != lock->thread && !lock->owner_inferred) {
            wait->owner = sr_who_is(lock->owner);
            wait->owner_process = sr_track(tracker, lock->owner)->process;
            wait->sole_owner = wait->owner_is_thread = true;
        }
    } else if (lock->end_ns - lock->start_ns >= MIN_SPIN_NS &&
               tracked->last_lock.from_ns < lock->start_ns &&
               (tracked->seen_until_ns <= lock->start_ns || (lock->flags & SR_LOCK_SPIN))) {
        add_spin(tracker, lock);
    }
}
