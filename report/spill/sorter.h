/* Sorts records of one size: in memory while they are few, and else through temporary files. */
#ifndef SR_REPORT_SPILL_SORTER_H
#define SR_REPORT_SPILL_SORTER_H

#include "report/spill/runs.h"

/* Set the first three members and zero the rest. It must stay in place once used. */
struct sr_sorter {
    size_t record_bytes; /* A multiple of 8. */
    size_t max_bytes;
    int (*compare)(const void *a, const void *b); /* No two records may be equal. */
    /* Private. */
    sr_run_block batch;
    struct sr_runs runs;
};

SR_MUST_CHECK bool sr_sorter_put(struct sr_sorter *sorter, const void *record,
                                 struct sr_error *err);
/* Visits the records in order, or until a visit fails. It can be repeated. */
SR_MUST_CHECK bool sr_sorter_visit(struct sr_sorter *sorter, sr_record_visitor *visit,
                                   void *context, struct sr_error *err);
void sr_sorter_free(struct sr_sorter *sorter);

#endif
