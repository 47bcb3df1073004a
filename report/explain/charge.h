/* Charges time that ends a path: on a CPU, waiting for one, or throttled. Each function covers
 * `span`, which lies within the stay, and returns false if memory ran out. */
#ifndef SR_REPORT_EXPLAIN_CHARGE_H
#define SR_REPORT_EXPLAIN_CHARGE_H

#include "report/explain/tree.h"

struct sr_charge {
    struct sr_tree *tree;
    const struct sr_history *history;
    const struct sr_thread *thread;
    const struct sr_stay *stay;
    struct sr_time_span span;
    uint32_t parent;
    bool inferred, in_convoy;
    /* The thread holds the kernel lock that its parent waits for, and let go with these. */
    bool holds_lock;
    uint32_t release_kernel_stack, release_user_stack;
};

SR_MUST_CHECK bool sr_charge_running(const struct sr_charge *charge);
SR_MUST_CHECK bool sr_charge_runnable(const struct sr_charge *charge);
/* The part of a sleep that came after its timer was due. */
SR_MUST_CHECK bool sr_charge_late(const struct sr_charge *charge);
SR_MUST_CHECK bool sr_charge_throttled(const struct sr_charge *charge);
/* Needs neither a thread nor a stay. */
SR_MUST_CHECK bool sr_charge_unknown(const struct sr_charge *charge);

/* The key of a node for something that the charge's thread did. */
struct sr_node_key sr_charge_key(const struct sr_charge *charge, enum sr_step_kind kind,
                                 enum sr_cause_kind cause);
struct sr_node_key sr_charge_lock_key(const struct sr_charge *charge,
                                      const struct sr_lock_stay *lock);
/* Visits the node of an interrupt, softirq or work item, and names it. */
uint32_t sr_charge_visit_work(const struct sr_charge *charge, struct sr_node_key key,
                              const struct sr_interruption *work);

#endif
