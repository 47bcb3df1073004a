/* Sums a request's tree of causes into a few reasons, so that requests can be compared. */
#ifndef SR_REPORT_REQUESTS_REASONS_H
#define SR_REPORT_REQUESTS_REASONS_H

#include "report/explain/tree.h"

enum sr_reason {
    SR_REASON_RUNNING,
    SR_REASON_LOCK,
    SR_REASON_CPU,
    SR_REASON_QUOTA,
    SR_REASON_STEAL,
    SR_REASON_MEMORY,
    SR_REASON_IO,
    SR_REASON_INTERRUPT,
    SR_REASON_QUEUED, /* Between threads, with none of the above behind that. */
    SR_REASON_THREAD, /* Waiting for another thread's work. */
    SR_REASON_SLEEP,  /* On its own timer. */
    SR_REASON_WAIT,   /* For something that the trace does not show. */
    SR_REASON_UNKNOWN,
    SR_REASONS
};

extern const char *const sr_reason_names[];

/* Who or what a reason's time is down to. Names are ids in the dictionary. */
struct sr_party_key {
    uint32_t reason;
    uint32_t tgid, tid, name; /* The ids are SR_NO_TID if it is no thread. */
    uint32_t cgroup;          /* Of a quota. */
};

struct sr_share {
    struct sr_party_key party;
    double ns;
    /* Of its longest part. */
    double longest_ns;
    struct sr_stacks stacks;     /* The party's. */
    struct sr_own_frames site;   /* Where the wait was; or where it ran. */
    uint64_t function;           /* The identity of the site's first frame; or 0. */
    const char *what;            /* The kind of wait; or NULL. */
    struct sr_object_key object; /* What it was on, if that has a name. */
    bool inferred;
};

typedef SR_ARRAY(struct sr_share) sr_shares;

/* Zeroed, it is empty. Sums of many requests are weighted, so times are reals. */
struct sr_reasons {
    double ns[SR_REASONS];
    double idle_ns; /* The part in which its own thread waited for work. */
    sr_shares shares;
};

/* Each is false if memory ran out. The first keeps only the largest shares of a finished tree. */
SR_MUST_CHECK bool sr_reasons_of_tree(struct sr_tree *tree, const struct sr_replay *replay,
                                      struct sr_reasons *out);
SR_MUST_CHECK bool sr_reasons_add(struct sr_reasons *sum, const struct sr_reasons *more,
                                  double weight);
void sr_reasons_free(struct sr_reasons *reasons);
double sr_reasons_total_ns(const struct sr_reasons *reasons);

static inline int64_t sr_whole_ns(double ns)
{
    return (int64_t)(ns < 0 ? ns - 0.5 : ns + 0.5);
}

/* One reason, and the party that has most of it. */
struct sr_lead {
    enum sr_reason reason;
    double ns;
    const struct sr_share *share; /* Or NULL. */
    double share_ns;              /* Of that party's whole process, unless the reason is a lock. */
};

struct sr_lead sr_reasons_lead(const struct sr_reasons *reasons, enum sr_reason reason);
/* All reasons, the largest first. */
void sr_reasons_rank(const struct sr_reasons *reasons, enum sr_reason order[SR_REASONS]);
struct sr_lead sr_reasons_main(const struct sr_reasons *reasons);

#endif
