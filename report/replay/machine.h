/* The replay's private state, shared by the files of this folder.
 * Nothing here returns an error: a failure sets `failed`, and the pass ends after that event. */
#ifndef SR_REPORT_REPLAY_MACHINE_H
#define SR_REPORT_REPLAY_MACHINE_H

#include "base/map.h"
#include "report/replay/replay.h"
#include "report/spill/store.h"

#define SR_TIDS_PER_PAGE 128U
#define SR_MAX_NESTING 4
#define SR_SOFTIRQ_VECTORS 16
#define SR_MAX_OPEN_LOCKS 6
#define SR_QUOTA_HISTORY 16

/* The classes whose gaps break a pairing, numbered as their bits in enum sr_class. */
enum sr_gap_class {
    SR_GAP_SCHED,
    SR_GAP_IRQ,
    SR_GAP_SOFTIRQ,
    SR_GAP_WORKQUEUE,
    SR_GAP_LOCK,
    SR_GAP_CLASSES
};

/* Where the latest gap of each class ends. What began earlier cannot be trusted. */
struct sr_gaps {
    int64_t end_ns[SR_GAP_CLASSES];
};

struct sr_move {
    int64_t time_ns;
    uint32_t from_cpu;
};

/* A softirq's raise, or a work item's queueing. */
struct sr_work_request {
    int64_t time_ns;
    const struct sr_thread *thread;
    bool pending;
};

struct sr_open_work {
    struct sr_kernel_work work;
    int64_t self_ns; /* So far. */
};

/* What few threads need: it is allocated at first use. */
struct sr_thread_work {
    struct sr_open_work item;    /* SR_WORK_NONE unless it is executing one. */
    struct sr_open_work softirq; /* One that was preempted with it, on PREEMPT_RT. */
    int64_t item_resumed_ns;
};

struct sr_open_locks {
    size_t count, capacity;
    /* The latest wait that ended and was no spinlock's. */
    struct sr_last_lock {
        const struct sr_thread *owner;
        int64_t end_ns;
        uint32_t lock;
    } last_slept;
    struct sr_lock_wait waits[]; /* Innermost last. */
};

/* A thread's latest `wait` or `ready`, which a flag on a later event brings into force. */
struct sr_standing {
    struct sr_waited waited;
    int64_t time_ns;
};

struct sr_thread_objects {
    struct sr_standing wait, ready;
    struct sr_object current; /* Or the last. */
    int64_t held_ns;          /* When its holder was seen. */
};

/* What showed that a quota holds a waiting thread. */
enum sr_quota_evidence {
    SR_NOT_HELD,
    SR_HELD_AT_WAKING,
    SR_HELD_ITSELF,
};

struct sr_live_thread {
    struct sr_thread seen;
    /* The interval in progress. A whole wait for a CPU is one SR_RUNNABLE, split when it ends. */
    struct sr_interval open;
    /* Runnable: what woke it. Running or asleep: a waking that may yet prove to be early. */
    struct sr_wake wake;
    bool has_wake;
    bool unwoken; /* It is running, but nothing was seen to end its sleep. */
    bool found;   /* Its state comes from a snapshot. */
    bool listed;  /* In off_cpu_threads. */
    bool exiting;
    bool overdue; /* It had exited by the last sweep. */
    bool marked;  /* During a sweep: something points to it. */
    enum sr_quota_evidence held;
    SR_ARRAY(struct sr_move) moves;                    /* Since the open interval began. */
    uint32_t sampled_kernel_stack, sampled_user_stack; /* At its last sampled preemption. */
    int64_t last_out_ns;
    struct sr_thread_work *work;
    struct sr_open_locks *locks;
    struct sr_thread_objects *objects;
    uint32_t key_tid;    /* What events call it. An exec gives the old leader another. */
    uint32_t former_tid; /* Its key before an exec. */
    struct sr_live_thread *ancestor; /* Any one; a short cut for finding cycles. */
    size_t holds;
    struct sr_rank rank, former_rank;
    int64_t ranked_ns; /* When the priority was last seen to change. */
    /* A deadline task that is out of runtime: the start of that wait, and when it gets more. */
    int64_t depleted_since_ns, replenished_ns;
};

