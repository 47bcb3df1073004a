/* Where one thread's wakeups landed, and why it migrated. */
#ifndef SR_REPORT_WHY_PLACEMENT_H
#define SR_REPORT_WHY_PLACEMENT_H

#include "report/replay/replay.h"

enum sr_placing {
    /* Of a wakeup by a thread, seen from the waker's CPU. */
    SR_LANDED_SAME_CPU,
    SR_LANDED_SHARED_CACHE,
    SR_LANDED_OTHER_CACHE,
    SR_LANDED_OTHER_NODE,
    SR_LANDED_ELSEWHERE, /* The caches are not known. */
    /* Of a migration. */
    SR_MOVED_AT_WAKEUP,
    SR_MOVED_BY_BALANCER,
    SR_MOVED_BY_AFFINITY,
    SR_PLACINGS
};

#define SR_LANDINGS SR_MOVED_AT_WAKEUP

/* Zeroed, it is empty. */
struct sr_placements {
    uint64_t counts[SR_PLACINGS];
    int64_t delays_ns[SR_PLACINGS]; /* Of the waits for a CPU that each was part of. */
    uint32_t mover;                 /* The name of the last thread to change its affinity. */
    /* Private. */
    struct sr_migrate move; /* In the present wait; none if the tid is 0. */
    int64_t moved_ns;
    uint32_t suspect, waker;
};

/* `of` gives a thread's placements. */
void sr_placements_see_migration(const struct sr_replay *replay, const struct sr_thread *thread,
                                 const struct sr_event *event,
                                 struct sr_placements *(*of)(const struct sr_thread *));
/* Give it every finished delay, and say whether that counts. */
void sr_placements_see_delay(struct sr_placements *placements, const struct sr_replay *replay,
                             const struct sr_delay *delay, bool counts);

#endif
