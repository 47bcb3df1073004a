/* Events in memory: raw facts, which only report/replay interprets. spec/format.md, "Events",
 * defines each. A field called name, cgroup, path or affinity is a string id, and one called
 * *_stack a stack id, in the trace's dictionary; id 0 is "none". Tid 0 is the CPU's idle task.
 * Hooks include this header too. Its numbers are the file's: never reuse one. */
#ifndef SR_FORMAT_EVENT_H
#define SR_FORMAT_EVENT_H

#include "format/event_table.h"
#include "format/triggers.h"

#ifndef __bpf__
#include <stdint.h>
#endif

#define SR_NO_CPU 0xffffffffU
#define SR_NO_TID 0xffffffffU

/* Interrupts that have a vector and no handler, such as ticks and IPIs, count from here. */
#define SR_IRQ_VECTOR_BASE 0x100000U

/* clang-format off */
/* Not every number below SR_EVENT_TYPES is a type: see sr_is_event_type. */
enum sr_event_type {
#define SR_EVENT_CONSTANT(constant, number, ...) SR_EVENT_##constant = (number),
    SR_EVENTS(SR_EVENT_CONSTANT)
    SR_EVENT_TYPES
};

enum sr_class_bit {
#define SR_CLASS_BIT_CONSTANT(constant, ...) SR_CLASS_BIT_##constant,
    SR_CLASSES(SR_CLASS_BIT_CONSTANT)
    SR_CLASS_BITS
};

#define SR_CLASS_IF_DEFAULT(constant, name, when) | (SR_CLASS_IS_##when == 1) << SR_CLASS_BIT_##constant
#define SR_CLASS_IF_OPTION(constant, name, when) | (SR_CLASS_IS_##when == 2) << SR_CLASS_BIT_##constant
#define SR_CLASS_IS_NAMED 0
#define SR_CLASS_IS_DEFAULT 1
#define SR_CLASS_IS_OPTION 2

enum sr_class {
    SR_CLASS_NONE = 0,
#define SR_CLASS_CONSTANT(constant, ...) SR_CLASS_##constant = 1 << SR_CLASS_BIT_##constant,
    SR_CLASSES(SR_CLASS_CONSTANT)
    SR_CLASS_ALL = (1 << SR_CLASS_BITS) - 1,
    SR_DEFAULT_CLASSES = 0 SR_CLASSES(SR_CLASS_IF_DEFAULT),
    SR_OPTION_CLASSES = 0 SR_CLASSES(SR_CLASS_IF_OPTION),
};
/* clang-format on */

/* The kernel's task state, freed of its version's bit layout. */
enum sr_task_state {
    SR_TASK_RUNNABLE, /* R */
    SR_TASK_SLEEPING, /* S */
    SR_TASK_BLOCKED,  /* D */
    SR_TASK_STOPPED,  /* T */
    SR_TASK_TRACED,   /* t */
    SR_TASK_DEAD,     /* X: the final switch-out */
    SR_TASK_ZOMBIE,   /* Z: the final switch-out too, unless preempted */
    SR_TASK_PARKED,   /* P */
    SR_TASK_IDLE,     /* I */
    SR_TASK_FROZEN,   /* F */
};

enum sr_context {
    SR_CONTEXT_TASK,
    SR_CONTEXT_SOFTIRQ,
    SR_CONTEXT_HARDIRQ,
    SR_CONTEXT_NMI,
    SR_CONTEXT_UNKNOWN, /* Imported text without a flags column. */
    SR_CONTEXTS
};

enum sr_switch_flags {
    SR_SWITCH_PREEMPT = 1 << 0,
    SR_SWITCH_IOWAIT = 1 << 1,
    SR_SWITCH_THROTTLED = 1 << 2, /* The outgoing thread is held by a CPU quota. */
    /* A quota held the incoming thread's queue at some time since it last left a CPU. */
    SR_SWITCH_NEXT_THROTTLED = 1 << 3,
    SR_SWITCH_UNSEEN = 1 << 4, /* Imported: what the outgoing thread did next cannot be told. */
    SR_SWITCH_OBJECT = 1 << 5, /* The sleep is on the object of the thread's latest `wait`. */
};

enum sr_stack_flags {
    SR_STACKS_ARE_PRESUMED = 1 << 0, /* They are those last found at this place. */
    /* A preemption at no fixed place. They are taken at a sample of those, and else are `shed`. */
    SR_STACKS_ARE_SAMPLED = 1 << 1,
};

