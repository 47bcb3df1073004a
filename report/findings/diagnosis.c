#include "report/findings/diagnosis.h"

#include "report/waits/recent.h"
#include "report/waits/vote.h"

#include <string.h>

static const struct sr_site *site_of(const struct sr_ledger *ledger,
                                     const struct sr_symptom *symptom)
{
    return sr_site_of_edge(ledger, symptom->hold.key.edge);
}

static const struct sr_place *place_of(const struct sr_ledger *ledger,
                                       const struct sr_symptom *symptom)
{
    return sr_place_of_edge(ledger, symptom->hold.key.edge);
}

/* How far a symptom's waits are from their cause. A loop's turn says more than the wait in it, but
 * for a lock; a lock says more than a reply; and anything with a victim more than an interrupt. */
static unsigned distance(const struct sr_ledger *ledger, const struct sr_symptom *symptom)
{
    const struct sr_blame *blame = &symptom->blame;
    bool is_own = !blame->through || sr_edge_at(ledger, blame->through)->role == SR_ROLE_STOPPED;

    if (symptom->hold.key.kind == SR_HOLD_INTERRUPT)
        return UINT16_MAX;
    if (blame->cause.doing == SR_DOING_UNKNOWN)
        return 64 + blame->hops;
    if (symptom->hold.key.kind == SR_HOLD_TURN)
        return symptom->kind == SR_FINDING_LAG && !blame->through ? 0 : 8 + 3 * blame->hops;
    return is_own ? 1 : 2 + 3 * blame->hops + (symptom->kind != SR_FINDING_LOCK);
}

/* Of a stop whose sender is not known, the news is the lock that the stopped one holds. */
static bool is_lock_behind_stop(const struct sr_ledger *ledger, const struct sr_symptom *lock,
                                const struct sr_symptom *stop)
{
    return sr_edge_at(ledger, stop->hold.key.edge)->role == SR_ROLE_STOPPED &&
           !stop->blame.culprit.process &&
           sr_edge_at(ledger, lock->hold.key.edge)->role == SR_ROLE_LOCK;
}

/* A loop's poll ends at any event, so it may be only a part of its wait for an answer. */
static bool says_more(const struct sr_ledger *ledger, const struct sr_symptom *a,
                      const struct sr_symptom *b)
{
    if (is_lock_behind_stop(ledger, a, b) || is_lock_behind_stop(ledger, b, a))
        return is_lock_behind_stop(ledger, a, b);
    if (distance(ledger, a) != distance(ledger, b))
        return distance(ledger, a) < distance(ledger, b);
    return a->hold.key.kind != b->hold.key.kind &&
           sr_symptom_worst_ns(a) / 5 > sr_symptom_worst_ns(b) / 4;
}

static const struct sr_symptom *choose_lead(const struct sr_ledger *ledger,
                                            const struct sr_member *members, size_t count)
{
    const struct sr_symptom *lead = &members->symptom;

    for (size_t i = 1; i < count; i++) {
        const struct sr_symptom *symptom = &members[i].symptom;

        /* A trifle does not speak for the rest, unless it is the turn of the loop that they await.
         */
        if (says_more(ledger, symptom, lead) &&
            (symptom->hold.held.total_ns >= members->symptom.hold.held.total_ns / 16 ||
             !distance(ledger, symptom)))
            lead = symptom;
    }
    return lead;
}

static bool waits_alike(const struct sr_ledger *ledger, const struct sr_symptom *a,
                        const struct sr_symptom *b)
{
    /* A client behind a proxy waits just as the proxy does, but for the proxy. */
    if (sr_site_is(site_of(ledger, a), SR_FAMILY_POLL | SR_FAMILY_SOCKET) &&
        a->blame.hops != b->blame.hops)
        return false;
    return a->hold.key.kind == b->hold.key.kind &&
           (site_of(ledger, a)->mechanism == site_of(ledger, b)->mechanism ||
            a->kind == SR_FINDING_DEADLOCK);
}

static void add_harm(const struct sr_ledger *ledger, const struct sr_symptom *symptom, bool direct,
                     struct sr_harmed *harmed)
{
    const struct sr_place *place = sr_place_of_edge(ledger, symptom->hold.key.edge);
    const struct sr_held *held = &symptom->hold.held;
    struct sr_crowd *crowd = direct ? &harmed->direct : &harmed->behind;
    uint64_t bits = held->thread_bits & (direct ? UINT64_MAX : ~harmed->direct.bits);
    int64_t *ns = &harmed->kind_ns[symptom->hold.key.kind];

