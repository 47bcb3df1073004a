/* What one pass over a whole file finds out about the file itself, for rep info and rep check. */
#ifndef SR_REPORT_INSPECT_CENSUS_H
#define SR_REPORT_INSPECT_CENSUS_H

#include "base/sparse_set.h"
#include "report/input/trust.h"
#include "report/replay/replay.h"

#define SR_CENSUS_MAX_LISTED 1000 /* Gaps and anomalies; the totals count them all. */

/* Why time off CPU has no user stack at all. These follow enum sr_stack_status. */
enum {
    SR_COVERAGE_BEFORE_TRACE = SR_STACK_STATUSES,
    SR_COVERAGE_NONE,
    SR_COVERAGE_KINDS
};

struct sr_stack_census {
    bool recorded;
    uint64_t captured, skipped, estimated; /* Events. */
    /* Time that user threads spent off CPU, by what their user stack is worth. */
    int64_t off_cpu_ns, by_kind_ns[SR_COVERAGE_KINDS];
};

enum sr_object_name_sort {
    SR_WAITED_PATHS,
    SR_PEER_ADDRESSES,
    SR_VARIABLE_NAMES,
    SR_DEVICE_NAMES,
    SR_REQUEST_NAMES,
    SR_OBJECT_NAME_SORTS
};

/* Distinct values that could tell a stranger whose machine this is. */
struct sr_identifying_data {
    size_t thread_names, cgroups, paths, build_ids, user_symbols;
    size_t object_names[SR_OBJECT_NAME_SORTS];
};

struct sr_escaped_thread {
    uint32_t tid, name;
};

struct sr_census {
    struct sr_input *input;
    struct sr_replay *replay;
    const struct sr_reader_status *status;
    const struct sr_replay_totals *totals;
    SR_ARRAY(uint32_t) cpus; /* In order. */
    SR_ARRAY(struct sr_event) gaps;
    SR_ARRAY(struct sr_anomaly) anomalies;
    /* Threads that one in the focus created, and whose stacks were then filtered out. */
    SR_ARRAY(struct sr_escaped_thread) escaped;
    uint64_t escaped_count;
    SR_ARRAY(struct sr_unread_runtime) unread_runtimes;
    struct sr_trust trust;
    uint64_t dropped_records;  /* What rec found in the wrong CPU's ring. */
    uint64_t foreign_switches; /* What is still in the wrong CPU's stream. */
    struct sr_stack_census stacks;
    struct sr_identifying_data identifying;
    struct sr_sparse_set thread_names, cgroups, object_names[SR_OBJECT_NAME_SORTS];
};

/* Reads the call's file number `index`. Free the zeroed census even after a failure. */
SR_MUST_CHECK bool sr_census_take(const struct sr_call *call, size_t index,
                                  struct sr_census *census, struct sr_error *err);
void sr_census_free(struct sr_census *census);

uint64_t sr_census_ownership_violations(const struct sr_census *census);
/* One recording, finished, undamaged, and with no ownership violation. */
bool sr_census_is_sound(const struct sr_census *census);

#endif
