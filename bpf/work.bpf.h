/* Interrupts and work items. */
#ifndef SR_BPF_WORK_H
#define SR_BPF_WORK_H

#include "bpf/focus.bpf.h"
#include "bpf/softirq.bpf.h"

/* The name is zero-padded, as the wanted one is. */
static __always_inline bool is_wanted_name(const uint64_t *name)
{
    const volatile uint64_t *wanted = (const volatile uint64_t *)settings.work_name;
    uint64_t difference = 0;

    for (unsigned word = 0; word < SR_IRQ_NAME_BYTES / sizeof(uint64_t); word++) {
        difference |= name[word] ^ wanted[word];
        /* Or a new clang branches on each word, and the verifier tries every combination. */
        barrier_var(difference);
    }
    return !difference;
}

/* A key's lowest bit says whether the handler passes --work. */
#define IRQ_KEPT 1

/* For a handler that is not in this ring's table: sends its name along, and fills the slot. */
static __always_inline void emit_named_irq(const struct sr_hook *hook, uint32_t irq,
                                           struct irqaction *action, uint64_t key, uint32_t index)
{
    uint64_t name[SR_IRQ_NAME_BYTES / sizeof(uint64_t)] = {};
    struct sr_raw_named_irq *record;

    bpf_probe_read_kernel_str(name, sizeof(name), BPF_CORE_READ(action, name));
    hook->slot->irq_kept = !settings.filter_work || is_wanted_name(name);
    if (!hook->slot->irq_kept) {
        hook->slot->irq_keys[index] = key;
        return;
    }
    flush_batch(hook);
    record = reserve_event(hook, SR_RAW_CLASS_IRQ, SR_EVENT_IRQ_ENTRY, sizeof(*record));
    if (!record)
        return;
    stamp(hook, &record->head, SR_EVENT_IRQ_ENTRY, irq, index);
    __builtin_memcpy(record->name, name, sizeof(name));
    submit(record);
    hook->slot->irq_keys[index] = key | IRQ_KEPT;
}

SEC("raw_tp/irq_handler_entry")
int BPF_PROG(on_irq_entry, int irq, struct irqaction *action)
{
    uint64_t key = (uint64_t)action, index;
    struct sr_hook hook;

    if (!begin_recorded_hook(&hook))
        return 0;
    find_long_softirq(ctx, &hook);
    key = (key ^ (uint64_t)irq << 48) * 0x9e3779b97f4a7c15 & ~(uint64_t)IRQ_KEPT;
    index = (key >> 56) % SR_IRQ_SLOTS;
    if ((hook.slot->irq_keys[index] & ~(uint64_t)IRQ_KEPT) != key) {
        emit_named_irq(&hook, irq, action, key, index);
    } else {
        hook.slot->irq_kept = hook.slot->irq_keys[index] & IRQ_KEPT;
        if (hook.slot->irq_kept)
            emit_head(&hook, SR_RAW_CLASS_IRQ, SR_EVENT_IRQ_ENTRY, irq, index);
    }
    return end_hook(&hook);
}

SEC("raw_tp/irq_handler_exit")
int BPF_PROG(on_irq_exit, int irq)
{
    struct sr_hook hook;

    if (!begin_recorded_hook(&hook))
        return 0;
    if (hook.slot->irq_kept)
        emit_head(&hook, SR_RAW_CLASS_IRQ, SR_EVENT_IRQ_EXIT, irq, 0);
    return end_hook(&hook);
}

static __always_inline int emit_vector(void *ctx, uint8_t type, uint32_t vector, uint8_t flags)
{
    struct sr_hook hook;

    if (!begin_recorded_hook(&hook))
        return 0;
    if (type == SR_EVENT_IRQ_ENTRY && flags == SR_VECTOR_local_timer)
        find_long_softirq(ctx, &hook);
    emit_head(&hook, SR_RAW_CLASS_IRQ, type, SR_IRQ_VECTOR_BASE + vector, flags);
    return end_hook(&hook);
}

/* x86's ticks and IPIs have no handler. Rec attaches each of these to the tracepoint of its
 * name, and the one exit to them all. */
#define VECTOR_HOOK(name)                                                      \
    SEC("raw_tp")                                                              \
    int BPF_PROG(on_##name, int vector)                                        \
    {                                                                          \
        return emit_vector(ctx, SR_EVENT_IRQ_ENTRY, vector, SR_VECTOR_##name); \
    }

SR_VECTORS(VECTOR_HOOK)

SEC("raw_tp")
int BPF_PROG(on_vector_exit, int vector)
{
    return emit_vector(ctx, SR_EVENT_IRQ_EXIT, vector, 0);
}

static __always_inline bool is_wanted_function(uint64_t function)
{
    if (!settings.filter_work)
        return true;
    for (int i = 0; i < SR_WORK_FUNCTIONS; i++)
        if (settings.work_functions[i] == function)
            return true;
    return false;
}

static __always_inline int emit_work(uint8_t type, struct work_struct *work, uint64_t function)
{
    struct sr_raw_work *record;
    struct sr_hook hook;
    uint8_t context;

    if (!is_wanted_function(function) || !begin_recorded_hook(&hook))
        return 0;
    context = type == SR_EVENT_WORK_QUEUE ? find_context(&hook) : SR_CONTEXT_TASK;
    record = reserve_event(&hook, SR_RAW_CLASS_WORKQUEUE, type, sizeof(*record));
    if (record) {
        stamp(&hook, &record->head, type, current_tid(), context);
        record->address = (uint64_t)work;
        record->function = function;
        submit(record);
    }
    return end_hook(&hook);
}

SEC("raw_tp/workqueue_queue_work")
int BPF_PROG(on_work_queue, int cpu, void *pool, struct work_struct *work)
{
    return emit_work(SR_EVENT_WORK_QUEUE, work, (uint64_t)BPF_CORE_READ(work, func));
}

SEC("raw_tp/workqueue_execute_start")
int BPF_PROG(on_work_start, struct work_struct *work)
{
    return emit_work(SR_EVENT_WORK_START, work, (uint64_t)BPF_CORE_READ(work, func));
}

/* The item may have been freed. */
SEC("raw_tp/workqueue_execute_end")
int BPF_PROG(on_work_end, struct work_struct *work, void *function)
{
    return emit_work(SR_EVENT_WORK_END, work, (uint64_t)function);
}

#endif
