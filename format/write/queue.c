#include "format/write/queue.h"

#include "format/schema.h"

#include <inttypes.h>
#include <string.h>

#define SMALL_SORT 16
#define NEAR_PLACES 12
#define KEPT_CAPACITY 1024

struct sr_stream {
    sr_event_list events;     /* In order. */
    sr_event_list stragglers; /* Those that belong far back among them. */
    uint32_t late_classes;
    uint64_t late_count;
};

/* Facts that rec found by looking hold a moment later too, so those are moved and not lost. */
static bool move_to_floor(struct sr_event *event, int64_t floor_ns)
{
    uint64_t behind_ns = (uint64_t)(floor_ns - event->time_ns);

    if (sr_schema[event->type].event_class || event->type == SR_EVENT_SNAPSHOT ||
        event->type == SR_EVENT_STACK)
        return false;
    if (event->type == SR_EVENT_LOST)
        event->lost.duration_ns -= SR_MIN(behind_ns, event->lost.duration_ns);
    if (event->type == SR_EVENT_TRIGGER)
        event->trigger.waited_ns += behind_ns;
    event->time_ns = floor_ns;
    return true;
}

static bool is_storable(const struct sr_event *event)
{
    return sr_is_event_type(event->type) && (uint64_t)event->time_ns < (uint64_t)SR_MAX_TIME_NS;
}

/* Puts the event at `out` in its place, if that is near. */
static bool move_back(const struct sr_event *first, struct sr_event *out)
{
    struct sr_event moving = *out;

    if (out - first > NEAR_PLACES && out[-NEAR_PLACES - 1].time_ns > moving.time_ns)
        return false;
    for (; out > first && out[-1].time_ns > moving.time_ns; out--)
        out[0] = out[-1];
    *out = moving;
    return true;
}

/* Adds events until their CPU changes. Gives the number taken, or 0 for one that is wrong. */
static size_t add_run(struct sr_stream *stream, const struct sr_event *events, size_t count,
                      int64_t floor_ns)
{
    struct sr_event *out = stream->events.items + stream->events.count;
    int64_t last_ns = stream->events.count ? out[-1].time_ns : 0;
    size_t taken = 0;

    for (; taken < count && events[taken].cpu == events->cpu && is_storable(&events[taken]);
         taken++) {
        *out = events[taken];
        if (out->time_ns < floor_ns && !move_to_floor(out, floor_ns)) {
            stream->late_classes |= sr_schema[out->type].event_class;
            stream->late_count++;
        } else if (out->time_ns >= last_ns) {
            last_ns = out++->time_ns;
        } else if (move_back(stream->events.items, out)) {
            out++;
        } else {
            stream->stragglers.items[stream->stragglers.count++] = *out;
        }
    }
    stream->events.count = (size_t)(out - stream->events.items);
    return taken;
}

bool sr_queue_add(struct sr_queue *queue, const struct sr_event *events, size_t count,
                  struct sr_error *err)
{
    while (count) {
        struct sr_stream **stream = &queue->streams[SR_MIN(events->cpu, SR_MAX_CPUS)];
        size_t offered = SR_MIN(count, SMALL_SORT * SMALL_SORT), taken;

        if (events->cpu >= SR_MAX_CPUS && events->cpu != SR_NO_CPU)
            return sr_fail(err, SR_BAD_INPUT, "CPU %" PRIu32 " is past the limit of %d",
                           events->cpu, SR_MAX_CPUS - 1);
        if (!*stream)
            *stream = calloc(1, sizeof(**stream));
        if (!*stream || !sr_array_reserve(&(*stream)->events, offered) ||
            !sr_array_reserve(&(*stream)->stragglers, offered))
            return sr_fail_memory(err);
        taken = add_run(*stream, events, offered, queue->floor_ns);
        if (!taken)
            return sr_fail(err, SR_BAD_INPUT,
                           "an event's type (%" PRIu32 ") or time (%" PRId64 " ns) is out of range",
                           events->type, events->time_ns);
        events += taken;
        count -= taken;
    }
    return true;
}

size_t sr_queue_count(const struct sr_queue *queue)
{
    size_t count = 0;

    for (size_t i = 0; i < SR_COUNT(queue->streams); i++)
        count += queue->streams[i]
                     ? queue->streams[i]->events.count + queue->streams[i]->stragglers.count
                     : 0;
    return count;
}

