/* The state of the pass that fills a ledger, shared by the files of this folder that do so. */
#ifndef SR_REPORT_WAITS_TRACKER_H
#define SR_REPORT_WAITS_TRACKER_H

#include "report/waits/cycles.h"
#include "report/waits/recent.h"
#include "report/waits/tables.h"

/* A shorter wait is put down to its waker, whatever that did, unless it is sampled. */
#define SR_FOLLOWED_NS SR_MS
#define SR_VISITS 12
#define SR_REMEMBERED_STEALS 16
#define SR_NOTABLES 32

/* Sleeps at one place with next to no running between them. */
struct sr_whole_wait {
    uint32_t place; /* 0 if there is none. */
    uint32_t edge, cpu, timeouts;
    uint32_t flags; /* Of a hold. */
    uint32_t lock;  /* The object of its last sleep, where that tells locks apart. */
    struct sr_window span;
    int64_t last_sleep_ns; /* When that began. */
    /* The path is that of its longest part; a part ends each time that a thread wakes it. */
    int64_t part_from_ns, followed_ns;
    int64_t ran_ns; /* Since the last sleep. */
    struct sr_trail trail;
    struct sr_stacks stacks, release, glimpse;
    struct sr_who owner;
    uint32_t owner_process, lock_name;
    bool found, cut, asked, on_request, sole_owner, owner_is_thread;
};

/* Pauses at one place, across the brief work or waits that split them into whole waits. */
struct sr_heartbeat {
    uint32_t place; /* 0 if there is none. */
    bool found;
    struct sr_window span;
};

/* On whose behalf a thread is working. */
struct sr_errand {
    uint32_t caller_tid; /* Who woke it from its last wait for work. */
    uint32_t origin;     /* The process whose message began the work, perhaps in another thread. */
    uint32_t loop;       /* The place where that message's sender waits, if it is a loop. */
    struct sr_who sender;
    int64_t since_ns; /* 0 once it is answered. */
    bool paused;
};

struct sr_visit {
    uint32_t place, site;
    uint32_t waits, paces;
    int64_t selected_ns;
};

struct sr_glimpse {
    int64_t time_ns;
    struct sr_stacks stacks;
};

/* What only threads that do something need. */
struct sr_activity {
    struct sr_recent recent;
    uint32_t glimpse_count;
    struct sr_glimpse glimpses[SR_GLIMPSES];
};

/* The data of each thread. */
struct sr_tracked {
    uint32_t process; /* 0 until it is first seen. */
    uint32_t number;  /* Within its process. */
    int64_t seen_until_ns;
    int64_t running_ns, selected_running_ns, unknown_ns;
    int64_t unsampled_ns;
    int64_t computed_ns; /* Running since it last rested or sent. */
    int64_t last_send_ns, last_glimpse_ns;
    struct sr_window last_lock; /* Its last wait for one. */
    int64_t ran_before_lock_ns;
    int64_t last_rest_ns;  /* When its last wait that may be for work began. */
    int64_t last_futex_ns; /* When its last wait on one ended. */
    uint32_t last_lock_site;
    uint32_t rests_under;         /* The site of a lock that it took only to begin its last rest. */
    uint32_t last_place;          /* Of a wait that was not surely harm. */
    uint32_t queue;               /* The place of its waits for a CPU. */
    uint32_t woken_by, spoke_for; /* Processes: its last waker, and that at its last message. */
    bool spoke;                   /* Since its last sleep. */
    bool in_batch;                /* It last waited for a pipe or a child, or never. */
    bool selected;
    uint32_t loop, loop_lead; /* A place, by majority vote. */
    int64_t turn_from_ns;     /* 0 if not known. */
    int64_t ran_before_turn_ns;
    struct sr_stacks fork; /* With which it forked in this turn. */
    int64_t forked_ns;
    struct sr_errand errand;
    struct sr_whole_wait wait;
    struct sr_heartbeat heartbeat;
    uint32_t visit_count;
    struct sr_visit visits[SR_VISITS];
    struct sr_activity *activity;
    struct sr_rhythm *rhythm;
    struct sr_who ancestor; /* The nearest that lasts. */
    uint32_t ancestor_process, children;
    uint64_t selected_as; /* The facts that `selected` was judged by. */
};

/* The data of each CPU. */
struct sr_tracked_cpu {
    int64_t seen_until_ns;
    int64_t anomaly_ns; /* When its events last contradicted each other. */
    size_t steal_count;
    struct sr_window steals[SR_REMEMBERED_STEALS];
    struct sr_recent recent;
};

