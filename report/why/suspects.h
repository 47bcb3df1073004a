/* What a scan holds that may be a finding. findings.c explains each before believing it. */
#ifndef SR_REPORT_WHY_SUSPECTS_H
#define SR_REPORT_WHY_SUSPECTS_H

#include "report/why/scan.h"

struct sr_suspect {
    enum sr_symptom symptom;
    /* Of the worst case. NULL for an interrupt on an idle CPU; a storm's parent. */
    const struct sr_thread *thread;
    struct sr_stall_tally tally;
    uint32_t thread_count; /* Threads of one name, or of one cgroup, are one suspect. */
    int64_t usual_ns;      /* Or -1. */
    /* It may just be waiting for work: believe it only if something held up its waker. */
    bool needs_obstacle;
    struct sr_wait_key place;      /* Stuck. */
    struct sr_kernel_work work;    /* Interrupt. */
    const struct sr_thread *child; /* Storm: one with the commonest name. */
    size_t order;
};

struct sr_suspects {
    SR_ARRAY(struct sr_suspect) list;
    struct sr_map groups; /* Private. */
};

/* Longest stall first, but kernel threads after others. False if memory ran out; free the list
 * then too. */
SR_MUST_CHECK bool sr_suspects_list(const struct sr_scan *scan, struct sr_suspects *out);
void sr_suspects_free(struct sr_suspects *suspects);

/* Adds a suspect, or merges it with one of the same symptom and group. */
SR_MUST_CHECK bool sr_suspects_add(struct sr_suspects *suspects, uint64_t group,
                                   struct sr_suspect suspect);
SR_MUST_CHECK bool sr_suspects_add_storms(const struct sr_scan *scan, struct sr_suspects *out);

#endif
