/* The critical path. A cursor moves backwards through the window, and a stack of hops says whose
 * history counts there: a sleep pushes its waker, and the sleep's start pops it. Each record is
 * passed once, so the time is linear however long the chains. The stack survives a change of
 * history, so the window may be of any length. */
#ifndef SR_REPORT_EXPLAIN_WALK_H
#define SR_REPORT_EXPLAIN_WALK_H

#include "report/explain/tree.h"

struct sr_hop;

/* A site that the walk has lately met. Zeroed, it matches no sleep. */
struct sr_met_site {
    uint32_t key[3];
    struct sr_site site;
};

struct sr_walk {
    struct sr_tree tree;
    struct sr_window window;
    int64_t cursor_ns;    /* The window is explained from here on. */
    uint64_t most_effort; /* If set, it stops short once its tree's has reached this. */
    /* Private. */
    const struct sr_history *history;
    SR_ARRAY(struct sr_hop) hops;
    struct sr_met_site met_sites[8];
};

/* Each returns false if memory ran out. Free the walk then too. */
SR_MUST_CHECK bool sr_walk_start(struct sr_walk *walk, const struct sr_dict *dict, uint32_t tid,
                                 struct sr_window window);
/* Walks back through a history that reaches the cursor. At the thread's birth, the window's start
 * moves up to it. */
SR_MUST_CHECK bool sr_walk_back(struct sr_walk *walk, const struct sr_history *history);
/* Once the cursor is at the window's start: goes on to `from_ns` with another thread, whose nodes
 * go under `node`. With SR_NO_TID the time is that node's own. */
void sr_walk_turn(struct sr_walk *walk, uint32_t tid, int64_t from_ns, uint32_t node,
                  bool inferred);
/* When the last of the sleeps ends that the walk is in at its cursor. */
int64_t sr_walk_sleeps_end(const struct sr_walk *walk);

void sr_walk_free(struct sr_walk *walk);

#endif
