/* Takes the current task's stacks from a hook, and lists sleeping threads for late ones. */
#ifndef SR_BPF_STACKS_BPF_H
#define SR_BPF_STACKS_BPF_H

#include "bpf/focus.bpf.h"
#include "bpf/stacks_kernel.bpf.h"
#include "bpf/stacks_user.bpf.h"

#define RWSEM_WRITER_OR_WAITERS 3

/* What an interrupt interrupted has no part in its waking or locking. */
static __always_inline bool wants_user_stack(enum sr_stack_site site, uint32_t context)
{
    if (site == SR_SITE_WAKING || site == SR_SITE_LOCK || site == SR_SITE_INTERRUPT)
        return context == SR_CONTEXT_TASK || context == SR_CONTEXT_UNKNOWN;
    return true;
}

/* Programs can be preempted, and interrupts nest, so each program has a slot for each context. */
static __always_inline uint32_t scratch_slot(enum sr_stack_site site, uint32_t context)
{
    if (wants_user_stack(site, context))
        return site;
    return SR_SITES + (site == SR_SITE_LOCK ? 3 : 0) + context - SR_CONTEXT_SOFTIRQ;
}

static __always_inline void want_late_stack(uint32_t tid)
{
    struct sr_stack_tables *tables = get_stack_tables();
    uint32_t generation;

    if (!tables)
        return;
    generation = tables->generation;
    tables->wanted[tid % SR_WANTED_COUNT] = generation;
    if (tables->wanted_generation != generation)
        tables->wanted_generation = generation;
}

/* A function that is not static can return only a number. */
static __always_inline uint64_t pack_stacks(struct sr_raw_stacks stacks)
{
    return (uint64_t)stacks.user << 32 | stacks.kernel;
}

static __always_inline struct sr_raw_stacks unpack_stacks(uint64_t packed)
{
    return (struct sr_raw_stacks){(uint32_t)packed, packed >> 32};
}

__noinline uint64_t stack_skip(uint32_t site, uint32_t context, uint32_t reason)
{
    struct sr_raw_stacks stacks = {stack_settings.kernel ? reason : 0, 0};

    if (stack_settings.user && wants_user_stack(site, context) && has_user_stack(stack_owner())) {
        stacks.user = reason;
        if (site == SR_SITE_SWITCH && reason != SR_REF_FILTERED)
            want_late_stack(current_tid());
    }
    return pack_stacks(stacks);
}

/* In place of take_stacks; `reason` is a reference of the kind SR_REF_SKIPPED. */
static __always_inline struct sr_raw_stacks skip_stacks(enum sr_stack_site site, uint32_t context,
                                                        uint32_t reason)
{
    return unpack_stacks(stack_skip(site, context, reason));
}

static __always_inline void count_stacks(struct sr_raw_stacks stacks)
{
    uint32_t zero = 0;
    struct sr_stack_counts *counts = bpf_map_lookup_elem(&stack_counts, &zero);
    /* The top two bits are 1 for an answer, 2 for a ticket and 3 for a stack not taken. */
    uint32_t misses = (stacks.kernel >> 31) + (stacks.user >> 31);

    if (!counts)
        return;
    counts->misses += misses;
    counts->hits += ((stacks.kernel & ~(stacks.kernel >> 1)) >> 30 & 1) +
                    ((stacks.user & ~(stacks.user >> 1)) >> 30 & 1);
}

/* Adds the user stack to a kernel one, and frees the scratch space. */
__noinline uint64_t stack_finish(uint32_t slot, uint32_t kernel)
{
    struct sr_raw_stacks stacks = {kernel, 0};
    struct stack_scratch *scratch;
    struct task_struct *task;

    if (!are_stacks_on() || !(scratch = get_scratch(slot)))
        return 0;
    task = stack_owner();
    if (stack_settings.user && slot < SR_SITES && has_user_stack(task))
        stacks.user = take_user(scratch, slot, process_of(task));
    *(volatile uint32_t *)&scratch->busy = false;
    if (slot == SR_SITE_SWITCH && stacks.user == SR_REF_RATE_LIMITED)
        want_late_stack(current_tid());
    count_stacks(stacks);
    return pack_stacks(stacks);
}

