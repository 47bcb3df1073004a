/* Chooses the waits that the page explains.
 *
 * The longest come first, but one that holds work up counts for more, and a pause for less. A walk
 * needs all that every thread did meanwhile, and keeping that for the whole of a large trace would
 * cost several times what the rest of the page does. So there the waits may together cover only a
 * part of the trace's activity. */
#ifndef SR_REPORT_PAGE_LONG_WAITS_H
#define SR_REPORT_PAGE_LONG_WAITS_H

#include "report/page/page.h"
#include "report/waits/ledger.h"

#define SR_ACTIVITY_SLOTS 1024

struct sr_long_wait {
    struct sr_window span;
    int64_t weight;
    uint32_t tid;
};

struct sr_long_waits {
    struct sr_window window;
    size_t most;
    uint64_t count; /* Of all that were offered. */
    /* Private. */
    SR_ARRAY(struct sr_long_wait) list;
    int64_t floor;
    unsigned slot_shift;
    uint64_t activity[SR_ACTIVITY_SLOTS]; /* The waits that end in each, until it is paid for. */
};

void sr_long_waits_start(struct sr_long_waits *waits, struct sr_window window, size_t most);
void sr_long_waits_free(struct sr_long_waits *waits);

/* All return false if memory ran out. */
bool sr_long_waits_offer(struct sr_long_waits *waits, const struct sr_ledger *ledger, uint32_t tid,
                         uint32_t edge, struct sr_window span);
/* Puts a wait before all others. */
bool sr_long_waits_prefer(struct sr_long_waits *waits, uint32_t tid, struct sr_window span);
/* Adds optional cases to those that are there. */
SR_MUST_CHECK bool sr_long_waits_choose(struct sr_long_waits *waits, sr_cases *cases);

#endif
