/* The records of a history: a few tracks for each thread and each CPU. */
#ifndef SR_REPORT_EXPLAIN_TRACKS_H
#define SR_REPORT_EXPLAIN_TRACKS_H

#include "report/timing/obstacle.h"
#include "report/waits/objects.h"

/* Starts each record. The records of a track are in order and do not overlap. */
struct sr_time_span {
    int64_t start_ns, end_ns;
};

/* An SR_ARRAY of records, which remembers where it was last searched: a walk asks next for the
 * record before. */
#define SR_TRACK(type)          \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
        size_t last_rank;       \
    }

enum sr_ending {
    SR_ENDED_UNSEEN, /* No waking was recorded. */
    SR_ENDED_BY_THREAD,
    SR_ENDED_BY_TIMER,
    SR_ENDED_BY_INTERRUPT,
};

/* A thread's time in one state. */
struct sr_stay {
    struct sr_time_span span;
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
    struct sr_time_span span;
    const struct sr_thread *owner;
    uint32_t lock, name, flags;
    uint32_t kernel_stack, user_stack;
};

struct sr_stack_sample {
    struct sr_time_span span;
    uint32_t kernel_stack, user_stack;
};

struct sr_occupancy {
    struct sr_time_span span;
    const struct sr_thread *thread;
    uint32_t name, cgroup; /* The thread's, at the time. */
    struct sr_rank rank;
    struct sr_cpu_hold hold;
};

/* Where interrupts nest, the innermost. */
struct sr_interruption {
    struct sr_time_span span;
    enum sr_work_class work_class;
    uint32_t number, name;
    struct sr_who sender; /* Who raised a softirq, if one thread did. */
    bool for_recorder;
};

struct sr_reclaim_stay {
    struct sr_time_span span;
    enum sr_reclaim_kind kind;
};

/* The data of each thread of the history's replay. */
struct sr_thread_past {
    SR_TRACK(struct sr_stay) stays;
    SR_TRACK(struct sr_lock_stay) locks;
    SR_TRACK(struct sr_stack_sample) samples;
    SR_TRACK(struct sr_reclaim_stay) reclaims;
    int64_t needed_until_ns; /* The last end of a record that names it; 0 unless it is held. */
};

/* The data of each of its CPUs. */
struct sr_cpu_past {
    SR_TRACK(struct sr_occupancy) occupants;
    SR_TRACK(struct sr_interruption) interruptions;
    SR_TRACK(struct sr_time_span) steals;
    struct sr_rt_users rt_users;
    /* The last time in the wanted stretches that it was kept from real-time threads. */
    struct sr_reserved reserved;
    struct sr_actor top_rt_user;
};

/* Fills in how a sleep ended. `wake` may be NULL. */
void sr_stay_set_ending(struct sr_stay *stay, const struct sr_wake *wake);

static inline bool sr_stay_is_asleep(const struct sr_stay *stay)
{
    return stay->state == SR_SLEEPING || stay->state == SR_BLOCKED;
}

/* How many records of a track start before `time_ns`. */
#define sr_track_rank(track, time_ns)         \
    ((track)->last_rank = sr_spans_rank_near( \
         (track)->items, (track)->count, sizeof(*(track)->items), time_ns, (track)->last_rank))

/* Looks back from `to_ns`: the record that holds the moment before it, or NULL. Raises *from_ns
 * to where that answer stops being true. */
#define sr_track_look(track, from_ns, to_ns)                                                     \
    sr_spans_look((track)->items, sr_track_rank(track, to_ns), sizeof(*(track)->items), from_ns, \
                  to_ns)

size_t sr_spans_rank(const void *items, size_t count, size_t item_bytes, int64_t time_ns);

/* For the macros above. */
size_t sr_spans_rank_near(const void *items, size_t count, size_t item_bytes, int64_t time_ns,
                          size_t guess);
void *sr_spans_look(void *items, size_t rank, size_t item_bytes, int64_t *from_ns, int64_t to_ns);

#endif
