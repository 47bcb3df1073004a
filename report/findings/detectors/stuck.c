/* Threads that are still held up when the trace ends, and deadlocks. No wakeup shows who holds
 * their locks. Where no object does either, what the rest of their process is doing has to tell. */
#include "report/findings/detector.h"
#include "report/findings/owners.h"

/* One process's threads at the end. */
struct standstill {
    uint32_t open, on_futexes, locked;
    const struct sr_open_wait *first_locked;
    bool at_several_stacks, ends_in_trace;
    bool has_leader; /* The locked threads are an idle pool's, behind one that waits for work. */
    uint32_t holders, likely_holders;
    const struct sr_open_wait *holder;
};

static int64_t length_of(const struct sr_open_wait *wait)
{
    return sr_window_ns(wait->window);
}

static bool is_locked_out(const struct sr_ledger *ledger, const struct sr_open_wait *wait)
{
    const struct sr_site *site = sr_site_of_edge(ledger, wait->edge);

    if (!sr_site_is(site, SR_FAMILY_FUTEX) || length_of(wait) < SR_SILENT_NS / 2)
        return false;
    if (sr_site_role(site) != SR_ROLE_UNKNOWN)
        return sr_edge_at(ledger, wait->edge)->role == SR_ROLE_LOCK && wait->overdue;
    /* A condition in native code is as likely to be a pool that has run out of work. */
    return length_of(wait) >= SR_SILENT_NS && !wait->found &&
           (site->mechanism != SR_BY_CONDITION || !site->depth) &&
           (site->mechanism != SR_BY_FUTEX || !site->has_user_stack) &&
           sr_place_is_rare(ledger, sr_place_of_edge(ledger, wait->edge));
}

/* Only another thread of the process is likely to end such a wait. */
static bool needs_own_thread(const struct sr_ledger *ledger, const struct sr_open_wait *wait)
{
    const struct sr_site *site = sr_site_of_edge(ledger, wait->edge);

    return (sr_site_is(site, SR_FAMILY_FUTEX) || site->mechanism == SR_BY_JOIN) &&
           length_of(wait) >= SR_SILENT_NS &&
           sr_place_of_edge(ledger, wait->edge)->role != SR_ROLE_PAUSE;
}

static void count_waiter(const struct sr_ledger *ledger, const struct sr_open_wait *wait,
                         struct standstill *still)
{
    const struct sr_open_wait *first = still->first_locked;

    still->open++;
    still->on_futexes += needs_own_thread(ledger, wait);
    still->ends_in_trace |= !wait->found;
    if (!is_locked_out(ledger, wait))
        return;
    still->locked++;
    still->at_several_stacks |= first && first->stacks.user != wait->stacks.user;
    if (!first || wait->window.from_ns < first->window.from_ns)
        still->first_locked = wait;
}

static uint32_t function_of(const struct sr_ledger *ledger, uint32_t frame_id)
{
    const struct sr_frame *frame = sr_dict_frame(ledger->input->dict, frame_id);

    return frame ? frame->name : 0;
}

/* It waits for work in the very function where the others wait for a mutex. */
static bool leads_pool(const struct sr_ledger *ledger, const struct sr_open_wait *wait,
                       const struct sr_open_wait *locked)
{
    const struct sr_site *site = sr_site_of_edge(ledger, wait->edge);
    const struct sr_site *queue = sr_site_of_edge(ledger, locked->edge);
    uint32_t function = queue->own.count ? function_of(ledger, queue->own.frames[0]) : 0;
    bool shares = !queue->own.count && !site->own.count && !site->own.language;

    for (size_t i = 0; function && i < site->own.count; i++)
        shares |= function_of(ledger, site->own.frames[i]) == function;
    return shares && queue->mechanism == SR_BY_MUTEX && !locked->on_request &&
           !sr_role_is_harm(sr_site_role(site)) &&
           (sr_site_is(site, SR_FAMILY_FUTEX) || site->mechanism == SR_BY_ACCEPT ||
            site->mechanism == SR_BY_EPOLL || site->mechanism == SR_BY_QUEUE_READ);
}

