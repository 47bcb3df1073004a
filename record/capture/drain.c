#include "record/capture/drain.h"

#include "format/schema.h"
#include "record/capture/batch.h"

#include <string.h>

#define MAX_HELD_EVENTS 65536
#define LOOK_AHEAD_BYTES 1024

static void queue_pending(struct sr_lane *lane, const struct sr_drain *drain)
{
    if (lane->pending_count && !lane->failed)
        lane->failed =
            !sr_writer_add(drain->writer, lane->pending, lane->pending_count, &lane->error);
    lane->pending_count = 0;
}

/* Hooks do not count the other records as attempts. */
static bool is_event(const struct sr_raw_head *head)
{
    return head->type < SR_EVENT_TYPES || head->type == SR_RAW_FOUND_SOFTIRQ;
}

static void add_to_gap(struct sr_gap *gap, const struct sr_raw_head *head)
{
    int64_t time_ns = (int64_t)head->time_ns;

    gap->first_ns = gap->count ? SR_MIN(gap->first_ns, time_ns) : time_ns;
    gap->last_ns = gap->count ? SR_MAX(gap->last_ns, time_ns) : time_ns;
    gap->classes |= sr_record_class(head);
    gap->count++;
}

/* A switch has a second witness: the CPU that the kernel has down for the outgoing task. */
static bool is_owned_by(const struct sr_ring_source *source, const struct sr_raw_head *head)
{
    return head->cpu == source->cpu &&
           (head->type != SR_EVENT_SWITCH ||
            ((const struct sr_raw_switch *)head)->task_cpu == source->cpu);
}

/* The loss is the writer's: its stream is the one that lacks the event. */
static void reject(const struct sr_drain *drain, struct sr_ring_source *source,
                   const struct sr_raw_head *head)
{
    struct sr_ring_source *writer =
        head->cpu < drain->describer.cpu_count ? &drain->sources[head->cpu] : source;

    pthread_mutex_lock(&drain->describer.names->lock);
    add_to_gap(&writer->misplaced, head);
    writer->misplaced_correction += !is_event(head);
    pthread_mutex_unlock(&drain->describer.names->lock);
}

static bool resolve_stacks(const struct sr_drain *drain, struct sr_event *event, bool give_up)
{
    uint32_t *ids = sr_event_stacks(event);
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
        lane->pending_count++;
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
        lane->pending[lane->pending_count++] = *event;
        if (lane->pending_count >= SR_PENDING_EVENTS)
            queue_pending(lane, drain);
    }
    lane->held.count = kept;
}

/* An event that waits for its stacks is queued out of turn, so a coarse clock's equal times must
 * not be left to say the order. */
static int64_t distinct_time(struct sr_ring_source *source, int64_t time_ns)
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
static bool keep_unusual(const struct sr_drain *drain, struct sr_ring_source *source,
                         const struct sr_raw_head *head, int64_t time_ns)
{
    if (time_ns < drain->start_ns || time_ns > drain->end_ns) {
        source->attempts_correction -= is_event(head);
        /* The opening checkpoint takes early ones, until it is written. */
        return time_ns < drain->start_ns && drain->watermark_ns == drain->start_ns;
    }
    if (is_event(head))
        add_to_gap(&source->discarded, head);
    return false;
}

static void take_record(struct sr_lane *lane, const struct sr_drain *drain,
                        struct sr_ring_source *source, const struct sr_raw_head *head,
                        uint32_t size)
{
    struct sr_event *event = &lane->pending[lane->pending_count];
    int64_t time_ns;
    const uint32_t *stacks;
    size_t count;

    source->events_read += is_event(head);
    if (!is_owned_by(source, head)) {
        reject(drain, source, head);
        return;
    }
    time_ns = distinct_time(source, (int64_t)head->time_ns);
    lane->record.head = head;
    lane->record.size = size;
    if (is_unusual(drain, time_ns) && !keep_unusual(drain, source, head, time_ns)) {
        sr_translate_discarded(&lane->record);
        return;
    }

    *event = (struct sr_event){.time_ns = time_ns, .cpu = head->cpu, .type = head->type};
    count = sr_translate(&lane->record, event);
    source->attempts_correction += head->type == SR_RAW_OWED_STACKS && count;
    /* Only a record's last event can have stacks. */
    stacks = count ? sr_event_stacks(&event[count - 1]) : NULL;
    if (stacks && (stacks[0] || stacks[1])) {
        lane->pending_count += count - 1;
        take_with_stacks(lane, drain, &event[count - 1]);
    } else {
        lane->pending_count += count;
    }
}

