/* The one state machine: it turns a reader's events into intervals and hands them to an observer.
 * docs/reading.md defines the states.
 *
 * Times are the reader's, CLOCK_MONOTONIC, and intervals are half-open. An interval is reported
 * once it has ended and is certain, which can be long after later ones of other threads. Those of
 * one thread come in order and tile its lifetime; those of one CPU come in order and tile the
 * pass. Names, stacks and paths are ids in the reader's dictionary, and 0 is "none".
 *
 * Threads, CPUs and cgroups keep their address and index, and their fields hold what is known so
 * far. They last until the replay is freed, unless the observer sets `releases_threads`. Anything
 * else that a callback is given lasts for that call. */
#ifndef SR_REPORT_REPLAY_REPLAY_H
#define SR_REPORT_REPLAY_REPLAY_H

#include "base/array.h"
#include "base/error.h"
#include "format/reader.h"

enum sr_state {
    SR_RUNNING,
    SR_RUNNABLE,
    SR_THROTTLED,
    SR_SLEEPING,
    SR_BLOCKED,
    SR_UNKNOWN,
    SR_STATES
};

struct sr_replay_cgroup {
    uint32_t index;
    uint32_t path;
    uint64_t quota_ns, period_ns; /* The quota is 0 if there is none. */
    uint32_t weight, shares;      /* As in struct sr_cgroup. */
};

#define SR_NICE_0_PRIORITY 120
#define SR_POLICY_FIFO 1
#define SR_POLICY_RR 2
#define SR_POLICY_IDLE 5
#define SR_POLICY_DEADLINE 6
#define SR_FIRST_FAIR_PRIORITY 100
#define SR_PRIORITIES 140
#define SR_NO_PRIORITY INT16_MAX

/* Where a thread stood among others, in the kernel's numbers: the lower one runs first. */
struct sr_rank {
    int16_t priority;     /* Or SR_NO_PRIORITY. */
    int16_t own_priority; /* Without what it inherited through a lock. */
    uint32_t policy;      /* Wide enough that the struct is copied as one word. */
};

/* FIFO, RR or deadline, by its own right or by a boost. */
static inline bool sr_rank_is_urgent(struct sr_rank rank)
{
    return rank.priority < SR_FIRST_FAIR_PRIORITY;
}

#define SR_NO_THREAD UINT32_MAX /* For an index. */

struct sr_thread {
    uint32_t index; /* Dense, in order of appearance. A reused tid is a new thread. */
    uint32_t tid;   /* The latest: an exec can change it. */
    uint32_t first_tid;
    uint32_t tgid;        /* SR_NO_TID if not known. */
    uint32_t flags;       /* Of enum sr_thread_flags. */
    uint32_t name;        /* The latest. */
    uint32_t former_name; /* Before the latest event that named it. */
    bool forked;          /* It began in this pass, at start_ns. */
    bool exited;          /* It ended in this pass, at end_ns. */
    bool has_attributes;
    void *data;               /* The observer's own: thread_data_bytes, zeroed. */
    int64_t start_ns, end_ns; /* Its lifetime in this pass. The end is set when it is reached. */
    uint32_t parent_tid;      /* SR_NO_TID if not known. */
    /* The first leader of its process, perhaps itself; NULL if that was never seen. */
    const struct sr_thread *leader;
    const struct sr_thread *parent; /* NULL if not known. Parents never form a cycle. */
    /* Of those two, or SR_NO_THREAD. They outlast the pointers, which a thread that has exited and
     * is not held can lose when those threads are released. */
    uint32_t leader_index, parent_index;
    SR_ARRAY(uint32_t) names; /* Each that it held, oldest first. */
    int32_t priority;         /* These four are as in struct sr_attributes. */
    uint32_t policy, affinity, cpuset;
    int64_t runtime_ns, period_ns;         /* Of a deadline task, once it has run out or yielded. */
    const struct sr_replay_cgroup *cgroup; /* NULL if not known. */
};

