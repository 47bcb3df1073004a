/* Puts records in the ring of the CPU that runs the hook, or counts them as lost. */
#ifndef SR_BPF_EMIT_H
#define SR_BPF_EMIT_H

#include "bpf/context.bpf.h"

/* Rec replaces this template, whose flags must be those of the real rings. */
struct sr_ring_template {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 65536);
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(max_entries, 1);
    __type(key, uint32_t);
    __array(values, struct sr_ring_template);
} sr_rings SEC(".maps");

static __always_inline void *ring_of(const struct sr_hook *hook)
{
    uint32_t cpu = hook->cpu_id;

    return bpf_map_lookup_elem(&sr_rings, &cpu);
}

static __always_inline void count_loss(const struct sr_hook *hook, enum sr_raw_cause cause,
                                       enum sr_raw_class class)
{
    struct sr_loss_counter *loss = &hook->slot->losses[cause][class];
    uint64_t now_ns = bpf_ktime_get_ns();

    if (loss->count == loss->reported)
        loss->first_ns = now_ns;
    loss->last_ns = now_ns;
    increment(&loss->count);
}

static __always_inline bool is_under(const struct sr_hook *hook, enum sr_pressure pressure)
{
    return hook->slot->pressure >= pressure || control.pressure >= pressure;
}

/* These tracepoints fire with interrupts off, and never in an NMI. A task that wakes itself leaves
 * interrupts on, and on arm64 a handler can be an NMI's. */
static __always_inline bool cannot_nest(uint8_t type)
{
    return type <= SR_EVENT_FORK && type != SR_EVENT_WAKING && type != SR_EVENT_WAKEUP;
}

static __always_inline void count_attempt(const struct sr_hook *hook, uint8_t type)
{
    if (cannot_nest(type))
        hook->slot->attempted++;
    else
        increment(&hook->slot->attempted_nestable);
}

/* The clock is read after the reservation. So once rec has emptied a ring, no record with an
 * earlier time can appear in it, however long a hook is held up. */
static __always_inline void stamp(const struct sr_hook *hook, struct sr_raw_head *head,
                                  uint8_t type, uint32_t subject, uint8_t flags)
{
    head->time_ns = bpf_ktime_get_ns();
    head->subject = subject;
    head->cpu = hook->cpu_id;
    head->type = type;
    head->flags = flags;
}

static __always_inline void *reserve(const struct sr_hook *hook, uint64_t size)
{
    void *ring = ring_of(hook);

    return ring ? bpf_ringbuf_reserve(ring, size, 0) : NULL;
}

/* Room for an event, which the caller stamps, fills and submits; or NULL, with the loss counted. */
static __always_inline void *reserve_event(const struct sr_hook *hook, enum sr_raw_class class,
                                           uint8_t type, uint64_t size)
{
    void *record;

    count_attempt(hook, type);
    if (class != SR_RAW_CLASS_SCHED && is_under(hook, SR_PRESSURE_SHED_MINOR)) {
        count_loss(hook, SR_RAW_SHED, class);
        return NULL;
    }
    record = reserve(hook, size);
    if (!record)
        count_loss(hook, SR_RAW_RING_FULL, class);
    return record;
}

/* A wakeup for each record would have the recorder trace itself. */
static __always_inline void submit(void *record)
{
    bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
}

/* For a record of enum sr_raw_type. */
static __always_inline void emit_note(const struct sr_hook *hook, uint8_t type, uint32_t subject,
                                      uint8_t flags)
{
    struct sr_raw_head *head = reserve(hook, sizeof(*head));

    if (!head)
        return;
    stamp(hook, head, type, subject, flags);
    submit(head);
}

/* Sets the CPU's pressure, and wakes rec once when its ring passes the mark. A global function
 * is verified once, however many paths lead to it. */
__noinline int check_ring(uint32_t cpu, uint64_t timed_from_ns)
{
    const uint64_t longest_run_ns = 200000; /* Beyond this, the hook was interrupted. */
    uint64_t run_ns = bpf_ktime_get_ns() - timed_from_ns;
    void *ring = bpf_map_lookup_elem(&sr_rings, &cpu);
    struct sr_cpu_slot *slot = slot_of(cpu);
    uint64_t used, size, position;
    void *empty;

    if (!ring || !slot)
        return 0;
    if (run_ns < longest_run_ns)
        slot->timed_ns += run_ns;
    slot->checks++;

    used = bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA);
    size = bpf_ringbuf_query(ring, BPF_RB_RING_SIZE);
    slot->pressure = used >= size / 4 * 3 ? SR_PRESSURE_SHED_MINOR
                     : used >= size / 2   ? SR_PRESSURE_SHED_STACKS
                                          : SR_PRESSURE_NONE;

    position = bpf_ringbuf_query(ring, BPF_RB_CONS_POS) + 1;
    if ((used < size / 8 && used < settings.fill_mark_bytes) || slot->woken_for == position)
        return 0;
    empty = bpf_ringbuf_reserve(ring, sizeof(uint64_t), 0);
    if (!empty)
        return 0;
    slot->woken_for = position;
    bpf_ringbuf_discard(empty, BPF_RB_FORCE_WAKEUP);
    return 0;
}

static __always_inline int end_hook(const struct sr_hook *hook)
{
    if (hook->timed_from_ns)
        check_ring(hook->cpu_id, hook->timed_from_ns);
    return 0;
}

#endif
