/* What a finding's cause is called on any host. It holds no id, time, CPU or address, and nothing
 * of who happened to be held up, so a fleet's findings can be summed by it. Stored tables are
 * joined on it: a change to its recipe makes every cause look new. */
#ifndef SR_REPORT_FINDINGS_FINGERPRINT_H
#define SR_REPORT_FINDINGS_FINGERPRINT_H

#include "report/findings/diagnosis.h"

struct sr_fingerprint sr_fingerprint_of(const struct sr_ledger *ledger,
                                        const struct sr_diagnosis *diagnosis);
/* For a finding that is not from the ledger. `program` is a string id. */
struct sr_fingerprint sr_fingerprint_of_parts(const struct sr_input *input, const char *cause,
                                              uint32_t program, const struct sr_own_frames *place);
/* For a cause that has no diagnosis. `name`, of an interrupt or a cgroup, may be NULL. */
struct sr_fingerprint sr_fingerprint_by_name(const struct sr_ledger *ledger, const char *cause,
                                             uint32_t process, const char *name);

#endif