static size_t count_before(const struct sr_event *events, size_t count, int64_t time_ns)
{
    size_t low = 0;

    while (low < count) {
        size_t middle = low + (count - low) / 2;

        if (events[middle].time_ns < time_ns)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

static void insertion_sort(struct sr_event *events, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        struct sr_event moving;
        size_t at = i;

        if (events[i - 1].time_ns <= events[i].time_ns)
            continue;
        moving = events[i];
        for (; at && events[at - 1].time_ns > moving.time_ns; at--)
            events[at] = events[at - 1];
        events[at] = moving;
    }
}

/* Moves only where the two sorted parts overlap. */
static bool merge(struct sr_event *events, size_t middle, size_t count, sr_event_list *scratch)
{
    size_t out = count_before(events, middle, events[middle].time_ns + 1);
    size_t held = middle - out, left = 0, right = middle;

    if (!held)
        return true;
    if (!sr_array_reserve(scratch, held))
        return false;
    memcpy(scratch->items, &events[out], held * sizeof(*events));
    while (left < held) {
        if (right < count && events[right].time_ns < scratch->items[left].time_ns)
            events[out++] = events[right++];
        else
            events[out++] = scratch->items[left++];
    }
    return true;
}

/* A stable merge sort, which qsort need not be. */
static bool sort(struct sr_event *events, size_t count, sr_event_list *scratch)
{
    for (size_t at = 0; at < count; at += SMALL_SORT)
        insertion_sort(events + at, SR_MIN(SMALL_SORT, count - at));
    for (size_t width = SMALL_SORT; width < count; width *= 2) {
        for (size_t at = 0; at + width < count; at += 2 * width) {
            if (events[at + width - 1].time_ns > events[at + width].time_ns &&
                !merge(events + at, width, SR_MIN(2 * width, count - at), scratch))
                return false;
        }
    }
    return true;
}

static bool report_late(struct sr_queue *queue, struct sr_stream *stream, uint32_t cpu)
{
    struct sr_event loss = {.time_ns = queue->floor_ns, .cpu = cpu, .type = SR_EVENT_LOST};

    loss.lost = (struct sr_lost){
        .count = stream->late_count, .classes = stream->late_classes, .cause = SR_LOSS_LATE};
    queue->late += stream->late_count;
    stream->late_count = stream->late_classes = 0;
    return sr_array_push(&stream->stragglers, loss);
}

/* From the back, so that each event moves once. */
static bool take_in_stragglers(struct sr_stream *stream, sr_event_list *scratch)
{
    sr_event_list *events = &stream->events, *stragglers = &stream->stragglers;
    size_t end = events->count;

    if (!sort(stragglers->items, stragglers->count, scratch) ||
        !sr_array_reserve(events, stragglers->count))
        return false;
    events->count += stragglers->count;
    for (size_t left = stragglers->count; left; left--) {
        const struct sr_event *straggler = &stragglers->items[left - 1];

        for (; end && events->items[end - 1].time_ns > straggler->time_ns; end--)
            events->items[end - 1 + left] = events->items[end - 1];
        events->items[end + left - 1] = *straggler;
    }
    stragglers->count = 0;
    if (stragglers->capacity > KEPT_CAPACITY)
        sr_array_free(stragglers);
    return true;
}

bool sr_queue_settle(struct sr_queue *queue)
{
    for (uint32_t i = 0; i < SR_COUNT(queue->streams); i++) {
        struct sr_stream *stream = queue->streams[i];

        if (!stream)
            continue;
        if (stream->late_count && !report_late(queue, stream, i < SR_MAX_CPUS ? i : SR_NO_CPU))
            return false;
        if (!take_in_stragglers(stream, &queue->scratch))
            return false;
    }
    sr_array_free(&queue->scratch);
    return true;
}

bool sr_queue_spans(const struct sr_queue *queue, int64_t end_ns, sr_span_list *spans)
{
    spans->count = 0;
    for (size_t i = 0; i < SR_COUNT(queue->streams); i++) {
        const struct sr_stream *stream = queue->streams[i];
        size_t count =
            stream ? count_before(stream->events.items, stream->events.count, end_ns) : 0;

        if (count && !sr_array_push(spans, (struct sr_span){stream->events.items, count}))
            return false;
    }
    return true;
}

/* Gives back what a burst took, so that memory follows the present load on a big host. */
static void shrink(sr_event_list *events, size_t used)
{
    struct sr_event *items;

    if (events->capacity <= KEPT_CAPACITY || used >= events->capacity / 8)
        return;
    items = realloc(events->items, events->capacity / 2 * sizeof(*items));
    if (items) {
        events->items = items;
        events->capacity /= 2;
    }
}

void sr_queue_drop(struct sr_queue *queue, int64_t end_ns)
{
    for (size_t i = 0; i < SR_COUNT(queue->streams); i++) {
        sr_event_list *events = queue->streams[i] ? &queue->streams[i]->events : NULL;
        size_t dropped;

        if (!events)
            continue;
        dropped = count_before(events->items, events->count, end_ns);
        events->count -= dropped;
        if (dropped)
            memmove(events->items, events->items + dropped, events->count * sizeof(*events->items));
        shrink(events, events->count + dropped);
    }
}

void sr_queue_free(struct sr_queue *queue)
{
    for (size_t i = 0; i < SR_COUNT(queue->streams); i++) {
        if (queue->streams[i]) {
            free(queue->streams[i]->events.items);
            free(queue->streams[i]->stragglers.items);
        }
        free(queue->streams[i]);
    }
    sr_array_free(&queue->scratch);
}