/* Some of them may have been read from the batch already. */
static void take_batch(struct sr_lane *lane, const struct sr_drain *drain,
                       struct sr_ring_source *source, const struct sr_raw_batch *batch)
{
    uint64_t next = SR_MAX(source->batched_count, batch->first);

    if (!batch->head.subject)
        return;
    if (next > source->batched_count)
        source->broke_off_at = source->batched_count;
    for (; next < batch->first + batch->head.subject; next++) {
        const struct sr_short_record *record = &batch->records[next - batch->first];

        source->batched_ns = (int64_t)record->head.time_ns;
        take_record(lane, drain, source, &record->head, sizeof(*record));
    }
    source->batched_count = next;
}

/* How much of a batch in the wrong ring was read while it was open, and so is not lost. */
static uint64_t count_read(const struct sr_drain *drain, const struct sr_raw_batch *batch)
{
    const struct sr_ring_source *writer;

    if (batch->head.cpu >= drain->describer.cpu_count)
        return 0;
    writer = &drain->sources[batch->head.cpu];
    if (writer->batched_count - batch->first <= batch->head.subject)
        return writer->batched_count - batch->first;
    return writer->broke_off_at - batch->first <= batch->head.subject
               ? writer->broke_off_at - batch->first
               : 0;
}

static void reject_batch(struct sr_lane *lane, const struct sr_drain *drain,
                         struct sr_ring_source *source, const struct sr_raw_batch *batch)
{
    for (size_t i = count_read(drain, batch); i < batch->head.subject; i++)
        take_record(lane, drain, source, &batch->records[i].head, sizeof(*batch->records));
}

/* False if it stopped at a record that is still being written. */
static bool drain_ring(struct sr_lane *lane, const struct sr_drain *drain,
                       struct sr_ring_source *source)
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
        if (length == size && head->type == SR_RAW_BATCH && is_owned_by(source, head))
            take_batch(lane, drain, source, (const void *)head);
        else if (length == size && head->type == SR_RAW_BATCH)
            reject_batch(lane, drain, source, (const void *)head);
        else if (length == size)
            take_record(lane, drain, source, head, size);
        position += sr_ring_footprint(size);
        if (lane->pending_count >= SR_PENDING_EVENTS) {
            __atomic_store_n(ring.consumed, position, __ATOMIC_RELEASE);
            queue_pending(lane, drain);
        }
    }
    if (position != *ring.consumed)
        __atomic_store_n(ring.consumed, position, __ATOMIC_RELEASE);
    return position >= end;
}

static void drain_source(struct sr_lane *lane, const struct sr_drain *drain,
                         struct sr_ring_source *source)
{
    const struct sr_open_batch *open = source->open_batch;
    struct sr_raw_batch batched;
    /* Before the ring is read, so that all that was batched earlier is found there. */
    bool is_batch_whole = !open || sr_batch_copy(open, &batched);
    bool is_ring_whole;

    lane->record = (struct sr_record){.describer = &drain->describer,
                                      .cache = &lane->cache,
                                      .objects = &lane->objects,
                                      .ring = &source->memory,
                                      .living = drain->living,
                                      .start_ns = drain->start_ns,
                                      .watermark_ns = drain->watermark_ns};
    is_ring_whole = drain_ring(lane, drain, source);
    if (open && is_ring_whole)
        take_batch(lane, drain, source, &batched);
    queue_pending(lane, drain);

    /* An event that is still being written is later than the last pass that met none. In a batch,
     * it is also later than the one before it. */
    if (is_ring_whole && is_batch_whole)
        source->complete_ns = drain->now_ns;
    else if (is_ring_whole)
        source->complete_ns =
            SR_MAX(source->complete_ns, SR_MIN(source->batched_ns, drain->now_ns));
}

void sr_lane_drain(struct sr_lane *lane, const struct sr_drain *drain)
{
    retry_held(lane, drain);
    queue_pending(lane, drain);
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
        sr_ring_memory_keep(&lane->sources.items[i]->memory, dict);
    for (size_t i = 0; i < lane->held.count; i++) {
        const struct sr_event *event = &lane->held.items[i];

        for (const struct sr_field *field = sr_schema[event->type].fields; field->name; field++)
            if (sr_field_is_string(field))
                sr_dict_keep(dict, SR_DEFINE_STRING, (uint32_t)sr_field_get(field, event));
    }
}

void sr_lane_free(struct sr_lane *lane)
{
    sr_array_free(&lane->sources);
    sr_array_free(&lane->held);
    sr_queries_free(&lane->objects.queries);
}
