/* What the hooks and record/capture share: settings, each CPU's counters, and the records in the
 * rings. Records have no implicit padding, and hooks set every byte. */
#ifndef SR_BPF_RECORDS_H
#define SR_BPF_RECORDS_H

#include "bpf/account.h"
#include "bpf/globs.h"
#include "format/event.h"

#include "bpf/objects/layout.h"
#include "bpf/stacks_records.h"

#define SR_COMM_BYTES 16
#define SR_FULL_NAME_BYTES 64 /* Of a kernel thread, as far as /proc shows it. */
#define SR_IRQ_NAME_BYTES 128
#define SR_IRQ_SLOTS 32
#define SR_WORK_FUNCTIONS 8
#define SR_SNAPSHOT_FRAMES 127
#define SR_QUIET_CPU_WORDS 16
#define SR_CPU_CHANGES 32
#define SR_CAME_ONLINE 1ULL

/* One run of a hook in this many is timed, and looks at how full its ring is. A prime, so that
 * it does not fall in step with a workload's pattern. */
#define SR_CHECK_PERIOD 61

#define SR_DIRECT_READ_STAND_IN 0x5eeca57 /* See record/capture/direct_read.h. */

/* Fixed before loading, so the verifier removes the code of what is off. */
struct sr_settings {
    uint64_t trigger_ns[SR_TRIGGER_KINDS];           /* 0 for one that is off. */
    uint64_t work_functions[SR_WORK_FUNCTIONS];      /* With filter_work. */
    int64_t preempt_count_offset;                    /* x86: from the CPU's runqueue. */
    uint64_t quiet_cpus[SR_QUIET_CPU_WORDS];         /* Isolated or tickless. */
    int64_t softirq_counts_offset, in_net_rx_offset; /* Likewise; 0 if it is not known. */
    uint32_t hardirq_mask, nmi_mask;                 /* 0 if the count cannot be found. */
    uint32_t softirq_mask;                           /* With filter_work. */
    uint32_t fill_mark_bytes; /* Rec is woken at this, or at an eighth of a ring. */
    uint32_t word_type;       /* 0 if kernel memory can be read only through a helper. */
    uint32_t cpu_count, affinity_bytes;
    uint32_t bringup_step, teardown_step; /* Of CPU hotplug. */
    uint8_t stacks, switch_has_state, batches;
    uint8_t samples_softirqs, samples_preemptions; /* The rest of these are for the budget. */
    uint8_t presumes_wakings, presumes_sleeps, thins_samples;
    uint8_t tick_is_unseen; /* The class irq does not have it. */
    uint8_t getrq_has_queue, issue_has_queue, io_limits, steal;
    uint8_t filter_cpus, filter_work;
    uint8_t focus_threads, focus_cgroup, focus_in_unified;
    uint8_t lifecycle_only; /* Without the sched class, threads still need names. */
    char work_name[SR_IRQ_NAME_BYTES];
    uint32_t glob_count; /* Of --name. */
    struct sr_glob globs[SR_MAX_GLOBS];
    struct sr_object_settings objects;
};

enum sr_pressure {
    SR_PRESSURE_NONE,
    SR_PRESSURE_SHED_STACKS,
    SR_PRESSURE_SHED_MINOR, /* All but scheduling. */
};

struct sr_control {
    uint32_t enabled;
    uint32_t pressure;      /* From the output; each ring has its own too. */
    int64_t resting_offset; /* See record/host/pace.h. */
    uint32_t recorder_tgid; /* In the initial pid namespace. The snapshot sets it. */
    uint32_t recorder_pid_level;
    uint32_t presumes;        /* Some CPU does, or has lately. */
    uint32_t unhooks;         /* The hooks of softirqs have been taken off at some time. */
    uint64_t focus_cgroup_id; /* A cgroup that is made again has a new one. */
    uint64_t object_round;    /* With each new one, threads' objects are told again. */
};

/* The bits of enum sr_class, by number. NONE: no event was lost, but a name or a place in a map. */
enum sr_raw_class {
#define SR_RAW_CLASS_CONSTANT(constant, ...) SR_RAW_CLASS_##constant,
    SR_CLASSES(SR_RAW_CLASS_CONSTANT) SR_RAW_CLASS_NONE,
    SR_RAW_CLASSES
};

