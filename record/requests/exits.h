/* Finds the instructions by which a function returns. A probe on each ends a request without
 * touching the stack, where the kernel's return probe would be a danger.
 *
 * A probe inside an instruction would corrupt it. So code counts only if it decodes exactly to the
 * bounds that its unwind record gives, and every jump in it lands on an instruction. */
#ifndef SR_RECORD_REQUESTS_EXITS_H
#define SR_RECORD_REQUESTS_EXITS_H

#include "base/array.h"
#include "record/requests/binary.h"

typedef SR_ARRAY(uint64_t) sr_addresses;

/* Adds their linked addresses, with those of the code that the function jumps to. It may fail with
 * SR_UNSUPPORTED, and a clause that says why they cannot all be known. */
SR_MUST_CHECK bool sr_exits_find(const struct sr_probed_binary *binary, uint64_t function,
                                 sr_addresses *exits, struct sr_error *err);

#endif