    /* A turn holds the waits in it, and a wait for an answer is also the time that that took. */
    *ns = sr_add_ns(*ns, held->total_ns);
    harmed->total_ns = SR_MAX(harmed->total_ns, *ns);
    harmed->process = place->process;
    if (!bits && !direct)
        return;
    crowd->bits |= bits;
    crowd->most = SR_MAX(crowd->most, (uint32_t)SR_MIN(place->threads, held->count));
    crowd->threads = SR_MAX(
        sr_count_threads(sr_process_at(ledger, place->process), crowd->bits, crowd->most), 1);
    if (sr_symptom_worst_ns(symptom) > crowd->worst_ns) {
        crowd->worst_ns = sr_symptom_worst_ns(symptom);
        crowd->who = held->worst.victim;
    }
}

static int compare_harmed(const void *a, const void *b)
{
    const struct sr_harmed *left = a, *right = b;

    if (!left->direct.threads != !right->direct.threads)
        return left->direct.threads ? -1 : 1;
    if (left->total_ns != right->total_ns)
        return left->total_ns > right->total_ns ? -1 : 1;
    return (left->process > right->process) - (left->process < right->process);
}

/* One thread that neither serves nor paces itself is a command, such as flock in a cron job. */
static bool is_bystander(const struct sr_ledger *ledger, const struct sr_process *process)
{
    bool is_worker =
        process->parent && sr_process_at(ledger, process->parent)->name == process->name;

    return process->kernel || sr_process_is_batch(ledger, process) ||
           (process->threads == 1 && !is_worker && !process->networked && !process->pauses &&
            !process->loops);
}

/* Bystanders gain nothing by their number. */
static int64_t weigh(const struct sr_ledger *ledger, const struct sr_diagnosis *diagnosis)
{
    const struct sr_symptom *lead = &diagnosis->lead;
    int64_t served = 0, standing_by = 0;

    for (size_t i = 0; i < diagnosis->victims.count; i++) {
        const struct sr_harmed *harmed = &diagnosis->victims.items[i];
        const struct sr_process *process = sr_process_at(ledger, harmed->process);
        int64_t us = SR_MAX(harmed->total_ns / SR_US,
                            harmed->kind_ns[SR_HOLD_TURN] / SR_US * SR_WEIGHT_TURN);

        if (is_bystander(ledger, process))
            standing_by = SR_MAX(standing_by, us);
        else
            served =
                sr_add_ns(served, us * (process->networked ? SR_WEIGHT_SERVICE : SR_WEIGHT_OTHER));
    }
    if (!diagnosis->victims.count)
        standing_by = diagnosis->total_ns / SR_US;
    /* Scripts queue on a file's lock by design, and brief waits for a CPU hardly show in latency.
     */
    if (lead->found && site_of(ledger, lead)->mechanism == SR_BY_FILE_LOCK)
        standing_by /= SR_WEIGHT_OTHER;
    if (lead->blame.cause.doing == SR_DOING_CPU &&
        (uint64_t)(lead->hold.held.total_ns / SR_BRIEF_DELAY_NS) < lead->hold.held.count)
        served /= 2;
    return sr_add_ns(served, standing_by * SR_WEIGHT_BATCH);
}

static bool list_victims(const struct sr_ledger *ledger, const struct sr_member *members,
                         size_t count, struct sr_diagnosis *out)
{
    struct sr_map by_process = SR_MAP(uint32_t, struct sr_harmed);
    bool ok = true;

    /* The direct ones first, so that no thread is counted as both. */
    for (size_t i = 0; ok && i < 2 * count; i++) {
        const struct sr_symptom *symptom = &members[i % count].symptom;
        uint32_t process = sr_place_of_edge(ledger, symptom->hold.key.edge)->process;
        struct sr_harmed *harmed;

        if (!process || waits_alike(ledger, symptom, &out->lead) != (i < count))
            continue;
        harmed = sr_map_put(&by_process, &process);
        ok = harmed != NULL;
        if (harmed)
            add_harm(ledger, symptom, i < count, harmed);
    }
    for (size_t i = 0; ok && i < by_process.count; i++) {
        const struct sr_harmed *harmed = sr_map_value_at(&by_process, i);

        out->total_ns = sr_add_ns(out->total_ns, harmed->total_ns);
        ok = sr_array_push(&out->victims, *harmed);
    }
    if (!by_process.count)
        out->total_ns = out->lead.hold.held.total_ns;
    out->weight = weigh(ledger, out);
    sr_array_sort(&out->victims, compare_harmed);
    sr_map_free(&by_process);
    return ok;
}

