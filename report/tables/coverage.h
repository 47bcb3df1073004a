/* How much of the time that user threads spent off CPU has a user stack, and why the rest has not.
 */
#ifndef SR_REPORT_TABLES_COVERAGE_H
#define SR_REPORT_TABLES_COVERAGE_H

#include "report/replay/replay.h"

/* Zeroed, it is empty. The three parts after the total sum to it. */
struct sr_coverage {
    int64_t off_cpu_ns;
    int64_t by_status_ns[SR_STACK_STATUSES]; /* SR_STACK_COMPLETE is the covered time. */
    int64_t found_ns;  /* No stack: the thread was already waiting when it was first seen. */
    int64_t absent_ns; /* No stack, for another reason: none was recorded, or it was lost. */
};

/* Call it with each interval. It leaves out kernel threads, and a new thread's first wait, which
 * has no stack to take. */
void sr_coverage_add(struct sr_coverage *coverage, const struct sr_dict *dict,
                     struct sr_window window, const struct sr_interval *interval);

#endif
