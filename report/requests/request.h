/* Pairs a trace's request events. Times are the reader's, and names are ids in its dictionary. */
#ifndef SR_REPORT_REQUESTS_REQUEST_H
#define SR_REPORT_REQUESTS_REQUEST_H

#include "base/map.h"
#include "format/event.h"

/* More that are open at once are left out, and counted. */
#define SR_MAX_OPEN_REQUESTS (1U << 17)

enum sr_request_outcome {
    SR_OUTCOME_FINISHED,
    SR_OUTCOME_UNFINISHED, /* It lasts until the trace's end, or its thread's. */
    SR_OUTCOME_ABANDONED,  /* It ended unmarked, at some time before end_ns. */
    SR_OUTCOME_LOST,       /* Its end may be among lost events. */
};

struct sr_request {
    int64_t start_ns, end_ns; /* The start may precede the trace. */
    uint64_t id;
    uint32_t serial, name;
    uint32_t tid, end_tid; /* Where it began, and where it was last. */
    uint32_t cpu;          /* Of its last event. */
    uint8_t outcome;
    bool has_id, has_moved;
    bool selected; /* The visitor's own. */
};

/* Returns false if it fails, which ends the tracking. */
typedef bool sr_request_visitor(void *context, const struct sr_request *request);

struct sr_request_tracker {
    sr_request_visitor *visit;
    void *context;
    uint64_t left_out;
    /* Private. */
    struct sr_map open, exits;
    int64_t lost_until_ns;
};

struct sr_request_tracker sr_request_tracker_new(sr_request_visitor *visit, void *context);
void sr_request_tracker_free(struct sr_request_tracker *tracker);
/* Takes every event of a pass, the checkpoint's too, and visits each request as it ends. Both are
 * false if a visit failed or memory ran out. */
bool sr_request_tracker_add(struct sr_request_tracker *tracker, const struct sr_event *event);
/* Visits those that are still open. */
bool sr_request_tracker_finish(struct sr_request_tracker *tracker, int64_t end_ns);

static inline int64_t sr_request_ns(const struct sr_request *request)
{
    return request->end_ns - request->start_ns;
}

/* Whether its length, or a least length, is known. Only those are listed and numbered. */
static inline bool sr_request_is_timed(const struct sr_request *request)
{
    return request->outcome <= SR_OUTCOME_UNFINISHED;
}

/* For qsort: slowest first, then earliest. It gives requests their numbers. */
int sr_request_compare(const void *left, const void *right);

#endif