struct sr_who {
    uint32_t tid, name;
};

struct sr_cpu {
    uint32_t index; /* Dense, in order of appearance. */
    uint32_t id;
    int32_t core, package, node; /* -1 if not known. */
    uint32_t cache, flags;       /* As in struct sr_processor. */
    bool unrecorded;             /* Left out by `rec -C`. */
    void *data;                  /* The observer's own: cpu_data_bytes, zeroed. */
};

enum sr_work_class {
    SR_WORK_IRQ,
    SR_WORK_SOFTIRQ,
    SR_WORK_ITEM, /* Of a workqueue. */
    SR_WORK_NONE
};

/* One run of an interrupt handler, a softirq or a work item. See sr_replay_work_name. */
struct sr_kernel_work {
    enum sr_work_class work_class;
    uint32_t number;   /* The irq, the softirq's vector, or the item's id. */
    uint32_t name;     /* 0 for a softirq. */
    uint32_t cpu;      /* Where it started. */
    int64_t start_ns;  /* May precede the pass. */
    int64_t queued_ns; /* The first raise, or the queueing; -1 if not seen. */
    /* The thread that queued the item, or made every raise, in task context; otherwise NULL. */
    const struct sr_thread *queuer;
    bool for_recorder; /* A hard interrupt, and no timer's, that woke one of rec's threads. */
    bool found;        /* A softirq that had begun, unrecorded, up to two ticks before its start. */
};

/* When the timer that ended a sleep was asked to expire; never before the sleep began. */
struct sr_due {
    int64_t time_ns;     /* 0 if not known. */
    int64_t slack_ns;    /* How much later the kernel was allowed to make that. */
    uint32_t idle_state; /* The name of the one that the timer's CPU was leaving; or 0. */
    bool soft;           /* It expired in a softirq. */
};

/* What made a thread runnable. */
struct sr_wake {
    int64_t time_ns;               /* With `early`, this precedes the sleep that it ended. */
    const struct sr_thread *waker; /* NULL unless the context is a task; never a bystander. */
    uint32_t cpu;                  /* The waker's. */
    enum sr_context context;
    uint32_t kernel_stack, user_stack; /* The waker's. */
    bool timer, early;
    bool presumed; /* Those stacks are the last that were found at that place. */
    bool released; /* The waker let go of the very lock, or woke the very futex, slept on. */
    bool first;    /* A new thread's first: the waker is its parent. */
    struct sr_kernel_work source; /* What the waker was inside, innermost; or SR_WORK_NONE. */
    struct sr_due due;
};

/* The thread whose packet this run delivers, or NULL. A thread raises NET_RX by sending to its own
 * host; other softirqs serve the whole CPU, whoever happened to raise them. */
static inline const struct sr_thread *sr_work_sender(const struct sr_kernel_work *work)
{
    return work->work_class == SR_WORK_SOFTIRQ && work->number == SR_SOFTIRQ_NET_RX ? work->queuer
                                                                                    : NULL;
}

static inline const struct sr_thread *sr_wake_sender(const struct sr_wake *wake)
{
    return sr_work_sender(&wake->source);
}

/* What a sleep waited on. The fields are as in struct sr_waited. */
struct sr_object {
    uint32_t id; /* Equal ids are one object. */
    enum sr_object_kind kind;
    uint32_t flags;
    uint32_t name, device, port;
    bool is_ready; /* The wait was for any of several things, and this one ended it. */
    /* Who had it when the sleep began, or NULL: the owner of a futex, the thread being joined, or
     * the leader of the process that held the lock, had the other end or was the child. */
    const struct sr_thread *holder;
    struct sr_tenure *tenure; /* The replay's own. */
};

static inline bool sr_object_is_lock(enum sr_object_kind kind)
{
    return kind >= SR_OBJECT_FUTEX && kind <= SR_OBJECT_OFD_LOCK;
}

