/* Softirqs come three events to a network packet. Where rec finds that a vector comes fast, one run
 * in about 32 is recorded and the others are only counted, with no look at the clock. A skipped run
 * that turns out to matter is recorded from then on.
 *
 * Just being called can be too much for the budget. Rec then takes these hooks off, but for a
 * moment now and then. Interrupts read the kernel's own counts instead, and find long runs by them.
 */
#ifndef SR_BPF_SOFTIRQ_H
#define SR_BPF_SOFTIRQ_H

#include "bpf/batch.bpf.h"

#define LEAST_SKIPPED_RUNS 16
#define SKIPPED_RUNS_SPREAD 32
#define LONGEST_SAMPLE_NS 1000000 /* A longer run is a stall of its own. */
#define COUNTING_JIFFIES 4
#define SEVERAL_SENDERS 1 /* As if the idle task had sent. */

static __always_inline struct sr_softirq_sampler *sampler_of(struct sr_cpu_slot *slot,
                                                             uint64_t vector)
{
    barrier_var(vector);
    return settings.samples_softirqs && vector < SR_COUNTED_SOFTIRQS ? &slot->softirqs[vector]
                                                                     : NULL;
}

static __always_inline bool skips_next_run(struct sr_cpu_slot *slot, uint32_t vector)
{
    const struct sr_softirq_sampler *sampler = sampler_of(slot, vector);

    return sampler && sampler->to_skip && slot->detail.sampled_softirqs >> vector & 1 &&
           !slot->is_urgent;
}

static __always_inline bool is_in_skipped_softirq(const struct sr_cpu_slot *slot)
{
    return settings.samples_softirqs && slot->softirq && slot->softirq_is_skipped;
}

/* The flags of a raise are its context. */
__noinline int emit_softirq(uint32_t type, uint32_t vector, uint32_t flags)
{
    struct sr_hook hook;

    if (!begin_hook(&hook))
        return 0;
    emit_head(&hook, SR_RAW_CLASS_SOFTIRQ, type, vector, flags);
    return end_hook(&hook);
}

__noinline int tell_skipped(uint32_t vector, uint32_t count)
{
    struct sr_softirq_sampler *sampler;
    struct sr_raw_skipped record;
    struct sr_hook hook;

    if (!begin_hook(&hook) || !(sampler = sampler_of(hook.slot, vector)))
        return 0;
    hook.slot->has_skipped_softirq = true;
    record = (struct sr_raw_skipped){head_of(&hook, SR_EVENT_SOFTIRQ_SKIPPED, vector, 0), count,
                                     sampler->mean_ns * count};
    emit(&hook, SR_RAW_CLASS_SOFTIRQ, &record.head, sizeof(record));
    return end_hook(&hook);
}

static __always_inline uint32_t kernels_count(const struct sr_cpu_slot *slot, uint64_t vector)
{
    return load_word(slot->runqueue + settings.softirq_counts_offset + 4 * vector);
}

/* Until hooks are first taken off, this only keeps up. */
__noinline int count_unseen_runs(uint32_t cpu, uint32_t vector, uint32_t tells)
{
    struct sr_cpu_slot *slot = slot_of(cpu);
    struct sr_softirq_sampler *sampler = slot ? sampler_of(slot, vector) : NULL;
    int32_t count;

    if (!sampler)
        return 0;
    count = kernels_count(slot, vector) - sampler->runs - sampler->unseen;
    if (tells && count <= 0)
        return 0;
    sampler->unseen += count;
    return tells ? tell_skipped(vector, count) : 0;
}

/* For a run whose own end no hook will see. */
__noinline int end_softirq(uint32_t cpu)
{
    struct sr_cpu_slot *slot = slot_of(cpu);

    if (!slot || !slot->softirq)
        return 0;
    if (!slot->softirq_is_skipped)
        emit_softirq(SR_EVENT_SOFTIRQ_EXIT, slot->softirq - 1, 0);
    slot->softirq = slot->softirq_is_skipped = 0;
    slot->softirq_ns = 0;
    return 0;
}

/* Whether no run has begun since the last interrupt, and that one was in the same run as this, a
 * tick or more ago. */
