/* Gives each edge its role. A stack settles most; the rest follow from how the two sides behave.
 * A client that waits for an answer and a server that waits for a request leave much the same
 * events, so where the evidence is even the role is unknown, which is never a finding. */
#include "report/waits/tracker.h"

/* A thread "usually goes round without" a place if it rests elsewhere this many times as often. */
#define RARE_RATIO 5
#define MIN_ROUNDS 10
/* A waker is unusual if it ends so few of a place's waits. */
#define UNUSUAL_RATIO 10

static bool most(uint64_t part, uint64_t whole)
{
    return part && part >= whole - whole / 2;
}

static int64_t mean_ns(const struct sr_place *place)
{
    return place->waited_ns / (int64_t)SR_MAX(place->waits, 1);
}

static bool is_only_place(const struct sr_place *place)
{
    return !place->rounds;
}

bool sr_place_is_rare(const struct sr_ledger *ledger, const struct sr_place *place)
{
    const struct sr_site *site = sr_site_at(ledger, place->site);
    const struct sr_site *other = sr_site_of_place(ledger, place->other);
    /* Of two sleeps at one depth, neither is the thread's own pace more than the other. */
    bool is_paced = site->depth > other->depth || !sr_site_is(site, SR_FAMILY_TIMER);

    if (SR_MAX(place->rounds, is_paced ? place->paces : 0) <
            SR_MAX(place->waits * RARE_RATIO, MIN_ROUNDS) ||
        (site->hints & SR_TRAIT_TAKES))
        return false;
    /* A job may wait many times, so the wait for the next job is rare too. But it is nearer to the
     * thread's main loop, and the job's waits are for replies. */
    if (site->depth && other->depth)
        return site->depth >= other->depth;
    return !sr_site_is(other, SR_FAMILY_SOCKET | SR_FAMILY_PIPE) ||
           sr_process_at(ledger, place->process)->listens;
}

/* By who spoke first. SR_ROLES if that does not tell. */
static enum sr_role role_by_conversation(const struct sr_ledger *ledger, const struct sr_edge *edge)
{
    const struct sr_place *place = sr_place_at(ledger, edge->key.place);
    const struct sr_site *site = sr_site_at(ledger, place->site);
    const struct sr_process *own = sr_process_at(ledger, place->process);
    const struct sr_process *peer = sr_process_at(ledger, edge->key.waker);
    bool on_socket = own != peer && sr_site_is(site, SR_FAMILY_POLL | SR_FAMILY_SOCKET);
    bool prompt = most(edge->answered, edge->waits), driven = most(edge->driven, edge->waits);
    bool answered = most((uint64_t)edge->answered + edge->answered_late, edge->waits);

    /* A loop's own threads wake it to give it work. */
    if (own == peer && sr_site_is(site, SR_FAMILY_POLL) &&
        (site->mechanism == SR_BY_RUNTIME_POLL ||
         !sr_object_is_socket(ledger->objects.items[edge->key.object].kind)))
        return SR_ROLE_WORK;
    if (on_socket) {
        bool called = (ledger->objects.items[edge->key.object].flags & SR_OBJECT_OPENED) ||
                      sr_has_connected(ledger, place->process, edge->key.waker);

        if (sr_has_connected(ledger, edge->key.waker, place->process) && !called)
            return SR_ROLE_WORK;
        if (called || (peer->listens && !own->listens))
            return answered || most(edge->asked, edge->waits) ? SR_ROLE_REPLY : SR_ROLE_WORK;
        if (own->listens && !peer->listens)
            return SR_ROLES;
        if (prompt && peer->loops && site->mechanism != SR_BY_EPOLL)
            return SR_ROLE_REPLY;
    }
    return driven && (prompt || (answered && on_socket && peer->listens)) ? SR_ROLE_REPLY
                                                                          : SR_ROLES;
}

/* Threads that pass a semaphore or a condition among themselves use it as a lock. But the members
 * of an idle pool wake each other too: when they are given work, or inside a scheduler. */
static enum sr_role role_among_peers(const struct sr_ledger *ledger, const struct sr_edge *edge)
{
    const struct sr_place *place = sr_place_at(ledger, edge->key.place);
    const struct sr_site *from = sr_site_of_place(ledger, edge->key.from);

