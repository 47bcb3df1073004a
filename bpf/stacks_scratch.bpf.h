/* What taking a kernel stack and a user stack have in common: maps, scratch space, tickets and
 * the rate limit.
 *
 * The verifier follows a loop through every turn, and rec waits for it as it starts. But it takes
 * a function that is not static once, on its own, so long loops are made of calls to short ones.
 * Old kernels let them take only numbers, so each looks its scratch space up again; and verify
 * them even if nothing calls them, so each starts by testing a setting. */
#ifndef SR_BPF_STACKS_SCRATCH_H
#define SR_BPF_STACKS_SCRATCH_H

#include "bpf/account.bpf.h"
#include "bpf/stacks_tables.h"
#include "bpf/urgent.bpf.h"
#include "format/event.h"

/* Each question uses up some of its scratch space's time, which refills as the clock runs. */
#define STACK_BURST_NS 800000000
#define STACK_KERNEL_COST_NS 20000
#define STACK_USER_COST_NS 40000
#define STACK_PAGE_COST_NS 2000

/* A typed pointer, which is many times faster to read through, needs Linux 5.11. */
#define READ_FIELD(pointer, field) \
    (HAS_HELPER(get_current_task_btf) ? (pointer)->field : BPF_CORE_READ(pointer, field))

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct pt_regs___stacks {
    unsigned long sp;
};

struct rw_semaphore___stacks {
    atomic64_t count;
};

struct mm_struct___stacks {
    struct rw_semaphore___stacks mmap_lock;
    unsigned long start_code, end_code, start_stack;
};

struct ns_common___stacks {
    unsigned int inum;
};

struct pid_namespace___stacks {
    struct ns_common___stacks ns;
};

struct upid___stacks {
    int nr;
    struct pid_namespace___stacks *ns;
};

struct thread_struct___stacks {
    unsigned long fsbase; /* x86 */
    struct {
        unsigned long tp_value; /* arm64 */
    } uw;
};

struct task_struct___stacks {
    struct thread_struct___stacks thread;
};

#pragma clang attribute pop

struct hop {
    uint64_t hash, rule, position;
};

struct stack_scratch {
    uint32_t busy;
    uint32_t next_ticket;
    uint32_t lesson_debt;
    uint32_t site;
    uint64_t spent_until_ns;
    uint64_t arguments, registers; /* Addresses: of the hook's, and of the task's user ones. */
    /* The kernel stack: so many words from the arguments up, and then the rest from `outer`. */
    uint64_t inner_words, outer;
    uint64_t last_rule; /* The flag of one that ends the chain early; or 0. */
    struct hop hop;
    struct sr_user_question user;
    struct sr_kernel_question kernel; /* Its words are the window for user stacks too. */
};

static const volatile struct sr_stack_settings stack_settings SEC(".rodata.stacks") = {};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, SR_SCRATCH_SLOTS);
    __uint(key_size, sizeof(uint32_t));
    __uint(value_size, sizeof(struct stack_scratch));
} stack_scratch SEC(".maps");

/* Apart from the scratch space, so that rec can read them without copying that. */
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, uint32_t);
    __type(value, struct sr_stack_counts);
} stack_counts SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(uint32_t));
    __uint(value_size, sizeof(struct sr_stack_tables));
} stack_tables SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(uint32_t));
    __uint(value_size, sizeof(struct sr_unwind_path));
} stack_paths SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} stack_ring SEC(".maps");

static __always_inline bool are_stacks_on(void)
{
    return stack_settings.kernel || stack_settings.user;
}

static __always_inline struct stack_scratch *get_scratch(uint32_t slot)
{
    return bpf_map_lookup_elem(&stack_scratch, &slot);
}

static __always_inline struct sr_stack_tables *get_stack_tables(void)
{
    uint32_t zero = 0;

    return bpf_map_lookup_elem(&stack_tables, &zero);
}

static __always_inline struct task_struct *stack_owner(void)
{
    if (HAS_HELPER(get_current_task_btf))
        return bpf_get_current_task_btf();
    return (struct task_struct *)bpf_get_current_task();
}

static __always_inline uint32_t read_flags(struct task_struct *task)
{
    return READ_FIELD(task, flags);
}

