/* The few kernel types that the hooks read. Only names matter: libbpf finds each field's place
 * in the running kernel. A name with ___ is another version's shape of the same type. */
#ifndef SR_BPF_KERNEL_H
#define SR_BPF_KERNEL_H

#include <linux/bpf.h>
#include <linux/types.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

typedef __u8 uint8_t;
typedef __u16 uint16_t;
typedef __u32 uint32_t;
typedef __u64 uint64_t;
typedef __s16 int16_t;
typedef __s32 int32_t;
typedef __s64 int64_t;

#define TASK_INTERRUPTIBLE 0x1
#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_STOPPED 0x4
#define TASK_TRACED 0x8
#define EXIT_ZOMBIE 0x20
#define TASK_PARKED 0x40
#define TASK_DEAD 0x80
#define TASK_NOLOAD 0x400
#define TASK_NEW 0x800
#define TASK_RTLOCK_WAIT 0x1000
#define TASK_FROZEN 0x8000

#define PF_VCPU 0x1
#define PF_FORKNOEXEC 0x40
#define PF_KTHREAD 0x200000

#define FIRST_FAIR_PRIO 100

enum cgroup_subsys_id {
    cpu_cgrp_id,
    cpuset_cgrp_id
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct raw_spinlock {
    int unread;
} raw_spinlock_t;

typedef struct spinlock {
    int unread;
} spinlock_t;

struct list_head {
    struct list_head *next;
};

struct timerqueue_node {
    int64_t expires;
};

struct hrtimer_clock_base {
    int64_t offset;
};

struct hrtimer {
    struct timerqueue_node node;
    int64_t _softexpires;
    void *function;
    struct hrtimer_clock_base *base;
    uint8_t is_soft;
};

struct sched_dl_entity {
    uint64_t dl_runtime, dl_period;
    unsigned dl_throttled : 1, dl_yielded : 1;
    struct hrtimer dl_timer;
};

struct rt_rq {
    int rt_throttled; /* From 6.12, only with real-time group scheduling. */
    uint64_t rt_runtime;
};

struct kernfs_node {
    const char *name;
    uint64_t id;
};

struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
};

struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
    struct cgroup_subsys_state *subsys[1];
    struct cgroup_root *root;
};

struct css_set {
    struct cgroup_subsys_state *subsys[1];
    struct cgroup *dfl_cgrp;
};

struct cfs_bandwidth {
    int64_t period;
    uint64_t quota;
    struct hrtimer period_timer;
    struct list_head throttled_cfs_rq;
};

struct task_group {
    struct cgroup_subsys_state css;
    struct cfs_bandwidth cfs_bandwidth;
    unsigned long shares;
};

struct rq {
    raw_spinlock_t __lock;
    int cpu;
    struct rt_rq rt;
};

struct cfs_rq {
    struct rq *rq;
    int throttle_count;
    uint64_t throttled_clock_pelt_time; /* From 5.19. */
};

struct cfs_rq___old {
    uint64_t throttled_clock_task_time;
};

struct sched_entity {
    struct cfs_rq *cfs_rq;
};

struct thread_info {
    uint32_t cpu;           /* From 5.16. */
    uint64_t preempt_count; /* arm64. */
};

struct cpumask {
    unsigned long bits[1];
};

struct cpuset {
    struct cpumask *effective_cpus;
};

struct cpuset___inline {
    struct cpumask effective_cpus[1];
};

struct upid {
    int nr;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

typedef struct {
    int64_t counter;
} atomic64_t;

struct mutex {
    atomic64_t owner;
};

struct rw_semaphore {
    atomic64_t owner;
};

struct rt_mutex_base {
    struct task_struct *owner;
};

struct mm_struct {
    struct rw_semaphore mmap_lock;
    spinlock_t page_table_lock;
};

struct sighand_struct {
    spinlock_t siglock;
};

struct files_struct {
    spinlock_t file_lock;
};

typedef struct {
    uint32_t val;
} kuid_t;

struct cred {
    kuid_t uid;
};

struct kthread {
    const char *full_name; /* From 5.17. */
};

struct task_struct {
    struct thread_info thread_info;
    unsigned int __state; /* From 5.14. */
    void *stack;
    unsigned int flags;
    unsigned int on_cpu; /* A byte in 7.3; libbpf narrows only unsigned loads. */
    int prio, normal_prio;
    struct sched_entity se;
    struct sched_dl_entity dl;
    struct sched_dl_entity *dl_server; /* From 6.8. */
    struct task_group *sched_task_group;
    bool throttled; /* From 6.18. */
    unsigned int policy;
    int nr_cpus_allowed;
    struct cpumask cpus_mask;
    struct mm_struct *mm;
    int exit_state;
    unsigned in_iowait : 1;
    int pid, tgid;
    struct task_struct *real_parent;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    void *worker_private; /* From 5.17. */
    unsigned long nvcsw, nivcsw;
    uint64_t start_time;
    struct cred *real_cred;
    char comm[16];
    struct files_struct *files;
    struct sighand_struct *sighand;
    uint64_t self_exec_id;
    int softirq_disable_cnt; /* PREEMPT_RT. */
    struct css_set *cgroups;
};

struct task_struct___old {
    long state;
    unsigned int cpu;
};

struct irqaction {
    const char *name;
};

struct work_struct {
    void *func;
};

struct bpf_iter_meta {
    struct seq_file *seq;
};

struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
};

#pragma clang attribute pop

/* libbpf 1.1 has neither for a type without an object. */
#define HAS_FIELD(type, field) bpf_core_field_exists(((type *)0)->field)
#define HAS_HELPER(name) bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_##name)
#define FIELD_OFFSET(type, field) \
    __builtin_preserve_field_info(((type *)0)->field, BPF_FIELD_BYTE_OFFSET)

static __always_inline uint64_t read_word(const void *address)
{
    uint64_t word = 0;

    bpf_probe_read_kernel(&word, sizeof(word), address);
    return word;
}

#endif