struct sr_switch {
    uint32_t prev_tid, next_tid; /* In a checkpoint, one of them is SR_NO_TID. */
    uint32_t state, flags;
    uint32_t kernel_stack, user_stack; /* Of the outgoing thread. */
    uint32_t stack_flags;
};

enum sr_waking_flags {
    SR_WAKING_TIMER = 1 << 0,     /* A timer was expiring. */
    SR_WAKING_THROTTLED = 1 << 1, /* The woken thread's cgroup is out of quota. */
    SR_WAKING_UNSEEN = 1 << 2,    /* Imported: the thread may then have run out of sight. */
    SR_WAKING_RELEASED = 1 << 3,  /* The waker let go of the lock, or woke the futex, slept on. */
    SR_WAKING_READY = 1 << 4,     /* By the object of the woken thread's latest `ready`. */
    SR_WAKING_PRESUMED = 1 << 5,  /* Its stacks are. Nothing was asked about `ready`. */
    SR_WAKING_NET_RX = 1 << 6,    /* Inside a run of that softirq which is not recorded. */
    SR_WAKING_SENT = 1 << 7,      /* And only the running thread had raised it. */
};

struct sr_waking {
    uint32_t tid;
    uint32_t waker_tid; /* What the CPU was running: a bystander unless the context is a task. */
    uint32_t context, flags;
    uint32_t target_cpu;               /* Where the thread last was; a migration may follow. */
    uint32_t kernel_stack, user_stack; /* Of the waker. */
    uint32_t object;                   /* With SR_WAKING_RELEASED: that lock, if it had a holder. */
};

struct sr_wakeup {
    uint32_t tid, target_cpu;
};

struct sr_migrate {
    uint32_t tid, from_cpu, to_cpu;
};

enum sr_thread_flags {
    SR_THREAD_KERNEL = 1 << 0,
    SR_THREAD_RECORDER = 1 << 1, /* One of rec's own. */
};

/* A fork is a new thread, even if its tid was seen before. A `thread` event describes one that
 * exists, and may repeat. */
struct sr_thread_facts {
    uint32_t tid, tgid, parent_tid; /* The last two are SR_NO_TID if not known. */
    uint32_t name, flags;
};

struct sr_exec {
    uint32_t tid, old_tid;
};

struct sr_exit {
    uint32_t tid;
};

struct sr_rename {
    uint32_t tid, name;
};

/* A thread's name in its runtime, for as long as the kernel's is `comm`. */
struct sr_whole_name {
    uint32_t tid, name, comm;
};

/* A runtime whose frames could not be read, such as "HotSpot 8", and why not. */
struct sr_unread_runtime {
    uint32_t name, cause;
};

struct sr_attributes {
    uint32_t tid;
    int32_t priority;  /* The kernel's: -1 deadline, 0 to 99 real time, 120 + nice. */
    uint32_t policy;   /* SCHED_OTHER 0, FIFO 1, RR 2, BATCH 3, IDLE 5, DEADLINE 6, EXT 7. */
    uint32_t affinity; /* A CPU list such as "0-3,8". */
    uint32_t cgroup;   /* The path in the hierarchy that has the cpu controller. */
    uint32_t boost;    /* How far below its own the priority's number is, through a lock. */
    uint32_t cpuset;   /* The CPU list of its cpuset, unless that is the root. */
};

enum sr_snapshot_flags {
    SR_SNAPSHOT_ON_CPU = 1 << 0,
    SR_SNAPSHOT_IOWAIT = 1 << 1,
    SR_SNAPSHOT_THROTTLED = 1 << 2,
};

/* A thread's state as found, not as changed: it counts only while the state is unknown.
 * Tid 0, on CPU, says that task_cpu is idle. SR_TASK_DEAD says that the thread is gone. */
struct sr_snapshot {
    uint32_t tid, state, flags, task_cpu;
    uint32_t kernel_stack, user_stack;
};

/* Stacks, read afterwards, of the wait that the thread is in at this time. */
struct sr_late_stack {
    uint32_t tid;
    uint32_t kernel_stack, user_stack;
};

struct sr_sample {
    uint32_t tid, context;
    uint32_t kernel_stack, user_stack;
    uint32_t weight; /* How many samples it stands for, if more than itself. */
};

static inline uint32_t sr_sample_weight(const struct sr_sample *sample)
{
    return sample->weight ? sample->weight : 1;
}

struct sr_irq {
    uint32_t irq, name;
};

#define SR_SOFTIRQ_NET_RX 3

enum sr_softirq_flags {
    SR_SOFTIRQ_FOUND = 1 << 0, /* The run had begun, unrecorded, up to two ticks before. */
};

