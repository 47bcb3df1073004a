/* The single cases that findings count. The longest are kept while the ledger is read, and handed
 * to their findings afterwards. */
#ifndef SR_REPORT_PAGE_OCCURRENCES_H
#define SR_REPORT_PAGE_OCCURRENCES_H

#include "report/findings/findings.h"
#include "report/waits/cycles.h"

struct sr_occurrence {
    struct sr_window window;
    uint32_t tid, cpu;
    uint32_t finding; /* Its number; 0 until it is assigned, and if it has none. */
    /* Private. */
    struct sr_case_key key;
    struct sr_hold *hold; /* Its key needs the finished ledger. */
};

/* Zeroed, it is empty. */
struct sr_occurrences {
    SR_ARRAY(struct sr_occurrence) list;
    int64_t floor_ns;
};

/* Each returns false if memory ran out. */
bool sr_occurrences_add_hold(struct sr_occurrences *all, const struct sr_hold *hold);
bool sr_occurrences_add_lapse(struct sr_occurrences *all, const struct sr_thread *thread,
                              const struct sr_lapse *lapse);
/* Leaves the list longest first. A finding gets no more than it counts, less its own worst case. */
SR_MUST_CHECK bool sr_occurrences_assign(struct sr_occurrences *all, const struct sr_ledger *ledger,
                                         const struct sr_finding *findings, size_t count,
                                         size_t most_each);
void sr_occurrences_free(struct sr_occurrences *all);

#endif
