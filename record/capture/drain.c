#include "record/capture/drain.h"

#include "record/capture/stage.h"

#include <string.h>

#define MAX_HELD_EVENTS 65536
#define LOOK_AHEAD_BYTES 1024

static void flush_batch(struct sr_lane *lane, const struct sr_drain *drain)
{
    if (lane->batched && !lane->failed)
        lane->failed = !sr_writer_add(drain->writer, lane->batch, lane->batched, &lane->error);
    lane->batched = 0;
}

/* Hooks do not count the other records as attempts. */
static bool is_event(const struct sr_raw_head *head)
{
    return head->type < SR_EVENT_TYPES;
}

static uint32_t class_of(const struct sr_raw_head *head)
{
    if (head->type >= SR_EVENT_IRQ_ENTRY && head->type <= SR_EVENT_IRQ_EXIT)
        return SR_CLASS_IRQ;
    if ((head->type >= SR_EVENT_SOFTIRQ_RAISE && head->type <= SR_EVENT_SOFTIRQ_EXIT) ||
        head->type == SR_RAW_STAGED)
        return SR_CLASS_SOFTIRQ;
    if (head->type >= SR_EVENT_WORK_QUEUE && head->type <= SR_EVENT_WORK_END)
        return SR_CLASS_WORKQUEUE;
    if (head->type >= SR_EVENT_LOCK_BEGIN && head->type <= SR_EVENT_LOCK_END)
        return SR_CLASS_LOCK;
    if (head->type == SR_EVENT_WAKEUP)
        return SR_CLASS_WAKEUP;
    return head->type == SR_EVENT_SAMPLE ? SR_CLASS_SAMPLE : SR_CLASS_SCHED;
}

static void add_to_gap(struct sr_gap *gap, const struct sr_raw_head *head)
{
    int64_t time_ns = (int64_t)head->time_ns;

    gap->first_ns = gap->count ? SR_MIN(gap->first_ns, time_ns) : time_ns;
    gap->last_ns = gap->count ? SR_MAX(gap->last_ns, time_ns) : time_ns;
    gap->classes |= class_of(head);
    gap->count++;
}

/* A switch has a second witness: the CPU that the kernel has down for the outgoing task. */
static bool is_owned_by(const struct sr_source *source, const struct sr_raw_head *head)
{
    return head->cpu == source->cpu &&
           (head->type != SR_EVENT_SWITCH ||
            ((const struct sr_raw_switch *)head)->task_cpu == source->cpu);
}

/* The loss is the writer's: its stream is the one that lacks the event. */
static void reject(const struct sr_drain *drain, struct sr_source *source,
                   const struct sr_raw_head *head)
{
    struct sr_source *writer =
        head->cpu < drain->describer.cpu_count ? &drain->sources[head->cpu] : source;

    pthread_mutex_lock(&drain->describer.names->lock);
    add_to_gap(&writer->misplaced, head);
    writer->misplaced_correction += !is_event(head);
    pthread_mutex_unlock(&drain->describer.names->lock);
}

static bool resolve_stacks(const struct sr_drain *drain, struct sr_event *event, bool give_up)
{
    uint32_t *ids = event->type == SR_EVENT_SWITCH       ? &event->switched.kernel_stack
                    : event->type == SR_EVENT_LOCK_BEGIN ? &event->lock.kernel_stack
                    : event->type == SR_EVENT_SAMPLE     ? &event->sample.kernel_stack
                                                         : &event->waking.kernel_stack;
    struct sr_raw_stacks references;

    memcpy(&references, ids, sizeof(references));
    if (!sr_stacks_resolve(drain->stacks, event->time_ns, give_up, &references))
        return false;
    memcpy(ids, &references, sizeof(references));
    return true;
}

/* The watermark waits for held events only so long. */
static bool has_waited_enough(const struct sr_drain *drain, const struct sr_event *event)
{
    return drain->out_of_patience ||
           drain->now_ns - SR_MAX(event->time_ns, drain->resumed_ns) > SR_STACKS_PATIENCE_NS;
}

/* Takes the event at the batch's end, whose stack fields hold references. */
static void take_with_stacks(struct sr_lane *lane, const struct sr_drain *drain,
                             struct sr_event *event)
{
    bool can_hold = !has_waited_enough(drain, event) && lane->held.count < MAX_HELD_EVENTS;

