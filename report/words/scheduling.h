/* The scheduler's priorities, limits and weights, in words. */
#ifndef SR_REPORT_WORDS_SCHEDULING_H
#define SR_REPORT_WORDS_SCHEDULING_H

#include "report/timing/barrier.h"
#include "report/timing/rivals.h"
#include "report/words/phrase.h"

/* "real-time priority 50", "boosted from real-time priority 10 to 80", "nice 0". */
void sr_say_rank(struct sr_phrase *phrase, struct sr_rank rank);
/* " (950 ms)", " (2.00 ms in 200 ms)", or nothing. */
void sr_say_limit(struct sr_phrase *phrase, int64_t limit_ns, int64_t period_ns);
/* Follows "CPU 3 was idle". `list` is the affinity or the cpuset; `scheduler` may be NULL. */
void sr_say_barrier(struct sr_phrase *phrase, enum sr_barrier barrier, const char *list,
                    const char *scheduler);

/* "/web (weight 1)". It gives the weight if either of the two has one of its own. */
void sr_say_cgroup(struct sr_phrase *phrase, const struct sr_share_of_cpu *own,
                   const struct sr_share_of_cpu *other);

/* The kernel functions that an interrupt or a preemption cut into, after `before`; or nothing. */
void sr_say_section(struct sr_phrase *phrase, const struct sr_dict *dict, const char *before,
                    uint32_t kernel_stack);

#endif