static void add_to_lead(const struct sr_ledger *ledger, const struct sr_symptom *symptom,
                        struct sr_diagnosis *out)
{
    struct sr_held *held = &out->lead.hold.held;
    const struct sr_held *more = &symptom->hold.held;

    out->several_objects |= !sr_objects_are_alike(ledger, place_of(ledger, symptom)->object,
                                                  place_of(ledger, &out->lead)->object);
    out->crowded |=
        symptom->crowded || sr_process_at(ledger, symptom->blame.cause.process)->name !=
                                sr_process_at(ledger, out->lead.blame.cause.process)->name;
    if (!memcmp(&symptom->blame.cause, &out->lead.blame.cause, sizeof(symptom->blame.cause))) {
        sr_symptom_merge(&out->lead, symptom);
    } else {
        held->count += more->count;
        held->total_ns = sr_add_ns(held->total_ns, more->total_ns);
    }
    if (symptom->kind == SR_FINDING_DEADLOCK && !out->sites[1].count &&
        memcmp(site_of(ledger, symptom)->own.frames, out->sites[0].frames,
               sizeof(out->sites[0].frames)) != 0)
        out->sites[1] = site_of(ledger, symptom)->own;
}

/* A thread's life counts once, though it wait at several places. */
static int64_t lifetimes_of(const struct sr_ledger *ledger, const struct sr_diagnosis *diagnosis)
{
    const struct sr_place *place = sr_place_of_edge(ledger, diagnosis->lead.hold.key.edge);
    int64_t each_ns = place->thread_ns / SR_MAX(place->threads, 1), ns = 0;

    for (size_t i = 0; i < diagnosis->victims.count; i++)
        for (uint32_t thread = 0; thread < diagnosis->victims.items[i].direct.threads; thread++)
            ns = sr_add_ns(ns, each_ns);
    return ns;
}

/* The outermost wait of a chain shows all of it. */
static void choose_example(const struct sr_ledger *ledger, const struct sr_member *members,
                           size_t count, struct sr_diagnosis *out)
{
    struct sr_window inner = out->lead.hold.held.worst.window;

    out->example = out->lead.hold.held.worst;
    out->usual_ns = -1;
    if (out->lead.hold.key.kind == SR_HOLD_WAIT && !out->lead.steady)
        out->usual_ns = sr_usual_wait_ns(sr_place_of_edge(ledger, out->lead.hold.key.edge),
                                         sr_window_ns(inner));
    for (size_t i = 0; i < count && out->lead.hold.key.kind == SR_HOLD_WAIT; i++) {
        const struct sr_symptom *symptom = &members[i].symptom;
        struct sr_window outer = symptom->hold.held.worst.window;

        if (symptom->hold.key.kind == SR_HOLD_WAIT && symptom->blame.hops > out->lead.blame.hops &&
            !sr_site_is(site_of(ledger, symptom), SR_FAMILY_POLL) &&
            sr_window_ns(outer) >= sr_window_ns(out->example.window) &&
            sr_window_ns(outer) - sr_window_ns(inner) < sr_window_ns(inner) / 50)
            out->example = symptom->hold.held.worst;
    }
}

static bool list_cases(const struct sr_ledger *ledger, const struct sr_member *members,
                       size_t count, struct sr_diagnosis *out)
{
    const struct sr_symptom *like = &out->lead;

    for (size_t i = 0; i < count; i++) {
        const struct sr_example *worst = &members[i].symptom.hold.held.worst;

        if (worst->victim.tid == out->example.victim.tid &&
            worst->window.from_ns == out->example.window.from_ns &&
            members[i].symptom.hold.key.kind == out->lead.hold.key.kind)
            like = &members[i].symptom;
    }
    for (size_t i = 0; i < count; i++)
        if (waits_alike(ledger, &members[i].symptom, like) &&
            !sr_array_push(&out->cases, sr_case_key_of_symptom(ledger, &members[i].symptom)))
            return false;
    return true;
}

