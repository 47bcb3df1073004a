/* The parts of one lateness, for `rep latency --late`. */
#ifndef SR_REPORT_TABLES_LATENESS_H
#define SR_REPORT_TABLES_LATENESS_H

#include "report/timing/cpu_log.h"

enum sr_late_part {
    SR_LATE_SLACK,
    SR_LATE_TIMER,
    SR_LATE_INTERRUPTS,
    SR_LATE_UNPREEMPTED,
    SR_LATE_THREADS,
    SR_LATE_THROTTLED,
    SR_LATE_OTHER,
    SR_LATE_PARTS
};

struct sr_late_parts {
    int64_t ns[SR_LATE_PARTS];
};

/* Give it each of a thread's intervals. When a delay ends that has a lateness, these are its. */
void sr_late_parts_see(struct sr_late_parts *parts, const struct sr_cpu_log *cpu_log,
                       const struct sr_interval *interval);

#endif
