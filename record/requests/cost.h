/* What a hit costs a thread before the hook runs and after it, which no hook can time. It differs
 * tenfold between kernels and CPUs, so rec probes a few instructions of its own. */
#ifndef SR_RECORD_REQUESTS_COST_H
#define SR_RECORD_REQUESTS_COST_H

#include "record/requests/sites.h"

struct bpf_link;
struct bpf_program;

struct sr_trap_costs {
    uint32_t ns[SR_TRAPS];
    /* Detaching is slow, so it is left to the caller. Each may be NULL. */
    struct bpf_link *links[SR_TRAPS];
};

/* Call it while the hooks are off. If it fails, errno says why. */
SR_MUST_CHECK bool sr_trap_costs_measure(struct sr_trap_costs *costs, struct bpf_program *program,
                                         bool with_returns);
void sr_trap_costs_detach(struct sr_trap_costs *costs);

#endif
