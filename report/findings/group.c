#include "report/findings/group.h"

struct spot_key {
    uint32_t place, hold_kind, stuck;
};

/* What the symptoms of one place and one kind of hold come to. */
struct spot {
    int64_t steady_ns;
    const struct sr_symptom *lead[2]; /* Of episodes, and of steady ones. */
    size_t member;                    /* The lead's, plus one. */
};

struct grouping {
    const struct sr_ledger *ledger;
    struct sr_map spots, nodes, sites;
    SR_ARRAY(uint32_t) parents; /* Of causes that are found to be one. */
    sr_members *members;
};

static struct spot *spot_of(struct grouping *grouping, const struct sr_symptom *symptom)
{
    return sr_map_put(&grouping->spots,
                      &(struct spot_key){sr_symptom_place(grouping->ledger, symptom),
                                         symptom->hold.key.kind,
                                         symptom->kind == SR_FINDING_STUCK ||
                                             symptom->kind == SR_FINDING_DEADLOCK ||
                                             symptom->kind == SR_FINDING_STORM});
}

/* How well a cause tells the story of its place. A lock's holder that is now and then preempted is
 * still chiefly to blame for holding it. */
static int64_t merit(const struct sr_symptom *symptom)
{
    int64_t ns = symptom->hold.held.total_ns;

    if (symptom->blame.cause.doing == SR_DOING_UNKNOWN)
        return ns / 16;
    return symptom->blame.cause.doing == SR_DOING_CPU && symptom->blame.through ? ns / 2 : ns;
}

static bool choose_leads(struct grouping *grouping, const struct sr_symptoms *symptoms)
{
    for (size_t i = 0; i < symptoms->list.count; i++) {
        const struct sr_symptom *symptom = &symptoms->list.items[i];
        struct spot *spot = spot_of(grouping, symptom);

        if (!spot)
            return false;
        if (symptom->steady)
            spot->steady_ns = sr_add_ns(spot->steady_ns, symptom->hold.held.total_ns);
        if (!spot->lead[symptom->steady] || merit(symptom) > merit(spot->lead[symptom->steady]))
            spot->lead[symptom->steady] = symptom;
    }
    return true;
}

/* The threads that compute in a process share its run queue's place with those that answer. */
static const struct sr_tally_of_waits *harm_beside(const struct sr_ledger *ledger,
                                                   const struct sr_symptom *symptom)
{
    const struct sr_edge *edge = sr_edge_at(ledger, symptom->hold.key.edge);

    return sr_site_of_edge(ledger, symptom->hold.key.edge)->mechanism == SR_BY_RUN_QUEUE &&
                   edge->key.from == SR_URGENCY_ANSWERING &&
                   !(symptom->hold.key.flags & (SR_HOLD_BESIDE_IDLE | SR_HOLD_CONFINED))
               ? &edge->tally
               : &sr_place_at(ledger, edge->key.place)->harm;
}

/* Short waits are counted only where they are a real part of the loss, and most of the loss must
 * have a cause that a detector accepted. */
static bool is_steady(const struct grouping *grouping, const struct spot *spot)
{
    const struct sr_tally_of_waits *harm;

    if (!spot->lead[true])
        return false;
    harm = harm_beside(grouping->ledger, spot->lead[true]);
    return spot->steady_ns >= harm->total_ns / 3 &&
           (!spot->lead[false] || harm->short_ns >= harm->total_ns / 12);
}

static uint32_t root_of(struct grouping *grouping, uint32_t node)
{
    uint32_t *parents = grouping->parents.items;

    while (parents[node] != node)
        node = parents[node] = parents[parents[node]];
    return node;
}

/* UINT32_MAX if memory ran out. */
static uint32_t node_of(struct grouping *grouping, const struct sr_cause_key *cause)
{
    size_t known = grouping->nodes.count;
    uint32_t *node = sr_map_put(&grouping->nodes, cause);

    if (!node ||
        (grouping->nodes.count > known && !sr_array_push(&grouping->parents, (uint32_t)known)))
        return UINT32_MAX;
    if (grouping->nodes.count > known)
        *node = (uint32_t)known;
    return *node;
}