/* A futex with an owner, whatever the stacks show. The object may be NULL. */
static inline bool sr_object_is_mutex(const struct sr_object *object)
{
    return object && object->kind == SR_OBJECT_FUTEX && object->holder;
}

/* When the holder was first seen to have let go of the lock; INT64_MAX if it has not been. Not for
 * a copy of an object. */
int64_t sr_object_released_ns(const struct sr_object *object);

enum sr_interval_flags {
    SR_INTERVAL_IOWAIT = 1 << 0,
    SR_INTERVAL_INFERRED = 1 << 1,  /* Throttling that was seen on the cgroup, not the thread. */
    SR_INTERVAL_PREEMPTED = 1 << 2, /* Part of a wait that began by an involuntary switch. */
    SR_INTERVAL_CUT_START = 1 << 3, /* Found in this state, or it began before the pass. */
    SR_INTERVAL_CUT_END = 1 << 4,   /* Ended by a gap, an anomaly or the end of the pass. */
    SR_INTERVAL_LOST = 1 << 5,      /* Unknown because of a gap. */
    SR_INTERVAL_ANOMALY = 1 << 6,   /* Unknown because events contradict each other. */
    SR_INTERVAL_FOUND = 1 << 7,     /* It began at some unknown time, no later than since_ns. */
    SR_INTERVAL_DEPLETED = 1 << 8,  /* Throttled by a deadline task's runtime, not by a cgroup. */
};

enum sr_stack_source {
    SR_STACKS_TAKEN,
    SR_STACKS_PRESUMED,  /* They are the last that were found at that place. */
    SR_STACKS_UNSAMPLED, /* Of a preemption, and `shed`: see sr_interval_for_totals. */
};

/* A wait for a CPU comes in parts: one for each CPU where it was queued, and for throttling.
 * A sleep is empty if an early waking ended it. A new thread sleeps until its first waking. */
struct sr_interval {
    const struct sr_thread *thread;
    int64_t start_ns, end_ns; /* Within the pass. */
    int64_t since_ns;         /* The true start if that is before the pass; else start_ns. */
    enum sr_state state;
    enum sr_task_state task_state; /* Sleeping and blocked: the kernel's letter. */
    uint32_t cpu;                  /* Where it ran, was queued or last was; or SR_NO_CPU. */
    uint32_t flags;
    uint32_t kernel_stack, user_stack; /* Where it left the CPU; 0 while running or unknown. */
    enum sr_stack_source stack_source;
    /* Sleeping, blocked, unknown: what ended it. Runnable, throttled: what began the wait.
     * NULL if there was none. */
    const struct sr_wake *wake;
    /* Throttled: the cgroup whose quota held it, or else its own. May be NULL. */
    const struct sr_replay_cgroup *cgroup;
    const struct sr_object *object; /* Sleeping and blocked: what it waited on, or NULL. */
};

/* For totals by stack, where a preemption that was not sampled counts under the thread's last that
 * was. That is right on the whole, and says nothing of this one. */
struct sr_interval sr_interval_for_totals(const struct sr_interval *interval);

/* A whole wait for a CPU, reported after its parts. One that a gap hides is not reported. */
struct sr_delay {
    const struct sr_thread *thread;
    int64_t start_ns, end_ns;   /* The start may precede the pass. */
    int64_t delay_ns;           /* The length, less throttled time. */
    uint32_t cpu;               /* Where it ended. */
    bool finished;              /* False if the pass ended first. */
    bool found;                 /* It was found waiting, so it began at some earlier time. */
    const struct sr_wake *wake; /* NULL after an involuntary switch, or if found. */
};

/* From when its timer was due until it ran; -1 if that is not known. */
static inline int64_t sr_lateness_ns(const struct sr_delay *delay)
{
    return delay->finished && delay->wake && delay->wake->due.time_ns
               ? delay->end_ns - delay->wake->due.time_ns
               : -1;
}

