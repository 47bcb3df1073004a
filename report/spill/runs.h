/* Sorts more records than memory should hold. The caller sorts them a batch at a time; each batch
 * becomes a run in a temporary file, and the runs are read back merged. */
#ifndef SR_REPORT_SPILL_RUNS_H
#define SR_REPORT_SPILL_RUNS_H

#include "base/array.h"
#include "base/error.h"

#include <stdint.h>
#include <stdio.h>

#define SR_MAX_RUNS 16

struct sr_run_rules {
    /* A multiple of 8; or 0, if each record begins with its own size, also a multiple of 8, as a
     * uint64_t. */
    size_t record_bytes;
    /* Equal records keep the order in which they were put. */
    int (*compare)(const void *context, const void *a, const void *b);
    /* If set, each record takes in the later ones that equal it. */
    void (*combine)(const void *context, void *into, const void *from);
    const void *context;
};

struct sr_run {
    FILE *file;
    uint64_t bytes;
};

typedef SR_ARRAY(unsigned char) sr_run_block;

/* Zeroed but for its rules, it is empty. */
struct sr_runs {
    struct sr_run_rules rules;
    size_t count;
    /* Private. */
    struct sr_run finished[SR_MAX_RUNS], growing;
    sr_run_block block;
};

typedef bool sr_record_visitor(void *context, const void *record, struct sr_error *err);

/* Whether a temporary file can be made. If not, callers use memory instead. */
bool sr_runs_are_possible(void);

/* Put a batch in order, then end it. */
SR_MUST_CHECK bool sr_runs_put(struct sr_runs *runs, const void *record, struct sr_error *err);
/* The same, as an sr_record_visitor. */
SR_MUST_CHECK bool sr_runs_take(void *runs, const void *record, struct sr_error *err);
SR_MUST_CHECK bool sr_runs_end_batch(struct sr_runs *runs, struct sr_error *err);
/* Visits the first `limit` records in order, or until a visit fails. It can be repeated. */
SR_MUST_CHECK bool sr_runs_visit(const struct sr_runs *runs, uint64_t limit,
                                 sr_record_visitor *visit, void *context, struct sr_error *err);
/* Leaves it empty. */
void sr_runs_free(struct sr_runs *runs);

#endif