/* A holder has been in the middle of something since before the first thread began to wait. */
static void count_holder(const struct sr_ledger *ledger, const struct sr_open_wait *wait,
                         struct standstill *still)
{
    const struct sr_site *site = sr_site_of_edge(ledger, wait->edge);
    enum sr_role role = sr_site_role(site);
    int64_t lead_ns = still->first_locked->window.from_ns - wait->window.from_ns;
    /* It was ticking away before the others stopped, and so is more likely a heartbeat. */
    bool ticks = wait->repeats && !still->first_locked->found;
    bool likely = wait->found
                      ? site->depth > 1 && role != SR_ROLE_UNKNOWN && !ticks
                      : wait->since_ns > still->first_locked->window.from_ns - SR_HOLDER_LEAD_NS;

    still->has_leader |= !still->at_several_stacks && leads_pool(ledger, wait, still->first_locked);
    if (sr_site_is(site, SR_FAMILY_FUTEX | SR_FAMILY_POLL) || site->mechanism == SR_BY_JOIN ||
        (role == SR_ROLE_WORK && !sr_site_is(site, SR_FAMILY_CHILD)) ||
        (role == SR_ROLE_PAUSE && (site->depth == 1 || (wait->repeats && !likely))) ||
        (lead_ns < -SR_MS && !wait->found))
        return;
    still->holders++;
    still->likely_holders += likely;
    if (likely || !still->likely_holders)
        still->holder = wait;
}

static bool spins(const struct sr_process *process, const struct standstill *still)
{
    return process->live_threads > still->open &&
           process->busiest_ns > length_of(still->first_locked) / 4 * 3;
}

static bool is_deadlocked(const struct sr_process *process, const struct standstill *still)
{
    if (still->on_futexes == process->live_threads && still->open > 1 &&
        (still->locked > 1 || still->ends_in_trace))
        return true;
    return still->locked > 1 && !spins(process, still) &&
           (!still->holders || (still->at_several_stacks && !still->likely_holders));
}

static void blame_holder(const struct sr_ledger *ledger, uint32_t id,
                         const struct standstill *still, struct sr_blame *blame)
{
    const struct sr_process *process = sr_process_at(ledger, id);
    struct sr_hold hold = {.key.edge = blame->through};
    struct sr_trail *trail = &hold.held.worst.trail;

    if (still->likely_holders == 1 || (still->holders == 1 && !spins(process, still)))
        *trail = (struct sr_trail){.path = {.end = SR_END_ASLEEP, .at = still->holder->edge},
                                   .end = still->holder->who};
    else if (!still->likely_holders && spins(process, still))
        *trail =
            (struct sr_trail){.path = {.end = SR_END_RUNNING, .at = id}, .end = process->busiest};
    else
        return;
    *blame = sr_blame_hold(ledger, &hold);
    blame->inferred = true;
}

static bool is_held_up(const struct sr_ledger *ledger, const struct sr_open_wait *wait)
{
    const struct sr_process *process =
        sr_process_at(ledger, sr_place_of_edge(ledger, wait->edge)->process);
    const struct sr_site *site = sr_site_of_edge(ledger, wait->edge);
    enum sr_role role = sr_edge_at(ledger, wait->edge)->role;

    if (!wait->overdue || role == SR_ROLE_STOPPED)
        return false;
    /* A reply that has not come may be a long poll's, unless the others came at once. */
    if (role == SR_ROLE_REPLY && site->mechanism != SR_BY_CONNECT)
        return !sr_site_is(site, SR_FAMILY_POLL) && !process->kernel &&
               sr_usual_wait_ns(sr_place_of_edge(ledger, wait->edge), length_of(wait)) >= 0;
    return sr_role_is_harm(role) &&
           (!process->kernel || role == SR_ROLE_IO || role == SR_ROLE_LOCK);
}

static struct sr_symptom symptom_of(const struct sr_ledger *ledger, const struct sr_open_wait *wait)
{
    struct sr_symptom symptom = {
        .kind = SR_FINDING_STUCK,
        .found = wait->found,
        .hold =
            {.key = {.edge = wait->edge, .flags = SR_HOLD_UNFINISHED},
             .held = {.count = 1,
                      .total_ns = length_of(wait),
                      .thread_bits = UINT64_C(1) << wait->thread_number % 64,
                      .worst = {.window = wait->window, .victim = wait->who, .cpu = wait->cpu}}},
        .blame = {.cause = sr_unknown_cause(ledger, wait->edge), .through = wait->edge},
    };

