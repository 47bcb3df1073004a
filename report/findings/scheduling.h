/* Steps that rework ranked findings by what the scheduler's classes and weights add. Findings have
 * no numbers or commands yet. Each returns false if memory ran out. */
#ifndef SR_REPORT_FINDINGS_SCHEDULING_H
#define SR_REPORT_FINDINGS_SCHEDULING_H

#include "report/findings/finding.h"
#include "report/waits/ledger.h"

/* Makes one finding of those in which one cgroup's threads wait behind another's. */
SR_MUST_CHECK bool sr_findings_join_cgroups(const struct sr_ledger *ledger,
                                            struct sr_findings *findings);
/* Adds those of threads that were late by their own terms, in place of any that say less. */
SR_MUST_CHECK bool sr_findings_add_late(const struct sr_ledger *ledger,
                                        struct sr_findings *findings);

static inline bool sr_finding_is_about_cpus(const struct sr_finding *finding)
{
    return finding->kind == SR_FINDING_STARVATION || finding->kind == SR_FINDING_IDLE_CPU;
}

#endif