struct sr_thread_page {
    struct sr_live_thread *threads[SR_TIDS_PER_PAGE];
    size_t count;
};

struct sr_live_cpu {
    struct sr_cpu seen;
    struct sr_cpu_interval open;
    struct sr_live_thread *thread; /* NULL unless busy. */
    uint32_t tid;                  /* What its next switch should be from; SR_NO_TID if unknown. */
    bool found;                    /* Its state comes from a snapshot. */
    bool fresh;  /* Unknown, but watched: it has not switched since `open` began. */
    bool listed; /* In known_cpus. */
    bool listed_as_interrupted;
    bool postponing;                 /* It has events in `postponed`. */
    int64_t since_ns;                /* The true start of `open`. */
    struct sr_live_thread *departed; /* It was running this, which then ran elsewhere. */
    struct sr_live_thread *worker;   /* Its thread, if that is executing a work item. */
    size_t depth;
    int64_t slice_start_ns;
    struct sr_gaps gaps;
    struct sr_open_work nest[SR_MAX_NESTING]; /* Innermost last. */
    struct sr_work_request raises[SR_SOFTIRQ_VECTORS];
    struct sr_open_locks *idle_locks;
    struct sr_event timer; /* For the waking that follows it; its type is 0 if there is none. */
    uint32_t tick_irq;     /* 1 more than the interrupt in which timers expire, once seen. */
    int64_t tick_ns;       /* When the last whole run of that began. */
    struct sr_reserved reserved;
    int64_t reserved_since_ns; /* 1 more than since_ns, while that holds. */
};

struct sr_live_cgroup {
    struct sr_replay_cgroup seen;
    struct sr_live_cgroup *parent;
    uint32_t node;   /* Its place in cgroup_nodes. */
    bool has_queues; /* In throttled_queues. */
    uint64_t refill_count;
    int64_t refills_ns[SR_QUOTA_HISTORY]; /* A ring. */
};

struct sr_replay {
    struct sr_observer observer; /* Without callbacks while the checkpoint is read. */
    int64_t now_ns;
    int64_t routine_from_ns; /* Until then, the checkpoint or a gap is in the way. */
    bool failed, stopped;
    bool in_pass;
    bool partial;    /* Some CPUs are not recorded. */
    bool throttling; /* Some has been seen. */
    uint32_t scheduler;
    struct sr_gaps gaps_anywhere, gaps_everywhere;
    struct sr_replay_totals totals;
    SR_ARRAY(struct sr_event) postponed;

    /* Those not released, and of them those not retired; both by index. */
    SR_ARRAY(struct sr_live_thread *) threads, current_threads;
    int64_t exits_until_sweep;
    size_t retired_until_release;
    struct sr_store tid_ends; /* By tid: 1 more than the end of its last retired holder, or 0. */
    SR_ARRAY(struct sr_live_cpu *) cpus;
    /* All that the next gap must visit, so that gaps cost no more than the events between. */
    SR_ARRAY(struct sr_live_thread *) off_cpu_threads;
    SR_ARRAY(struct sr_live_cpu *) known_cpus, interrupted_cpus;

    SR_ARRAY(struct sr_live_cgroup *) cgroups;      /* Those that the trace names. */
    SR_ARRAY(struct sr_live_cgroup *) cgroup_nodes; /* With their ancestors. */
    struct sr_map cgroup_by_path, cgroup_by_parent, throttled_queues;
    struct sr_map tenures, earlier_releases;
    int64_t objects_from_ns;      /* The end of the latest gap that may have taken one. */
    struct sr_map softirq_stacks; /* What each kernel stack says of its softirq. */
    struct sr_map queued_work, counters, held_names;

    struct sr_reader *reader;
    struct sr_observer callers;
    struct sr_thread_page *thread_pages[SR_MAX_TIDS / SR_TIDS_PER_PAGE];
    struct sr_live_cpu *cpu_by_id[SR_MAX_CPUS];
};

