/* Where a probe would do harm. A return probe replaces a return address on the thread's stack, so
 * it crashes a program that reads, moves or unwinds that stack. */
#ifndef SR_RECORD_REQUESTS_HAZARDS_H
#define SR_RECORD_REQUESTS_HAZARDS_H

#include "record/requests/binary.h"
#include "record/requests/spec.h"

/* Whether this binary's functions may be probed as the spec asks. Fails with SR_USAGE. */
SR_MUST_CHECK bool sr_hazards_check(const struct sr_probed_binary *binary,
                                    const struct sr_request_spec *spec, struct sr_error *err);
/* Whether this kernel's return probes are safe in any process. It forks. */
SR_MUST_CHECK bool sr_hazards_check_kernel(struct sr_error *err);

#endif
