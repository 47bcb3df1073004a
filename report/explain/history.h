/* What every thread and CPU did during some stretches of a trace, kept for a walk backwards.
 * Memory is bounded: when they hold too much, only their last slice is in it at first. A
 * record's threads are valid if it ends within what is held. */
#ifndef SR_REPORT_EXPLAIN_HISTORY_H
#define SR_REPORT_EXPLAIN_HISTORY_H

#include "report/explain/history_spill.h"
#include "report/explain/tracks.h"

/* How far a pass reads on either side of its stretch. Later events settle what a wait was, and
 * throttling can show only at the end of a quota's period, which is usually 100 ms. */
#define SR_HISTORY_MARGIN_NS INT64_C(120000000)

#define SR_HISTORY_BYTES ((size_t)8 << 20)

/* A zeroed history is empty. */
struct sr_history {
    struct sr_replay *replay;
    struct sr_window held; /* What was wanted of this is here. */
    /* May be set before a load: sr_history_thread then finds that thread even if it ended before
     * the wanted stretches. */
    uint32_t subject_tid;
    /* Private. */
    const struct sr_time_span *wanted;
    size_t wanted_count;
    size_t bytes, budget_bytes;
    int64_t now_ns;
    const struct sr_thread *subject;
    size_t held_threads, next_thread_check;
    struct sr_history_spill spill;
};

/* Replaces the history with the wanted stretches, which are in order and apart; or with as much of
 * their end as fits. The pass goes on to `until_ns`, to see how the waits that outlast them end. */
SR_MUST_CHECK bool sr_history_load(struct sr_history *history, struct sr_reader *reader,
                                   const struct sr_time_span *wanted, size_t wanted_count,
                                   int64_t until_ns, size_t budget_bytes, struct sr_error *err);
/* Moves on to the slice before the one held. False if that needs another load. */
bool sr_history_go_back(struct sr_history *history);
void sr_history_free(struct sr_history *history);

/* The last thread with that tid to have begun before `time_ns`, or NULL. One that had ended before
 * what is held may be missing. */
const struct sr_thread *sr_history_thread(const struct sr_history *history, uint32_t tid,
                                          int64_t time_ns);

#endif
