/* What sets the slowest 1% of a name's requests apart from its median one. Walking a request is
 * costly, so the very slowest are all walked, and the rest of the tail and the middle are sampled.
 */
#ifndef SR_REPORT_REQUESTS_TAILS_H
#define SR_REPORT_REQUESTS_TAILS_H

#include "report/requests/census.h"
#include "report/requests/walks.h"

#define SR_MAX_TAILS 16

struct sr_tail_member {
    struct sr_studied *studied;
    double weight; /* How many requests it stands for. */
};

struct sr_tail {
    /* Set by the caller. */
    const struct sr_request_kind *kind;
    int64_t slow_ns; /* If set, the tail is all that took this long, not the slowest 1%. */
    struct sr_explanation *explanation; /* Of the worst, if it is wanted. */

    uint64_t count;                          /* Of the tail. */
    SR_ARRAY(struct sr_tail_member) members; /* The very slowest, in order; then the sample. */
    struct sr_reasons mean, median;
    struct sr_reasons excess; /* The first less the second. */
    uint64_t worst_number;
    int64_t total_ns; /* With `slow_ns`. */
    /* Private. */
    struct sr_shortlist slowest, sampled, middle;
    int64_t median_ns;
    uint64_t highest_draw;
};

/* Zero it, and add tails. */
struct sr_tails {
    struct sr_tail items[SR_MAX_TAILS];
    size_t count;
    struct sr_map studied; /* Private. */
};

/* Also studies the census's slowest, up to `listed`. Free the tails after a failure too. */
SR_MUST_CHECK bool sr_tails_compare(struct sr_tails *tails, struct sr_request_scan *scan,
                                    const struct sr_request_census *census, size_t listed,
                                    struct sr_error *err);
/* NULL if it was not studied. */
const struct sr_studied *sr_tails_find(const struct sr_tails *tails,
                                       const struct sr_request *request);
void sr_tails_free(struct sr_tails *tails);

/* Fills `order` with a census's kinds, the one with the worst request first. */
void sr_request_kinds_rank(const struct sr_request_census *census,
                           const struct sr_request_kind *order[SR_MAX_REQUEST_NAMES]);

#endif