    if (sr_site_at(ledger, place->site)->mechanism == SR_BY_FUTEX)
        return SR_ROLES;
    if (sr_site_role(from) == SR_ROLE_PAUSE || sr_site_is(from, SR_FAMILY_CHILD) ||
        sr_place_at(ledger, edge->key.from)->role == SR_ROLE_REPLY)
        return SR_ROLE_LOCK;
    return sr_place_at(ledger, edge->key.from)->site == place->site && !is_only_place(place) &&
                   most(place->on_request, place->waits)
               ? SR_ROLE_LOCK
               : SR_ROLES;
}

/* Threads that queue for a pool look like an idle pool behind paced producers. What differs is
 * that they have work of their own, and that the wakers are several, and are deep in theirs. */
static bool queues_for_pool(const struct sr_ledger *ledger, const struct sr_edge *edge)
{
    const struct sr_place *place = sr_place_at(ledger, edge->key.place);
    const struct sr_place *from = sr_place_at(ledger, edge->key.from);
    const struct sr_site *site = sr_site_at(ledger, place->site);
    const struct sr_site *other = sr_site_of_place(ledger, place->other);
    const struct sr_site *wakers = sr_site_at(ledger, from->site);
    bool paces_itself = sr_site_role(other) == SR_ROLE_PAUSE && place->rounds >= place->waits / 2;
    bool has_client =
        most(place->on_request, place->waits) && sr_process_at(ledger, place->process)->listens;
    bool queues = !edge->key.from || mean_ns(place) / 3 > mean_ns(from) / 2;

    if (edge->broadcast > edge->waits / 4 || wakers->depth == 1 ||
        (wakers->hints & SR_TRAIT_GIVES) || (!paces_itself && !has_client))
        return false;
    if (site->depth && other->depth && paces_itself)
        return site->depth > other->depth;
    return queues && (has_client || from->visitors > 1);
}

/* A background thread may poll a few times after each job, and then wait for the next. */
static bool is_home(const struct sr_ledger *ledger, const struct sr_place *place)
{
    const struct sr_site *site = sr_site_at(ledger, place->site);
    const struct sr_site *other = sr_site_of_place(ledger, place->other);
    bool polls_first = site->mechanism == SR_BY_FUTEX && sr_site_role(other) == SR_ROLE_PAUSE &&
                       site->depth <= other->depth;

    return place->visitors == 1 && !most(place->on_request, place->waits) &&
           (polls_first || place->waited_ns > sr_window_ns(ledger->window) / 3 * 2);
}

static bool is_far_slower(const struct sr_edge *edge, const struct sr_place *place)
{
    return edge->waited_ns / SR_MAX(edge->waits, 1) / UNUSUAL_RATIO >
           sr_histogram_percentile(&place->lengths, 500);
}

/* A long poll waits on every request, and for long. A lock is mostly free, or soon so. */
static bool delays_some_requests(const struct sr_ledger *ledger, const struct sr_edge *edge)
{
    const struct sr_place *place = sr_place_at(ledger, edge->key.place);

    return most(place->on_request, place->waits) && edge->key.waker == place->process &&
           place->rounds >= SR_MAX(place->waits * 2, MIN_ROUNDS) && is_far_slower(edge, place);
}

static enum sr_role role_of_futex(const struct sr_ledger *ledger, const struct sr_edge *edge)
{
    const struct sr_place *place = sr_place_at(ledger, edge->key.place);
    const struct sr_site *site = sr_site_at(ledger, place->site);
    const struct sr_site *from = sr_site_of_place(ledger, edge->key.from);