/* A long stretch of some thread, for a wait that no wakeup ties to its cause. */
struct sr_notable {
    struct sr_window span;
    uint32_t process;
    struct sr_trail trail;
};

/* A hold that may be no more than time that the hypervisor took. */
struct sr_doubt {
    struct sr_hold hold;
    int64_t excess_ns; /* If this much was stolen, the rest is not worth a word. */
    bool settled;
};

struct sr_tracker {
    struct sr_ledger *ledger;
    const struct sr_filter *filter;
    bool filtered;
    bool places_steal;  /* The trace has events for it, and not only counters. */
    bool failed;        /* Memory ran out. It sticks, so that steps need no checks. */
    int64_t quantum_ns; /* Of the short waits that one sample stands for. */
    uint32_t notable_count;
    struct sr_notable notables[SR_NOTABLES];
    SR_ARRAY(struct sr_doubt) doubts;
    SR_ARRAY(struct sr_hold) latest; /* A ring, for a trigger that comes after its stall. */
    size_t latest_count;
    size_t next_idle_cpu;
    struct sr_map waking_traits; /* Of kernel stacks. */
};

static inline uint32_t sr_checked(struct sr_tracker *tracker, uint32_t id)
{
    tracker->failed |= !id;
    return id;
}

static inline struct sr_who sr_who_is(const struct sr_thread *thread)
{
    return (struct sr_who){thread->tid, thread->name};
}

/* threads.c */
void sr_thread_enrol(struct sr_tracker *tracker, const struct sr_thread *thread, bool lasting);
void sr_thread_retire(struct sr_tracker *tracker, const struct sr_thread *thread);
bool sr_thread_judge_selection(struct sr_tracker *tracker, const struct sr_thread *thread);
/* Counts a wait at a place, and gives the edge's tally its selected part. False if none is. */
bool sr_thread_count_wait(struct sr_tracker *tracker, const struct sr_thread *thread, uint32_t edge,
                          struct sr_window span, uint32_t cpu);
/* Sleeps by choice that are too long to be a backoff's first steps. */
void sr_thread_count_paces(struct sr_tracked *tracked, const struct sr_whole_wait *wait);
bool sr_thread_has_visited(const struct sr_tracked *tracked, uint32_t site);
void sr_thread_remember(struct sr_tracker *tracker, const struct sr_thread *thread,
                        struct sr_window span, const struct sr_trail *trail);
void sr_thread_glimpse(struct sr_tracker *tracker, const struct sr_thread *thread, int64_t time_ns,
                       struct sr_stacks stacks);
/* Zeroed if there is none since that time. */
struct sr_stacks sr_thread_last_glimpse(const struct sr_thread *thread, int64_t since_ns);
/* What a thread that is running now did for most of a window, and how much of it. */
int64_t sr_thread_main_path(const struct sr_thread *thread, struct sr_window window,
                            struct sr_trail *trail);

static inline struct sr_tracked *sr_track(struct sr_tracker *tracker,
                                          const struct sr_thread *thread)
{
    struct sr_tracked *tracked = thread->data;

    if (!tracked->process)
        sr_thread_enrol(tracker, thread, false);
    return tracked;
}

static inline bool sr_thread_is_selected(struct sr_tracker *tracker, const struct sr_thread *thread)
{
    return !tracker->filtered || sr_thread_judge_selection(tracker, thread);
}

static inline struct sr_trail sr_trail_running(const struct sr_thread *thread)
{
    const struct sr_tracked *tracked = thread->data;

    return (struct sr_trail){.path = {.end = SR_END_RUNNING, .at = tracked->process},
                             .end = sr_who_is(thread)};
}

/* A thread that wakes another is often preempted by it, in the system call that ends a long
 * computation. That stack says nothing about where the time went; any other preemption's does. */
static inline bool sr_is_glimpse(const struct sr_tracker *tracker, const struct sr_interval *wait)
{
    return (wait->flags & SR_INTERVAL_PREEMPTED) && (wait->kernel_stack || wait->user_stack) &&
           wait->stack_source == SR_STACKS_TAKEN &&
           !sr_syscall_of(&tracker->ledger->classifier, wait->kernel_stack);
}

/* holds.c */
/* A hold of one wait, turn or answer. */
struct sr_hold sr_hold_of(const struct sr_thread *victim, uint32_t edge, enum sr_hold_kind kind,
                          struct sr_window window, const struct sr_trail *trail);