enum sr_cpu_use {
    SR_USE_BUSY,
    SR_USE_IDLE,
    SR_USE_UNKNOWN,
    SR_USE_OFFLINE,
    SR_USES
};

struct sr_cpu_interval {
    const struct sr_cpu *cpu;
    int64_t start_ns, end_ns;
    enum sr_cpu_use use;
    const struct sr_thread *thread; /* NULL unless busy. */
};

/* A switch, reported after the intervals and the delay that it ends. */
struct sr_handover {
    const struct sr_event *event;
    const struct sr_cpu *cpu;
    const struct sr_thread *prev, *next; /* NULL for the idle task. */
    bool voluntary;
};

/* Only runs whose start and end were both seen, with no gap between, are reported. */
struct sr_work_run {
    struct sr_kernel_work work;
    int64_t end_ns;
    int64_t self_ns;                /* Less nested interrupts and, for an item, time off CPU. */
    const struct sr_thread *thread; /* The worker, or the one interrupted; NULL if idle. */
};

/* Runs of a softirq that were only counted. They have no runs or slices of their own. */
struct sr_skipped_runs {
    struct sr_kernel_work work; /* Its start is the time of the count. */
    const struct sr_cpu *cpu;
    const struct sr_thread *thread; /* What that CPU was running then; NULL if idle. */
    uint32_t count;
    int64_t self_ns; /* Of them all: an estimate. */
};

/* A stretch in which this was the innermost interrupt or softirq, so slices never overlap. */
struct sr_interrupt_slice {
    const struct sr_kernel_work *work;
    const struct sr_cpu *cpu;
    const struct sr_thread *thread; /* The one interrupted; NULL if idle or not known. */
    int64_t start_ns, end_ns;       /* Within the pass. */
    bool hard;
};

/* From a contended lock's first begin to its end. Likewise reported only if whole. */
struct sr_lock_wait {
    const struct sr_thread *thread; /* What the CPU was running; NULL if idle. */
    const struct sr_thread *owner;  /* NULL if not known. */
    int64_t start_ns, end_ns;       /* The start may precede the pass. */
    uint32_t cpu;
    enum sr_context context;
    uint32_t lock, name, flags; /* As in struct sr_lock. See sr_lock_type_name. */
    uint32_t kernel_stack, user_stack;
    bool finished;       /* False if the pass ended first. */
    bool owner_inferred; /* From who woke the waiter: the kernel does not show readers. */
};

/* Spinning inside an interrupt is part of that interrupt's time. */
static inline bool sr_lock_wait_is_threads(const struct sr_lock_wait *wait)
{
    return wait->thread &&
           (wait->context == SR_CONTEXT_TASK || wait->context == SR_CONTEXT_UNKNOWN);
}

enum sr_anomaly_kind {
    SR_ANOMALY_WRONG_PREV,   /* A CPU switched from a thread that it was not running. */
    SR_ANOMALY_RUNS_TWICE,   /* A thread was switched in while running elsewhere. */
    SR_ANOMALY_LATE_WAKING,  /* A switch-in was stamped before the waking that caused it. */
    SR_ANOMALY_MISSING_EXIT, /* A tid was reused while its thread lived. */
    SR_ANOMALY_KINDS
};

struct sr_anomaly {
    enum sr_anomaly_kind kind;
    int64_t time_ns;
    uint32_t cpu, tid;
};

/* Every callback is optional, and returns false only if memory ran out, which fails the run.
 * None is called for what ended in the checkpoint. */