/* Passes on whether an allocation succeeded. */
static inline bool sr_machine_check(struct sr_replay *replay, bool succeeded)
{
    if (!succeeded)
        replay->failed = replay->stopped = true;
    return succeeded;
}

#define SR_NOTIFY(replay, callback, ...)                                                     \
    ((replay)->observer.callback                                                             \
         ? (void)sr_machine_check(                                                           \
               replay, (replay)->observer.callback((replay)->observer.context, __VA_ARGS__)) \
         : (void)0)

/* NULL for the idle task, for SR_NO_TID and for a tid never seen or retired. It may have exited. */
static inline struct sr_live_thread *sr_thread_find(const struct sr_replay *replay, uint32_t tid)
{
    const struct sr_thread_page *page =
        tid < SR_MAX_TIDS ? replay->thread_pages[tid / SR_TIDS_PER_PAGE] : NULL;

    return page ? page->threads[tid % SR_TIDS_PER_PAGE] : NULL;
}

static inline const struct sr_thread *sr_thread_seen(const struct sr_live_thread *thread)
{
    return thread ? &thread->seen : NULL;
}

static inline bool sr_thread_is_asleep(const struct sr_live_thread *thread)
{
    return thread->open.state == SR_SLEEPING || thread->open.state == SR_BLOCKED;
}

static inline struct sr_live_cpu *sr_cpu_find(const struct sr_replay *replay, uint32_t id)
{
    return id < SR_MAX_CPUS ? replay->cpu_by_id[id] : NULL;
}

/* Whether that CPU has lost nothing of the class since `start_ns`. */
static inline bool sr_cpu_intact(const struct sr_replay *replay, const struct sr_live_cpu *cpu,
                                 enum sr_gap_class gap_class, int64_t start_ns)
{
    return cpu->gaps.end_ns[gap_class] <= start_ns &&
           replay->gaps_everywhere.end_ns[gap_class] <= start_ns;
}

static inline bool sr_switch_is_voluntary(const struct sr_switch *switched)
{
    return (switched->state != SR_TASK_RUNNABLE) & !(switched->flags & SR_SWITCH_PREEMPT);
}

static inline enum sr_state sr_state_of_task(uint32_t task_state)
{
    if (task_state == SR_TASK_RUNNABLE)
        return SR_RUNNABLE;
    return task_state == SR_TASK_BLOCKED ? SR_BLOCKED : SR_SLEEPING;
}

/* A runnable thread's wait until now, throttling included. `cpu` is SR_NO_CPU if it goes on. */
static inline struct sr_delay sr_delay_of(const struct sr_replay *replay,
                                          const struct sr_live_thread *thread, uint32_t cpu)
{
    return (struct sr_delay){
        .thread = &thread->seen,
        .start_ns = thread->open.since_ns,
        .end_ns = replay->now_ns,
        .delay_ns = replay->now_ns - thread->open.since_ns,
        .cpu = cpu == SR_NO_CPU ? thread->open.cpu : cpu,
        .finished = cpu != SR_NO_CPU,
        .found = thread->found,
        .wake = thread->has_wake ? &thread->wake : NULL,
    };
}

static inline void sr_cpu_report_handover(struct sr_replay *replay, const struct sr_live_cpu *cpu,
                                          const struct sr_live_thread *prev,
                                          const struct sr_live_thread *next,
                                          const struct sr_event *event)
{
    SR_NOTIFY(replay, handover,
              &(struct sr_handover){event, &cpu->seen, sr_thread_seen(prev), sr_thread_seen(next),
                                    sr_switch_is_voluntary(&event->switched)});
}

/* replay.c */
void sr_machine_anomaly(struct sr_replay *replay, enum sr_anomaly_kind kind, uint32_t cpu,
                        uint32_t tid);

/* identity.c: which thread a tid means. Each lookup gives NULL for tid 0 and for SR_NO_TID. */
/* A live thread, new if need be: for events that only a live one can cause. */
struct sr_live_thread *sr_thread_live(struct sr_replay *replay, uint32_t tid);
/* New if never seen, or if a gap may hide the tid's reuse; otherwise it may have exited, and is
 * NULL if it has been retired too. */
