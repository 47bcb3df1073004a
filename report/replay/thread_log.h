/* What each thread of a pass was in the end, by index, in bounded memory. An observer that releases
 * threads keys its figures by index, adds each thread here when it is gone, and looks up names and
 * filters after the run. */
#ifndef SR_REPORT_REPLAY_THREAD_LOG_H
#define SR_REPORT_REPLAY_THREAD_LOG_H

#include "report/replay/filter.h"
#include "report/replay/replay.h"
#include "report/spill/store.h"

/* As in struct sr_thread. */
struct sr_thread_record {
    int64_t start_ns, end_ns;
    uint32_t index, leader_index, parent_index;
    uint32_t tid, first_tid, tgid, parent_tid;
    uint32_t flags, name;
    uint32_t cgroup; /* Its path. */
    int32_t priority;
    uint32_t policy, affinity;
    bool forked, exited, has_attributes;
    bool selected; /* By the log's filter. */
};

/* Set the filter, or leave it NULL to select all, and zero the rest. */
struct sr_thread_log {
    const struct sr_filter *filter;
    struct sr_store records; /* Check it after the last lookup. */
};

struct sr_thread_record sr_thread_record_of(const struct sr_thread *thread);

/* For the `gone` callback. */
SR_MUST_CHECK bool sr_thread_log_add(struct sr_thread_log *log, const struct sr_replay *replay,
                                     const struct sr_thread *thread);
/* Zeros if that thread was not added. Neighbouring indexes are quickest. */
struct sr_thread_record sr_thread_log_get(struct sr_thread_log *log, uint32_t index);
/* Leaves it empty, with its filter. */
void sr_thread_log_free(struct sr_thread_log *log);

#endif
