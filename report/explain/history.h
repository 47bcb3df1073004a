/* What every thread and CPU did during some stretches of a trace, kept for a walk backwards.
 * Memory is bounded: when they hold too much, only their last slice is in it at first. A
 * record's threads are valid if it ends within what is held. */
#ifndef SR_REPORT_EXPLAIN_HISTORY_H
#define SR_REPORT_EXPLAIN_HISTORY_H

#include "report/explain/shelf.h"
#include "report/timing/obstacle.h"
#include "report/waits/objects.h"

/* How far a pass reads on either side of its stretch. Later events settle what a wait was, and
 * throttling can show only at the end of a quota's period, which is usually 100 ms. */
#define SR_HISTORY_MARGIN_NS INT64_C(120000000)

#define SR_HISTORY_BYTES ((size_t)8 << 20)

/* Starts each record. The records of a track are in order and do not overlap. */
struct sr_span {
    int64_t start_ns, end_ns;
};

enum sr_ending {
    SR_ENDED_UNSEEN, /* No waking was recorded. */
    SR_ENDED_BY_THREAD,
    SR_ENDED_BY_TIMER,
    SR_ENDED_BY_INTERRUPT,
};

/* A thread's time in one state. */
struct sr_stay {
    struct sr_span span;
    const struct sr_thread *waker;
    /* Who asked for the work item or softirq that did the waking, and when; or NULL and -1. */
    const struct sr_thread *queuer;
    int64_t queued_ns;
    const struct sr_replay_cgroup *cgroup;
    /* Who had the object of a sleep as that began, and until when; or NULL. */
    const struct sr_thread *holder;
    int64_t released_ns;
    struct sr_object_key object;
    /* Of a sleep that a timer ended: when that was due, and when its slack ran out; or 0. */
    int64_t due_ns, expiry_ns;
    uint32_t timer_cpu, idle_state;
    uint32_t cpu, flags, affinity, cpuset;
    uint32_t name; /* The thread's, at the time. */
    uint32_t kernel_stack, user_stack;
    /* Without a waker, the first shows what the interrupt that woke it cut into. */
    uint32_t waker_kernel_stack, waker_user_stack;
    struct sr_rank rank;
    uint32_t source_number, source_name;
    uint8_t source_class, state, task_state, ending;
    bool soft_timer;
    bool followed; /* The walk is inside it. */
};

struct sr_lock_stay {
    struct sr_span span;
    const struct sr_thread *owner;
    uint32_t lock, name, flags;
    uint32_t kernel_stack, user_stack;
};

struct sr_sighting {
    struct sr_span span;
    uint32_t kernel_stack, user_stack;
};

struct sr_occupancy {
    struct sr_span span;
    const struct sr_thread *thread;
    uint32_t name, cgroup; /* The thread's, at the time. */
    struct sr_rank rank;
    struct sr_cpu_hold hold;
};

/* Where interrupts nest, the innermost. */
struct sr_interruption {
    struct sr_span span;
    enum sr_work_class work_class;
    uint32_t number, name;
    struct sr_who sender; /* Who raised a softirq, if one thread did. */
    bool for_recorder;
};

struct sr_reclaim_stay {
    struct sr_span span;
    enum sr_reclaim_kind kind;
};

/* The data of each thread of the history's replay. */
struct sr_thread_past {
    SR_ARRAY(struct sr_stay) stays;
    SR_ARRAY(struct sr_lock_stay) locks;
    SR_ARRAY(struct sr_sighting) samples;
    SR_ARRAY(struct sr_reclaim_stay) reclaims;
    int64_t needed_until_ns; /* The last end of a record that names it; 0 unless it is held. */
};

/* The data of each of its CPUs. */
struct sr_cpu_past {
    SR_ARRAY(struct sr_occupancy) occupants;
    SR_ARRAY(struct sr_interruption) interruptions;
    SR_ARRAY(struct sr_span) steals;
    struct sr_rt_users rt_users;
    /* The last time in the wanted stretches that it was kept from real-time threads. */
    struct sr_reserved reserved;
    struct sr_actor rt_spender;
};

/* A zeroed history is empty. */
struct sr_history {
    struct sr_replay *replay;
    struct sr_window held; /* What was wanted of this is here. */
    /* May be set before a load: sr_history_thread then finds that thread even if it ended before
     * the wanted stretches. */
    uint32_t subject_tid;
    /* Private. */
    const struct sr_span *wanted;
    size_t wanted_count;
    size_t bytes, budget_bytes;
    int64_t now_ns;
    const struct sr_thread *subject;
    size_t held_threads, next_thread_check;
    struct sr_shelf shelf;
};

/* Replaces the history with the wanted stretches, which are in order and apart; or with as much of
 * their end as fits. The pass goes on to `until_ns`, to see how the waits that outlast them end. */
SR_MUST_CHECK bool sr_history_load(struct sr_history *history, struct sr_reader *reader,
                                   const struct sr_span *wanted, size_t wanted_count,
                                   int64_t until_ns, size_t budget_bytes, struct sr_error *err);
/* Moves on to the slice before the one held. False if that needs another load. */
bool sr_history_go_back(struct sr_history *history);
void sr_history_free(struct sr_history *history);

/* The last thread with that tid to have begun before `time_ns`, or NULL. One that had ended before
 * what is held may be missing. */
const struct sr_thread *sr_history_thread(const struct sr_history *history, uint32_t tid,
                                          int64_t time_ns);

/* Fills in how a sleep ended. `wake` may be NULL. */
void sr_stay_set_ending(struct sr_stay *stay, const struct sr_wake *wake);

static inline bool sr_stay_is_asleep(const struct sr_stay *stay)
{
    return stay->state == SR_SLEEPING || stay->state == SR_BLOCKED;
}

/* How many records of a track start before `time_ns`. */
#define sr_track_rank(track, time_ns) \
    sr_spans_rank((track)->items, (track)->count, sizeof(*(track)->items), time_ns)

/* Looks back from `to_ns`: the record that holds the moment before it, or NULL. Raises *from_ns
 * to where that answer stops being true. */
#define sr_track_look(track, from_ns, to_ns) \
    sr_spans_look((track)->items, (track)->count, sizeof(*(track)->items), from_ns, to_ns)

size_t sr_spans_rank(const void *items, size_t count, size_t item_bytes, int64_t time_ns);
void *sr_spans_look(void *items, size_t count, size_t item_bytes, int64_t *from_ns, int64_t to_ns);

#endif
