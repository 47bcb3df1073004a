/* One cause, one finding: gathers the symptoms that end at the same thing. */
#ifndef SR_REPORT_FINDINGS_GROUP_H
#define SR_REPORT_FINDINGS_GROUP_H

#include "report/findings/symptoms.h"

/* A symptom that stands for all those of its place that have one cause. */
struct sr_member {
    struct sr_symptom symptom;
    uint32_t group; /* The same for members that share a cause. */
    uint32_t order;
    /* Private: the time of other causes at its place that it counts, and that it does not. */
    int64_t folded_ns, apart_ns;
    uint64_t apart_count;
};

typedef SR_ARRAY(struct sr_member) sr_members;

/* Those of one group come together, the costliest first. The symptoms must be in that order too.
 * False if memory ran out. */
SR_MUST_CHECK bool sr_group_symptoms(const struct sr_symptoms *symptoms, sr_members *out);
/* Restores that order after a change of groups. */
void sr_members_sort(sr_members *members);

#endif
