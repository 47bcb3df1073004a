#include "report/why/placement.h"

#include "base/units.h"
#include "report/replay/filter.h"

#include <string.h>

/* A waking chooses the thread's CPU within this time. */
#define PLACEMENT_NS (50 * SR_US)

void sr_placements_see_migration(const struct sr_replay *replay, const struct sr_thread *thread,
                                 const struct sr_event *event,
                                 struct sr_placements *(*of)(const struct sr_thread *))
{
    const struct sr_thread *mover = sr_replay_running(replay, event->cpu);
    struct sr_placements *placements = of(thread);

    placements->move = event->migrate;
    placements->moved_ns = event->time_ns;
    placements->suspect = mover ? mover->name : 0;
    /* A running thread is moved by its CPU's stopper, for whoever woke that. */
    if (mover && mover->flags & SR_THREAD_KERNEL &&
        strncmp(sr_replay_thread_name(replay, mover), "migration/", strlen("migration/")) == 0)
        placements->suspect = of(mover)->waker;
}

static enum sr_placing landing_of(const struct sr_cpu *from, const struct sr_cpu *to)
{
    if (from == to)
        return SR_LANDED_SAME_CPU;
    if (!from || !to)
        return SR_LANDED_ELSEWHERE;
    if (from->node >= 0 && to->node >= 0 && from->node != to->node)
        return SR_LANDED_OTHER_NODE;
    if (!from->cache || !to->cache)
        return SR_LANDED_ELSEWHERE;
    return from->cache == to->cache ? SR_LANDED_SHARED_CACHE : SR_LANDED_OTHER_CACHE;
}

static void count(struct sr_placements *placements, enum sr_placing placing,
                  const struct sr_delay *delay)
{
    placements->counts[placing]++;
    placements->delays_ns[placing] +=
        delay->end_ns - SR_MAX(delay->end_ns - delay->delay_ns, delay->thread->start_ns);
}

void sr_placements_see_delay(struct sr_placements *placements, const struct sr_replay *replay,
                             const struct sr_delay *delay, bool counts)
{
    const struct sr_wake *wake = delay->wake;
    const struct sr_dict *dict = sr_reader_dict(sr_replay_reader(replay));
    bool has_moved = placements->move.tid;
    bool at_wakeup = wake && placements->moved_ns - wake->time_ns < PLACEMENT_NS;

    placements->waker = wake && wake->waker ? wake->waker->name : 0;
    placements->move.tid = 0;
    if (counts && wake && !wake->first && (wake->waker || sr_wake_sender(wake)))
        count(placements,
              landing_of(sr_replay_find_cpu(replay, wake->cpu),
                         sr_replay_find_cpu(replay, has_moved && !at_wakeup
                                                        ? placements->move.from_cpu
                                                        : delay->cpu)),
              delay);
    if (!counts || !has_moved)
        return;
    /* By now the thread's new affinity has been seen. */
    if (sr_affinity_allows(sr_dict_string(dict, delay->thread->affinity),
                           placements->move.from_cpu)) {
        count(placements, at_wakeup ? SR_MOVED_AT_WAKEUP : SR_MOVED_BY_BALANCER, delay);
        return;
    }
    count(placements, SR_MOVED_BY_AFFINITY, delay);
    if (!at_wakeup && placements->suspect)
        placements->mover = placements->suspect;
}