enum sr_raw_cause {
    SR_RAW_RING_FULL,
    SR_RAW_SHED,
    SR_RAW_MAP_FULL,
    SR_RAW_NAME_LIMIT,
    SR_RAW_CAUSES
};

struct sr_loss_counter {
    uint64_t count;
    uint64_t first_ns, last_ns; /* Of the losses beyond `reported`; the first may be too early. */
    uint64_t reported;          /* Written by rec. */
};

/* A wait that can trip a trigger has that trigger's kind. */
enum sr_wait_kind {
    SR_WAIT_NONE, /* On a CPU. */
    SR_WAIT_DELAY = SR_TRIGGER_DELAY,
    SR_WAIT_BLOCKED = SR_TRIGGER_BLOCKED,
    SR_WAIT_SLEEP = SR_TRIGGER_KINDS,
};

struct sr_wait {
    uint64_t since_ns;
    uint64_t kind;
    uint64_t due_ns; /* Of a delay that a timer began; or 0. */
};

/* A wait that was found too long. */
struct sr_raw_trigger {
    uint64_t time_ns;
    struct sr_wait wait;
    uint64_t tid;
};

struct sr_raw_head {
    uint64_t time_ns;
    uint32_t subject; /* A tid, unless the type says otherwise. */
    uint16_t cpu;     /* The writer. */
    uint8_t type;
    uint8_t flags;
};

#define SR_BATCH_RECORDS 32

/* Any record that is no longer than this. */
struct sr_short_record {
    struct sr_raw_head head;
    uint64_t body[2];
};

struct sr_raw_batch {
    struct sr_raw_head head; /* The subject is the number of records. */
    uint64_t first;          /* How many were batched before them. */
    struct sr_short_record records[SR_BATCH_RECORDS];
};

struct sr_open_batch {
    uint64_t count;  /* Of all records ever batched. */
    uint64_t events; /* Among them. They are not counted as attempted too. */
    uint64_t is_busy;
    struct sr_raw_batch raw;
};

#define SR_COUNTED_SOFTIRQS 10

/* In place of a vector, for the end of a run that was found with no hook on softirqs. */
#define SR_FOUND_SOFTIRQ 254
#define SR_FOUND_FRAMES 64

struct sr_softirq_sampler {
    uint32_t runs;   /* That hooks have seen. */
    uint32_t unseen; /* The kernel's count less that, as far as it has been told. */
    int16_t skipped; /* Seen, since the last that was recorded. */
    uint16_t to_skip;
    uint32_t timed_runs;
    uint64_t timed_ns;
    uint64_t mean_ns; /* What a run that is not timed counts for. Rec sets it. */
};

/* How much detail a CPU keeps. Rec sets it. */
struct sr_detail {
    uint32_t preemption_gap_ns; /* Between stacks at preemptions, on average; or 0. */
    uint16_t sampled_softirqs;  /* A bit for each vector. */
    uint16_t presumes;          /* The stacks of short waits. */
};

#define SR_LONG_WAIT_NS 1000000
#define SR_SLEEP_SLOTS 4096

enum sr_sleep_stacks {
    SR_SLEEP_HAS_STACKS,
    SR_SLEEP_IS_PRESUMED,
    SR_SLEEP_IS_OWED, /* It has ended, and was long. The time is now that of its waking. */
};

/* A thread's last sleep. Threads that share one are taken to have slept long. */
struct sr_last_sleep {
    uint64_t time_ns;
    uint32_t tid;
    uint32_t stacks;
};

#define SR_URGENT_TIMERS 4

/* One that lately woke a real-time thread, and is likely to be set again at the same address. */
struct sr_urgent_timer {
    uint64_t address;
    int64_t clock_offset_ns, due_ns;
    uint64_t period_ns;
};

/* Mapped by rec. Hooks write only their own CPU's, unless it says otherwise. */
struct sr_cpu_slot {
    /* Events attempted with interrupts off, and by hooks that can be interrupted. */
    uint64_t attempted, attempted_nestable;
    uint64_t runqueue;
    uint64_t running_task;
    uint32_t running_tid;
    uint32_t soft_timer_tid; /* One more than that of the task that is running a soft timer. */
    int32_t until_check;
    uint8_t in_hard_timer, irq_kept;
    uint8_t pressure;
    uint8_t recorded; /* Set by rec. */
    struct sr_detail detail;
    uint8_t task_has_raised; /* The latest softirq event here was a raise in task context. */
    uint8_t is_urgent;       /* A real-time thread is running here, or about to. */
    uint8_t softirq;         /* One more than the vector that is running. */
    uint8_t softirq_is_skipped;
    uint16_t rt_throttled;
    uint16_t is_hurried; /* A real-time thread is waiting for this hook to end. */

