/* The shared filters, applied to a replay's threads. */
#ifndef SR_REPORT_REPLAY_SELECT_H
#define SR_REPORT_REPLAY_SELECT_H

#include "report/cli/filter.h"
#include "report/replay/replay.h"

/* Judges by what is known so far, so ask after the replay. NULL, for an idle CPU, is selected
 * only if no option picks threads. */
bool sr_filter_has_thread(const struct sr_filter *filter, const struct sr_replay *replay,
                          const struct sr_thread *thread);

#endif