static bool has_frame(struct sr_classifier *classifier, uint32_t stack_id, uint32_t frame)
{
    const struct sr_stack *stack = sr_dict_stack(classifier->dict, stack_id);
    uint64_t identity = sr_traits_of(classifier, frame, false).identity;

    for (size_t i = 0; stack && i < stack->depth; i++)
        if (sr_traits_of(classifier, stack->frames[i], false).identity == identity)
            return true;
    return false;
}

/* Where one thread is named, what others were running says nothing of it. */
static void keep_glimpses_of(struct sr_held *held, uint32_t tid)
{
    uint32_t count = SR_MIN(held->glimpse_count, SR_GLIMPSES);

    held->glimpse_count = 0;
    for (uint32_t i = 0; i < count; i++)
        if (held->glimpsed_tids[i] == tid)
            held->glimpses[held->glimpse_count++] = held->glimpses[i];
}

/* A holder's stack as it lets go is certain, so only glimpses from inside that function count. */
static bool find_running_frames(struct sr_classifier *classifier, bool released_directly,
                                struct sr_diagnosis *out)
{
    const struct sr_held *held = &out->lead.hold.held;
    struct sr_stacks release = released_directly ? held->worst.release : (struct sr_stacks){0};
    struct sr_own_frames releaser = sr_own_frames_of(classifier, release, 0);
    uint32_t count = SR_MIN(held->glimpse_count, SR_GLIMPSES), collecting = 0, in_kernel = 0;
    struct sr_vote vote = sr_vote_new(classifier);
    struct sr_choice choice;
    bool forked = out->lead.hold.key.flags & SR_HOLD_FORKED, ok = true;

    for (uint32_t i = 0; ok && i < count; i++) {
        struct sr_stacks glimpse = held->glimpses[i];

        collecting += (sr_stack_traits(classifier, glimpse.user, false) & SR_TRAIT_COLLECTOR) != 0;
        in_kernel += sr_syscall_of(classifier, glimpse.kernel) ||
                     sr_kernel_mechanism(classifier, glimpse.kernel) == SR_BY_PAGE_FAULT;
        if (!releaser.count || forked ||
            has_frame(classifier, glimpse.user, releaser.frames[releaser.count - 1]) ||
            has_frame(classifier, glimpse.user, releaser.frames[0]))
            ok = sr_vote_cast(&vote, 0, glimpse, 1);
    }
    sr_vote_count(&vote);
    choice = sr_vote_choice(&vote, 0);
    sr_vote_free(&vote);
    out->collecting = collecting > count / 2;
    out->forking = forked && in_kernel >= count - count / 2;
    if (forked && !out->forking)
        releaser = (struct sr_own_frames){0};
    if (choice.frame && !out->forking) {
        out->culprit_stacks = choice.stacks;
        out->culprit_frames = sr_own_frames_of(classifier, choice.stacks, choice.position);
    } else {
        out->culprit_stacks = releaser.count || !count ? release : held->glimpses[0];
        out->culprit_frames = releaser;
        if (!releaser.count)
            out->culprit_frames.language =
                sr_own_frames_of(classifier, out->culprit_stacks, 0).language;
    }
    return ok;
}

static void find_quota_user(const struct sr_ledger *ledger, struct sr_blame *blame)
{
    const struct sr_dict *dict = ledger->input->dict;
    const char *limited = sr_dict_string(dict, blame->cause.detail);
    int64_t most_ns = 0;

    for (uint32_t id = SR_FIRST_PROCESS; limited && id < ledger->processes.count; id++) {
        const struct sr_process *process = sr_process_at(ledger, id);
        const char *path = sr_dict_string(dict, process->cgroup);

        if (process->running_ns > most_ns && path && sr_cgroup_is_within(path, limited)) {
            most_ns = process->running_ns;
            blame->culprit = (struct sr_party){id, process->busiest};
        }
    }
}

/* A peer may take its time over a call. It is the loop that should not have waited for it. */
static void blame_blocking_call(const struct sr_ledger *ledger, struct sr_symptom *turn)
{
    struct sr_blame *blame = &turn->blame;
    uint32_t site = sr_place_of_edge(ledger, blame->through)->site;
    uint32_t process = sr_place_of_edge(ledger, turn->hold.key.edge)->process;
    enum sr_role role = sr_edge_at(ledger, blame->through)->role;

    if (turn->hold.key.kind != SR_HOLD_TURN || blame->hops != 1 || role == SR_ROLE_LOCK ||
        role == SR_ROLE_WRITE || blame->culprit.process == process ||
        (blame->cause.doing != SR_DOING_RUNNING && blame->cause.doing != SR_DOING_SLEEPING))
        return;
    *blame = (struct sr_blame){.cause = {SR_DOING_BLOCKED, process, site, 0},
                               .culprit = {process, turn->hold.held.worst.victim},
                               .site = site,
                               .object = sr_edge_at(ledger, blame->through)->key.object,
                               .stacks = sr_site_at(ledger, site)->stacks,
                               .other = blame->culprit};
}

