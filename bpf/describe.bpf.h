/* Describes a thread when it is first seen, and whenever its attributes change. */
#ifndef SR_BPF_DESCRIBE_H
#define SR_BPF_DESCRIBE_H

#include "bpf/account.bpf.h"
#include "bpf/focus.bpf.h"

#define DESCRIBED_SETS 16384
#define MAX_AFFINITY_BYTES 1024
#define COMPARED_AFFINITY_WORDS 16 /* Beyond 1,024 CPUs, only their number is compared. */

struct sr_scratch {
    uint8_t bytes[sizeof(struct sr_raw_description) + SR_DESCRIPTION_DATA_BYTES +
                  sizeof(struct sr_raw_cgroup_level) + SR_CGROUP_NAME_BYTES];
};

/* One for each CPU, used only with interrupts off; one for the snapshot; then another for each
 * CPU's refills. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, uint32_t);
    __type(value, struct sr_scratch);
} sr_scratch SEC(".maps");

/* A cache of what rec has been told: a tid in the low half, a fingerprint in the high. With two
 * ways, two busy threads that share a set do not evict each other. */
struct sr_described {
    uint64_t ways[2];
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, DESCRIBED_SETS);
    __type(key, uint32_t);
    __type(value, struct sr_described);
} sr_described SEC(".maps");

static __always_inline struct sr_described *described_set(uint32_t tid)
{
    uint32_t set = tid % DESCRIBED_SETS;

    return bpf_map_lookup_elem(&sr_described, &set);
}

static __always_inline uint64_t fingerprint(struct task_struct *task, uint32_t tid)
{
    const uint64_t odd = 0x9e3779b97f4a7c15;
    const unsigned long *affinity =
        (void *)((char *)task + FIELD_OFFSET(struct task_struct, cpus_mask.bits[0]));
    uint64_t hash = affinity[0];

#pragma unroll
    for (uint32_t word = 1; word < COMPARED_AFFINITY_WORDS; word++) {
        if (word * 8 >= settings.affinity_bytes)
            break;
        hash = (hash ^ hash >> 32) * odd + affinity[word];
    }
    hash = (hash ^ hash >> 32) * odd + number_of(task->cgroups);
    hash = (hash * odd + (task->prio ^ task->policy << 8 ^ task->nr_cpus_allowed << 16)) * odd;
    return hash >> 32 << 32 | tid;
}

static __always_inline void remember(struct sr_described *set, uint64_t print)
{
    if ((uint32_t)set->ways[0] != (uint32_t)print)
        set->ways[1] = set->ways[0];
    set->ways[0] = print;
}

static __always_inline void forget_description(uint32_t tid)
{
    struct sr_described *set = described_set(tid);

    for (int way = 0; set && way < 2; way++)
        if ((uint32_t)set->ways[way] == tid)
            set->ways[way] = 0;
}

/* Appends one level at `used` bytes of data, and returns the new size. */
__noinline int add_cgroup_level(uint32_t scratch, uint64_t address, uint32_t used)
{
    struct sr_raw_description *out = bpf_map_lookup_elem(&sr_scratch, &scratch);
    struct cgroup *cgroup = (struct cgroup *)address;
    struct sr_raw_cgroup_level level;
    uint8_t *place;
    long length;

    if (!out)
        return 0;
    place = out->data + used % SR_DESCRIPTION_DATA_BYTES;
    read_quota(cgroup, &level);
    bpf_probe_read_kernel(place, sizeof(level), &level);
    place += sizeof(level);
    length =
        bpf_probe_read_kernel_str(place, SR_CGROUP_NAME_BYTES, BPF_CORE_READ(cgroup, kn, name));
    if (length <= 0) {
        *place = 0;
        length = 1;
    }
    return used + sizeof(level) + length;
}

/* Appends a cgroup's levels, and returns the size of the whole record. */
__noinline int add_cgroup(uint32_t scratch, uint64_t address, uint32_t used)
{
    struct sr_raw_description *out = bpf_map_lookup_elem(&sr_scratch, &scratch);
    struct cgroup *cgroup = (struct cgroup *)address, *unified = unified_cgroup_of(current_task());

    if (!out)
        return 0;
    if (BPF_CORE_READ(cgroup, root) == BPF_CORE_READ(unified, root))
        out->head.flags |= SR_DESCRIBE_UNIFIED;
    for (int depth = 0;; depth++) {
        struct cgroup *parent = parent_of(cgroup);

        if (!parent)
            break;
        if (depth == SR_MAX_CGROUP_DEPTH || used >= SR_DESCRIPTION_DATA_BYTES) {
            out->head.flags |= SR_DESCRIBE_TOO_DEEP;
            break;
        }
        used = add_cgroup_level(scratch, (uint64_t)cgroup, used);
        cgroup = parent;
    }
    return sizeof(*out) + used;
}