static void unite(struct grouping *grouping, uint32_t node, uint32_t with)
{
    grouping->parents.items[root_of(grouping, node)] = root_of(grouping, with);
}

/* Processes of one program that do the same thing to one victim: the holders of a lock in turn, or
 * the workers of an upstream. */
static bool are_alike(const struct sr_ledger *ledger, const struct sr_cause_key *a,
                      const struct sr_cause_key *b)
{
    return a->doing == b->doing && a->site == b->site && a->detail == b->detail &&
           sr_process_at(ledger, a->process)->name == sr_process_at(ledger, b->process)->name;
}

static bool add_member(struct grouping *grouping, const struct sr_symptom *symptom)
{
    uint32_t node = node_of(grouping, &symptom->blame.cause);

    return node != UINT32_MAX &&
           sr_array_push(grouping->members,
                         (struct sr_member){.symptom = *symptom,
                                            .group = node,
                                            .order = (uint32_t)grouping->members->count});
}

static bool add_lead(struct grouping *grouping, struct spot *spot)
{
    bool steady = is_steady(grouping, spot);

    if (!spot->lead[steady])
        return true;
    spot->member = grouping->members->count + 1;
    return add_member(grouping, spot->lead[steady]);
}

/* A few long stalls with a cause of their own must not vanish among many short waits. */
static bool stands_out(const struct sr_symptom *symptom, const struct sr_symptom *lead)
{
    enum sr_doing doing = symptom->blame.cause.doing;

    return doing != SR_DOING_UNKNOWN && doing != SR_DOING_CPU &&
           sr_symptom_worst_ns(symptom) / SR_APART_RATIO >=
               SR_MAX(sr_symptom_worst_ns(lead), SR_LONG_WAIT_NS) &&
           symptom->hold.held.total_ns >= lead->hold.held.total_ns / SR_MINOR_RATIO / 2;
}

static bool add_apart(struct grouping *grouping, struct sr_member *lead, struct sr_symptom symptom)
{
    lead->apart_ns = sr_add_ns(lead->apart_ns, symptom.hold.held.total_ns);
    lead->apart_count += symptom.hold.held.count;
    symptom.steady = false;
    return add_member(grouping, &symptom);
}

static bool add_other(struct grouping *grouping, const struct spot *spot,
                      const struct sr_symptom *symptom)
{
    const struct sr_symptom *lead = spot->lead[symptom->steady];
    struct sr_member *member = &grouping->members->items[spot->member - 1];
    struct sr_held *held = &member->symptom.hold.held;
    const struct sr_held *more = &symptom->hold.held;
    enum sr_doing doing = symptom->blame.cause.doing;
    bool alike = are_alike(grouping->ledger, &symptom->blame.cause, &lead->blame.cause);

    if (alike) {
        uint32_t node = node_of(grouping, &symptom->blame.cause);

        if (node == UINT32_MAX)
            return false;
        unite(grouping, node, member->group);
        sr_symptom_merge(&member->symptom, symptom);
        return true;
    }
    if (spot->lead[true] && stands_out(symptom, lead))
        return add_apart(grouping, member, *symptom);
    if (!sr_symptom_place(grouping->ledger, symptom) ||
        symptom->hold.key.kind == SR_HOLD_INTERRUPT ||
        (!spot->lead[true] && doing != SR_DOING_UNKNOWN &&
         !(doing == SR_DOING_CPU && lead->blame.cause.doing == SR_DOING_CPU) &&
         more->total_ns >= lead->hold.held.total_ns / SR_MINOR_RATIO))
        return add_member(grouping, symptom);
    /* Its time counts, but the example must show the cause that is named, as a wait of much the
     * same length at a crowded place does too. */
    if (((doing == SR_DOING_UNKNOWN && lead->blame.inferred) ||
         (spot->lead[true] && doing != lead->blame.cause.doing &&
          sr_symptom_worst_ns(symptom) / 2 < sr_symptom_worst_ns(lead))) &&
        sr_symptom_worst_ns(symptom) > sr_symptom_worst_ns(&member->symptom)) {
        held->worst.window = more->worst.window;
        held->worst.victim = more->worst.victim;
    }
    member->folded_ns = sr_add_ns(member->folded_ns, more->total_ns);
    held->count += more->count;
    held->total_ns = sr_add_ns(held->total_ns, more->total_ns);
    held->thread_bits |= more->thread_bits;
    return true;
}