/* Call it from the program itself, before reserving the event and reading the clock. `context` is
 * an sr_context. The verifier goes through this once for each way of getting here, so it has only
 * what needs `ctx`. */
static __always_inline struct sr_raw_stacks take_stacks(void *ctx, enum sr_stack_site site,
                                                        uint32_t context)
{
    uint32_t slot = scratch_slot(site, context), kernel;
    struct stack_scratch *scratch;

    if (!are_stacks_on())
        return (struct sr_raw_stacks){0};
    if (site == SR_SITE_SAMPLE && read_flags(stack_owner()) & PF_VCPU)
        return skip_stacks(site, context, SR_REF_GUEST);
    scratch = get_scratch(slot);
    /* Whatever interrupts between the test and the store is done before this goes on. */
    if (!scratch || *(volatile uint32_t *)&scratch->busy)
        return skip_stacks(site, context, SR_REF_NESTED);
    *(volatile uint32_t *)&scratch->busy = true;
    scratch->site = site;
    store_address(&scratch->arguments, ctx);
    kernel = stack_match_kernel(slot);
    if (stack_settings.kernel && !kernel && is_urgent_timer_near(URGENT_STACK_NS))
        kernel = SR_REF_RATE_LIMITED;
    else if (stack_settings.kernel && (stack_settings.verify || !kernel))
        kernel = stack_ask_kernel(
            slot, kernel, bpf_get_stack(ctx, scratch->kernel.chain, SR_KERNEL_MAX_FRAMES * 8, 0));
    return unpack_stacks(stack_finish(slot, kernel));
}

/* Reading a process's memory takes its mmap_lock. Rec must not join a queue for that. */
static __always_inline bool is_mm_contended(struct mm_struct___stacks *mm)
{
    return HAS_FIELD(struct rw_semaphore___stacks, count) &&
           BPF_CORE_READ(mm, mmap_lock.count.counter) & RWSEM_WRITER_OR_WAITERS;
}

static __always_inline bool is_mmap_lock_contended(struct task_struct *task)
{
    return is_mm_contended((void *)task->mm);
}

/* Never attached: rec runs it, with the address of an mm_struct. */
SEC("raw_tp")
int stack_lock_probe(uint64_t *ctx)
{
    return is_mm_contended((void *)ctx[0]);
}

SEC("iter/task")
int stack_sleepers(struct bpf_iter__task *ctx)
{
    struct sr_stack_tables *tables = get_stack_tables();
    struct seq_file *out = ctx->meta->seq;
    struct task_struct *task = ctx->task;
    struct sr_sleeper sleeper;

    if (!tables || !task || task->flags & PF_KTHREAD || !task->mm)
        return 0;
    sleeper.tid = task->pid;
    if (tables->sleeper_pass == SR_SLEEPERS_WANTED &&
        tables->wanted[sleeper.tid % SR_WANTED_COUNT] != tables->generation - 1)
        return 0;
    if (!is_in_focus(task, sleeper.tid))
        return 0;
    /* In this order: a thread that is off its CPU now has had every earlier switch counted. */
    if (BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu))
        return 0;
    sleeper.switches = BPF_CORE_READ(task, nvcsw) + BPF_CORE_READ(task, nivcsw);
    sleeper.tgid = task->tgid;
    if (tables->sleeper_pass == SR_SLEEPERS_CONFIRM) {
        bpf_seq_write(out, &sleeper, __builtin_offsetof(struct sr_sleeper, local_tid));
        return 0;
    }
    sleeper.memory_map = (uint64_t)BPF_CORE_READ(task, mm);
    if (is_mmap_lock_contended(task)) {
        want_late_stack(sleeper.tid);
        return 0;
    }
    sleeper.account = account_of(address_of(task));
    sleeper.padding = 0;
    sleeper.process = process_of(task);
    bpf_probe_read_kernel(sleeper.comm, sizeof(sleeper.comm), task->comm);
    sleeper.thread_pointer = thread_pointer_of(task);
    sleeper.local_tid = local_id_of(task);
    sleeper.local_tgid = local_id_of(task->group_leader);
    bpf_probe_read_kernel(sleeper.registers, sizeof(sleeper.registers), user_registers_of(task));
    bpf_seq_write(out, &sleeper, sizeof(sleeper));
    return 0;
}

#endif
