/* What a thread or a CPU has lately done. When a thread wakes another, its own waits are over and
 * have been followed, so the wakee's path is found in one step, with no walk backwards. */
#ifndef SR_REPORT_WAITS_RECENT_H
#define SR_REPORT_WAITS_RECENT_H

#include "report/waits/ledger.h"

/* Anything shorter is not remembered. */
#define SR_MIN_STRETCH_NS (50 * SR_US)
#define SR_STRETCHES 8

/* `ns` within `span`: short stretches with one path share an entry. */
struct sr_stretch {
    struct sr_window span;
    int64_t ns;
    struct sr_trail trail;
};

struct sr_recent {
    uint32_t count;
    struct sr_stretch stretches[SR_STRETCHES];
};

void sr_recent_add(struct sr_recent *recent, struct sr_window span, const struct sr_trail *trail);

/* How far back it remembers. */
int64_t sr_recent_since_ns(const struct sr_recent *recent);

struct sr_path_share {
    const struct sr_trail *trail; /* NULL if there is none. */
    int64_t ns, end_ns;
};

/* The two paths that took most of a window. `open`, which may be NULL, is still going on. */
void sr_recent_leaders(const struct sr_recent *recent, const struct sr_stretch *open,
                       struct sr_window window, struct sr_path_share leaders[2]);
/* How much of a window went to paths with that end. */
int64_t sr_recent_ns(const struct sr_recent *recent, struct sr_window window, enum sr_path_end end);

/* A wait's trail as one who waits for that thread sees it. */
struct sr_trail sr_trail_behind(const struct sr_ledger *ledger, uint32_t edge, struct sr_who who,
                                const struct sr_trail *trail);
/* The reverse: drops the first hop, and gives its edge. The trail must begin with a wait. */
uint32_t sr_trail_enter(struct sr_trail *trail);
/* The edge of the wait that it begins with, or 0. */
uint32_t sr_trail_first_edge(const struct sr_trail *trail);

#endif
