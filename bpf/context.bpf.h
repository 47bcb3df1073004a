/* The settings, each CPU's slot, and what a hook can learn about where it runs. */
#ifndef SR_BPF_CONTEXT_H
#define SR_BPF_CONTEXT_H

#include "bpf/kernel.bpf.h"
#include "bpf/records.h"

#define SERVING_SOFTIRQ 0x100

const volatile struct sr_settings settings = {};
volatile struct sr_control control = {};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __type(key, uint32_t);
    __type(value, struct sr_cpu_slot);
} sr_cpu_slots SEC(".maps");

/* One run of one hook. */
struct sr_hook {
    struct sr_cpu_slot *slot;
    uint64_t timed_from_ns; /* 0 unless this run is the one in SR_CHECK_PERIOD. */
    uint32_t cpu_id;
};

/* From clang 20 on, any stronger order makes an instruction that fetches, which needs Linux 5.12.
 * The compiler keeps earlier stores ahead of this one, but an arm64 CPU need not. */
static __always_inline void increment(uint64_t *counter)
{
    barrier();
    __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED);
}

static __always_inline struct sr_cpu_slot *slot_of(uint32_t cpu)
{
    return bpf_map_lookup_elem(&sr_cpu_slots, &cpu);
}

static __always_inline bool find_slot(struct sr_hook *hook)
{
    hook->cpu_id = bpf_get_smp_processor_id();
    hook->slot = slot_of(hook->cpu_id);
    hook->timed_from_ns = 0;
    return hook->slot;
}

static __always_inline void count_run(struct sr_hook *hook)
{
    if (--hook->slot->until_check <= 0) {
        hook->slot->until_check = SR_CHECK_PERIOD;
        hook->timed_from_ns = bpf_ktime_get_ns();
    }
}

/* False if recording is off. */
static __always_inline bool begin_hook(struct sr_hook *hook)
{
    if (!control.enabled || !find_slot(hook))
        return false;
    count_run(hook);
    return true;
}

static __always_inline bool is_recorded_here(const struct sr_hook *hook)
{
    return !settings.filter_cpus || hook->slot->recorded;
}

static __always_inline bool begin_recorded_hook(struct sr_hook *hook)
{
    return begin_hook(hook) && is_recorded_here(hook);
}

static __always_inline bool is_recorded(uint32_t cpu)
{
    const struct sr_cpu_slot *slot;

    if (!settings.filter_cpus)
        return true;
    slot = slot_of(cpu);
    return slot && slot->recorded;
}

/* Tells objects apart. The verifier lets pointers become numbers only by subtracting them. */
static __always_inline uint64_t number_of(const void *object)
{
    uint64_t number = (const char *)object - (const char *)&control;

    barrier_var(number);
    return number;
}

/* Not a typed pointer, which needs 5.11: read through it with BPF_CORE_READ. */
static __always_inline struct task_struct *current_task(void)
{
    return (struct task_struct *)bpf_get_current_task();
}

/* New kernels inline the first helper. A call costs some 15 ns where returns are mitigated. */
static __always_inline uint32_t current_tid(void)
{
    if (HAS_HELPER(get_current_task_btf))
        return bpf_get_current_task_btf()->pid;
    return (uint32_t)bpf_get_current_pid_tgid();
}

/* Only with settings.word_type. Like read_word, it gives 0 for a bad address. */
static __always_inline uint64_t read_directly(uint64_t address)
{
    const uint64_t *(*cast)(uint64_t, uint32_t) = (void *)SR_DIRECT_READ_STAND_IN;

    return *cast(address, settings.word_type);
}

/* 0 for a bad address. */
static __always_inline uint64_t load_word(uint64_t address)
{
    return settings.word_type ? read_directly(address) : read_word((void *)address);
}

/* The word that a field begins, so cast it if the field is narrower. */
#define LOAD_FIELD(address, type, field) load_word((uint64_t)(address) + FIELD_OFFSET(type, field))

/* The address of the runqueue that a task belongs to, or 0 without group scheduling. */
static __always_inline uint64_t runqueue_of(struct task_struct *task)
{
    if (!HAS_FIELD(struct sched_entity, cfs_rq))
        return 0;
    return (uint64_t)BPF_CORE_READ(task, se.cfs_rq, rq);
}

/* On x86 the count is a per-CPU variable, which a program can name only in a kernel built with
 * KALLSYMS_ALL. Its distance from the runqueue, another one, is in every kernel's BTF. */
static __always_inline uint32_t read_preempt_count(struct sr_cpu_slot *slot)
{
#ifdef __TARGET_ARCH_x86
    if (!slot->runqueue)
        slot->runqueue = runqueue_of(current_task());
    return load_word(slot->runqueue + settings.preempt_count_offset);
#else
    struct task_struct *task = current_task();

    (void)slot;
    return BPF_CORE_READ(task, thread_info.preempt_count);
#endif
}

static __always_inline bool shows_softirq(uint32_t preempt_count)
{
    struct task_struct *task;

    if (!HAS_FIELD(struct task_struct, softirq_disable_cnt))
        return preempt_count & SERVING_SOFTIRQ;
    task = current_task();
    return BPF_CORE_READ(task, softirq_disable_cnt) & SERVING_SOFTIRQ;
}

static __always_inline bool is_serving_softirq(const struct sr_hook *hook)
{
    return settings.hardirq_mask && shows_softirq(read_preempt_count(hook->slot));
}

static __always_inline enum sr_context find_context(const struct sr_hook *hook)
{
    uint32_t count;

    if (!settings.hardirq_mask)
        return SR_CONTEXT_UNKNOWN;
    count = read_preempt_count(hook->slot);
    if (count & settings.nmi_mask)
        return SR_CONTEXT_NMI;
    if (count & settings.hardirq_mask)
        return SR_CONTEXT_HARDIRQ;
    return shows_softirq(count) ? SR_CONTEXT_SOFTIRQ : SR_CONTEXT_TASK;
}

#endif