/* Of short waits only a sample was followed, so the place's own sums are the exact ones. */
static void take_exact_sums(const struct sr_ledger *ledger, struct sr_member *member)
{
    const struct sr_tally_of_waits *harm = harm_beside(ledger, &member->symptom);
    struct sr_held *held = &member->symptom.hold.held;

    if (harm->count <= member->apart_count || harm->total_ns <= member->apart_ns)
        return;
    held->count = harm->count - member->apart_count;
    held->total_ns = harm->total_ns - member->apart_ns;
    held->thread_bits = harm->thread_bits;
}

/* Where no one rival has most of it, the cause is that too many want the CPUs. */
static bool join_crowd(struct grouping *grouping, struct sr_member *member)
{
    struct sr_symptom *symptom = &member->symptom;
    uint32_t node;

    symptom->crowded =
        symptom->kind == SR_FINDING_STARVATION && !(symptom->hold.key.flags & SR_HOLD_CONFINED) &&
        symptom->blame.culprit.process && member->folded_ns > symptom->hold.held.total_ns / 2;
    if (!symptom->crowded)
        return true;
    node = node_of(
        grouping,
        &(struct sr_cause_key){
            .doing = SR_DOING_CPU,
            .site = UINT32_MAX,
            .detail = sr_process_at(grouping->ledger, symptom->blame.culprit.process)->cgroup});
    if (node != UINT32_MAX)
        unite(grouping, member->group, node);
    return node != UINT32_MAX;
}

/* Waits at one site that differ only in what their holder was at, or in that it is not known, are
 * for one lock if the processes hold each other up. */
static bool join_at_site(struct grouping *grouping, const struct sr_member *member)
{
    const struct sr_ledger *ledger = grouping->ledger;
    const struct sr_symptom *symptom = &member->symptom;
    const struct sr_place *place = sr_place_of_edge(ledger, symptom->hold.key.edge);
    struct sr_cause_key key = sr_unknown_cause(ledger, symptom->hold.key.edge);
    size_t *first;

    if (place->role != SR_ROLE_LOCK || symptom->kind == SR_FINDING_STUCK ||
        symptom->kind == SR_FINDING_DEADLOCK ||
        (symptom->blame.cause.doing != SR_DOING_UNKNOWN && !symptom->steady && !key.detail))
        return true;
    first = sr_map_put(&grouping->sites, &key);
    if (first && !*first)
        *first = member->order + 1;
    else if (first && (key.detail || symptom->blame.cause.doing == SR_DOING_UNKNOWN))
        unite(grouping, member->group, grouping->members->items[*first - 1].group);
    return first != NULL;
}

/* Processes of one program share a lock if, at one site, they hold each other up. */
static bool join_siblings(struct grouping *grouping, const struct sr_member *member)
{
    const struct sr_ledger *ledger = grouping->ledger;
    const struct sr_place *place = sr_place_of_edge(ledger, member->symptom.hold.key.edge);
    const uint32_t pair[] = {place->process, member->symptom.blame.culprit.process};

    if (place->role != SR_ROLE_LOCK || !pair[1] || pair[0] == pair[1] ||
        member->symptom.blame.cause.doing == SR_DOING_CPU ||
        sr_process_at(ledger, pair[0])->name != sr_process_at(ledger, pair[1])->name)
        return true;
    for (size_t i = 0; i < SR_COUNT(pair); i++) {
        size_t *first =
            sr_map_put(&grouping->sites, &(struct sr_cause_key){.doing = SR_DOING_BLOCKED,
                                                                .process = pair[i],
                                                                .site = place->site});

        if (!first)
            return false;
        if (!*first)
            *first = member->order + 1;
        unite(grouping, member->group, grouping->members->items[*first - 1].group);
    }
    return true;
}

