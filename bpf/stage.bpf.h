/* A ring's lock and barriers would be much of a frequent event's cost. So short records gather in
 * their CPU's stage, which goes to the ring when it is full. Rec reads the rest from the stage
 * itself, so no event waits for a later one. */
#ifndef SR_BPF_STAGE_H
#define SR_BPF_STAGE_H

#include "bpf/emit.bpf.h"

/* False if the ring has no room. */
__noinline int send_stage(uint32_t cpu)
{
    struct sr_hook hook = {.slot = slot_of(cpu), .cpu_id = cpu};
    void *ring = ring_of(&hook);
    struct sr_raw_staged *batch;
    uint64_t count;

    if (!settings.stages || !hook.slot || !ring)
        return false;
    batch = &hook.slot->stage.batch;
    count = hook.slot->stage.count - batch->first;
    barrier_var(count);
    if (count > SR_STAGE_RECORDS)
        return false;
    batch->head = (struct sr_raw_head){0, count, cpu, SR_RAW_STAGED, 0};
    if (bpf_ringbuf_output(ring, batch,
                           __builtin_offsetof(struct sr_raw_staged, records) +
                               count * sizeof(*batch->records),
                           BPF_RB_NO_WAKEUP))
        return false;
    *(volatile uint64_t *)&batch->first += count;
    return true;
}

/* Like a reservation in the ring, it comes before the clock is read. False if the record must go to
 * the ring by itself. */
static __always_inline bool claim_stage(const struct sr_hook *hook)
{
    volatile struct sr_stage *stage = &hook->slot->stage;

    /* Whatever interrupts between the test and the store is done before this goes on. */
    if (!settings.stages || stage->is_busy)
        return false;
    stage->is_busy = true;
    if (stage->count - stage->batch.first < SR_STAGE_RECORDS || send_stage(hook->cpu_id))
        return true;
    stage->is_busy = false;
    return false;
}

static __always_inline void release_stage(const struct sr_hook *hook)
{
    barrier();
    *(volatile uint64_t *)&hook->slot->stage.is_busy = false;
}

/* For a record that must not overtake those before it. */
static __always_inline void flush_stage(const struct sr_hook *hook)
{
    if (!claim_stage(hook))
        return;
    send_stage(hook->cpu_id);
    release_stage(hook);
}

/* Into a stage that has been claimed, which it releases. The record has its time. */
static __always_inline void put_on_stage(const struct sr_hook *hook, const struct sr_raw_head *head,
                                         const uint32_t size)
{
    struct sr_stage *stage = &hook->slot->stage;
    uint64_t count = stage->count;

    __builtin_memcpy(&stage->batch.records[(count - stage->batch.first) % SR_STAGE_RECORDS], head,
                     size);
    stage->events += head->type < SR_EVENT_TYPES;
    barrier();
    stage->count = count + 1;
    release_stage(hook);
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
        claim_stage(hook)) {
        head->time_ns = bpf_ktime_get_ns();
        put_on_stage(hook, head, size);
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
