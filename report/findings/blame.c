#include "report/findings/detector.h"

const char *const sr_doing_names[] = {
    "unknown", "running", "sleeping", "idle",      "blocked",  "io",      "child", "cpu",
    "quota",   "stopped", "gc",       "interrupt", "deadlock", "forking", "steal",
};

bool sr_edge_is_remote_call(const struct sr_ledger *ledger, uint32_t edge)
{
    const struct sr_object_key *object = sr_object_of_edge(ledger, edge);

    return object->kind != SR_OBJECT_UNIX && object->name &&
           (object->flags & (SR_OBJECT_OPENED | SR_OBJECT_LOOPBACK)) == SR_OBJECT_OPENED &&
           sr_edge_at(ledger, edge)->key.waker < SR_FIRST_PROCESS;
}

struct sr_cause_key sr_unknown_cause(const struct sr_ledger *ledger, uint32_t edge)
{
    const struct sr_place *place = sr_place_of_edge(ledger, edge);
    const struct sr_site *site = sr_site_at(ledger, place->site);
    struct sr_cause_key key = {.site = sr_plain_site_id(site->mechanism)};

    /* These locks are shared between processes, which then wait for the same holder. */
    if (site->mechanism == SR_BY_DATABASE_LOCK)
        key.detail = sr_process_at(ledger, place->process)->name;
    else if (site->mechanism == SR_BY_FILE_LOCK || sr_edge_is_remote_call(ledger, edge))
        key.detail = sr_object_of_edge(ledger, edge)->name;
    else
        key.process = place->process;
    return key;
}

static void blame_sleeper(const struct sr_ledger *ledger, enum sr_doing doing, uint32_t edge,
                          struct sr_who who, struct sr_blame *blame)
{
    const struct sr_place *place = sr_place_of_edge(ledger, edge);
    const struct sr_site *site = sr_site_at(ledger, place->site);

    blame->cause = (struct sr_cause_key){doing, place->process, place->site, 0};
    blame->culprit = (struct sr_party){place->process, who};
    blame->stacks = site->stacks;
    blame->site = place->site;
    blame->object = sr_edge_at(ledger, edge)->key.object;
    /* A device is one cause, wherever in a program's processes it is asked. */
    if (doing == SR_DOING_IO)
        blame->cause = (struct sr_cause_key){.doing = doing,
                                             .detail = sr_process_at(ledger, place->process)->name};
}

static void blame_pause(const struct sr_ledger *ledger, const struct sr_trail *trail, uint32_t edge,
                        struct sr_who who, struct sr_blame *blame)
{
    uint32_t process = sr_place_of_edge(ledger, edge)->process;
    enum sr_mechanism mechanism = sr_site_of_edge(ledger, edge)->mechanism;
    bool has_end = trail->path.end == SR_END_RUNNING;

    blame->cause =
        (struct sr_cause_key){mechanism == SR_BY_SAFEPOINT ? SR_DOING_GC : SR_DOING_STOPPED,
                              process, sr_plain_site_id(mechanism), 0};
    blame->other = (struct sr_party){process, who};
    if (mechanism == SR_BY_SAFEPOINT)
        blame->culprit =
            (struct sr_party){process, has_end && trail->path.at == process ? trail->end : who};
    else if (has_end)
        blame->culprit = (struct sr_party){trail->path.at, trail->end};
}

/* Some runtimes sleep by polling nothing. */
static bool is_sleep(const struct sr_ledger *ledger, uint32_t id)
{
    const struct sr_edge *edge = sr_edge_at(ledger, id);
    const struct sr_place *place = sr_place_at(ledger, edge->key.place);
    enum sr_mechanism mechanism = sr_site_at(ledger, place->site)->mechanism;

    return edge->role == SR_ROLE_PAUSE ||
           (edge->key.waker == SR_TIMER && !place->inputs && !place->lengths.count &&
            (mechanism == SR_BY_SELECT || mechanism == SR_BY_POLL));
}

/* A wait that was followed no further. */
static void blame_last_wait(const struct sr_ledger *ledger, const struct sr_trail *trail,
                            uint32_t edge, struct sr_who who, struct sr_blame *blame)
{
    enum sr_role role = sr_edge_at(ledger, edge)->role;

    if (role == SR_ROLE_STOPPED)
        blame_pause(ledger, trail, edge, who, blame);
    else if (role == SR_ROLE_IO)
        blame_sleeper(ledger, SR_DOING_IO, edge, who, blame);
    else if (is_sleep(ledger, edge))
        blame_sleeper(ledger, SR_DOING_SLEEPING, edge, who, blame);
    else if (sr_site_is(sr_site_of_edge(ledger, edge), SR_FAMILY_CHILD))
        blame_sleeper(ledger, SR_DOING_CHILD, edge, who, blame);
    else if (!sr_role_is_harm(role))
        blame_sleeper(ledger, SR_DOING_IDLE, edge, who, blame);
    else if (role == SR_ROLE_LOCK || role == SR_ROLE_CPU)
        blame->cause = sr_unknown_cause(ledger, edge);
    else
        blame_sleeper(ledger, SR_DOING_BLOCKED, edge, who, blame);
}

static void blame_end(const struct sr_ledger *ledger, const struct sr_trail *trail,
                      struct sr_blame *blame)
{
    uint32_t at = trail->path.at;

