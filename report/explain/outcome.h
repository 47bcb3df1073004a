/* Finds how a sleep ends without reading all that happens meanwhile, by probing checkpoints. */
#ifndef SR_REPORT_EXPLAIN_OUTCOME_H
#define SR_REPORT_EXPLAIN_OUTCOME_H

#include "report/explain/history.h"

/* Gives the end and the ending of the sleep that the thread is in at `time_ns`. The stay names no
 * threads; *needs_history says that one had a hand in the waking, or that an early waking makes it
 * a wait for a CPU. */
SR_MUST_CHECK bool sr_sleep_outcome(struct sr_reader *reader, uint32_t tid, int64_t time_ns,
                                    struct sr_stay *stay, bool *needs_history,
                                    struct sr_error *err);

#endif
