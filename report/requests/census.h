/* The first pass: how many selected requests each name has, and how long they took. */
#ifndef SR_REPORT_REQUESTS_CENSUS_H
#define SR_REPORT_REQUESTS_CENSUS_H

#include "report/replay/histogram.h"
#include "report/requests/scan.h"
#include "report/requests/shortlist.h"

#define SR_MAX_REQUEST_NAMES 1024

struct sr_request_kind {
    uint32_t name;
    struct sr_histogram lengths; /* Of those that finished. */
    uint64_t unfinished, abandoned, lost;
    struct sr_request worst; /* Finished or not; zeros if there is neither. */
};

struct sr_request_census {
    struct sr_map kinds;         /* From a name to its struct sr_request_kind. */
    struct sr_shortlist slowest; /* Of all names, settled. */
    uint64_t timed;              /* Finished and unfinished. */
};

/* Free the census after a failure too. */
SR_MUST_CHECK bool sr_request_census_take(struct sr_request_scan *scan, size_t slowest,
                                          struct sr_request_census *out, struct sr_error *err);
void sr_request_census_free(struct sr_request_census *census);

static inline const struct sr_request_kind *
sr_request_kind_at(const struct sr_request_census *census, size_t index)
{
    return sr_map_value_at(&census->kinds, index);
}

/* Gives `visit` the first `count` selected requests, slowest first, each with its number: its place
 * among all the trace's, from 1. So a number means the same whatever the filters. */
typedef bool sr_numbered_visitor(void *context, uint64_t number, const struct sr_request *request,
                                 struct sr_error *err);
SR_MUST_CHECK bool sr_request_list(struct sr_request_scan *scan,
                                   const struct sr_request_census *census, uint64_t count,
                                   sr_numbered_visitor *visit, void *context, struct sr_error *err);

/* Fails with SR_USAGE if the trace has no request of that number. */
SR_MUST_CHECK bool sr_request_find(struct sr_input *input, uint64_t number, struct sr_request *out,
                                   struct sr_error *err);

#endif