struct sr_live_thread *sr_thread_named(struct sr_replay *replay, uint32_t tid);
/* The thread that a CPU says it is running. */
struct sr_live_thread *sr_thread_current(struct sr_replay *replay, const struct sr_live_cpu *cpu,
                                         uint32_t tid);
/* Whether `tid` turned out to be the name that an exec has given to `thread`. */
bool sr_thread_took_tid(struct sr_replay *replay, struct sr_live_thread *thread, uint32_t tid);
void sr_identity_apply(struct sr_replay *replay, struct sr_live_cpu *cpu,
                       const struct sr_event *event);
void sr_identity_find_parents(struct sr_replay *replay);
void sr_identity_retire(struct sr_replay *replay, struct sr_live_thread *thread);
void sr_identity_free_thread(struct sr_replay *replay, struct sr_live_thread *thread);
void sr_identity_free(struct sr_replay *replay);

/* release.c: the end of threads that have exited. */
void sr_release_init(struct sr_replay *replay);
/* Only between events. */
void sr_release_sweep(struct sr_replay *replay);
void sr_release_end_pass(struct sr_replay *replay);

/* states.c: a thread's intervals. */
void sr_state_begin(struct sr_replay *replay, struct sr_live_thread *thread, enum sr_state state,
                    int64_t since_ns, uint32_t flags);
/* Begins a sleep or a wait now; or unknown time, if a gap is open. */
void sr_state_begin_off_cpu(struct sr_replay *replay, struct sr_live_thread *thread,
                            enum sr_state state, uint32_t flags);
void sr_state_switch_out(struct sr_replay *replay, struct sr_live_thread *thread,
                         const struct sr_event *event);
/* Ends what the thread was doing off CPU. */
void sr_state_switch_in(struct sr_replay *replay, struct sr_live_thread *thread, uint32_t cpu,
                        uint32_t switch_flags);
/* Its state held until `until_ns`, and is unknown from then on. */
void sr_state_forget(struct sr_replay *replay, struct sr_live_thread *thread, int64_t until_ns,
                     uint32_t reason);
/* These two need a thread whose state is unknown. */
void sr_state_end_unknown(struct sr_replay *replay, struct sr_live_thread *thread, int64_t end_ns);
void sr_state_found(struct sr_replay *replay, struct sr_live_thread *thread,
                    const struct sr_snapshot *snapshot);
void sr_state_end_life(struct sr_replay *replay, struct sr_live_thread *thread);
void sr_state_end_pass(struct sr_replay *replay, struct sr_live_thread *thread);
void sr_state_waking(struct sr_replay *replay, struct sr_live_cpu *cpu,
                     const struct sr_event *event);
void sr_state_wakeup(struct sr_replay *replay, const struct sr_event *event);
void sr_state_migrate(struct sr_replay *replay, const struct sr_event *event);
void sr_state_late_stack(struct sr_replay *replay, const struct sr_late_stack *stack);

/* cpus.c: what each CPU runs. */
struct sr_live_cpu *sr_cpu_add(struct sr_replay *replay, uint32_t id);
void sr_cpu_switch(struct sr_replay *replay, struct sr_live_cpu *cpu, const struct sr_event *event);
/* Makes the CPU and its thread unknown from `until_ns` on. */
void sr_cpu_forget(struct sr_replay *replay, struct sr_live_cpu *cpu, int64_t until_ns,
                   uint32_t reason);
void sr_cpu_describe(struct sr_replay *replay, const struct sr_processor *processor);
void sr_cpu_snapshot(struct sr_replay *replay, const struct sr_snapshot *snapshot);
void sr_cpu_gap(struct sr_replay *replay, struct sr_live_cpu *cpu, const struct sr_lost *lost);
void sr_cpu_end_pass(struct sr_replay *replay, struct sr_live_cpu *cpu);

/* quota.c: cgroups, and when their quotas held a thread. */
struct sr_throttling {
    int64_t start_ns, end_ns;
    const struct sr_replay_cgroup *cgroup;
    bool inferred, depleted;
};

