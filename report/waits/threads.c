/* Each thread's own figures, which pass to its process and its places when it is gone. */
#include "report/replay/select.h"
#include "report/waits/tracker.h"

#include <string.h>

/* So that a few glimpses span a stall, however fast samples come. */
#define GLIMPSE_GAP_NS (10 * SR_MS)
#define MIN_PACE_NS SR_MS

void sr_thread_enrol(struct sr_tracker *tracker, const struct sr_thread *thread, bool lasting)
{
    struct sr_tracked *tracked = thread->data;
    const struct sr_thread *leader = thread->leader ? thread->leader : thread;
    const struct sr_tracked *parent = leader->parent ? leader->parent->data : NULL;
    uint32_t parent_process = parent ? parent->process : SR_NOBODY;

    if (parent && !parent_process)
        parent_process = sr_process_id(tracker->ledger, leader->parent, SR_NOBODY, false);
    tracked->process =
        sr_checked(tracker, sr_process_id(tracker->ledger, thread, parent_process, lasting));
    tracked->number = sr_process_at(tracker->ledger, tracked->process)->threads++;
    tracked->in_batch = true;
}

bool sr_thread_judge_selection(struct sr_tracker *tracker, const struct sr_thread *thread)
{
    struct sr_tracked *tracked = thread->data;
    const uint32_t facts[] = {thread->tid, thread->tgid, thread->name,
                              thread->leader ? thread->leader->name : 0,
                              thread->cgroup ? thread->cgroup->path : 0};
    uint64_t hash = sr_hash_bytes(facts, sizeof(facts));

    if (hash != tracked->selected_as)
        tracked->selected = sr_filter_has_thread(tracker->filter, tracker->ledger->replay, thread);
    tracked->selected_as = hash;
    return tracked->selected;
}

static struct sr_visit *find_visit(const struct sr_tracked *tracked, uint32_t place)
{
    for (uint32_t i = 0; i < tracked->visit_count; i++)
        if (tracked->visits[i].place == place)
            return (struct sr_visit *)&tracked->visits[i];
    return NULL;
}

void sr_thread_count_paces(struct sr_tracked *tracked, const struct sr_whole_wait *wait)
{
    struct sr_visit *visit = find_visit(tracked, wait->place);
    int64_t paces = SR_MIN(sr_window_ns(wait->span) / MIN_PACE_NS, wait->timeouts);

    if (visit)
        visit->paces = (uint32_t)SR_MIN(visit->paces + paces, UINT32_MAX);
}

bool sr_thread_has_visited(const struct sr_tracked *tracked, uint32_t site)
{
    for (uint32_t i = 0; i < tracked->visit_count; i++)
        if (tracked->visits[i].site == site)
            return true;
    return false;
}

/* Once they are full, a long wait displaces the least of them. */
static struct sr_visit *visit_for(const struct sr_ledger *ledger, struct sr_tracked *tracked,
                                  uint32_t place, int64_t ns)
{
    struct sr_visit *visit = find_visit(tracked, place);

    if (visit || (tracked->visit_count == SR_VISITS && ns < SR_LONG_WAIT_NS))
        return visit;
    visit = &tracked->visits[SR_MIN(tracked->visit_count, SR_VISITS - 1)];
    for (size_t i = 0; tracked->visit_count == SR_VISITS && i < SR_VISITS; i++)
        if (tracked->visits[i].selected_ns < visit->selected_ns)
            visit = &tracked->visits[i];
    tracked->visit_count = SR_MIN(tracked->visit_count + 1, SR_VISITS);
    *visit = (struct sr_visit){.place = place, .site = sr_place_at(ledger, place)->site};
    return visit;
}

bool sr_thread_count_wait(struct sr_tracker *tracker, const struct sr_thread *thread, uint32_t id,
                          struct sr_window span, uint32_t cpu)
{
    struct sr_ledger *ledger = tracker->ledger;
    struct sr_tracked *tracked = thread->data;
    struct sr_edge *edge = sr_edge_at(ledger, id);
    struct sr_tally_of_waits *tally = &edge->tally;
    int64_t whole_ns = sr_window_ns(span);
    int64_t ns = sr_window_overlap(ledger->window, span.from_ns, span.to_ns);
    struct sr_visit *visit = visit_for(ledger, tracked, edge->key.place, whole_ns);
    bool selected;