__noinline int is_in_unhooked_run(uint32_t cpu)
{
    struct sr_hook hook = {.slot = slot_of(cpu), .cpu_id = cpu};
    uint64_t total = 0;

    if (!settings.softirq_counts_offset || !hook.slot)
        return false;
    if (!is_serving_softirq(&hook)) {
        hook.slot->softirq_total = 0;
        return end_softirq(cpu);
    }
#pragma unroll
    for (int vector = 0; vector < SR_COUNTED_SOFTIRQS; vector += 2)
        total += load_word(hook.slot->runqueue + settings.softirq_counts_offset + 4 * vector);
    if (total == hook.slot->softirq_total)
        return !hook.slot->softirq && hook.slot->found_jiffies != bpf_jiffies64();
    if (hook.slot->softirq > SR_COUNTED_SOFTIRQS)
        end_softirq(cpu);
    hook.slot->softirq_total = total;
    if (!hook.slot->softirq) {
        hook.slot->found_jiffies = bpf_jiffies64();
        hook.slot->softirq_ns = bpf_ktime_get_ns();
    }
    return false;
}

static __always_inline void find_unhooked_run(void *ctx, const struct sr_hook *hook)
{
    struct sr_raw_found_softirq *record;

    flush_batch(hook);
    record = reserve_event(hook, SR_RAW_CLASS_SOFTIRQ, SR_EVENT_SOFTIRQ_ENTRY, sizeof(*record));
    if (!record)
        return;
    stamp(hook, &record->head, SR_RAW_FOUND_SOFTIRQ, 0,
          settings.in_net_rx_offset ? load_word(hook->slot->runqueue + settings.in_net_rx_offset)
                                    : 0);
    record->since_ns = hook->slot->softirq_ns;
    bpf_get_stack(ctx, record->frames, sizeof(record->frames), 0);
    submit(record);
    hook->slot->softirq = SR_FOUND_SOFTIRQ + 1;
    hook->slot->softirq_ns = 0;
}

__noinline int count_unseen(uint32_t cpu)
{
    struct sr_cpu_slot *slot = slot_of(cpu);
    uint32_t tells;

    if (!settings.softirq_counts_offset || !slot)
        return 0;
    if (!slot->runqueue)
        slot->runqueue = runqueue_of(current_task());
    tells = slot->counted_jiffies && control.unhooks;
    slot->counted_jiffies = bpf_jiffies64();
#pragma nounroll
    for (uint32_t vector = 0; vector < SR_COUNTED_SOFTIRQS; vector++)
        count_unseen_runs(cpu, vector, tells);
    return 0;
}

/* Records the rest of a skipped run. */
static __always_inline void find_softirq(struct sr_cpu_slot *slot)
{
    uint32_t vector = slot->softirq - 1;
    struct sr_softirq_sampler *sampler = sampler_of(slot, vector);

    *(volatile uint8_t *)&slot->softirq_is_skipped = false;
    if (sampler)
        sampler->skipped--;
    slot->softirq_ns = 0;
    emit_softirq(SR_EVENT_SOFTIRQ_ENTRY, vector, SR_SOFTIRQ_FOUND);
}

/* For the start of an interrupt. A long run meets a tick, and so is found at its first or second.
 * Finding more than one in a tick would only bias the estimate of the rest. */
static __always_inline void find_long_softirq(void *ctx, const struct sr_hook *hook)
{
    if (!settings.samples_softirqs)
        return;
    if (settings.softirq_counts_offset) {
        if (control.unhooks && is_in_unhooked_run(hook->cpu_id))
            find_unhooked_run(ctx, hook);
        /* In a softirq the kernel may have counted a run that the hooks are about to. */
        if (bpf_jiffies64() - hook->slot->counted_jiffies >= COUNTING_JIFFIES &&
            (control.unhooks || !is_serving_softirq(hook)))
            count_unseen(hook->cpu_id);
    }
    if (!is_in_skipped_softirq(hook->slot) || hook->slot->found_jiffies == bpf_jiffies64())
        return;
    hook->slot->found_jiffies = bpf_jiffies64();
    find_softirq(hook->slot);
}

/* A waking in a softirq must be told which. Returns its flags. */
static __always_inline uint8_t softirq_flags_of_waking(struct sr_cpu_slot *slot, uint32_t waker_tid)
{
    if (!is_in_skipped_softirq(slot))
        return 0;
    if (slot->softirq == SR_SOFTIRQ_NET_RX + 1 && !slot->is_urgent)
        return SR_WAKING_NET_RX | (waker_tid && slot->sender == waker_tid + 1) * SR_WAKING_SENT;
    find_softirq(slot);
    return 0;
}