    if (resolve_stacks(drain, event, !can_hold) ||
        (!sr_array_push(&lane->held, *event) && resolve_stacks(drain, event, true)))
        lane->batched++;
}

static void retry_held(struct sr_lane *lane, const struct sr_drain *drain)
{
    size_t kept = 0;

    for (size_t i = 0; i < lane->held.count; i++) {
        struct sr_event *event = &lane->held.items[i];

        if (!resolve_stacks(drain, event, has_waited_enough(drain, event))) {
            lane->held.items[kept++] = *event;
            continue;
        }
        lane->batch[lane->batched++] = *event;
        if (lane->batched >= SR_BATCH_EVENTS)
            flush_batch(lane, drain);
    }
    lane->held.count = kept;
}

/* The references that follow `body_bytes` of a record, if any do. */
static struct sr_raw_stacks stacks_after(const void *record, size_t body_bytes, uint32_t size)
{
    struct sr_raw_stacks stacks = {0};

    if (size > body_bytes)
        memcpy(&stacks, (const char *)record + body_bytes, sizeof(stacks));
    return stacks;
}

/* Each of the next four returns whether the event has stack references. */

static bool read_switch(const struct sr_drain *drain, const struct sr_raw_switch *raw,
                        uint32_t size, struct sr_switch *out)
{
    struct sr_raw_stacks stacks = stacks_after(raw, sizeof(*raw), size);

    *out = (struct sr_switch){.prev_tid = raw->head.subject,
                              .next_tid = raw->next_tid,
                              .state = raw->state,
                              .flags = raw->head.flags,
                              .kernel_stack = stacks.kernel,
                              .user_stack = stacks.user};
    if (raw->state == SR_TASK_DEAD || raw->state == SR_TASK_ZOMBIE)
        sr_tid_set_put(drain->living, raw->head.subject, false);
    return stacks.kernel || stacks.user;
}

static bool read_waking(const struct sr_raw_waking *raw, uint32_t size, struct sr_waking *out)
{
    struct sr_raw_stacks stacks = stacks_after(raw, sizeof(*raw), size);

    *out = (struct sr_waking){.tid = raw->head.subject,
                              .waker_tid = raw->waker_tid,
                              .context = raw->context,
                              .flags = raw->head.flags,
                              .target_cpu = raw->target_cpu,
                              .kernel_stack = stacks.kernel,
                              .user_stack = stacks.user};
    return stacks.kernel || stacks.user;
}

static bool read_sample(const struct sr_raw_waking *raw, uint32_t size, struct sr_sample *out)
{
    struct sr_raw_stacks stacks = stacks_after(raw, sizeof(*raw), size);

    *out = (struct sr_sample){.tid = raw->head.subject,
                              .context = raw->context,
                              .kernel_stack = stacks.kernel,
                              .user_stack = stacks.user};
    return stacks.kernel || stacks.user;
}

static bool read_lock_begin(struct sr_lane *lane, struct sr_names *names,
                            const struct sr_raw_lock_begin *raw, uint32_t size, struct sr_lock *out)
{
    struct sr_address_name lock = sr_names_object(names, &lane->cache, raw->address, true);
    struct sr_raw_stacks stacks = stacks_after(raw, sizeof(*raw), size);

    *out = (struct sr_lock){.tid = raw->head.subject,
                            .lock = lock.id,
                            .context = raw->head.flags,
                            .flags = raw->flags & (2 * SR_LOCK_MUTEX - 1),
                            /* The owner may have exited, and its memory been put to other use. */
                            .owner_tid = raw->owner_tid < SR_MAX_TIDS ? raw->owner_tid : SR_NO_TID,
                            .name = raw->known_as ? names->locks[raw->known_as % SR_KNOWN_LOCKS]
                                                  : lock.name,
                            .kernel_stack = stacks.kernel,
                            .user_stack = stacks.user};
    return stacks.kernel || stacks.user;
}

static struct sr_lock read_lock_end(struct sr_lane *lane, struct sr_names *names,
                                    const struct sr_raw_lock_end *raw)
{
    return (struct sr_lock){.tid = raw->head.subject,
                            .lock = sr_names_object(names, &lane->cache, raw->address, true).id,
                            .context = raw->head.flags};
}