struct sr_observer {
    void *context;
    size_t thread_data_bytes, cpu_data_bytes;
    /* Lets memory follow the threads that live. One that has exited is then freed, with its data,
     * between two events, once neither the replay nor a sr_thread_hold needs it. */
    bool releases_threads;
    bool (*interval)(void *context, const struct sr_interval *interval);
    bool (*delay)(void *context, const struct sr_delay *delay);
    bool (*cpu_interval)(void *context, const struct sr_cpu_interval *interval);
    bool (*handover)(void *context, const struct sr_handover *handover);
    /* A move between two different CPUs. */
    bool (*migration)(void *context, const struct sr_thread *thread, const struct sr_event *event);
    bool (*work)(void *context, const struct sr_work_run *run);
    bool (*interrupt)(void *context, const struct sr_interrupt_slice *slice);
    bool (*skipped)(void *context, const struct sr_skipped_runs *runs);
    bool (*lock)(void *context, const struct sr_lock_wait *wait);
    /* The thread is NULL if the CPU was idle. */
    bool (*sample)(void *context, const struct sr_thread *thread, const struct sr_event *event);
    bool (*loss)(void *context, const struct sr_event *event);
    /* `increase` is what the counter has gained since its last event, or since 0. */
    bool (*counter)(void *context, const struct sr_event *event, uint64_t increase);
    bool (*anomaly)(void *context, const struct sr_anomaly *anomaly);
    /* Each event of the pass, in the reader's order, after it has been applied; but a switch that
     * may depend on another CPU's event of the same instant is applied after that one. */
    bool (*event)(void *context, const struct sr_event *event);
    /* The last word of a thread: its fields are final, and no other callback will name it. It comes
     * exactly once for each, even if the run fails: just before the thread is released, or else at
     * the end of the run, in the order of indexes. Those are not freed until the replay is. It may
     * drop threads, but not hold any. */
    bool (*gone)(void *context, const struct sr_thread *thread);
};

/* Keeps a thread from being released, with its leader and its parent, until each hold is dropped.
 * Both accept NULL. Nothing need be dropped before the replay is freed. */
void sr_thread_hold(const struct sr_thread *thread);
void sr_thread_drop(const struct sr_thread *thread);

/* Assigns to a pointer that holds its thread. */
static inline void sr_thread_assign(const struct sr_thread **holder, const struct sr_thread *thread)
{
    if (*holder == thread)
        return;
    sr_thread_hold(thread);
    sr_thread_drop(*holder);
    *holder = thread;
}

/* Half-open. */
struct sr_window {
    int64_t from_ns, to_ns;
};

#define SR_WHOLE_TRACE ((struct sr_window){0, INT64_MAX})

static inline int64_t sr_window_ns(struct sr_window window)
{
    return window.to_ns - window.from_ns;
}

/* How much of an interval lies in the window. */
static inline int64_t sr_window_overlap(struct sr_window window, int64_t start_ns, int64_t end_ns)
{
    int64_t from_ns = SR_MAX(start_ns, window.from_ns), to_ns = SR_MIN(end_ns, window.to_ns);

    return to_ns > from_ns ? to_ns - from_ns : 0;
}

static inline bool sr_window_holds(struct sr_window window, int64_t time_ns)
{
    return time_ns >= window.from_ns && time_ns < window.to_ns;
}

struct sr_replay_totals {
    int64_t start_ns, end_ns; /* Of the pass. The end is set when it is reached. */
    uint64_t events, events_by_type[SR_EVENT_TYPES];
    uint64_t lost, lost_by_cause[SR_LOSS_CAUSES]; /* Events; a gap may not know its count. */
    uint64_t gaps;
    uint32_t sampled; /* The flags of all `sampled` events. */
    uint32_t threads; /* So far: one more than the highest index. */
    uint64_t anomalies, anomalies_by_kind[SR_ANOMALY_KINDS];
};

struct sr_replay;

/* NULL if memory ran out. The observer is copied; the reader must outlive the replay. */
struct sr_replay *sr_replay_new(struct sr_reader *reader, const struct sr_observer *observer);
void sr_replay_free(struct sr_replay *replay);

/* Makes the replay's one pass: from the last checkpoint at or before span.from_ns, to span.to_ns
 * or the trace's end, where all that is open is cut and reported. Nothing is clipped to the span.
 * Later events can change what a wait was, so end the span some time after the stretch of
 * interest. Passes that start at the same checkpoint give threads the same indexes. */
