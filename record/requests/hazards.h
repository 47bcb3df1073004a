/* Where a probe would do harm. The kernel's return probe replaces a return address on the thread's
 * stack, so it crashes a program that reads, moves or unwinds that stack. */
#ifndef SR_RECORD_REQUESTS_HAZARDS_H
#define SR_RECORD_REQUESTS_HAZARDS_H

#include "record/requests/binary.h"
#include "record/requests/spec.h"

#define SR_OTHER_WAYS "give two functions (func:BINARY:BEGIN,END), USDT probes or marks"

/* Why a return probe must not be used, as a clause; or NULL. */
struct sr_hazard {
    const char *danger;
    bool is_exception; /* The user may know that there is none. */
};

/* Fails with SR_USAGE if the function's calls cannot be timed at all. */
SR_MUST_CHECK bool sr_hazards_check(const struct sr_probed_binary *binary,
                                    const struct sr_request_spec *spec, struct sr_hazard *out,
                                    struct sr_error *err);
/* Whether this kernel's return probes are a danger to any process. The first call forks. */
bool sr_kernel_breaks_returns(void);

#endif
