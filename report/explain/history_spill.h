/* Where the earlier part of a history waits, in temporary files, until a walk comes to it. Reading
 * the trace again would cost a replay from the segment's start for each slice. This is only a
 * short cut: what does not fit, or cannot be written or read, is forgotten. */
#ifndef SR_REPORT_EXPLAIN_HISTORY_SPILL_H
#define SR_REPORT_EXPLAIN_HISTORY_SPILL_H

#include "report/replay/replay.h"

#include <stdio.h>

#define SR_MAX_SLICES 32

/* Zeroed, it is empty. */
struct sr_history_spill {
    size_t count;
    struct sr_spilled_slice {
        FILE *file; /* NULL if it has no record. */
        int64_t from_ns;
    } slices[SR_MAX_SLICES]; /* The earliest first. */
};

/* Moves the slice's records out of the history that the replay's threads and CPUs hold. Returns the
 * bytes of those that remain. */
size_t sr_history_spill_put(struct sr_history_spill *spill, const struct sr_replay *replay,
                            struct sr_window slice);
/* Brings back the last slice, which ends at held->from_ns, in place of what is later. False if
 * there is none, or it could not be had; the history is then of no more use. */
bool sr_history_spill_take(struct sr_history_spill *spill, const struct sr_replay *replay,
                           struct sr_window *held);
/* Gives up the time before `time_ns`. The last slice ends at `end_ns`. */
void sr_history_spill_forget(struct sr_history_spill *spill, int64_t time_ns, int64_t end_ns);
void sr_history_spill_clear(struct sr_history_spill *spill);

#endif