struct sr_softirq {
    uint32_t vector;
    union {               /* The encoder reads only two words of an interrupt. */
        uint32_t context; /* Of a raise. */
        uint32_t flags;   /* Of an entry. */
    };
};

/* Runs of a softirq that were not recorded, since the last such event. Their time is an estimate.
 */
struct sr_skipped {
    uint64_t duration_ns;
    uint32_t vector, count;
};

enum sr_sampled_flags {
    SR_SAMPLED_SOFTIRQS = 1 << 0,
    SR_SAMPLED_PREEMPTIONS = 1 << 1, /* Their stacks. */
    SR_SAMPLED_SHORT_WAITS = 1 << 2, /* Their stacks, their wakers', and what was ready. */
    SR_SAMPLED_SHORT_RUNS = 1 << 3,  /* Their samples. */
    SR_SAMPLED_ALL = (1 << 4) - 1,
};

/* From this event's time on, its CPU kept only a sample of some detail. */
struct sr_sampled {
    uint64_t duration_ns;
    uint32_t flags;
};

struct sr_work {
    uint32_t tid;  /* What the CPU was running: the one that queued it, or the worker. */
    uint32_t work; /* A small id in place of the item's address. */
    uint32_t name, context;
};

/* The kernel's own bits. */
enum sr_lock_flags {
    SR_LOCK_SPIN = 1 << 0,
    SR_LOCK_READ = 1 << 1,
    SR_LOCK_WRITE = 1 << 2,
    SR_LOCK_RT = 1 << 3,
    SR_LOCK_PERCPU = 1 << 4,
    SR_LOCK_MUTEX = 1 << 5,
};

struct sr_lock {
    uint32_t tid;
    uint32_t lock; /* A small id in place of the lock's address. */
    uint32_t context, flags;
    uint32_t owner_tid; /* SR_NO_TID if the kernel does not show it. */
    uint32_t name;      /* Of a well-known lock. */
    uint32_t kernel_stack, user_stack;
};

enum sr_loss_cause {
    SR_LOSS_RING_FULL,
    SR_LOSS_RECURSION, /* The kernel skipped a program that was already active. */
    SR_LOSS_MAP_FULL,
    SR_LOSS_LATE,      /* Arrived behind the watermark. */
    SR_LOSS_OWNERSHIP, /* Found in another CPU's ring. */
    SR_LOSS_DAMAGE,    /* The file's bytes were unreadable. */
    SR_LOSS_SHED,      /* Given up under pressure, to keep scheduling events. */
    SR_LOSS_SLOW_OUTPUT,
    SR_LOSS_UNKNOWN,    /* From a newer writer. */
    SR_LOSS_NAME_LIMIT, /* Names that the recorder had no room for. It has no classes. */
    SR_LOSS_CAUSES
};

/* The event's time is the gap's start, and its CPU the one that lost; SR_NO_CPU means any.
 * A long gap may come as several events, and gaps may overlap. */
struct sr_lost {
    uint64_t duration_ns;
    uint64_t count; /* 0 if not known. */
    uint32_t classes, cause;
};

enum sr_cpu_state {
    SR_CPU_ONLINE,
    SR_CPU_OFFLINE,
    SR_CPU_UNRECORDED, /* Left out by `rec -C`. */
};

enum sr_cpu_flags {
    SR_CPU_ISOLATED = 1 << 0, /* Left out of load balancing. */
    SR_CPU_TICKLESS = 1 << 1, /* nohz_full. */
};

struct sr_processor {
    uint32_t id, state;
    int32_t core, package, node; /* -1 if not known. */
    uint32_t cache;              /* 1 more than the first CPU that shares its last cache; or 0. */
    uint32_t flags;
};

struct sr_cgroup {
    uint64_t quota_ns, period_ns; /* The quota is 0 if there is none. */
    uint32_t path;
    uint32_t weight,
        shares; /* Version 2 has the first and version 1 the second; 0 is the default. */
};

/* A cgroup's quota was renewed while it had throttled queues. */
struct sr_refill {
    uint32_t cgroup;
};

/* Totals since the recording began, but for the peak. The latest for each (kind, of_cpu) holds. */
enum sr_counter_kind {
    SR_COUNTER_RECORDER_CPU_NS,
    SR_COUNTER_RECORDER_MAX_RSS_BYTES,
    SR_COUNTER_HOOK_NS,
    SR_COUNTER_STEAL_NS,  /* Per CPU. */
    SR_COUNTER_ATTEMPTED, /* Per CPU: events that hooks tried to store in that CPU's stream. */
    SR_COUNTER_STACKS_VERIFIED,
    SR_COUNTER_STACKS_MISMATCHED,
    SR_COUNTER_STACK_HITS,
    SR_COUNTER_STACK_MISSES,
    SR_COUNTER_SKIPPED_LINES, /* Of imported text. */
    SR_COUNTER_PROBE_HITS,
    SR_COUNTER_PROBE_NS, /* The part of SR_COUNTER_HOOK_NS that is those hits' traps. */
    SR_COUNTER_COST_PPM, /* No total: hooks and threads, as a share of the CPU that pays most. */
    SR_COUNTER_KINDS
};