    uint64_t steal_ns; /* One more than the total that has been reported; 0 at first. */
    uint64_t switched_ns;
    uint64_t owed_ns; /* When the running thread's sleep ended, if that still needs stacks. */
    /* One more than the tid that alone has raised NET_RX: for its next run, and for this one. */
    uint32_t next_sender, sender;
    uint64_t hard_timer, soft_timer; /* The addresses of high-resolution ones that are expiring. */
    uint32_t idle_state;             /* One more than the index of the last that was entered. */
    /* Since rec last cleared them. */
    uint8_t has_skipped_softirq, has_skipped_preemption, has_presumed, has_run_urgent;
    uint8_t has_skipped_sample;
    uint32_t short_run_samples;
    struct sr_softirq_sampler softirqs[SR_COUNTED_SOFTIRQS];
    uint64_t timed_ns, checks;
    uint64_t woken_for; /* One more than the consumer's position when it was last woken. */
    uint64_t found_jiffies, counted_jiffies;
    uint64_t softirq_ns;    /* When a run began, if it is a sample; or was first met by a tick. */
    uint64_t softirq_total; /* The kernel's count of all runs, at that tick. */
    uint64_t preemptions_until_ns; /* Their stacks have used up the time until then. */

    /* Outside the ring, which may be full just when a trigger matters. Rec clears time_ns. */
    struct sr_raw_trigger trigger;
    /* Outside it too: the times of the last few changes of state, written by the CPU that directs
     * hotplug. The lowest bit is SR_CAME_ONLINE. */
    uint64_t change_count;
    uint64_t changes[SR_CPU_CHANGES];
    /* The thread that was last renamed here, and until when that has used up its allowance. */
    uint32_t renamed_tid, renamed_until_us;
    struct sr_urgent_timer urgent_timers[SR_URGENT_TIMERS];
    struct sr_open_batch open_batch;
    uint64_t irq_keys[SR_IRQ_SLOTS];
    struct sr_loss_counter losses[SR_RAW_CAUSES][SR_RAW_CLASSES];
} __attribute__((aligned(128))); /* CPUs must not share a cache line. */

/* A record's type is an sr_event_type, or one of these, which are not counted as attempted. */
enum sr_raw_type {
    SR_RAW_DESCRIPTION = 64, /* sr_raw_description */
    SR_RAW_DEATH,            /* sr_raw_head: a thread whose last switch is not recorded has gone */
    SR_RAW_BATCH,            /* sr_raw_batch */
    SR_RAW_CGROUP_PATH,      /* sr_raw_cgroup_path */
    SR_RAW_RELEASE,          /* sr_raw_release, in bpf/objects/records.h */
    SR_RAW_OWED_STACKS,      /* sr_raw_owed_stacks */
    SR_RAW_FOUND_SOFTIRQ,    /* sr_raw_found_softirq */
    SR_RAW_TYPES
};

_Static_assert((int)SR_EVENT_TYPES <= (int)SR_RAW_DESCRIPTION, "both are the types of records");

struct sr_raw_switch {
    struct sr_raw_head head;
    uint32_t next_tid;
    uint16_t task_cpu; /* The outgoing task's own record of its CPU. */
    uint8_t state;
    uint8_t stack_flags;
    struct sr_raw_stacks stacks;
};

/* Also a sample, with no waker, whose flags are its weight. */
struct sr_raw_waking {
    struct sr_raw_head head;
    uint32_t waker_tid;
    uint16_t target_cpu;
    uint8_t context;
    uint8_t padding;
    struct sr_raw_stacks stacks;
};

/* Of the sleep that the subject was in until `woken_ns`. */
struct sr_raw_owed_stacks {
    struct sr_raw_head head;
    uint64_t woken_ns;
    struct sr_raw_stacks stacks;
};

/* A wakeup: target_cpu. A migration: from_cpu, to_cpu. An exec: old_tid. */
struct sr_raw_pair {
    struct sr_raw_head head;
    uint32_t first, second;
};