SR_MUST_CHECK bool sr_replay_run(struct sr_replay *replay, struct sr_window span,
                                 struct sr_error *err);
/* For callbacks: ends the pass after the current event, as if the span ended there. */
void sr_replay_stop(struct sr_replay *replay);

/* The rest may be called during the run and after it. */
struct sr_reader *sr_replay_reader(const struct sr_replay *replay);
const struct sr_replay_totals *sr_replay_totals(const struct sr_replay *replay);

/* The threads that have not been released, in the order of their indexes. */
size_t sr_replay_thread_count(const struct sr_replay *replay);
const struct sr_thread *sr_replay_thread_at(const struct sr_replay *replay, size_t position);
/* NULL if it has been released. */
const struct sr_thread *sr_replay_thread_of_index(const struct sr_replay *replay, uint32_t index);
/* The latest thread to hold that tid, if it lives or has lately exited; or NULL. */
const struct sr_thread *sr_replay_find_thread(const struct sr_replay *replay, uint32_t tid);
/* The interval that a thread is in now, as far as it is known: it has no end yet. */
const struct sr_interval *sr_thread_open_interval(const struct sr_thread *thread);
/* Who has an interval's object now, as far as any waiter has seen; or NULL. */
const struct sr_thread *sr_replay_holder_now(const struct sr_replay *replay,
                                             const struct sr_object *object);
/* For a run or a wait that began then and has just ended, or goes on. If the priority changed
 * meanwhile, a run has the higher one and a wait the lower. The thread may be NULL. */
struct sr_rank sr_rank_of_run(const struct sr_thread *thread, int64_t start_ns);
struct sr_rank sr_rank_of_wait(const struct sr_thread *thread, int64_t start_ns);
/* The name of the last sched_ext scheduler that was seen, or 0. */
uint32_t sr_replay_scheduler(const struct sr_replay *replay);

size_t sr_replay_cpu_count(const struct sr_replay *replay);
const struct sr_cpu *sr_replay_cpu_at(const struct sr_replay *replay, size_t index);
const struct sr_cpu *sr_replay_find_cpu(const struct sr_replay *replay, uint32_t id);
/* What that CPU is running now; NULL if it is idle or that is not known. */
const struct sr_thread *sr_replay_running(const struct sr_replay *replay, uint32_t cpu_id);
bool sr_replay_is_idle(const struct sr_replay *replay, const struct sr_cpu *cpu);
/* Its present use, which has no end yet. */
const struct sr_cpu_interval *sr_cpu_open_interval(const struct sr_cpu *cpu);
/* What keeps real-time threads off it in that use, or in the one being reported; or NULL. */
const struct sr_reserved *sr_cpu_reserved(const struct sr_cpu *cpu);

size_t sr_replay_cgroup_count(const struct sr_replay *replay);
const struct sr_replay_cgroup *sr_replay_cgroup_at(const struct sr_replay *replay, size_t index);

/* A counter's latest value; `of_cpu` is SR_NO_CPU for those of no CPU. False if never seen. */
bool sr_replay_counter(const struct sr_replay *replay, enum sr_counter_kind kind, uint32_t of_cpu,
                       uint64_t *value);

/* None of these returns NULL. A thread with no known name is called "". */
const char *sr_replay_thread_name(const struct sr_replay *replay, const struct sr_thread *thread);
const char *sr_replay_work_name(const struct sr_replay *replay, const struct sr_kernel_work *work);
const char *sr_lock_type_name(uint32_t flags); /* "mutex", "rwsem:R"... */

/* Indexed by their enums; each ends with NULL. */
extern const char *const sr_state_names[];
extern const char *const sr_cpu_use_names[];
extern const char *const sr_work_class_names[];
extern const char *const sr_anomaly_names[];

#endif