struct sr_counter {
    uint64_t value;
    uint32_t kind, of_cpu;
};

struct sr_trigger {
    uint64_t threshold_ns, waited_ns; /* The wait began waited_ns before this event. */
    uint32_t kind, tid;
};

enum sr_object_kind {
    SR_OBJECT_OTHER,
    SR_OBJECT_FUTEX,
    SR_OBJECT_FLOCK,
    SR_OBJECT_POSIX_LOCK,
    SR_OBJECT_OFD_LOCK,
    SR_OBJECT_THREAD, /* Its end, as in pthread_join. */
    SR_OBJECT_CHILD,
    SR_OBJECT_PIPE,
    SR_OBJECT_UNIX,
    SR_OBJECT_EVENTFD,
    SR_OBJECT_TCP,
    SR_OBJECT_UDP,
    SR_OBJECT_TIMER,
    SR_OBJECT_FILE,
};

enum sr_object_flags {
    SR_OBJECT_READ = 1 << 0, /* For a lock: shared. */
    SR_OBJECT_WRITE = 1 << 1,
    SR_OBJECT_SYNC = 1 << 2,
    SR_OBJECT_PAGE = 1 << 3, /* A fault on a page of the file. */
    SR_OBJECT_CONNECT = 1 << 4,
    SR_OBJECT_ACCEPT = 1 << 5, /* The socket is a listening one. */
    SR_OBJECT_OPENED = 1 << 6, /* This end began the connection. */
    SR_OBJECT_ACCEPTED = 1 << 7,
    SR_OBJECT_SENT_LAST = 1 << 8, /* Nothing has come since this end last sent. */
    SR_OBJECT_LOOPBACK = 1 << 9,  /* The peer is on this host, whether or not it was found. */
    SR_OBJECT_FOUND = 1 << 10,    /* The thread was found asleep on it. */
    SR_OBJECT_SHARED = 1 << 11,   /* Several processes have the other end: this is the oldest. */
    SR_OBJECT_LISTENER = 1 << 12, /* The holder has the peer's port, if not this connection. */
    SR_OBJECT_HOLDER_FLAGS = SR_OBJECT_SHARED | SR_OBJECT_LISTENER,
};

/* `wait`: what the thread's sleeps are on. `ready`: what ends its waits for any of several things.
 * `object`: a holder or a name that rec found afterwards. */
struct sr_waited {
    uint32_t tid;
    uint32_t object; /* A serial number. */
    uint32_t kind, flags;
    uint32_t holder_tid; /* A futex's owner or a joined thread; else a process. Or SR_NO_TID. */
    uint32_t name;       /* A path, a variable, or the address and port that this host called. */
    uint32_t device;
    uint32_t port; /* This end's. */
};

enum sr_block_op {
    SR_BLOCK_READ,
    SR_BLOCK_WRITE,
    SR_BLOCK_FLUSH,
    SR_BLOCK_OTHER,
};

enum sr_block_flags {
    SR_BLOCK_WRITEBACK = 1 << 0, /* The tid is of the process that last dirtied the file. */
    SR_BLOCK_FAILED = 1 << 1,
};

/* A request has completed. */
struct sr_block {
    uint32_t tid; /* Who made it, or SR_NO_TID. */
    uint32_t device, cgroup;
    uint32_t op, flags, bytes;
    uint32_t queue_us, device_us;
};

/* The thread is going to sleep for I/O, and this limit of its cgroup is holding some back. */
struct sr_io_limit {
    uint64_t bytes_per_s; /* Either rate is 0 if it has no limit. */
    uint32_t ops_per_s;
    uint32_t tid, device, cgroup, op;
};

enum sr_reclaim_kind {
    SR_RECLAIM_HOST,
    SR_RECLAIM_LIMIT, /* memory.max, or a limit of version 1. */
    SR_RECLAIM_HIGH,
    SR_RECLAIM_COMPACTION,
};

/* The thread has finished making room for memory that it needed. */
struct sr_reclaim {
    uint64_t duration_ns, limit_bytes;
    uint32_t tid, kind, cgroup;
    uint32_t bytes; /* Freed. */
};