/* What a wait stands for: itself if long, more if it is the sample of short ones, else -1. */
int64_t sr_hold_weight(struct sr_tracker *tracker, struct sr_tracked *tracked, uint32_t edge,
                       int64_t ns);
void sr_hold_add(struct sr_tracker *tracker, struct sr_hold *hold);
/* For a wait that is no harm in itself, and counts only if the file was saved for it. */
void sr_hold_offer_to_trigger(struct sr_tracker *tracker, struct sr_hold *hold);
void sr_hold_add_unless_stolen(struct sr_tracker *tracker, struct sr_hold *hold, int64_t least_ns);
void sr_holds_see_steal(struct sr_tracker *tracker, const struct sr_event *event, uint64_t ns);
void sr_holds_take_out_steal(struct sr_tracker *tracker, uint32_t cpu, struct sr_window steal);
void sr_holds_see_trigger(struct sr_tracker *tracker, const struct sr_event *event);
void sr_holds_finish(struct sr_tracker *tracker);

/* join.c */
void sr_wait_add_sleep(struct sr_tracker *tracker, const struct sr_interval *sleep);
void sr_wait_add_run(struct sr_tracker *tracker, const struct sr_interval *run);
void sr_wait_add_lock(struct sr_tracker *tracker, const struct sr_lock_wait *lock);
/* Ends the thread's whole wait, if it has one. */
void sr_wait_finish(struct sr_tracker *tracker, const struct sr_thread *thread);
void sr_wait_outlast(struct sr_tracker *tracker, const struct sr_thread *thread);

/* follow.c */
/* Gives the thread's whole wait the edge and the path that this sleep's ending shows. */
void sr_follow_wake(struct sr_tracker *tracker, const struct sr_interval *sleep);
void sr_follow_retries(struct sr_tracker *tracker, struct sr_whole_wait *wait);
void sr_note_notable(struct sr_tracker *tracker, uint32_t process, struct sr_window span,
                     const struct sr_trail *trail);

/* holders.c */
/* Gives the wait the path of its object's holder, unless the waker's says more. True if it did. */
bool sr_follow_holder(struct sr_tracker *tracker, const struct sr_interval *sleep,
                      const struct sr_thread *waker, struct sr_whole_wait *wait);
/* Of a sleep that the trace cuts off. */
void sr_note_owner(struct sr_tracker *tracker, const struct sr_interval *sleep,
                   struct sr_whole_wait *wait);

/* turns.c */
void sr_turn_see_sleep(struct sr_tracker *tracker, const struct sr_interval *sleep, uint32_t place);
/* The thread showed at that time that it was still going round. */
void sr_turn_end(struct sr_tracker *tracker, const struct sr_thread *thread, int64_t time_ns,
                 uint32_t flags);
/* It sent on a socket: to that process, or to SR_NOBODY if it woke none. `object` is the
 * socket as the receiver has it, or 0. */
void sr_turn_see_send(struct sr_tracker *tracker, const struct sr_thread *thread, int64_t time_ns,
                      uint32_t to, uint32_t object);

/* cpu_waits.c */
void sr_cpu_see_use(struct sr_tracker *tracker, const struct sr_cpu_interval *interval);
void sr_cpu_see_interrupt(struct sr_tracker *tracker, const struct sr_work_run *run);
void sr_cpu_see_delay(struct sr_tracker *tracker, const struct sr_delay *delay);
void sr_cpu_see_throttling(struct sr_tracker *tracker, const struct sr_interval *interval);

/* lost_time.c */
void sr_lost_time_see_reclaim(struct sr_tracker *tracker, const struct sr_event *event);
void sr_lost_time_see_steal(struct sr_tracker *tracker, const struct sr_event *event);
/* The most of a window that can have gone to one steal; and to those lately seen on a CPU. */
int64_t sr_stolen_from(struct sr_window window, struct sr_window steal);
int64_t sr_stolen_lately(const struct sr_tracker *tracker, uint32_t cpu, struct sr_window window);

/* births.c */
void sr_birth_see(struct sr_tracker *tracker, const struct sr_thread *child,
                  const struct sr_thread *parent);
void sr_birth_count(struct sr_tracker *tracker, const struct sr_thread *child);

/* roles.c */
SR_MUST_CHECK bool sr_assign_roles(struct sr_ledger *ledger);

#endif
