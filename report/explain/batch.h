/* Explains many stalls in few passes. Reaching a window costs a replay from its segment's start,
 * so the windows of one segment share a history. */
#ifndef SR_REPORT_EXPLAIN_BATCH_H
#define SR_REPORT_EXPLAIN_BATCH_H

#include "report/explain/explanation.h"

struct sr_case {
    struct sr_question question;
    /* Zeroed beforehand. It gets no steps if its thread cannot be found, as after damage. */
    struct sr_explanation *explanation;
    size_t order; /* Private. */
};

/* Reorders the cases. Free their explanations after a failure too. */
SR_MUST_CHECK bool sr_explain_all(struct sr_reader *reader, struct sr_case *cases, size_t count,
                                  struct sr_error *err);

/* The earliest time that a pass can hold if it reads only the segment before `to_ns`. */
int64_t sr_reach_of_segment(const struct sr_reader *reader, int64_t to_ns);

#endif
