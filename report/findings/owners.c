#include "report/findings/owners.h"

#include "report/waits/thresholds.h"

#define NONE UINT32_MAX

struct graph {
    const struct sr_ledger *ledger;
    struct sr_chain *chains;
    uint32_t *next;  /* The owner's own wait; or NONE. */
    uint32_t *walk;  /* Which walk first came here, plus one. */
    uint32_t *stack; /* That walk's way. */
};

static bool is_held_up(const struct sr_ledger *ledger, const struct sr_open_wait *wait)
{
    enum sr_role role = sr_edge_at(ledger, wait->edge)->role;
    const struct sr_path *peer = &wait->trail.path;
    const unsigned listening = SR_FAMILY_POLL | SR_FAMILY_SOCKET | SR_FAMILY_PIPE | SR_FAMILY_FUTEX;

    if (!wait->owner_process || !wait->overdue)
        return false;
    /* A peer that is waiting for news may have been asked for a long poll. */
    if (role == SR_ROLE_REPLY)
        return peer->end == SR_END_RUNNING ||
               (peer->end == SR_END_ASLEEP &&
                (sr_role_is_harm(sr_edge_at(ledger, peer->at)->role) ||
                 !sr_site_is(sr_site_of_edge(ledger, peer->at), listening)));
    return role == SR_ROLE_LOCK || role == SR_ROLE_WRITE;
}

/* Nothing but that one thread can end the wait. */
static bool needs_owner(const struct sr_ledger *ledger, const struct sr_open_wait *wait)
{
    const struct sr_site *site = sr_site_of_edge(ledger, wait->edge);

    return wait->owner_process && wait->sole_owner &&
           sr_window_ns(wait->window) >= SR_SILENT_NS / 2 && !sr_site_is(site, SR_FAMILY_POLL) &&
           (wait->owner_is_thread || sr_process_at(ledger, wait->owner_process)->live_threads == 1);
}

static bool link_waits(struct graph *graph)
{
    const struct sr_ledger *ledger = graph->ledger;
    const struct sr_open_wait *waits = ledger->open_waits.items;
    struct sr_map by_tid = SR_MAP(uint32_t, uint32_t);
    bool ok = true;

    for (uint32_t i = 0; ok && i < ledger->open_waits.count; i++) {
        uint32_t *index = sr_map_put(&by_tid, &waits[i].who.tid);

        ok = index != NULL;
        if (index)
            *index = i;
    }
    for (uint32_t i = 0; i < ledger->open_waits.count; i++) {
        const uint32_t *index =
            needs_owner(ledger, &waits[i]) ? sr_map_find(&by_tid, &waits[i].owner.tid) : NULL;

        graph->next[i] = index ? *index : NONE;
    }
    sr_map_free(&by_tid);
    return ok;
}

/* Threads that only wait to read from each other may be idle. */
static void close_cycle(struct graph *graph, const uint32_t *members, uint32_t count)
{
    const struct sr_open_wait *waits = graph->ledger->open_waits.items, *first = NULL;

    for (uint32_t i = 0; i < count; i++)
        if (is_held_up(graph->ledger, &waits[members[i]]) &&
            (!first || waits[members[i]].window.from_ns < first->window.from_ns))
            first = &waits[members[i]];
    for (uint32_t i = 0; first && i < count; i++)
        graph->chains[members[i]] = (struct sr_chain){first, 0, count};
}

static void extend(struct graph *graph, uint32_t at)
{
    const struct sr_open_wait *wait = &graph->ledger->open_waits.items[at];
    struct sr_chain next = {0};

    if (!is_held_up(graph->ledger, wait))
        return;
    if (graph->next[at] != NONE)
        next = graph->chains[graph->next[at]];
    graph->chains[at] = next.last ? (struct sr_chain){next.last, next.hops + 1, next.cycle_length}
                                  : (struct sr_chain){.last = wait};
}

static void walk_from(struct graph *graph, uint32_t start)
{
    uint32_t depth = 0, at = start;

    for (; at != NONE && !graph->walk[at]; at = graph->next[at]) {
        graph->walk[at] = start + 1;
        graph->stack[depth++] = at;
    }
    if (at != NONE && graph->walk[at] == start + 1) {
        uint32_t end = depth;

        while (graph->stack[--depth] != at)
            continue;
        close_cycle(graph, &graph->stack[depth], end - depth);
    }
    while (depth)
        extend(graph, graph->stack[--depth]);
}

struct sr_chain *sr_follow_owners(const struct sr_ledger *ledger)
{
    size_t count = ledger->open_waits.count;
    uint32_t *numbers = calloc(count + 1, 3 * sizeof(*numbers));
    struct graph graph = {ledger, calloc(count + 1, sizeof(*graph.chains)), numbers, NULL, NULL};
    bool ok = numbers && graph.chains && link_waits(&graph);

    graph.walk = ok ? numbers + count : NULL;
    graph.stack = ok ? numbers + 2 * count : NULL;
    for (uint32_t i = 0; ok && i < count; i++)
        walk_from(&graph, i);
    free(numbers);
    if (!ok)
        free(graph.chains);
    return ok ? graph.chains : NULL;
}