static __always_inline bool begin_softirq_hook(struct sr_hook *hook, uint32_t vector)
{
    return (!settings.filter_work || settings.softirq_mask >> (vector % 32) & 1) &&
           find_slot(hook) && is_recorded_here(hook);
}

SEC("raw_tp/softirq_raise")
int BPF_PROG(on_softirq_raise, unsigned vector)
{
    struct sr_hook hook;
    uint32_t context;

    if (!begin_softirq_hook(&hook, vector))
        return 0;
    context = find_context(&hook);
    hook.slot->task_has_raised = context == SR_CONTEXT_TASK;
    if (settings.samples_softirqs && vector == SR_SOFTIRQ_NET_RX) {
        uint32_t sender = context == SR_CONTEXT_TASK ? current_tid() + 1 : SEVERAL_SENDERS;
        uint32_t earlier = hook.slot->next_sender;

        hook.slot->next_sender = !earlier || earlier == sender ? sender : SEVERAL_SENDERS;
    }
    if (!skips_next_run(hook.slot, vector))
        emit_softirq(SR_EVENT_SOFTIRQ_RAISE, vector, context);
    return 0;
}

static __always_inline void begin_sample(struct sr_softirq_sampler *sampler, uint32_t vector,
                                         bool is_fast)
{
    int32_t skipped = sampler->skipped;

    sampler->skipped = 0;
    sampler->to_skip =
        is_fast ? LEAST_SKIPPED_RUNS + bpf_get_prandom_u32() % SKIPPED_RUNS_SPREAD : 0;
    if (skipped > 0)
        tell_skipped(vector, skipped);
}

SEC("raw_tp/softirq_entry")
int BPF_PROG(on_softirq_entry, unsigned vector)
{
    struct sr_softirq_sampler *sampler;
    struct sr_hook hook;
    bool skips;

    if (!begin_softirq_hook(&hook, vector))
        return 0;
    hook.slot->task_has_raised = false;
    skips = skips_next_run(hook.slot, vector);
    sampler = sampler_of(hook.slot, vector);
    if (sampler) {
        if (vector == SR_SOFTIRQ_NET_RX) {
            hook.slot->sender = hook.slot->next_sender;
            hook.slot->next_sender = 0;
        }
        sampler->runs++;
        if (skips) {
            sampler->to_skip--;
            sampler->skipped++;
            hook.slot->has_skipped_softirq = true;
        } else {
            begin_sample(sampler, vector, hook.slot->detail.sampled_softirqs >> vector & 1);
        }
        hook.slot->softirq_is_skipped = skips;
        barrier();
        hook.slot->softirq = vector + 1;
    }
    if (skips)
        return 0;
    emit_softirq(SR_EVENT_SOFTIRQ_ENTRY, vector, 0);
    /* Last: the runs that this one stands for do not pay for a record. */
    if (sampler)
        hook.slot->softirq_ns = bpf_ktime_get_ns();
    return 0;
}

static __always_inline void end_sample(struct sr_cpu_slot *slot, uint32_t vector)
{
    struct sr_softirq_sampler *sampler = sampler_of(slot, vector);
    uint64_t run_ns;

    if (!sampler || !slot->softirq_ns)
        return;
    run_ns = bpf_ktime_get_ns() - slot->softirq_ns;
    slot->softirq_ns = 0;
    if (run_ns > LONGEST_SAMPLE_NS)
        return;
    sampler->timed_ns += run_ns;
    sampler->timed_runs++;
}

SEC("raw_tp/softirq_exit")
int BPF_PROG(on_softirq_exit, unsigned vector)
{
    struct sr_hook hook;
    bool has_begun;

    if (!begin_softirq_hook(&hook, vector))
        return 0;
    hook.slot->task_has_raised = false;
    /* First, so that no interrupt finds the run after this has looked. */
    has_begun = hook.slot->softirq;
    hook.slot->softirq = 0;
    barrier();
    if (hook.slot->softirq_is_skipped) {
        hook.slot->softirq_is_skipped = false;
    } else if (has_begun || !settings.samples_softirqs) {
        end_sample(hook.slot, vector);
        emit_softirq(SR_EVENT_SOFTIRQ_EXIT, vector, 0);
    }
    return 0;
}

#endif
