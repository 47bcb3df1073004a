/* Why a thread queued for one CPU while another was idle. */
#ifndef SR_REPORT_TIMING_BARRIER_H
#define SR_REPORT_TIMING_BARRIER_H

#include "report/replay/replay.h"

/* Of several idle CPUs, the one with the first of these says most. */
enum sr_barrier {
    SR_BARRIER_NONE,     /* Nothing that the trace shows, so it was the balancer's choice. */
    SR_BARRIER_ISOLATED, /* It may use that CPU, but one of the two is left out of balancing. */
    SR_BARRIER_AFFINITY,
    SR_BARRIER_CPUSET,
    SR_BARRIER_SET_ASIDE, /* It may not, and that CPU is meant to be idle: not worth a word. */
};

/* The two CPU lists are the thread's; `queue` may be NULL. */
enum sr_barrier sr_barrier_to(const struct sr_dict *dict, uint32_t affinity, uint32_t cpuset,
                              const struct sr_cpu *queue, const struct sr_cpu *idle);

#endif