    edge->waited_ns = sr_add_ns(edge->waited_ns, whole_ns);
    if (visit)
        visit->waits += visit->waits < UINT32_MAX;
    selected = ns && sr_thread_is_selected(tracker, thread) &&
               (!tracker->filter->cpus.count || sr_filter_has_cpu(tracker->filter, cpu));
    if (ns && ledger->listener)
        tracker->failed |=
            !ledger->listener->wait(ledger->listener->context, thread, id, span, selected);
    if (!selected)
        return false;
    if (visit)
        visit->selected_ns += ns;
    tally->count++;
    tally->total_ns = sr_add_ns(tally->total_ns, ns);
    tally->short_ns = sr_add_ns(tally->short_ns, whole_ns < SR_LONG_WAIT_NS ? ns : 0);
    tally->max_ns = SR_MAX(tally->max_ns, whole_ns);
    tally->thread_bits |= UINT64_C(1) << tracked->number % 64;
    return true;
}

static struct sr_activity *activity_of(struct sr_tracker *tracker, const struct sr_thread *thread)
{
    struct sr_tracked *tracked = thread->data;

    if (!tracked->activity)
        tracked->activity = calloc(1, sizeof(*tracked->activity));
    tracker->failed |= !tracked->activity;
    return tracked->activity;
}

void sr_thread_remember(struct sr_tracker *tracker, const struct sr_thread *thread,
                        struct sr_window span, const struct sr_trail *trail)
{
    struct sr_activity *activity = activity_of(tracker, thread);

    if (activity)
        sr_recent_add(&activity->recent, span, trail);
}

void sr_thread_glimpse(struct sr_tracker *tracker, const struct sr_thread *thread, int64_t time_ns,
                       struct sr_stacks stacks)
{
    struct sr_tracked *tracked = thread->data;
    struct sr_activity *activity;

    if (time_ns - tracked->last_glimpse_ns < GLIMPSE_GAP_NS || (!stacks.kernel && !stacks.user))
        return;
    activity = activity_of(tracker, thread);
    if (activity)
        activity->glimpses[activity->glimpse_count++ % SR_GLIMPSES] =
            (struct sr_glimpse){time_ns, stacks};
    tracked->last_glimpse_ns = time_ns;
}

struct sr_stacks sr_thread_last_glimpse(const struct sr_thread *thread, int64_t since_ns)
{
    const struct sr_tracked *tracked = thread->data;
    const struct sr_activity *activity = tracked->activity;

    if (!activity || !activity->glimpse_count || tracked->last_glimpse_ns < since_ns)
        return (struct sr_stacks){0};
    return activity->glimpses[(activity->glimpse_count - 1) % SR_GLIMPSES].stacks;
}

int64_t sr_thread_main_path(const struct sr_thread *thread, struct sr_window window,
                            struct sr_trail *trail)
{
    const struct sr_tracked *tracked = thread->data;
    struct sr_stretch open = {
        .span = {SR_MAX(tracked->seen_until_ns, thread->start_ns), window.to_ns},
        .ns = INT64_MAX,
        .trail = sr_trail_running(thread)};
    struct sr_path_share leaders[2];
    int64_t known_ns;

    sr_recent_leaders(tracked->activity ? &tracked->activity->recent : NULL, &open, window,
                      leaders);
    *trail = leaders[0].trail ? *leaders[0].trail : open.trail;
    if (!trail->path.via[0] || !trail->root.to_ns)
        trail->root = (struct sr_window){leaders[0].end_ns - leaders[0].ns, leaders[0].end_ns};
    if (!tracked->activity || leaders[0].ns < SR_LONG_WAIT_NS / 2)
        return leaders[0].ns;
    /* What is forgotten was much like what is not, or it would have been kept. */
    known_ns = sr_window_overlap(window, sr_recent_since_ns(&tracked->activity->recent), INT64_MAX);
    return leaders[0].ns * SR_MIN(sr_window_ns(window) / SR_MAX(known_ns, leaders[0].ns), 1000);
}

