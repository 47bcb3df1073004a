/* A finding before it has words: its cause, its victims and its cost. */
#ifndef SR_REPORT_FINDINGS_DIAGNOSIS_H
#define SR_REPORT_FINDINGS_DIAGNOSIS_H

#include "report/findings/group.h"

#define SR_TOLD_SITES 2

/* Some of one process's threads. */
struct sr_crowd {
    uint32_t threads;
    struct sr_who who; /* The one that waited longest. */
    /* Private. */
    int64_t worst_ns;
    uint64_t bits;
    uint32_t most;
};

struct sr_harmed {
    uint32_t process;
    /* Those that waited as the lead symptom did, and the rest, which waited behind them. */
    struct sr_crowd direct, behind;
    int64_t total_ns;
    int64_t kind_ns[SR_HOLD_KINDS]; /* Private. */
};

struct sr_diagnosis {
    enum sr_finding_kind kind;
    /* The waits nearest to the cause, summed over all who waited in that way. */
    struct sr_symptom lead;
    int64_t thread_ns;         /* Those threads' lifetimes. */
    struct sr_example example; /* What `rep why` explains: the lead's worst, or a wait behind it. */
    int64_t usual_ns;          /* Or -1. */
    struct sr_own_frames sites[SR_TOLD_SITES]; /* The second only of a deadlock. */
    struct sr_object_key object;               /* Of the worst of those waits. */
    bool several_objects;
    bool crowded; /* Of a rival for a CPU: it is only the largest of many. */
    struct sr_stacks culprit_stacks;
    struct sr_own_frames culprit_frames;
    bool collecting;                    /* The culprit was running a garbage collector. */
    bool forking;                       /* It was copying its address space. */
    bool many;                          /* No one thread of its process is the culprit. */
    bool convoy;                        /* Those threads are themselves the victims, in turn. */
    SR_ARRAY(struct sr_harmed) victims; /* The direct ones first; then the worst. */
    sr_case_keys cases;                 /* Of the waits that are like the example. */
    uint64_t count;                     /* Of waits; of pauses, if the process stood still. */
    int64_t total_ns;
    int64_t weight;
};

/* Of the members of one group. False if memory ran out; free its victims and cases either way. */
SR_MUST_CHECK bool sr_diagnose(struct sr_ledger *ledger, const struct sr_member *members,
                               size_t count, struct sr_diagnosis *out);

#endif