static struct sr_work read_work(struct sr_lane *lane, struct sr_names *names,
                                const struct sr_raw_work *raw)
{
    struct sr_work work = {.tid = raw->head.subject,
                           .work = sr_names_object(names, &lane->cache, raw->address, false).id,
                           .context = raw->head.flags};

    if (raw->head.type != SR_EVENT_WORK_END)
        work.name = sr_names_function(names, &lane->cache, raw->function);
    return work;
}

static struct sr_rename read_rename(struct sr_names *names, const struct sr_raw_rename *raw)
{
    return (struct sr_rename){raw->head.subject,
                              sr_names_string(names, raw->account, raw->name, sizeof(raw->name))};
}

/* A handler's name is sent once, so it must be learnt even from a record that is not kept. */
static uint32_t read_irq_name(struct sr_names *names, struct sr_source *source,
                              const struct sr_raw_head *head, uint32_t size)
{
    uint32_t *name = &source->irq_names[head->flags % SR_IRQ_SLOTS];

    if (head->subject >= SR_IRQ_VECTOR_BASE)
        return names->vectors[head->flags % SR_VECTOR_COUNT];
    if (size >= sizeof(struct sr_raw_named_irq))
        *name = sr_names_string(names, SR_ACCOUNT_KERNEL,
                                ((const struct sr_raw_named_irq *)head)->name, SR_IRQ_NAME_BYTES);
    return *name;
}

/* For the records that are not always one event, or not of the record's type. Their times are read
 * before their room is reserved, or are no measurement, so they may be moved up to the watermark.
 */
static void take_news(struct sr_lane *lane, const struct sr_drain *drain,
                      const struct sr_raw_head *head, uint32_t size)
{
    struct sr_event *events = &lane->batch[lane->batched];
    int64_t time_ns = events->time_ns;
    size_t count = 1;

    if (time_ns >= drain->start_ns)
        time_ns = SR_MAX(time_ns, drain->watermark_ns);
    if (head->type == SR_RAW_DEATH) {
        *events = (struct sr_event){
            .type = SR_EVENT_SNAPSHOT,
            .snapshot = {.tid = head->subject, .state = SR_TASK_DEAD, .task_cpu = head->cpu}};
        sr_tid_set_put(drain->living, head->subject, false);
    } else {
        count = sr_describe(&drain->describer, (const void *)head, size, events);
        if (head->type != SR_EVENT_REFILL)
            sr_tid_set_put(drain->living, head->subject, true);
    }
    for (size_t i = 0; i < count; i++) {
        events[i].time_ns = time_ns;
        events[i].cpu = head->cpu;
    }
    lane->batched += count;
}

/* Fills the event's own fields, for the types that are neither switches nor wakings. Returns
 * whether it has stack references. */
static bool read_other(struct sr_lane *lane, const struct sr_drain *drain, struct sr_source *source,
                       const struct sr_raw_head *head, uint32_t size, struct sr_event *event)
{
    struct sr_names *names = drain->describer.names;
    const struct sr_raw_pair *pair = (const void *)head;

    switch (head->type) {
    case SR_EVENT_SAMPLE:
        return read_sample((const void *)head, size, &event->sample);
    case SR_EVENT_LOCK_BEGIN:
        return read_lock_begin(lane, names, (const void *)head, size, &event->lock);
    case SR_EVENT_LOCK_END:
        event->lock = read_lock_end(lane, names, (const void *)head);
        break;
    case SR_EVENT_WAKEUP:
        event->wakeup = (struct sr_wakeup){head->subject, pair->first};
        break;
    case SR_EVENT_MIGRATE:
        event->migrate = (struct sr_migrate){head->subject, pair->first, pair->second};
        break;
    case SR_EVENT_EXEC:
        event->exec = (struct sr_exec){head->subject, pair->first};
        sr_tid_set_put(drain->living, pair->first, false);
        sr_tid_set_put(drain->living, head->subject, true);
        break;
    case SR_EVENT_EXIT:
        event->exit.tid = head->subject;
        break;
    case SR_EVENT_RENAME:
        event->rename = read_rename(names, (const void *)head);
        break;
    case SR_EVENT_IRQ_ENTRY:
        event->irq = (struct sr_irq){head->subject, read_irq_name(names, source, head, size)};
        break;
    case SR_EVENT_IRQ_EXIT:
        event->irq.irq = head->subject;
        break;
    case SR_EVENT_WORK_QUEUE:
    case SR_EVENT_WORK_START:
    case SR_EVENT_WORK_END:
        event->work = read_work(lane, names, (const void *)head);
        break;
    default:
        event->softirq = (struct sr_softirq){head->subject, head->flags};
    }
    return false;
}

