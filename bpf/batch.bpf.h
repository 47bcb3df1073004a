/* A ring's lock and barriers would be much of a frequent event's cost. So short records gather in
 * their CPU's batch, which goes to the ring when it is full. Rec reads the rest from the batch
 * itself, so no event waits for a later one. */
#ifndef SR_BPF_BATCH_H
#define SR_BPF_BATCH_H

#include "bpf/emit.bpf.h"

/* False if the ring has no room. */
__noinline int send_batch(uint32_t cpu)
{
    struct sr_hook hook = {.slot = slot_of(cpu), .cpu_id = cpu};
    void *ring = ring_of(&hook);
    struct sr_raw_batch *batch;
    uint64_t count;

    if (!settings.batches || !hook.slot || !ring)
        return false;
    batch = &hook.slot->open_batch.raw;
    count = hook.slot->open_batch.count - batch->first;
    barrier_var(count);
    if (count > SR_BATCH_RECORDS)
        return false;
    batch->head = (struct sr_raw_head){0, count, cpu, SR_RAW_BATCH, 0};
    if (bpf_ringbuf_output(ring, batch,
                           __builtin_offsetof(struct sr_raw_batch, records) +
                               count * sizeof(*batch->records),
                           BPF_RB_NO_WAKEUP))
        return false;
    *(volatile uint64_t *)&batch->first += count;
    return true;
}

/* Like a reservation in the ring, it comes before the clock is read. False if the record must go to
 * the ring by itself. */
static __always_inline bool claim_batch(const struct sr_hook *hook)
{
    volatile struct sr_open_batch *open = &hook->slot->open_batch;

    /* Whatever interrupts between the test and the store is done before this goes on. */
    if (!settings.batches || open->is_busy)
        return false;
    open->is_busy = true;
    if (open->count - open->raw.first < SR_BATCH_RECORDS || send_batch(hook->cpu_id))
        return true;
    open->is_busy = false;
    return false;
}

static __always_inline void release_batch(const struct sr_hook *hook)
{
    barrier();
    *(volatile uint64_t *)&hook->slot->open_batch.is_busy = false;
}

/* For a record that must not overtake those before it. */
static __always_inline void flush_batch(const struct sr_hook *hook)
{
    if (!claim_batch(hook))
        return;
    send_batch(hook->cpu_id);
    release_batch(hook);
}

/* Into a batch that has been claimed, which it releases. The record has its time. */
static __always_inline void add_to_batch(const struct sr_hook *hook, const struct sr_raw_head *head,
                                         const uint32_t size)
{
    struct sr_open_batch *open = &hook->slot->open_batch;
    uint64_t count = open->count;

    __builtin_memcpy(&open->raw.records[(count - open->raw.first) % SR_BATCH_RECORDS], head, size);
    open->events += head->type < SR_EVENT_TYPES;
    barrier();
    open->count = count + 1;
    release_batch(hook);
}

static __always_inline struct sr_raw_head head_of(const struct sr_hook *hook, uint8_t type,
                                                  uint32_t subject, uint8_t flags)
{
    return (struct sr_raw_head){0, subject, hook->cpu_id, type, flags};
}

/* Stamps a short record and sends it, or counts it as lost. */
static __always_inline void emit(const struct sr_hook *hook, enum sr_raw_class class,
                                 struct sr_raw_head *head, const uint32_t size)
{
    struct sr_raw_head *room;

    if ((class == SR_RAW_CLASS_SCHED || !is_under(hook, SR_PRESSURE_SHED_MINOR)) &&
        claim_batch(hook)) {
        head->time_ns = bpf_ktime_get_ns();
        add_to_batch(hook, head, size);
        return;
    }
    room = head->type < SR_EVENT_TYPES ? reserve_event(hook, class, head->type, size)
                                       : reserve(hook, size);
    head->time_ns = bpf_ktime_get_ns();
    if (!room)
        return;
    __builtin_memcpy(room, head, size);
    submit(room);
}

static __always_inline void emit_head(const struct sr_hook *hook, enum sr_raw_class class,
                                      uint8_t type, uint32_t subject, uint8_t flags)
{
    struct sr_raw_head head = head_of(hook, type, subject, flags);

    emit(hook, class, &head, sizeof(head));
}

static __always_inline void emit_pair(const struct sr_hook *hook, enum sr_raw_class class,
                                      uint8_t type, uint32_t tid, uint32_t first, uint32_t second)
{
    struct sr_raw_pair pair = {head_of(hook, type, tid, 0), first, second};

    emit(hook, class, &pair.head, sizeof(pair));
}

#endif
