/* Finds how a sleep ends without reading all that happens meanwhile, by probing checkpoints. */
#ifndef SR_REPORT_WHY_OUTCOME_H
#define SR_REPORT_WHY_OUTCOME_H

#include "report/why/history.h"

/* Gives the end and the ending of the sleep that the thread is in at `time_ns`. The stay names no
 * threads; *by_thread says whether one had a hand in the waking. */
SR_MUST_CHECK bool sr_sleep_outcome(struct sr_reader *reader, uint32_t tid, int64_t time_ns,
                                    struct sr_stay *stay, bool *by_thread, struct sr_error *err);

#endif