/* Where the kernel saved the user's registers, at the top of the task's kernel stack. */
static __always_inline void *user_registers_of(struct task_struct *task)
{
    if (HAS_HELPER(task_pt_regs))
        return (void *)bpf_task_pt_regs(task);
    return (char *)BPF_CORE_READ(task, stack) + stack_settings.kernel_stack_bytes -
           bpf_core_type_size(struct pt_regs___stacks);
}

/* For choosing without a branch, which the verifier would follow both ways. `number` is below
 * 2^63. */
static __always_inline uint64_t ones_if_zero(uint64_t number)
{
    number--;
    barrier_var(number);
    return (uint64_t)((int64_t)number >> 63);
}

/* Through memory, so that the verifier forgets what kind of pointer it was. */
static __always_inline void store_address(uint64_t *word, const void *address)
{
    *(volatile uint64_t *)word = (uint64_t)address;
}

static __always_inline uint32_t recall(const volatile struct sr_memo *memo, uint64_t hash)
{
    uint64_t value = memo->value;

    return memo->check == sr_mix(hash, value) ? (uint32_t)value : 0;
}

/* Roughly milliseconds. */
static __always_inline uint32_t coarse_time(uint64_t time_ns)
{
    return (uint32_t)(time_ns >> 20);
}

static __always_inline uint32_t recall_recent(struct sr_stack_tables *tables, uint64_t hash,
                                              uint64_t now_ns, uint32_t max_age_ms)
{
    const volatile struct sr_memo *memo = &tables->recent[hash % SR_RECENT_COUNT];
    uint64_t value = memo->value;

    if (memo->check != sr_mix(hash, value) ||
        coarse_time(now_ns) - (uint32_t)(value >> 32) > max_age_ms)
        return 0;
    return (uint32_t)value;
}

static __always_inline void remember_recent(struct sr_stack_tables *tables, uint64_t hash,
                                            uint64_t now_ns, uint32_t ref)
{
    uint64_t value = (uint64_t)coarse_time(now_ns) << 32 | ref;

    tables->recent[hash % SR_RECENT_COUNT] = (struct sr_memo){sr_mix(hash, value), value};
}

/* Each scratch space has its own share of the numbers, so that no counter is shared. */
static __always_inline uint32_t issue_ticket(struct stack_scratch *scratch, uint32_t slot)
{
    uint32_t number = scratch->next_ticket;

    if (!number || number > SR_TICKET_MASK)
        number = bpf_get_smp_processor_id() * SR_SCRATCH_SLOTS + slot;
    scratch->next_ticket = number + stack_settings.scratch_count;
    return SR_REF_TICKET | number;
}

static __always_inline uint64_t time_until(uint64_t then_ns, uint64_t now_ns)
{
    return then_ns > now_ns ? then_ns - now_ns : 0;
}

static __always_inline uint64_t budget_used_ns(const struct stack_scratch *scratch, uint64_t now_ns)
{
    return time_until(scratch->spent_until_ns, now_ns);
}

static __always_inline bool spend_budget(struct stack_scratch *scratch, uint64_t now_ns,
                                         uint64_t cost_ns)
{
    uint64_t used_ns = budget_used_ns(scratch, now_ns);

    if (used_ns > STACK_BURST_NS)
        return false;
    scratch->spent_until_ns = now_ns + used_ns + cost_ns;
    return true;
}

/* Whether the ring is less than `eighths` full. Asking takes no lock. */
static __always_inline bool ring_is_below(uint32_t eighths)
{
    return bpf_ringbuf_query(&stack_ring, BPF_RB_AVAIL_DATA) <
           stack_settings.ring_bytes / 8 * eighths;
}

static __always_inline uint64_t wake_flags(struct sr_stack_tables *tables, bool is_awaited)
{
    const struct sr_cpu_slot *slot = slot_of(bpf_get_smp_processor_id());
    uint32_t state = tables->answerer_state;

    if (state == SR_ANSWERER_AWAKE || (slot && slot->is_hurried) ||
        ((state == SR_ANSWERER_NAPPING || !is_awaited) && ring_is_below(1)))
        return BPF_RB_NO_WAKEUP;
    tables->answerer_state = SR_ANSWERER_AWAKE;
    return BPF_RB_FORCE_WAKEUP;
}

#endif
