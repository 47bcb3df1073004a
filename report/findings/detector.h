/* A detector says which waits are trouble. It knows nothing of words, grouping or rank.
 * To add one, write a file in detectors/, and list it here and in symptoms.c. */
#ifndef SR_REPORT_FINDINGS_DETECTOR_H
#define SR_REPORT_FINDINGS_DETECTOR_H

#include "report/findings/blame.h"
#include "report/findings/finding.h"
#include "report/waits/thresholds.h"

/* One hold of the ledger, with what a detector may ask about it. */
struct sr_suspect {
    const struct sr_ledger *ledger;
    const struct sr_hold *hold;
    const struct sr_edge *edge;
    const struct sr_place *place;
    const struct sr_site *site;
    const struct sr_process *process; /* The victim. */
    struct sr_blame blame;
    int64_t worst_ns;
};

enum sr_trouble {
    SR_HEALTHY = 0,
    SR_EPISODE = 1 << 0, /* These waits are trouble. */
    SR_STEADY = 1 << 1,  /* All the waits at their place are, short ones too. */
};

/* Trouble at one place, from one cause. */
struct sr_symptom {
    struct sr_hold hold; /* The key is that of the worst. */
    struct sr_blame blame;
    enum sr_finding_kind kind;
    bool steady;
    bool crowded; /* The rival that is named had under half of these waits for a CPU. */
    bool found;   /* It began before it was seen. */
    struct sr_resource resource; /* Once it is grouped, if it ends at I/O. */
};

struct sr_symptoms;

/* Either may be NULL. */
struct sr_detector {
    enum sr_trouble (*judge)(const struct sr_suspect *suspect);
    /* For what is in no hold. False if memory ran out. */
    bool (*survey)(const struct sr_ledger *ledger, struct sr_symptoms *symptoms);
};

extern const struct sr_detector sr_steady_detector, sr_outlier_detector, sr_reply_detector,
    sr_retry_detector, sr_lag_detector, sr_cpu_detector, sr_quota_detector, sr_pause_detector,
    sr_interrupt_detector, sr_stuck_detector, sr_storm_detector, sr_steal_detector;

SR_MUST_CHECK bool sr_symptoms_add(struct sr_symptoms *symptoms, const struct sr_symptom *symptom);

/* Work that nobody is waiting for: a build, a pipeline, a computation. */
bool sr_process_is_batch(const struct sr_ledger *ledger, const struct sr_process *process);
/* Whether the place's threads, or one of them, lose that share of their time to harm there. */
bool sr_place_loses(const struct sr_place *place, unsigned percent);
/* The median wait at a place if that one is far beyond it; or -1. */
int64_t sr_usual_wait_ns(const struct sr_place *place, int64_t worst_ns);

static inline bool sr_suspect_is_wait(const struct sr_suspect *suspect, enum sr_role role)
{
    return suspect->hold->key.kind == SR_HOLD_WAIT && suspect->edge->role == role;
}

static inline bool sr_suspect_has(const struct sr_suspect *suspect, enum sr_hold_flags flag)
{
    return suspect->hold->key.flags & flag;
}

/* Long enough, or long and often enough, to be felt. */
static inline bool sr_suspect_stalls(const struct sr_suspect *suspect)
{
    return suspect->worst_ns >= SR_STALL_NS ||
           (suspect->worst_ns >= SR_LONG_WAIT_NS && suspect->hold->held.count >= SR_REPEATS);
}

#endif