void sr_quota_init(struct sr_replay *replay);
void sr_quota_free(struct sr_replay *replay);
struct sr_live_cgroup *sr_quota_cgroup(struct sr_replay *replay, uint32_t path);
void sr_quota_apply(struct sr_replay *replay, const struct sr_event *event);
void sr_quota_throttled(struct sr_replay *replay, const struct sr_live_thread *thread,
                        uint32_t cpu);
/* False if no quota can have held the thread's wait. */
bool sr_quota_concerns(const struct sr_live_thread *thread);
void sr_quota_running(struct sr_replay *replay, const struct sr_live_thread *thread, uint32_t cpu);
/* What is known of a wait from its own two ends. Empty if they show no throttling. */
struct sr_throttling sr_quota_own_hold(const struct sr_replay *replay,
                                       const struct sr_live_thread *thread, uint32_t switch_flags);
/* The first stretch of a window in which another thread showed that queue to be throttled. */
bool sr_quota_shared_hold(const struct sr_replay *replay, const struct sr_live_thread *thread,
                          uint32_t cpu, struct sr_window window, struct sr_throttling *hold);

/* work.c: interrupts, softirqs and work items. */
void sr_work_init(struct sr_replay *replay);
void sr_work_apply(struct sr_replay *replay, struct sr_live_cpu *cpu, const struct sr_event *event);
/* Charges the innermost interrupt up to now. */
void sr_work_charge(struct sr_replay *replay, struct sr_live_cpu *cpu);
void sr_work_charge_everywhere(struct sr_replay *replay);
void sr_work_switch_out(struct sr_replay *replay, struct sr_live_cpu *cpu,
                        struct sr_live_thread *thread);
void sr_work_switch_in(struct sr_replay *replay, struct sr_live_cpu *cpu,
                       struct sr_live_thread *thread);
/* What a waker is inside, or NULL. */
/* For a waking in a softirq whose run is not recorded. */
struct sr_kernel_work sr_work_skipped_source(struct sr_replay *replay,
                                             const struct sr_event *event);
const struct sr_kernel_work *sr_work_source(const struct sr_replay *replay,
                                            const struct sr_live_cpu *cpu, uint32_t context);

/* objects.c */
void sr_objects_init(struct sr_replay *replay);
void sr_objects_apply(struct sr_replay *replay, const struct sr_event *event);
/* The thread has left its CPU with SR_SWITCH_OBJECT. */
void sr_objects_sleep(struct sr_replay *replay, struct sr_live_thread *thread);
/* Before its sleep is reported. `flags` are the waking's. */
void sr_objects_woken(struct sr_replay *replay, struct sr_live_thread *thread, uint32_t flags);
/* A checkpoint has only a lock's last release, so whom its waiters saw before that is forgotten. */
void sr_objects_released_earlier(struct sr_replay *replay, uint32_t object);
void sr_objects_begin_pass(struct sr_replay *replay);
void sr_objects_forget(struct sr_replay *replay, struct sr_live_thread *thread);
/* classes.c */
void sr_class_apply(struct sr_replay *replay, struct sr_live_cpu *cpu,
                    const struct sr_event *event);
void sr_class_set_rank(const struct sr_replay *replay, struct sr_live_thread *thread,
                       const struct sr_attributes *attributes);
/* For a waking of that thread by a timer. */
struct sr_due sr_class_take_due(struct sr_live_cpu *cpu, const struct sr_live_thread *thread);

static inline bool sr_thread_is_depleted(const struct sr_live_thread *thread)
{
    return thread->replenished_ns && thread->depleted_since_ns == thread->open.since_ns;
}

/* locks.c */
void sr_locks_apply(struct sr_replay *replay, struct sr_live_cpu *cpu,
                    const struct sr_event *event);
/* Another thread has ended this one's sleep. */
void sr_locks_woken(const struct sr_replay *replay, struct sr_live_thread *thread);
void sr_locks_end_pass(struct sr_replay *replay, struct sr_open_locks *locks);

#endif