    if (site->hints & SR_TRAIT_TAKES)
        return SR_ROLE_WORK;
    if (site->hints & SR_TRAIT_ACQUIRES)
        return SR_ROLE_LOCK;
    if (site->hints & SR_TRAIT_GIVES)
        return is_only_place(place) || site->mechanism == SR_BY_CONDITION ? SR_ROLE_WRITE
                                                                          : SR_ROLE_REPLY;
    if (edge->key.by_peer && role_among_peers(ledger, edge) != SR_ROLES)
        return role_among_peers(ledger, edge);
    if (site->mechanism == SR_BY_FUTEX && edge->key.by_peer)
        return SR_ROLES;
    if (sr_place_is_rare(ledger, place) && !is_home(ledger, place))
        return edge->asked > edge->waits / 2 ? SR_ROLE_REPLY : SR_ROLE_LOCK;
    if (delays_some_requests(ledger, edge))
        return SR_ROLE_LOCK;
    if (edge->key.by_peer)
        return SR_ROLES;
    /* An interpreter's locks and queues are all one site. */
    if (!site->depth && site->has_user_stack && sr_site_role(from) == SR_ROLE_PAUSE &&
        edge->waits <= place->waits / UNUSUAL_RATIO && is_far_slower(edge, place))
        return SR_ROLE_LOCK;
    return queues_for_pool(ledger, edge) ? SR_ROLE_REPLY : role_by_conversation(ledger, edge);
}

/* By who opened the socket, and who sent last. SR_ROLES if that does not tell. */
static enum sr_role role_by_socket(const struct sr_ledger *ledger, const struct sr_edge *edge)
{
    uint32_t flags = ledger->objects.items[edge->key.object].flags;

    if (flags & (SR_OBJECT_ACCEPT | SR_OBJECT_ACCEPTED))
        return SR_ROLE_WORK;
    if (!(flags & SR_OBJECT_OPENED))
        return SR_ROLES;
    /* A poll does not show who sent last, and a peer on another host shows nothing of itself. */
    return (flags & SR_OBJECT_SENT_LAST) ||
                   (edge->key.waker == SR_INTERRUPT && most(edge->asked, edge->waits))
               ? SR_ROLE_REPLY
               : SR_ROLES;
}

static enum sr_role role_of(const struct sr_ledger *ledger, const struct sr_edge *edge)
{
    const struct sr_place *place = sr_place_at(ledger, edge->key.place);
    const struct sr_site *site = sr_site_at(ledger, place->site);
    bool polls = sr_site_is(site, SR_FAMILY_POLL);
    bool takes = site->mechanism == SR_BY_EMPTY_QUEUE; /* A job, unless the queue is a pool. */
    enum sr_role role = SR_ROLES;

    /* The members of an idle pool may queue for the right to wait for the next job. */
    if (most(edge->behind_leader, edge->waits))
        return SR_ROLE_WORK;
    if (sr_site_role(site) != SR_ROLE_UNKNOWN)
        return sr_site_role(site);
    if (role_by_socket(ledger, edge) != SR_ROLES)
        return role_by_socket(ledger, edge);
    if (edge->key.waker == SR_TIMER)
        return polls || takes ? SR_ROLE_WORK : SR_ROLE_PAUSE;
    if (edge->key.waker >= SR_FIRST_PROCESS)
        role = sr_site_is(site, SR_FAMILY_FUTEX) ? role_of_futex(ledger, edge)
                                                 : role_by_conversation(ledger, edge);
    if (role != SR_ROLES)
        return role;
    if (site->mechanism == SR_BY_UNKNOWN ||
        (site->mechanism == SR_BY_FUTEX && !site->has_user_stack))
        return SR_ROLE_UNKNOWN;
    return polls || takes || is_only_place(place) || (site->hints & SR_TRAIT_TAKES) ||
                   most(edge->answered_late, edge->waits)
               ? SR_ROLE_WORK
               : SR_ROLE_UNKNOWN;
}

/* A server's main thread may wait for connections in poll, and its workers may be its forks. */
static void find_listeners(struct sr_ledger *ledger)
{
    for (size_t i = 1; i < ledger->places.count; i++) {
        const struct sr_place *place = sr_place_at(ledger, (uint32_t)i);
        struct sr_process *process = sr_process_at(ledger, place->process);
        enum sr_mechanism mechanism = sr_site_at(ledger, place->site)->mechanism;

        process->listens |= (mechanism == SR_BY_POLL || mechanism == SR_BY_SELECT) &&
                            place->by_main_thread && place->visitors == 1 && !place->inputs &&
                            process->threads > 1 && process->networked;
    }
    for (size_t i = SR_FIRST_PROCESS; i < ledger->processes.count; i++) {
        struct sr_process *process = sr_process_at(ledger, (uint32_t)i);
        const struct sr_process *parent = sr_process_at(ledger, process->parent);

        process->listens |= parent->listens && parent->name == process->name && process->networked;
    }
}