/* The subject is the vector. */
struct sr_raw_skipped {
    struct sr_raw_head head;
    uint64_t count, duration_ns;
};

/* The flags say whether it is NET_RX, if the kernel shows that. Otherwise only its stack tells
 * which it is, and no stack leads out of a BPF filter. */
struct sr_raw_found_softirq {
    struct sr_raw_head head;
    uint64_t since_ns;
    uint64_t frames[SR_FOUND_FRAMES];
};

struct sr_raw_timer {
    struct sr_raw_head head;
    int64_t due_ns;
    uint32_t slack_ns, idle_state;
};

/* A deadline task's, or a CPU's. The flags are those of the event, or its kind. */
struct sr_raw_limit {
    struct sr_raw_head head;
    uint64_t until_ns, runtime_ns, period_ns;
};

/* The flags are the context. */
struct sr_raw_ipi {
    struct sr_raw_head head;
    uint64_t word, cpus; /* One word of a mask, and its index. */
    uint64_t function;
};

struct sr_raw_rename {
    struct sr_raw_head head;
    char name[SR_COMM_BYTES];
    uint32_t account, padding;
};

/* An interrupt's subject is its number. The flags of a handler's entry are a slot in that ring's
 * table of names, which this longer form fills; those of a vector's are an sr_vector. */
struct sr_raw_named_irq {
    struct sr_raw_head head;
    char name[SR_IRQ_NAME_BYTES];
};

#define SR_VECTORS(X) \
    X(local_timer) X(reschedule) X(call_function) X(call_function_single) X(irq_work)

enum sr_vector {
#define SR_VECTOR_CONSTANT(name) SR_VECTOR_##name,
    SR_VECTORS(SR_VECTOR_CONSTANT) SR_VECTOR_COUNT
};

/* The flags are the context. */
struct sr_raw_work {
    struct sr_raw_head head;
    uint64_t address, function;
};

enum sr_known_lock {
    SR_LOCK_UNNAMED,
    SR_LOCK_MMAP,
    SR_LOCK_RUNQUEUE,
    SR_LOCK_SIGNALS,
    SR_LOCK_FILES,
    SR_LOCK_PAGE_TABLE,
    SR_KNOWN_LOCKS
};

/* The flags are the context. */
struct sr_raw_lock_end {
    struct sr_raw_head head;
    uint64_t address;
};

struct sr_raw_lock_begin {
    struct sr_raw_head head;
    uint64_t address;
    uint32_t owner_tid;
    uint16_t flags;
    uint8_t known_as;
    uint8_t padding;
    struct sr_raw_stacks stacks;
};

#define SR_MAX_CGROUP_DEPTH 16
#define SR_CGROUP_NAME_BYTES 256
#define SR_DESCRIPTION_DATA_BYTES 4096

/* Not aligned. The name follows, with its NUL. */
struct sr_raw_cgroup_level {
    uint64_t quota_ns, period_ns;
    uint64_t shares; /* The kernel's: 1 << 20 is the default. */
};

enum sr_description_flags {
    SR_DESCRIBE_IDENTITY = 1 << 0, /* News beyond the attributes. */
    SR_DESCRIBE_KERNEL = 1 << 1,
    SR_DESCRIBE_TOO_DEEP = 1 << 2, /* The cgroup's levels stop short of the root. */
    SR_DESCRIBE_CPUSET = 1 << 3,
    SR_DESCRIBE_UNIFIED = 1 << 4, /* The cgroup is one of version 2. */
};

/* Also a fork, and a refill, which has only the levels. Each stands alone, because rings are
 * not read in the order in which they were written. */
struct sr_raw_description {
    struct sr_raw_head head;
    uint32_t tgid, parent_tid;
    int32_t priority;
    uint32_t policy;
    uint32_t account;
    int32_t own_priority;
    char name[SR_FULL_NAME_BYTES];
    /* The affinity mask, the cpuset's if the flags say so, then the cgroup's levels from the leaf
     * up, without the root. */
    uint8_t data[];
};

/* What the task iterator writes for each thread. Its frames follow, then its description,
 * padded to a multiple of 8 bytes. */
struct sr_raw_snapshot {
    uint64_t time_ns;
    uint32_t local_tid, local_tgid; /* In the recorder's pid namespace. */
    uint32_t state, flags, task_cpu;
    uint32_t frame_bytes, description_bytes;
    uint32_t padding;
};

#endif