/* An event that waits for its stacks is queued out of turn, so a coarse clock's equal times must
 * not be left to say the order. */
static int64_t distinct_time(struct sr_source *source, int64_t time_ns)
{
    source->last_ns = time_ns == source->last_raw_ns ? source->last_ns + 1 : time_ns;
    source->last_raw_ns = time_ns;
    return source->last_ns;
}

/* Outside the trace, or while the output has no room. */
static bool is_unusual(const struct sr_drain *drain, int64_t time_ns)
{
    return time_ns < drain->start_ns || time_ns > drain->end_ns || drain->discarding;
}

/* True if the record is kept. */
static bool keep_unusual(const struct sr_drain *drain, struct sr_source *source,
                         const struct sr_raw_head *head, uint32_t size, int64_t time_ns)
{
    if (time_ns < drain->start_ns || time_ns > drain->end_ns) {
        source->attempts_correction -= is_event(head);
        /* The opening checkpoint takes early ones, until it is written. */
        return time_ns < drain->start_ns && drain->watermark_ns == drain->start_ns;
    }
    if (head->type == SR_EVENT_IRQ_ENTRY)
        read_irq_name(drain->describer.names, source, head, size);
    if (is_event(head))
        add_to_gap(&source->discarded, head);
    return false;
}

static void take_record(struct sr_lane *lane, const struct sr_drain *drain,
                        struct sr_source *source, const struct sr_raw_head *head, uint32_t size)
{
    struct sr_event *event = &lane->batch[lane->batched];
    int64_t time_ns;
    bool has_stacks;

    source->events_read += is_event(head);
    if (!is_owned_by(source, head)) {
        reject(drain, source, head);
        return;
    }
    time_ns = distinct_time(source, (int64_t)head->time_ns);
    if (is_unusual(drain, time_ns) && !keep_unusual(drain, source, head, size, time_ns))
        return;

    *event = (struct sr_event){.time_ns = time_ns, .cpu = head->cpu, .type = head->type};
    if (head->type == SR_EVENT_SWITCH) {
        has_stacks = read_switch(drain, (const void *)head, size, &event->switched);
    } else if (head->type == SR_EVENT_WAKING || head->type == SR_EVENT_WAKEUP_NEW) {
        has_stacks = read_waking((const void *)head, size, &event->waking);
    } else if (!is_event(head) || head->type == SR_EVENT_FORK || head->type == SR_EVENT_REFILL) {
        take_news(lane, drain, head, size);
        return;
    } else {
        has_stacks = read_other(lane, drain, source, head, size, event);
    }
    if (has_stacks)
        take_with_stacks(lane, drain, event);
    else
        lane->batched++;
}

static void note_overflow(struct sr_source *source, const struct sr_raw_staged *record)
{
    struct sr_gap *gap = &source->overflowed;

    if (!gap->count)
        gap->first_ns = source->staged_ns;
    gap->last_ns =
        (int64_t)(record->head.subject ? sr_staged_event(record, 0) : record->head).time_ns;
    gap->classes = SR_CLASS_SOFTIRQ;
    gap->count += record->first - source->staged_count;
    source->staged_count = record->first;
}

/* Some of them may have been read from the stage already. */
static void take_staged(struct sr_lane *lane, const struct sr_drain *drain,
                        struct sr_source *source, const struct sr_raw_staged *record)
{
    if (record->first > source->staged_count)
        note_overflow(source, record);
    for (; source->staged_count < record->first + record->head.subject; source->staged_count++) {
        struct sr_raw_head head =
            sr_staged_event(record, (uint32_t)(source->staged_count - record->first));
        struct sr_event *event = &lane->batch[lane->batched];

        source->events_read++;
        source->staged_ns = (int64_t)head.time_ns;
        if (is_unusual(drain, source->staged_ns) &&
            !keep_unusual(drain, source, &head, sizeof(head), source->staged_ns))
            continue;
        *event =
            (struct sr_event){.time_ns = source->staged_ns, .cpu = head.cpu, .type = head.type};
        event->softirq = (struct sr_softirq){head.subject, head.flags};
        lane->batched++;
    }
}