/* Threads that take turns on a CPU beside an idle one have one cause: what keeps them there. */
static bool join_beside_idle(struct grouping *grouping, const struct sr_member *member)
{
    const struct sr_symptom *symptom = &member->symptom;
    const struct sr_example *example = &symptom->hold.held.worst;
    size_t *first;

    if (!symptom->steady || symptom->blame.cause.doing != SR_DOING_CPU || symptom->blame.through ||
        !(symptom->hold.key.flags & (SR_HOLD_BESIDE_IDLE | SR_HOLD_CONFINED)))
        return true;
    first = sr_map_put(&grouping->sites, &(struct sr_cause_key){.doing = SR_DOING_CPU,
                                                                .site = example->barrier,
                                                                .detail = example->affinity});
    if (first && !*first)
        *first = member->order + 1;
    if (first)
        unite(grouping, member->group, grouping->members->items[*first - 1].group);
    return first != NULL;
}

static int compare_members(const void *a, const void *b)
{
    const struct sr_member *left = a, *right = b;
    int64_t left_ns = left->symptom.hold.held.total_ns,
            right_ns = right->symptom.hold.held.total_ns;

    if (left->group != right->group)
        return left->group < right->group ? -1 : 1;
    if (left_ns != right_ns)
        return left_ns > right_ns ? -1 : 1;
    return (left->order > right->order) - (left->order < right->order);
}

void sr_members_sort(sr_members *members)
{
    sr_array_sort(members, compare_members);
}

static bool group(struct grouping *grouping, const struct sr_symptoms *symptoms)
{
    sr_members *members = grouping->members;
    bool ok = choose_leads(grouping, symptoms);

    for (size_t i = 0; ok && i < grouping->spots.count; i++)
        ok = add_lead(grouping, sr_map_value_at(&grouping->spots, i));
    for (size_t i = 0; ok && i < symptoms->list.count; i++) {
        const struct sr_symptom *symptom = &symptoms->list.items[i];
        const struct spot *spot = spot_of(grouping, symptom);

        if (symptom->steady == is_steady(grouping, spot) && symptom != spot->lead[symptom->steady])
            ok = add_other(grouping, spot, symptom);
    }
    for (size_t i = 0; ok && i < members->count; i++) {
        ok = join_crowd(grouping, &members->items[i]);
        if (members->items[i].symptom.steady)
            take_exact_sums(grouping->ledger, &members->items[i]);
        ok = ok && join_at_site(grouping, &members->items[i]) &&
             join_siblings(grouping, &members->items[i]) &&
             join_beside_idle(grouping, &members->items[i]);
    }
    for (size_t i = 0; ok && i < members->count; i++)
        members->items[i].group = root_of(grouping, members->items[i].group);
    sr_members_sort(members);
    return ok;
}

bool sr_group_symptoms(const struct sr_symptoms *symptoms, sr_members *out)
{
    struct grouping grouping = {
        .ledger = symptoms->ledger,
        .spots = SR_MAP(struct spot_key, struct spot),
        .nodes = SR_MAP(struct sr_cause_key, uint32_t),
        .sites = SR_MAP(struct sr_cause_key, size_t),
        .members = out,
    };
    bool ok = group(&grouping, symptoms);

    sr_map_free(&grouping.spots);
    sr_map_free(&grouping.nodes);
    sr_map_free(&grouping.sites);
    sr_array_free(&grouping.parents);
    return ok;
}
