/* Keeps the best few of any number of requests. */
#ifndef SR_REPORT_REQUESTS_SHORTLIST_H
#define SR_REPORT_REQUESTS_SHORTLIST_H

#include "base/array.h"
#include "base/error.h"
#include "report/requests/request.h"

/* Set `most` and zero the rest. The lowest keys are best, and of equal keys the slowest. */
struct sr_shortlist {
    size_t most;
    SR_ARRAY(struct sr_listed {
        uint64_t key;
        struct sr_request request;
    })
    entries;
    bool is_full; /* Private. */
};

/* False if memory ran out. */
SR_MUST_CHECK bool sr_shortlist_offer(struct sr_shortlist *list, uint64_t key,
                                      const struct sr_request *request);
/* Leaves only the best, in order. */
void sr_shortlist_settle(struct sr_shortlist *list);

#endif