/* False if it stopped at a record that is still being written. */
static bool drain_ring(struct sr_lane *lane, const struct sr_drain *drain, struct sr_source *source)
{
    const struct sr_ring ring = source->ring;
    uint64_t end = __atomic_load_n(ring.produced, __ATOMIC_ACQUIRE), position = *ring.consumed;

    while (position < end) {
        uint32_t length = sr_ring_length_at(&ring, position);
        uint32_t size = length & ~(uint32_t)BPF_RINGBUF_DISCARD_BIT;
        const struct sr_raw_head *head = sr_ring_record_at(&ring, position);

        if (length & BPF_RINGBUF_BUSY_BIT)
            break;
        /* The records are in another CPU's cache. */
        __builtin_prefetch(sr_ring_record_at(&ring, position + LOOK_AHEAD_BYTES));
        if (length == size && head->type == SR_RAW_STAGED && is_owned_by(source, head))
            take_staged(lane, drain, source, (const void *)head);
        else if (length == size)
            take_record(lane, drain, source, head, size);
        position += sr_ring_footprint(size);
        if (lane->batched >= SR_BATCH_EVENTS) {
            __atomic_store_n(ring.consumed, position, __ATOMIC_RELEASE);
            flush_batch(lane, drain);
        }
    }
    if (position != *ring.consumed)
        __atomic_store_n(ring.consumed, position, __ATOMIC_RELEASE);
    return position >= end;
}

static void drain_source(struct sr_lane *lane, const struct sr_drain *drain,
                         struct sr_source *source)
{
    const struct sr_stage *stage = source->stage;
    struct sr_raw_staged staged;
    /* Before the ring is read, so that all that was staged earlier is found there. */
    bool is_stage_whole = !stage || sr_stage_copy(stage, source->cpu, &staged);
    bool is_ring_whole = drain_ring(lane, drain, source);

    if (stage && is_ring_whole)
        take_staged(lane, drain, source, &staged);
    flush_batch(lane, drain);

    /* An event that is still being written is later than the last pass that met none. In a stage,
     * it is also later than the one before it. */
    if (is_ring_whole && is_stage_whole)
        source->complete_ns = drain->now_ns;
    else if (is_ring_whole)
        source->complete_ns = SR_MAX(source->complete_ns, SR_MIN(source->staged_ns, drain->now_ns));
}

void sr_lane_drain(struct sr_lane *lane, const struct sr_drain *drain)
{
    retry_held(lane, drain);
    flush_batch(lane, drain);
    for (size_t i = 0; i < lane->sources.count; i++)
        drain_source(lane, drain, lane->sources.items[i]);
}

int64_t sr_lane_complete_ns(const struct sr_lane *lane)
{
    int64_t complete_ns = INT64_MAX;

    for (size_t i = 0; i < lane->sources.count; i++)
        complete_ns = SR_MIN(complete_ns, lane->sources.items[i]->complete_ns);
    for (size_t i = 0; i < lane->held.count; i++)
        complete_ns = SR_MIN(complete_ns, lane->held.items[i].time_ns);
    return complete_ns;
}

void sr_lane_empty_cache(struct sr_lane *lane)
{
    memset(&lane->cache, 0, sizeof(lane->cache));
}

void sr_lane_keep(const struct sr_lane *lane, struct sr_dict *dict)
{
    for (size_t i = 0; i < lane->sources.count; i++)
        for (int slot = 0; slot < SR_IRQ_SLOTS; slot++)
            sr_dict_keep(dict, SR_DEFINE_STRING, lane->sources.items[i]->irq_names[slot]);
    for (size_t i = 0; i < lane->held.count; i++)
        if (lane->held.items[i].type == SR_EVENT_LOCK_BEGIN)
            sr_dict_keep(dict, SR_DEFINE_STRING, lane->held.items[i].lock.name);
}

void sr_lane_free(struct sr_lane *lane)
{
    sr_array_free(&lane->sources);
    sr_array_free(&lane->held);
}
