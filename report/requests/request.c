#include "report/requests/request.h"

#include "base/array.h"

#define LEAST_EXITS 1024

struct open_request {
    struct sr_request request; /* Its end is its latest event. */
    int64_t orphaned_ns;       /* When the thread that had it exited; or 0. */
    bool is_queued;
};

struct sr_request_tracker sr_request_tracker_new(sr_request_visitor *visit, void *context)
{
    return (struct sr_request_tracker){.visit = visit,
                                       .context = context,
                                       .open = SR_MAP(uint32_t, struct open_request),
                                       .exits = SR_MAP(uint32_t, int64_t),
                                       .lost_until_ns = -1};
}

void sr_request_tracker_free(struct sr_request_tracker *tracker)
{
    sr_map_free(&tracker->open);
    sr_map_free(&tracker->exits);
}

static void look_for_exit(const struct sr_request_tracker *tracker, struct open_request *open)
{
    const int64_t *exit_ns = sr_map_find(&tracker->exits, &open->request.end_tid);

    if (exit_ns && *exit_ns >= open->request.end_ns && !open->is_queued && !open->orphaned_ns)
        open->orphaned_ns = *exit_ns;
}

/* Looking through the open requests at each exit would take their product in time. */
static bool note_exit(struct sr_request_tracker *tracker, const struct sr_event *event)
{
    int64_t *exit_ns;

    if (tracker->exits.count > SR_MAX(tracker->open.count, LEAST_EXITS)) {
        for (size_t i = 0; i < tracker->open.count; i++)
            look_for_exit(tracker, sr_map_value_at(&tracker->open, i));
        sr_map_clear(&tracker->exits);
    }
    exit_ns = sr_map_put(&tracker->exits, &event->exit.tid);
    if (exit_ns)
        *exit_ns = event->time_ns;
    return exit_ns != NULL;
}

static bool give_up(const struct sr_request_tracker *tracker, struct open_request *open,
                    int64_t time_ns, enum sr_request_outcome outcome)
{
    struct sr_request *request = &open->request;

    look_for_exit(tracker, open);
    if (tracker->lost_until_ns >= request->start_ns)
        outcome = SR_OUTCOME_LOST;
    else if (open->orphaned_ns)
        outcome = SR_OUTCOME_UNFINISHED;
    request->outcome = (uint8_t)outcome;
    request->end_ns = SR_MAX(request->end_ns, open->orphaned_ns ? open->orphaned_ns : time_ns);
    return tracker->visit(tracker->context, request);
}

static bool begin(struct sr_request_tracker *tracker, const struct sr_event *event)
{
    const struct sr_request_mark *mark = &event->request;
    size_t count = tracker->open.count;
    struct open_request *open;

    if (count == SR_MAX_OPEN_REQUESTS) {
        tracker->left_out++;
        return true;
    }
    open = sr_map_put(&tracker->open, &mark->serial);
    if (!open ||
        (tracker->open.count == count && !give_up(tracker, open, event->time_ns, SR_OUTCOME_LOST)))
        return false;
    *open = (struct open_request){.request = {.start_ns = event->time_ns,
                                              .end_ns = event->time_ns,
                                              .id = (uint64_t)mark->id_high << 32 | mark->id_low,
                                              .serial = mark->serial,
                                              .name = mark->name,
                                              .tid = mark->tid,
                                              .end_tid = mark->tid,
                                              .cpu = event->cpu,
                                              .has_id = mark->flags & SR_REQUEST_HAS_ID}};
    return true;
}

static void reach(struct open_request *open, const struct sr_event *event)
{
    open->request.has_moved |= event->request.tid != open->request.end_tid;
    open->request.end_tid = event->request.tid;
    open->request.end_ns = SR_MAX(open->request.end_ns, event->time_ns);
    open->request.cpu = event->cpu;
    open->orphaned_ns = 0;
}

static void move(struct sr_request_tracker *tracker, const struct sr_event *event)
{
    struct open_request *open = sr_map_find(&tracker->open, &event->request.serial);

    if (!open)
        return;
    reach(open, event);
    open->request.has_moved = true;
    open->is_queued = event->request.step == SR_REQUEST_LEAVES;
}

static bool end(struct sr_request_tracker *tracker, const struct sr_event *event)
{
    struct open_request *open = sr_map_find(&tracker->open, &event->request.serial);
    bool ok = true;

    if (!open)
        return true;
    if (event->request.step == SR_REQUEST_DONE) {
        reach(open, event);
        ok = tracker->visit(tracker->context, &open->request);
    } else if (event->request.step == SR_REQUEST_ABANDONED) {
        ok = give_up(tracker, open, event->time_ns, SR_OUTCOME_ABANDONED);
    }
    sr_map_remove(&tracker->open, &event->request.serial);
    return ok;
}

bool sr_request_tracker_add(struct sr_request_tracker *tracker, const struct sr_event *event)
{
    if (event->type >= SR_EVENT_REQUEST_BEGIN && event->type <= SR_EVENT_REQUEST_END &&
        event->request.tid == SR_NO_TID)
        return true;
    switch (event->type) {
    case SR_EVENT_REQUEST_BEGIN:
        return begin(tracker, event);
    case SR_EVENT_REQUEST_MOVE:
        move(tracker, event);
        return true;
    case SR_EVENT_REQUEST_END:
        return end(tracker, event);
    case SR_EVENT_EXIT:
        return !tracker->open.count || note_exit(tracker, event);
    case SR_EVENT_LOST:
        if (event->lost.classes & SR_CLASS_REQUEST)
            tracker->lost_until_ns =
                SR_MAX(tracker->lost_until_ns, event->time_ns + (int64_t)event->lost.duration_ns);
        return true;
    default:
        return true;
    }
}

bool sr_request_tracker_finish(struct sr_request_tracker *tracker, int64_t end_ns)
{
    for (size_t i = 0; i < tracker->open.count; i++)
        if (!give_up(tracker, sr_map_value_at(&tracker->open, i), end_ns, SR_OUTCOME_UNFINISHED))
            return false;
    sr_map_clear(&tracker->open);
    return true;
}

int sr_request_compare(const void *left, const void *right)
{
    const struct sr_request *a = left, *b = right;

    if (sr_request_ns(a) != sr_request_ns(b))
        return sr_request_ns(a) > sr_request_ns(b) ? -1 : 1;
    if (a->start_ns != b->start_ns)
        return a->start_ns < b->start_ns ? -1 : 1;
    return (a->serial > b->serial) - (a->serial < b->serial);
}