    /* Threads that are stuck at one place in the kernel share a cause, whatever their names. */
    if (sr_edge_at(ledger, wait->edge)->role == SR_ROLE_IO && wait->stacks.kernel)
        symptom.blame.cause = (struct sr_cause_key){.detail = wait->stacks.kernel};
    return symptom;
}

static void blame_owner(const struct sr_ledger *ledger, const struct sr_chain *chain,
                        struct sr_symptom *symptom)
{
    const struct sr_open_wait *last = chain->last;
    uint32_t process = sr_place_of_edge(ledger, last->edge)->process;
    struct sr_hold hold = {.key.edge = last->edge, .held.worst.trail = last->trail};
    struct sr_held *held = &symptom->hold.held;

    if (chain->cycle_length) {
        symptom->kind = SR_FINDING_DEADLOCK;
        symptom->blame =
            (struct sr_blame){.cause = {SR_DOING_DEADLOCK, process, .detail = last->who.tid},
                              .culprit = {process, last->who},
                              .stacks = last->stacks,
                              .other = {last->owner_process, last->owner},
                              .through = last->edge,
                              .cycle_length = chain->cycle_length};
    } else {
        if (last->trail.path.end == SR_END_UNKNOWN)
            hold.held.worst.trail = (struct sr_trail){
                .path = {.end = SR_END_HOLDER, .at = last->owner_process}, .end = last->owner};
        symptom->blame = sr_blame_hold(ledger, &hold);
        held->glimpses[0] = last->glimpse;
        held->glimpse_count = last->glimpse.user || last->glimpse.kernel;
    }
    symptom->blame.hops += chain->hops;
}

static bool add_wait(const struct sr_ledger *ledger, const struct sr_open_wait *wait,
                     const struct standstill *still, const struct sr_chain *chain,
                     struct sr_symptoms *symptoms)
{
    uint32_t id = sr_place_of_edge(ledger, wait->edge)->process;
    const struct sr_process *process = sr_process_at(ledger, id);
    const struct sr_site *site = sr_site_of_edge(ledger, wait->edge);
    struct sr_symptom symptom = symptom_of(ledger, wait);
    bool locked = is_locked_out(ledger, wait);
    /* Without user stacks, nothing tells a lock from other futexes. */
    bool unexplained = still->on_futexes == process->live_threads && !still->locked &&
                       (!site->has_user_stack || site->mechanism == SR_BY_SEMAPHORE);

    if (locked && still->has_leader && !chain->cycle_length)
        return true;
    if (chain->last) {
        blame_owner(ledger, chain, &symptom);
    } else if ((locked || unexplained) && is_deadlocked(process, still)) {
        const struct sr_open_wait *first = still->first_locked ? still->first_locked : wait;

        symptom.kind = SR_FINDING_DEADLOCK;
        symptom.blame = (struct sr_blame){.cause = {.doing = SR_DOING_DEADLOCK, .process = id},
                                          .culprit = {id, first->who},
                                          .stacks = first->stacks,
                                          .through = wait->edge,
                                          .inferred = true};
    } else if (locked && sr_site_role(site) == SR_ROLE_LOCK) {
        blame_holder(ledger, id, still, &symptom.blame);
    } else if (!is_held_up(ledger, wait)) {
        return true;
    }
    return process->recorder || sr_symptoms_add(symptoms, &symptom);
}

static bool survey(const struct sr_ledger *ledger, struct sr_symptoms *symptoms)
{
    const struct sr_open_wait *waits = ledger->open_waits.items;
    size_t count = ledger->open_waits.count;
    struct standstill *stills = calloc(ledger->processes.count, sizeof(*stills));
    struct sr_chain *chains = sr_follow_owners(ledger);
    bool ok = stills && chains;

    for (size_t i = 0; ok && i < count; i++)
        count_waiter(ledger, &waits[i], &stills[sr_place_of_edge(ledger, waits[i].edge)->process]);
    for (size_t i = 0; ok && i < count; i++) {
        struct standstill *still = &stills[sr_place_of_edge(ledger, waits[i].edge)->process];

        if (still->locked)
            count_holder(ledger, &waits[i], still);
    }
    for (size_t i = 0; ok && i < count; i++)
        ok = !waits[i].selected ||
             add_wait(ledger, &waits[i], &stills[sr_place_of_edge(ledger, waits[i].edge)->process],
                      &chains[i], symptoms);
    free(stills);
    free(chains);
    return ok;
}

const struct sr_detector sr_stuck_detector = {.survey = survey};
