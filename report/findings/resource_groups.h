/* Takes the findings that end at I/O one step further. */
#ifndef SR_REPORT_FINDINGS_RESOURCE_GROUPS_H
#define SR_REPORT_FINDINGS_RESOURCE_GROUPS_H

#include "report/findings/group.h"

/* Gives the costliest such groups' symptoms their resource, unites those that share one, and drops
 * the waits of whoever filled a disk. It seeks the reader. */
SR_MUST_CHECK bool sr_group_by_resource(const struct sr_ledger *ledger, sr_members *members,
                                        struct sr_error *err);

#endif
