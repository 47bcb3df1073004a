/* Explains many stalls in few passes. Reaching a window costs a replay from its segment's start,
 * so the windows of one segment share a history. */
#ifndef SR_REPORT_EXPLAIN_BATCH_H
#define SR_REPORT_EXPLAIN_BATCH_H

#include "report/explain/explanation.h"

struct sr_case {
    struct sr_question question;
    int64_t until_ns; /* When the wait ends, if that is after the window; or 0. */
    /* It is concluded briefly, and given up if it needs a pass of its own or a long walk. */
    bool is_optional;
};

struct sr_batch {
    const struct sr_case *cases; /* The most wanted first. */
    size_t count;
    uint64_t spare_effort; /* As a tree counts it: for all the optional walks. */
    /* In no set order. A case is left out if its thread cannot be found, as after damage. Returns
     * false if memory ran out. */
    bool (*explained)(void *context, size_t index, const struct sr_explanation *explanation);
    void *context;
};

/* The names of all the cases' frames must have been read. */
SR_MUST_CHECK bool sr_explain_all(struct sr_reader *reader, const struct sr_batch *batch,
                                  struct sr_error *err);

/* The earliest time that a pass can hold if it reads only the segment before `to_ns`. */
int64_t sr_reach_of_segment(const struct sr_reader *reader, int64_t to_ns);

#endif
