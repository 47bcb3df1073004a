/* Who waits for whom as a trace ends, by the owners that the kernel showed. */
#ifndef SR_REPORT_FINDINGS_OWNERS_H
#define SR_REPORT_FINDINGS_OWNERS_H

#include "report/waits/ledger.h"

/* Where one open wait leads. */
struct sr_chain {
    /* The last thread on the way that is held up by a known owner; NULL if this one is not. If the
     * way comes to a cycle, the same member of that for all who do. */
    const struct sr_open_wait *last;
    uint32_t hops;
    uint32_t cycle_length; /* 0 if there is none. */
};

/* One for each open wait; free them. NULL if memory ran out. */
struct sr_chain *sr_follow_owners(const struct sr_ledger *ledger);

#endif