/* A kernel thread whose name is too long for `comm` has the whole of it elsewhere. */
static __always_inline void read_name(struct task_struct *task, char name[SR_FULL_NAME_BYTES])
{
    struct kthread *kthread;
    const char *full_name;

    __builtin_memset(name, 0, SR_FULL_NAME_BYTES);
    bpf_core_read_str(name, SR_COMM_BYTES, &task->comm);
    if (!HAS_FIELD(struct kthread, full_name) || !HAS_FIELD(struct task_struct, worker_private) ||
        !name[SR_COMM_BYTES - 2] || !(BPF_CORE_READ(task, flags) & PF_KTHREAD))
        return;
    kthread = BPF_CORE_READ(task, worker_private);
    full_name = BPF_CORE_READ(kthread, full_name);
    if (full_name)
        bpf_probe_read_kernel_str(name, SR_FULL_NAME_BYTES, full_name);
}

/* A new kernel thread stores that name itself, before it first sleeps. */
__noinline int is_name_pending(uint64_t address)
{
    struct task_struct *task = (struct task_struct *)address;

    return BPF_CORE_READ(task, flags) & PF_KTHREAD && !BPF_CORE_READ(task, nvcsw);
}

/* Fills a scratch record, but for the time, CPU and type, and returns its size. */
__noinline int fill_description(uint32_t scratch, uint64_t address)
{
    struct sr_raw_description *out = bpf_map_lookup_elem(&sr_scratch, &scratch);
    struct task_struct *task = (struct task_struct *)address;
    uint32_t affinity_bytes = settings.affinity_bytes;
    const void *cpuset = cpuset_of(task);

    if (!out || affinity_bytes > MAX_AFFINITY_BYTES)
        return 0;
    out->head.subject = BPF_CORE_READ(task, pid);
    out->head.flags = BPF_CORE_READ(task, flags) & PF_KTHREAD ? SR_DESCRIBE_KERNEL : 0;
    out->tgid = BPF_CORE_READ(task, tgid);
    /* The kernel forgets which thread created another; the leader stands in. */
    out->parent_tid =
        out->tgid == out->head.subject ? BPF_CORE_READ(task, real_parent, pid) : out->tgid;
    out->priority = BPF_CORE_READ(task, prio);
    out->own_priority = BPF_CORE_READ(task, normal_prio);
    out->policy = BPF_CORE_READ(task, policy);
    out->account = account_of(address);
    read_name(task, out->name);
    bpf_core_read(out->data, affinity_bytes, &task->cpus_mask);
    if (cpuset) {
        out->head.flags |= SR_DESCRIBE_CPUSET;
        bpf_probe_read_kernel(out->data + affinity_bytes, affinity_bytes, cpuset);
    }
    return add_cgroup(scratch, (uint64_t)cpu_cgroup_of(task), affinity_bytes << (cpuset != NULL));
}

/* Sends a scratch record through this CPU's ring. True if there was room. */
__noinline int send_scratch(uint32_t scratch, uint32_t type, uint32_t flags, uint32_t size)
{
    struct sr_raw_description *out = bpf_map_lookup_elem(&sr_scratch, &scratch);
    uint32_t cpu = bpf_get_smp_processor_id();
    void *ring = bpf_map_lookup_elem(&sr_rings, &cpu);
    uint64_t checked_size = size;

    barrier_var(checked_size);
    if (!out || !ring || checked_size > sizeof(struct sr_scratch))
        return false;
    out->head.time_ns = bpf_ktime_get_ns();
    out->head.cpu = cpu;
    out->head.type = type;
    out->head.flags |= flags;
    if (type == SR_EVENT_FORK)
        out->parent_tid = current_tid();
    return !bpf_ringbuf_output(ring, out, checked_size, BPF_RB_NO_WAKEUP);
}

/* A description that finds no room is tried again next time. */
__noinline int describe(uint32_t cpu, uint64_t address, uint64_t print)
{
    struct sr_hook hook = {.slot = slot_of(cpu)};
    uint32_t tid = print;
    struct sr_described *set = described_set(tid);
    bool known;

    if (!set || !hook.slot || is_under(&hook, SR_PRESSURE_SHED_MINOR))
        return 0;
    known = (uint32_t)set->ways[0] == tid || (uint32_t)set->ways[1] == tid;
    if (send_scratch(cpu, SR_RAW_DESCRIPTION, known ? 0 : SR_DESCRIBE_IDENTITY,
                     fill_description(cpu, address)) &&
        !is_name_pending(address))
        remember(set, print);
    return 0;
}

/* Interrupts must be off. */
static __always_inline void describe_if_changed(const struct sr_hook *hook,
                                                struct task_struct *task, uint32_t tid)
{
    const struct sr_described *set;
    uint64_t print;

    if (!tid)
        return;
    set = described_set(tid);
    print = fingerprint(task, tid);
    if (set && set->ways[0] != print && set->ways[1] != print)
        describe(hook->cpu_id, address_of(task), print);
}

static __always_inline void mark_described(struct task_struct *task)
{
    struct sr_described *set = described_set(task->pid);

    if (set)
        remember(set, fingerprint(task, task->pid));
}

#endif
