/* The shared filters, applied to a replay's threads. */
#ifndef SR_REPORT_REPLAY_SELECT_H
#define SR_REPORT_REPLAY_SELECT_H

#include "report/replay/filter.h"
#include "report/replay/replay.h"

/* Judges by what is known so far, so ask after the replay. NULL, for an idle CPU, is selected
 * only if no option names threads. */
bool sr_filter_has_thread(const struct sr_filter *filter, const struct sr_replay *replay,
                          const struct sr_thread *thread);

/* The threads that a filter selects in the end, for a report that must know while it reads: a
 * thread can be selected by a name that it takes later. A bit for each index. Zeroed, it is empty.
 */
typedef SR_ARRAY(uint8_t) sr_thread_set;

/* For the `gone` callback of a first pass. False if memory ran out. */
SR_MUST_CHECK bool sr_thread_set_add(sr_thread_set *set, uint32_t index);

static inline bool sr_thread_set_has(const sr_thread_set *set, uint32_t index)
{
    return index / 8 < set->count && set->items[index / 8] >> index % 8 & 1;
}

#endif