static bool may_be_rest(const struct sr_ledger *ledger, uint32_t place)
{
    return !sr_role_is_harm(sr_site_role(sr_site_of_place(ledger, place)));
}

/* A place's role follows from what else its threads do. */
static void note_rounds(struct sr_ledger *ledger, const struct sr_tracked *tracked,
                        const struct sr_visit *visit)
{
    struct sr_place *place = sr_place_at(ledger, visit->place);
    const struct sr_visit *commonest = NULL;
    uint64_t rounds = 0;

    for (const struct sr_visit *other = tracked->visits;
         other < tracked->visits + tracked->visit_count; other++) {
        enum sr_mechanism mechanism = sr_site_of_place(ledger, other->place)->mechanism;

        if (other == visit || !may_be_rest(ledger, other->place))
            continue;
        rounds += other->waits;
        if (mechanism == SR_BY_ACCEPT || mechanism == SR_BY_CLIENT)
            place->accepts += other->waits;
        place->paces += other->paces;
        if (!commonest ||
            SR_MAX(other->waits, other->paces) > SR_MAX(commonest->waits, commonest->paces))
            commonest = other;
    }
    if (commonest && (!place->other || rounds > place->rounds / place->visitors))
        place->other = commonest->place;
    place->rounds += rounds;
}

static void leave_places(struct sr_ledger *ledger, const struct sr_thread *thread, int64_t life_ns)
{
    const struct sr_tracked *tracked = thread->data;
    bool lasting = life_ns >= sr_window_ns(ledger->window) / 2 && life_ns >= 100;

    for (const struct sr_visit *visit = tracked->visits;
         visit < tracked->visits + tracked->visit_count; visit++) {
        struct sr_place *place = sr_place_at(ledger, visit->place);

        place->visitors++;
        place->by_main_thread |= thread->tid == thread->tgid;
        note_rounds(ledger, tracked, visit);
        if (!visit->selected_ns)
            continue;
        place->name = !place->threads++ || place->name == thread->name ? thread->name : 0;
        place->thread_ns = sr_add_ns(place->thread_ns, life_ns);
        if (lasting)
            place->top_percent = SR_MAX(
                place->top_percent, (uint32_t)SR_MIN(visit->selected_ns / (life_ns / 100), 100));
    }
}

static void leave_process(struct sr_tracker *tracker, const struct sr_thread *thread,
                          int64_t life_ns)
{
    const struct sr_tracked *tracked = thread->data;
    struct sr_process *process = sr_process_at(tracker->ledger, tracked->process);

    if (thread->tid == thread->tgid || !process->name || process->threads == 1)
        process->name = thread->leader ? thread->leader->name : thread->name;
    if (thread->cgroup && (!process->cgroup || tracked->running_ns > process->busiest_ns))
        process->cgroup = thread->cgroup->path;
    if (!process->busiest.tid || tracked->running_ns > process->busiest_ns) {
        process->busiest = sr_who_is(thread);
        process->busiest_ns = tracked->running_ns;
    }
    process->life.to_ns = SR_MAX(process->life.to_ns, thread->end_ns);
    process->running_ns = sr_add_ns(process->running_ns, tracked->running_ns);
    process->kernel |= (thread->flags & SR_THREAD_KERNEL) != 0;
    process->recorder |= (thread->flags & SR_THREAD_RECORDER) != 0;
    process->exited &= thread->exited;
    process->live_threads += !thread->exited;
    if (!life_ns || !sr_thread_is_selected(tracker, thread))
        return;
    process->selected_threads++;
    process->selected_running_ns =
        sr_add_ns(process->selected_running_ns, tracked->selected_running_ns);
    process->thread_ns = sr_add_ns(process->thread_ns, life_ns);
    process->unknown_ns = sr_add_ns(process->unknown_ns, tracked->unknown_ns);
}

void sr_thread_retire(struct sr_tracker *tracker, const struct sr_thread *thread)
{
    struct sr_tracked *tracked = thread->data;
    int64_t life_ns = sr_window_overlap(tracker->ledger->window, thread->start_ns, thread->end_ns);

    leave_places(tracker->ledger, thread, life_ns);
    leave_process(tracker, thread, life_ns);
    free(tracked->activity);
    tracked->activity = NULL;
}
