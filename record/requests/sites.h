/* The places in one binary that a spec asks to probe. */
#ifndef SR_RECORD_REQUESTS_SITES_H
#define SR_RECORD_REQUESTS_SITES_H

#include "bpf/requests.h"
#include "record/requests/binary.h"
#include "record/requests/spec.h"

/* How the kernel gets past a probe, which decides its cost. */
enum sr_trap {
    SR_TRAP_EMULATED,
    SR_TRAP_STEPPED,
    SR_TRAP_RETURN,
    SR_TRAPS
};

struct sr_probe_site {
    uint64_t offset, semaphore_offset;
    enum sr_probe_action action;
    enum sr_trap trap;
    struct sr_operand id;
    bool pairs_by_id;
    char name[SR_MAX_REQUEST_NAME_BYTES + 1]; /* Of the requests that it begins. */
};

typedef SR_ARRAY(struct sr_probe_site) sr_probe_sites;

/* Fills an empty list, with the sites that begin requests last. Fails with SR_USAGE if something
 * is missing or unsafe. Free the list then too. */
SR_MUST_CHECK bool sr_probe_sites_find(const struct sr_probed_binary *binary,
                                       const struct sr_request_spec *spec, sr_probe_sites *sites,
                                       struct sr_error *err);

#endif
