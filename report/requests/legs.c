#include "report/requests/legs.h"

#include "report/requests/scan.h"

/* Of all routes together. The rest of each is then one unmarked leg. */
#define MAX_LEGS (1U << 18)

struct route_key {
    int64_t start_ns;
    uint64_t serial;
};

struct tracing {
    struct sr_map wanted; /* From a route_key to its route. */
    struct sr_map open;   /* From a serial number to its route. */
    size_t legs;
};

static struct sr_leg *last_leg(const struct sr_route *route)
{
    return &route->legs.items[route->legs.count - 1];
}

/* Says who has the request at the end of its last leg. */
static void arrive(struct sr_route *route, uint32_t tid)
{
    struct sr_leg *leg = last_leg(route);

    if (leg->kind == SR_LEG_HELD && leg->tid != tid) {
        leg->kind = SR_LEG_UNMARKED;
        leg->from_tid = leg->tid;
    }
    leg->tid = tid;
}

static bool follow_move(struct tracing *tracing, struct sr_route *route,
                        const struct sr_event *event)
{
    const struct sr_leg *leg = last_leg(route);
    uint32_t tid = event->request.tid;
    bool leaves = event->request.step == SR_REQUEST_LEAVES;
    struct sr_leg next;

    if (tid == SR_NO_TID || event->time_ns < leg->start_ns ||
        event->time_ns > route->request.end_ns)
        return true;
    /* A thread that marks a leave after it has queued the request can be overtaken. */
    if (leaves && leg->kind == SR_LEG_HELD && leg->tid != tid && leg->from_tid == tid)
        return true;
    if (tracing->legs >= MAX_LEGS) {
        last_leg(route)->kind = SR_LEG_UNMARKED;
        return true;
    }
    arrive(route, tid);
    tracing->legs++;
    next = leaves ? (struct sr_leg){event->time_ns, SR_NO_TID, tid, SR_LEG_QUEUED}
                  : (struct sr_leg){event->time_ns, tid, leg->from_tid, SR_LEG_HELD};
    return sr_array_push(&route->legs, next);
}

static bool on_event(void *context, const struct sr_event *event)
{
    struct tracing *tracing = context;
    struct sr_route **route, **place;

    if (event->type == SR_EVENT_REQUEST_MOVE) {
        route = sr_map_find(&tracing->open, &event->request.serial);
        return !route || follow_move(tracing, *route, event);
    }
    if (event->type != SR_EVENT_REQUEST_BEGIN)
        return true;
    route =
        sr_map_find(&tracing->wanted, &(struct route_key){event->time_ns, event->request.serial});
    place = route ? sr_map_put(&tracing->open, &event->request.serial) : NULL;
    if (place)
        *place = *route;
    return place || !route;
}

static bool start_route(struct tracing *tracing, struct sr_route *route, struct sr_window *window)
{
    const struct sr_request *request = &route->request;
    struct sr_route **place;

    if (!sr_array_push(&route->legs,
                       (struct sr_leg){request->start_ns, request->tid, SR_NO_TID, SR_LEG_HELD}))
        return false;
    if (!request->has_moved)
        return true;
    window->from_ns = SR_MIN(window->from_ns, request->start_ns);
    window->to_ns = SR_MAX(window->to_ns, request->end_ns + 1);
    place = sr_map_put(&tracing->wanted, &(struct route_key){request->start_ns, request->serial});
    if (place)
        *place = route;
    return place != NULL;
}

bool sr_routes_trace(struct sr_reader *reader, struct sr_route *const *routes, size_t count,
                     struct sr_error *err)
{
    struct tracing tracing = {.wanted = SR_MAP(struct route_key, struct sr_route *),
                              .open = SR_MAP(uint32_t, struct sr_route *)};
    struct sr_window window = {INT64_MAX, 0};
    bool ok = true;

    for (size_t i = 0; ok && i < count; i++)
        ok = start_route(&tracing, routes[i], &window) || sr_fail_memory(err);
    ok = ok &&
         (!tracing.wanted.count || sr_request_read_events(reader, window, on_event, &tracing, err));
    for (size_t i = 0; ok && i < count; i++)
        if (routes[i]->request.outcome == SR_OUTCOME_FINISHED)
            arrive(routes[i], routes[i]->request.end_tid);
    sr_map_free(&tracing.wanted);
    sr_map_free(&tracing.open);
    return ok;
}