/* The host's memory, and what became of it since the last counters. */
struct sr_paging {
    uint64_t total_bytes, available_bytes;
    uint64_t evicted_bytes; /* For the host's sake, and not for a cgroup's limit. */
    uint64_t reread_bytes;  /* After an eviction for either. */
};

/* The hypervisor has kept this CPU waiting, since the last tick or switch. */
struct sr_steal {
    uint64_t duration_ns;
};

enum sr_timer_flags {
    SR_TIMER_SOFT = 1 << 0, /* It expired in a softirq. */
    SR_TIMER_OWN = 1 << 1,  /* The thread set it as it went to sleep. */
};

/* A high-resolution timer is about to wake that thread: the CPU's next waking. */
struct sr_timer {
    uint64_t overdue_ns; /* It was asked to expire that long before this event. */
    uint64_t slack_ns;
    uint32_t tid, flags;
    uint32_t idle_state; /* The name of the one that the CPU is leaving. */
};

enum sr_depleted_flags {
    SR_DEPLETED_YIELDED = 1 << 0,
};

/* A deadline task that has just left its CPU, or been woken, has no runtime for duration_ns. */
struct sr_depleted {
    uint64_t duration_ns, runtime_ns, period_ns;
    uint32_t tid, flags;
};

enum sr_reserved_kind {
    SR_RESERVED_BY_THROTTLING, /* Real-time threads have used their runtime_ns. */
    SR_RESERVED_BY_SERVER,     /* The fair server has runtime_ns in each period_ns. */
};

/* Until its next switch, the CPU is kept from real-time threads. */
struct sr_reserved {
    uint64_t runtime_ns, period_ns; /* 0 if not known. */
    uint32_t kind;
};

struct sr_scheduler {
    uint32_t name; /* Of the sched_ext scheduler; 0 once there is none. */
};

/* An interrupt is sent to isolated or tickless CPUs. */
struct sr_ipi {
    uint32_t tid, context; /* The sender: a bystander unless the context is a task. */
    uint32_t to_cpus;      /* A CPU list. */
    uint32_t name;         /* The function that they are to call, if any. */
};

enum sr_request_flags {
    SR_REQUEST_HAS_ID = 1 << 0,
};

enum sr_request_step {
    /* Of an end. */
    SR_REQUEST_DONE,
    SR_REQUEST_ABANDONED, /* It had ended unmarked: its owner is gone, or has begun another. */
    SR_REQUEST_CANCELLED, /* It was no request after all. */
    /* Of a move. */
    SR_REQUEST_LEAVES,
    SR_REQUEST_RESUMES,
};

struct sr_request_mark {
    uint32_t tid;
    uint32_t serial;                       /* No two open requests have the same. */
    uint32_t step;                         /* Of a move or an end. */
    uint32_t name, flags, id_low, id_high; /* Of a begin. */
};

#define SR_EVENT_WORDS 8

struct sr_event {
    int64_t time_ns; /* CLOCK_MONOTONIC of the recorded host. */
    uint32_t cpu;    /* The CPU that observed it, or SR_NO_CPU for what rec itself found. */
    uint32_t type;
    union {
        uint32_t words[SR_EVENT_WORDS];
        struct sr_switch switched;
        struct sr_waking waking;
        struct sr_wakeup wakeup;
        struct sr_migrate migrate;
        struct sr_thread_facts thread;
        struct sr_exec exec;
        struct sr_exit exit;
        struct sr_rename rename;
        struct sr_whole_name whole_name;
        struct sr_unread_runtime unread_runtime;
        struct sr_attributes attributes;
        struct sr_snapshot snapshot;
        struct sr_late_stack stack;
        struct sr_sample sample;
        struct sr_irq irq;
        struct sr_softirq softirq;
        struct sr_skipped skipped;
        struct sr_sampled sampled;
        struct sr_work work;
        struct sr_lock lock;
        struct sr_lost lost;
        struct sr_processor processor;
        struct sr_cgroup cgroup;
        struct sr_refill refill;
        struct sr_counter counter;
        struct sr_trigger trigger;
        struct sr_waited waited;
        struct sr_block block;
        struct sr_io_limit io_limit;
        struct sr_reclaim reclaim;
        struct sr_paging paging;
        struct sr_steal steal;
        struct sr_timer timer;
        struct sr_depleted depleted;
        struct sr_reserved reserved;
        struct sr_scheduler scheduler;
        struct sr_ipi ipi;
        struct sr_request_mark request;
    };
};

_Static_assert(sizeof(struct sr_event) == 48, "events are copied by the million");

#endif