    switch (trail->path.end) {
    case SR_END_RUNNING:
    case SR_END_RIVAL:
        blame->cause.doing = trail->path.end == SR_END_RIVAL ? SR_DOING_CPU : SR_DOING_RUNNING;
        blame->cause.process = at;
        blame->culprit = (struct sr_party){at, trail->end};
        break;
    case SR_END_ASLEEP:
        blame_last_wait(ledger, trail, at, trail->end, blame);
        break;
    case SR_END_HOLDER:
        blame->cause.process = at;
        blame->culprit = (struct sr_party){at, trail->end};
        break;
    case SR_END_STEAL:
        blame->cause.doing = SR_DOING_STEAL;
        break;
    case SR_END_IDLE_CPU:
        blame->cause.doing = SR_DOING_CPU;
        break;
    default:
        blame->cause.doing = trail->path.end == SR_END_QUOTA ? SR_DOING_QUOTA : SR_DOING_INTERRUPT;
        blame->cause.detail = at;
    }
}

/* A loop that waits for anything in its turn is held up, but so may the peer be merely idle. */
static bool leads_to_work(const struct sr_ledger *ledger, const struct sr_trail *trail)
{
    return !trail->path.via[1] && (trail->path.end == SR_END_RUNNING ||
                                   (trail->path.end == SR_END_ASLEEP &&
                                    (is_sleep(ledger, trail->path.at) ||
                                     sr_edge_at(ledger, trail->path.at)->role == SR_ROLE_IO)));
}

/* False if the path ends at this hop. */
static bool pass_hop(const struct sr_ledger *ledger, const struct sr_hold *hold, size_t hop,
                     struct sr_blame *blame)
{
    const struct sr_trail *trail = &hold->held.worst.trail;
    uint32_t id = trail->path.via[hop];
    const struct sr_edge *edge = sr_edge_at(ledger, id);
    bool has_next = hop + 1 < SR_PATH_HOPS && trail->path.via[hop + 1];
    bool in_turn = !hop && hold->key.kind == SR_HOLD_TURN && leads_to_work(ledger, trail) &&
                   !sr_site_is(sr_site_of_edge(ledger, id), SR_FAMILY_CHILD);
    /* A peer that usually answers at once was in the middle of the request. */
    bool on_request = edge->role == SR_ROLE_UNKNOWN && leads_to_work(ledger, trail) && !hop &&
                      sr_edge_at(ledger, hold->key.edge)->role == SR_ROLE_REPLY &&
                      sr_usual_wait_ns(sr_place_of_edge(ledger, hold->key.edge),
                                       sr_window_ns(hold->held.worst.window)) >= 0;

    if (edge->role == SR_ROLE_CPU) {
        blame->other = (struct sr_party){sr_place_of_edge(ledger, id)->process, trail->via[hop]};
        return true;
    }
    if ((in_turn || on_request || sr_role_is_harm(edge->role)) && edge->role != SR_ROLE_STOPPED) {
        blame->through = id;
        blame->hops++;
        return true;
    }
    if (edge->key.waker >= SR_FIRST_PROCESS)
        blame->other =
            (struct sr_party){edge->key.waker, has_next ? trail->via[hop + 1] : trail->end};
    blame_last_wait(ledger, trail, id, trail->via[hop], blame);
    return false;
}

struct sr_blame sr_blame_hold(const struct sr_ledger *ledger, const struct sr_hold *hold)
{
    const struct sr_example *example = &hold->held.worst;
    const struct sr_trail *trail = &example->trail;
    enum sr_role role = sr_edge_at(ledger, hold->key.edge)->role;
    bool is_wait = hold->key.kind == SR_HOLD_WAIT;
    struct sr_blame blame = {.inferred = hold->key.flags & SR_HOLD_INFERRED};
    size_t hop = 0;

    if (hold->key.kind == SR_HOLD_ANSWER || (is_wait && role != SR_ROLE_CPU))
        blame.through = hold->key.edge;
    if (is_wait && role == SR_ROLE_STOPPED) {
        blame_pause(ledger, trail, hold->key.edge, example->victim, &blame);
        return blame;
    }
    while (hop < SR_PATH_HOPS && trail->path.via[hop] && pass_hop(ledger, hold, hop, &blame))
        hop++;
    if (trail->path.end == SR_END_UNKNOWN)
        blame.cause = sr_unknown_cause(ledger, hold->key.edge);
    else if (hop == SR_PATH_HOPS || !trail->path.via[hop])
        blame_end(ledger, trail, &blame);
    /* Whoever finishes an I/O is idle until the device answers, and is not to blame. */
    if (is_wait && role == SR_ROLE_IO && !(hold->key.flags & SR_HOLD_KERNEL_LOCK) &&
        (blame.cause.doing == SR_DOING_UNKNOWN || blame.cause.doing == SR_DOING_IDLE)) {
        blame = (struct sr_blame){0};
        blame_sleeper(ledger, SR_DOING_IO, hold->key.edge, example->victim, &blame);
    }
    if (hold->key.kind == SR_HOLD_TURN && !blame.through && blame.cause.doing == SR_DOING_IDLE)
        blame.cause.doing = SR_DOING_BLOCKED;
    return blame;
}