/* A place takes the role of its longest edge, and waits that nobody was seen to end take that. */
static void assign(struct sr_ledger *ledger)
{
    for (size_t i = 1; i < ledger->edges.count; i++) {
        struct sr_edge *edge = sr_edge_at(ledger, (uint32_t)i);
        struct sr_place *place = sr_place_at(ledger, edge->key.place);
        const struct sr_edge *longest = sr_edge_at(ledger, place->last_edge);

        edge->role = role_of(ledger, edge);
        if (!place->last_edge || longest->key.waker == SR_NOBODY ||
            (edge->key.waker != SR_NOBODY && edge->waited_ns > longest->waited_ns))
            place->last_edge = (uint32_t)i;
    }
    for (size_t i = 1; i < ledger->places.count; i++) {
        struct sr_place *place = sr_place_at(ledger, (uint32_t)i);

        place->role = place->last_edge ? sr_edge_at(ledger, place->last_edge)->role : SR_ROLE_WORK;
        place->last_edge = 0;
    }
}

/* A futex whose role only behaviour told may also be where other threads are idle for good. */
static bool takes_role_of_place(const struct sr_ledger *ledger, const struct sr_edge *edge)
{
    const struct sr_place *place = sr_place_at(ledger, edge->key.place);
    const struct sr_site *site = sr_site_at(ledger, place->site);

    if (sr_site_is(site, SR_FAMILY_FUTEX) && sr_site_role(site) == SR_ROLE_UNKNOWN &&
        sr_role_is_harm(place->role))
        return edge->key.from != SR_NEVER_WOKEN && edge->waited_ns <= place->waited_ns;
    return role_by_socket(ledger, edge) == SR_ROLES && !sr_site_is(site, SR_FAMILY_POLL);
}

/* By majority vote of the edges' time; then a count, to see that it has four fifths. */
static bool find_main_objects(struct sr_ledger *ledger)
{
    int64_t *ns = calloc(ledger->places.count + 1, 2 * sizeof(*ns));
    size_t count = ledger->edges.count;

    for (size_t i = 0; ns && i < 2 * count; i++) {
        bool voting = i < count;
        const struct sr_edge *edge = &ledger->edges.items[voting ? i : i - count];
        struct sr_place *place = sr_place_at(ledger, edge->key.place);
        int64_t *lead_ns = &ns[2 * edge->key.place + voting];

        if (!sr_role_is_harm(edge->role))
            continue;
        if (sr_objects_are_alike(ledger, edge->key.object, place->object)) {
            *lead_ns = sr_add_ns(*lead_ns, edge->tally.total_ns);
        } else if (voting && (*lead_ns -= edge->tally.total_ns) < 0) {
            *lead_ns = -*lead_ns;
            place->object = edge->key.object;
        }
    }
    for (size_t i = 0; ns && i < ledger->places.count; i++)
        if (ns[2 * i] < ledger->places.items[i].harm.total_ns / 5 * 4)
            ledger->places.items[i].object = 0;
    free(ns);
    return ns != NULL;
}

bool sr_assign_roles(struct sr_ledger *ledger)
{
    find_listeners(ledger);
    for (size_t i = 0; i < ledger->places.count; i++) {
        ledger->places.items[i].last_edge = 0;
        ledger->places.items[i].role = SR_ROLE_UNKNOWN;
    }
    /* Twice, since a role can depend on that of the waker's own last wait. */
    assign(ledger);
    assign(ledger);
    for (size_t i = 1; i < ledger->edges.count; i++) {
        struct sr_edge *edge = sr_edge_at(ledger, (uint32_t)i);
        struct sr_place *place = sr_place_at(ledger, edge->key.place);

        if (edge->key.waker == SR_NOBODY && takes_role_of_place(ledger, edge))
            edge->role = place->role;
        if (sr_role_is_harm(edge->role))
            sr_tally_of_waits_add(&place->harm, &edge->tally);
    }
    return find_main_objects(ledger);
}