static bool describe_culprit(struct sr_ledger *ledger, struct sr_diagnosis *out)
{
    struct sr_blame *blame = &out->lead.blame;
    const struct sr_hold_key *key = &out->lead.hold.key;
    const struct sr_held *held = &out->lead.hold.held;
    const struct sr_place *place = sr_place_of_edge(ledger, key->edge);
    bool is_lock = sr_edge_at(ledger, key->edge)->role == SR_ROLE_LOCK && !blame->hops;

    if (blame->cause.doing == SR_DOING_QUOTA)
        find_quota_user(ledger, blame);
    if (blame->culprit.process && blame->culprit.who.tid == held->worst.trail.end.tid &&
        sr_process_at(ledger, blame->culprit.process)->threads > 1) {
        out->many = held->count > 2 && (held->ends[0].ns < held->total_ns / 8 ||
                                        held->ends[0].ns / 2 < held->ends[1].ns);
        if (!out->many && held->ends[0].ns) {
            blame->culprit.who = held->ends[0].who;
            keep_glimpses_of(&out->lead.hold.held, blame->culprit.who.tid);
        }
    }
    out->convoy = place->role == SR_ROLE_LOCK &&
                  place == sr_place_of_edge(ledger, blame->through) && out->many &&
                  blame->culprit.process == place->process;
    out->culprit_stacks = blame->stacks;
    if (blame->cause.doing != SR_DOING_RUNNING && blame->cause.doing != SR_DOING_CPU) {
        out->culprit_frames = sr_own_frames_of(&ledger->classifier, blame->stacks, 0);
        return true;
    }
    /* The GIL passes through many hands in one wait, so its last holder says nothing. */
    is_lock &= site_of(ledger, &out->lead)->mechanism != SR_BY_GIL;
    return find_running_frames(
        &ledger->classifier,
        blame->cause.doing == SR_DOING_RUNNING && (is_lock || (key->flags & SR_HOLD_FORKED)), out);
}

bool sr_diagnose(struct sr_ledger *ledger, const struct sr_member *members, size_t count,
                 struct sr_diagnosis *out)
{
    const struct sr_symptom *lead = choose_lead(ledger, members, count);

    *out = (struct sr_diagnosis){.kind = lead->kind, .lead = *lead, .crowded = lead->crowded};
    out->sites[0] = site_of(ledger, lead)->own;
    for (size_t i = 0; i < count; i++)
        if (&members[i].symptom != lead && waits_alike(ledger, &members[i].symptom, lead))
            add_to_lead(ledger, &members[i].symptom, out);
    if (out->kind != SR_FINDING_DEADLOCK)
        out->sites[0] = site_of(ledger, &out->lead)->own;
    out->object =
        out->lead.hold.key.kind == SR_HOLD_TURN
            ? *sr_object_of_edge(ledger, sr_trail_first_edge(&out->lead.hold.held.worst.trail))
            : *sr_object_of_edge(ledger, out->lead.hold.key.edge);
    out->several_objects |=
        !sr_objects_are_alike(ledger, place_of(ledger, &out->lead)->object,
                              sr_edge_at(ledger, out->lead.hold.key.edge)->key.object);
    out->several_objects &= out->lead.hold.held.count > 1;
    blame_blocking_call(ledger, &out->lead);
    if (out->lead.hold.key.kind == SR_HOLD_TURN && out->lead.blame.through)
        out->sites[0] = sr_site_of_edge(ledger, out->lead.hold.key.path.via[0])->own;
    out->count = out->kind == SR_FINDING_PAUSE && out->lead.steady
                     ? sr_process_at(ledger, out->lead.blame.cause.process)->stops.count
                     : out->lead.hold.held.count;
    choose_example(ledger, members, count, out);
    if (!list_cases(ledger, members, count, out) || !list_victims(ledger, members, count, out))
        return false;
    out->thread_ns = lifetimes_of(ledger, out);
    return describe_culprit(ledger, out);
}
