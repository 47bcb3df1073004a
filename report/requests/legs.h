/* Where a request was: the stretches, each with one thread, that tile its length. */
#ifndef SR_REPORT_REQUESTS_LEGS_H
#define SR_REPORT_REQUESTS_LEGS_H

#include "base/array.h"
#include "base/error.h"
#include "format/reader.h"
#include "report/requests/request.h"

enum sr_leg_kind {
    SR_LEG_HELD,
    SR_LEG_QUEUED,
    SR_LEG_UNMARKED, /* It turned up on `tid`, and nothing says when it left the thread before. */
};

/* It lasts until the next one starts. */
struct sr_leg {
    int64_t start_ns;
    uint32_t tid;      /* Has it, or takes it up afterwards; SR_NO_TID if none did. */
    uint32_t from_tid; /* Had it before. */
    enum sr_leg_kind kind;
};

struct sr_route {
    struct sr_request request;
    SR_ARRAY(struct sr_leg) legs; /* At least one. */
};

/* Fills the legs of routes that have only their requests, all different. It may seek the reader.
 * Free the legs after a failure too. */
SR_MUST_CHECK bool sr_routes_trace(struct sr_reader *reader, struct sr_route *const *routes,
                                   size_t count, struct sr_error *err);

#endif
