#include "report/waits/recent.h"

#include <string.h>

/* A longer stretch keeps its exact times. Shorter ones are taken as spread evenly over a span,
 * which is kept short so that it cannot hide a change of behaviour. */
#define MAX_MERGED_NS (4 * SR_MS)
#define MAX_MERGED_SPAN_NS (64 * SR_MS)
#define MERGE_REACH 4

static bool same_path(const struct sr_trail *a, const struct sr_trail *b)
{
    return a->path.at == b->path.at && !memcmp(&a->path, &b->path, sizeof(a->path));
}

void sr_recent_add(struct sr_recent *recent, struct sr_window span, const struct sr_trail *trail)
{
    int64_t ns = sr_window_ns(span);
    const struct sr_stretch *oldest;

    for (uint32_t back = 1; ns < MAX_MERGED_NS && back <= SR_MIN(recent->count, MERGE_REACH);
         back++) {
        struct sr_stretch *known = &recent->stretches[(recent->count - back) % SR_STRETCHES];

        if (same_path(&known->trail, trail) && span.to_ns > known->span.to_ns &&
            span.to_ns - known->span.from_ns < MAX_MERGED_SPAN_NS) {
            known->span.to_ns = span.to_ns;
            known->ns += ns;
            known->trail = *trail;
            return;
        }
    }
    /* The oldest gives way, unless it still outweighs all that came after it. */
    oldest = &recent->stretches[recent->count % SR_STRETCHES];
    if (recent->count >= SR_STRETCHES && oldest->ns > span.to_ns - oldest->span.to_ns)
        recent->count++;
    recent->stretches[recent->count++ % SR_STRETCHES] = (struct sr_stretch){span, ns, *trail};
}

int64_t sr_recent_since_ns(const struct sr_recent *recent)
{
    int64_t since_ns = INT64_MAX;

    for (size_t i = 0; i < SR_STRETCHES; i++)
        since_ns = SR_MIN(since_ns, recent->stretches[i].span.from_ns);
    return since_ns;
}

static int64_t part_in(const struct sr_stretch *stretch, struct sr_window window)
{
    int64_t ns = sr_window_overlap(window, stretch->span.from_ns, stretch->span.to_ns);
    int64_t span_ns = sr_window_ns(stretch->span);

    return !ns || stretch->ns >= span_ns ? ns : ns * stretch->ns / span_ns;
}

static size_t add_share(struct sr_path_share *shares, size_t count,
                        const struct sr_stretch *stretch, struct sr_window window)
{
    int64_t ns = part_in(stretch, window), end_ns = SR_MIN(stretch->span.to_ns, window.to_ns);

    for (size_t i = 0; ns && i < count; i++) {
        if (same_path(shares[i].trail, &stretch->trail) &&
            shares[i].trail->end.tid == stretch->trail.end.tid) {
            shares[i].ns += ns;
            shares[i].end_ns = SR_MAX(shares[i].end_ns, end_ns);
            return count;
        }
    }
    shares[count] = (struct sr_path_share){&stretch->trail, ns, end_ns};
    return count + (ns > 0);
}

void sr_recent_leaders(const struct sr_recent *recent, const struct sr_stretch *open,
                       struct sr_window window, struct sr_path_share leaders[2])
{
    struct sr_path_share shares[SR_STRETCHES + 1];
    size_t count = open ? add_share(shares, 0, open, window) : 0;

    for (uint32_t i = 0; recent && i < SR_MIN(recent->count, SR_STRETCHES); i++)
        count = add_share(shares, count, &recent->stretches[i], window);
    leaders[0] = leaders[1] = (struct sr_path_share){0};
    for (size_t i = 0; i < count; i++) {
        if (shares[i].ns > leaders[0].ns) {
            leaders[1] = leaders[0];
            leaders[0] = shares[i];
        } else if (shares[i].ns > leaders[1].ns) {
            leaders[1] = shares[i];
        }
    }
}

int64_t sr_recent_ns(const struct sr_recent *recent, struct sr_window window, enum sr_path_end end)
{
    int64_t ns = 0;

    for (uint32_t i = 0; i < SR_MIN(recent->count, SR_STRETCHES); i++)
        if (recent->stretches[i].trail.path.end == end)
            ns += part_in(&recent->stretches[i], window);
    return ns;
}

static enum sr_role role_by_stack(const struct sr_ledger *ledger, uint32_t edge)
{
    return sr_site_role(sr_site_of_edge(ledger, edge));
}

static void drop_hop(struct sr_trail *trail, size_t hop)
{
    for (; hop + 1 < SR_PATH_HOPS; hop++) {
        trail->path.via[hop] = trail->path.via[hop + 1];
        trail->via[hop] = trail->via[hop + 1];
    }
    trail->path.via[hop] = 0;
}

/* A hop that is surely harm can go, as the path leads through it anyway. Else it ends sooner,
 * which loses nothing if it has come to a wait for work. */
static void make_room(const struct sr_ledger *ledger, struct sr_trail *trail)
{
    size_t last = SR_PATH_HOPS - 1;
    bool rests = false;

    for (size_t hop = 0; hop <= last; hop++)
        rests |= role_by_stack(ledger, trail->path.via[hop]) == SR_ROLE_WORK;
    for (size_t hop = 0; hop < last && !rests; hop++) {
        if (sr_role_is_harm(role_by_stack(ledger, trail->path.via[hop]))) {
            drop_hop(trail, hop);
            return;
        }
    }
    trail->path.end = SR_END_ASLEEP;
    trail->path.at = trail->path.via[last];
    trail->end = trail->via[last];
    trail->path.via[last] = 0;
}

struct sr_trail sr_trail_behind(const struct sr_ledger *ledger, uint32_t edge, struct sr_who who,
                                const struct sr_trail *trail)
{
    struct sr_trail longer = *trail;

    if (trail->path.end == SR_END_UNKNOWN)
        return (struct sr_trail){.path = {.end = SR_END_ASLEEP, .at = edge}, .end = who};
    if (longer.path.via[SR_PATH_HOPS - 1])
        make_room(ledger, &longer);
    for (size_t hop = SR_PATH_HOPS - 1; hop; hop--) {
        longer.path.via[hop] = longer.path.via[hop - 1];
        longer.via[hop] = longer.via[hop - 1];
    }
    longer.path.via[0] = edge;
    longer.via[0] = who;
    return longer;
}

uint32_t sr_trail_first_edge(const struct sr_trail *trail)
{
    if (trail->path.via[0])
        return trail->path.via[0];
    return trail->path.end == SR_END_ASLEEP ? trail->path.at : 0;
}

uint32_t sr_trail_enter(struct sr_trail *trail)
{
    uint32_t edge = sr_trail_first_edge(trail);

    if (trail->path.via[0])
        drop_hop(trail, 0);
    else
        *trail = (struct sr_trail){0};
    return edge;
}
