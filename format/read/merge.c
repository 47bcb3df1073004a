#include "format/read/merge.h"

#include <string.h>

/* All cursors' batches together should stay in cache. */
#define BATCH_BUDGET_EVENTS 16384
#define MIN_BATCH_EVENTS 64

struct sr_stream_cursor {
    const struct sr_event *next, *end; /* What is left of the batch. */
    struct sr_event *batch;
    const struct sr_found_chunk *chunk;  /* The one that the group came from. */
    const struct sr_found_chunk *unread; /* The CPU's later chunks. */
    size_t unread_count;
    uint8_t *body; /* NULL if the group lies in a shared chunk. */
    struct sr_group_reader group;
};

struct sr_heap_item {
    int64_t time_ns;
    struct sr_stream_cursor *cursor; /* Cursors lie in CPU order, so this breaks ties. */
};

struct sr_event sr_damage_event(uint32_t cpu, int64_t start_ns, int64_t end_ns, uint64_t count)
{
    struct sr_event event = {.time_ns = start_ns, .cpu = cpu, .type = SR_EVENT_LOST};

    event.lost = (struct sr_lost){.duration_ns = (uint64_t)(end_ns - start_ns),
                                  .count = count,
                                  .classes = SR_CLASS_ALL,
                                  .cause = SR_LOSS_DAMAGE};
    return event;
}

static void close_group(struct sr_stream_cursor *cursor)
{
    sr_group_close(&cursor->group);
    free(cursor->body);
    cursor->body = NULL;
}

static bool open_own_group(struct sr_merge *merge, struct sr_stream_cursor *cursor, int64_t last_ns,
                           struct sr_error *err)
{
    const struct sr_chunk *header = &cursor->chunk->header;

    sr_planes_take(&merge->decoding.chunk, sr_cursor_of(cursor->body, header->body_bytes));
    if (!sr_group_open(&cursor->group, &merge->decoding, err))
        return false;
    if (cursor->group.cpu != header->cpu || cursor->group.left != header->count ||
        sr_cursor_left(&merge->decoding.chunk.planes[SR_PLANE_OUTLINE]))
        return sr_fail(err, SR_BAD_INPUT, "its events are not those that its header names");
    if (cursor->group.time_ns < last_ns)
        return sr_fail(err, SR_BAD_INPUT, "its events overlap the CPU's earlier ones");
    return true;
}

/* Opens the CPU's next sound chunk, if any. Damage on the way becomes the batch. */
static bool next_group(struct sr_merge *merge, struct sr_stream_cursor *cursor,
                       struct sr_error *err)
{
    int64_t last_ns = cursor->group.time_ns;
    enum sr_lookup outcome = SR_MISSING;
    uint64_t lost = 0;

    close_group(cursor);
    while (outcome == SR_MISSING && cursor->unread_count) {
        cursor->chunk = cursor->unread++;
        cursor->unread_count--;
        outcome = sr_source_unpack(merge->source, cursor->chunk, &cursor->body, err);
        lost += outcome == SR_MISSING ? SR_MAX(cursor->chunk->header.count, 1) : 0;
    }
    if (outcome == SR_FAILED ||
        (outcome == SR_FOUND && !open_own_group(merge, cursor, last_ns, err)))
        return false;
    merge->damaged |= lost != 0;
    if (lost && !merge->round.checkpoint) {
        int64_t end_ns = merge->round.end_ns;

        if (outcome == SR_FOUND)
            end_ns = SR_MIN(end_ns, cursor->group.time_ns);
        *cursor->batch = sr_damage_event(cursor->chunk->header.cpu, last_ns, end_ns, lost);
        cursor->end++;
    }
    return true;
}

/* Leaves the batch empty only at the end of the CPU's events. */
static bool refill(struct sr_merge *merge, struct sr_stream_cursor *cursor, struct sr_error *err)
{
    cursor->next = cursor->end = cursor->batch;
    while (cursor->next == cursor->end && (cursor->group.left || cursor->unread_count)) {
        size_t count = merge->batch_events;

        if (!cursor->group.left) {
            if (!next_group(merge, cursor, err))
                return sr_fail_in_chunk(err, cursor->chunk);
        } else if (sr_group_decode(&cursor->group, &merge->decoding, cursor->batch, &count, err)) {
            cursor->end += count;
        } else {
            return sr_fail_in_chunk(err, cursor->chunk);
        }
    }
    return true;
}

static bool is_before(struct sr_heap_item a, struct sr_heap_item b)
{
    /* Without branches: which CPU comes next is hard to predict. */
    return a.time_ns < b.time_ns + (a.cursor < b.cursor);
}

/* Puts an item where the one at `at` was, and moves it down to its place. */
static inline void sift_down(struct sr_heap_item *heap, size_t count, size_t at,
                             struct sr_heap_item item)
{
    for (size_t child = 2 * at + 1; child < count; child = 2 * at + 1) {
        if (child + 1 < count)
            child += is_before(heap[child + 1], heap[child]);
        if (!is_before(heap[child], item))
            break;
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = item;
}

static struct sr_stream_cursor *add_cursor(struct sr_merge *merge,
                                           const struct sr_found_chunk *chunk, struct sr_error *err)
{
    struct sr_stream_cursor cursor = {.chunk = chunk, .group.cpu = chunk->header.cpu};

    cursor.group.time_ns = merge->decoding.first_ns;
    if (merge->cursors.count > SR_MAX_CPUS) {
        sr_error_set(err, SR_BAD_INPUT, "its round is over the limit of %d CPUs", SR_MAX_CPUS);
        return NULL;
    }
    if (!sr_array_push(&merge->cursors, cursor)) {
        sr_error_set(err, SR_NO_MEMORY, "out of memory");
        return NULL;
    }
    return &merge->cursors.items[merge->cursors.count - 1];
}

static bool add_shared(struct sr_merge *merge, const struct sr_found_chunk *chunk,
                       struct sr_error *err)
{
    enum sr_lookup outcome;
    uint8_t *bytes = NULL;

    if (!sr_array_reserve(&merge->shared_bodies, 1))
        return sr_fail_memory(err);
    outcome = sr_source_unpack(merge->source, chunk, &bytes, err);
    if (outcome != SR_FOUND) {
        merge->damaged = merge->damaged_blind = true;
        return outcome == SR_MISSING;
    }
    merge->shared_bodies.items[merge->shared_bodies.count++] = bytes;
    sr_planes_take(&merge->decoding.chunk, sr_cursor_of(bytes, chunk->header.body_bytes));
    do {
        struct sr_stream_cursor *cursor = add_cursor(merge, chunk, err);

        if (!cursor || !sr_group_open(&cursor->group, &merge->decoding, err))
            return false;
    } while (sr_cursor_left(&merge->decoding.chunk.planes[SR_PLANE_OUTLINE]));
    return true;
}

static bool add_own(struct sr_merge *merge, const struct sr_found_chunk *chunk, bool same_cpu,
                    struct sr_error *err)
{
    struct sr_stream_cursor *cursor;

    if (chunk->header.cpu >= SR_MAX_CPUS && chunk->header.cpu != SR_NO_CPU)
        return sr_fail(err, SR_BAD_INPUT, "its CPU is past the limit of %d", SR_MAX_CPUS - 1);
    cursor =
        same_cpu ? &merge->cursors.items[merge->cursors.count - 1] : add_cursor(merge, chunk, err);
    if (cursor && !cursor->unread_count++)
        cursor->unread = chunk;
    return cursor != NULL;
}

static int by_cpu_then_sequence(const void *left, const void *right)
{
    const struct sr_found_chunk *a = left, *b = right;

    if (a->header.cpu != b->header.cpu)
        return a->header.cpu < b->header.cpu ? -1 : 1;
    if (a->header.sequence != b->header.sequence)
        return a->header.sequence < b->header.sequence ? -1 : 1;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static int by_cpu(const void *left, const void *right)
{
    const struct sr_stream_cursor *a = left, *b = right;

    return (a->group.cpu > b->group.cpu) - (a->group.cpu < b->group.cpu);
}

static bool build_heap(struct sr_merge *merge, struct sr_error *err)
{
    struct sr_stream_cursor *cursors = merge->cursors.items;
    size_t count = merge->cursors.count;

    merge->batch_events = SR_MAX(BATCH_BUDGET_EVENTS / (count + 1), MIN_BATCH_EVENTS);
    merge->batch_events = SR_MIN(merge->batch_events, SR_MAX_BATCH_EVENTS);
    if (!sr_array_reserve(&merge->batches, count * merge->batch_events) ||
        !sr_array_reserve(&merge->heap, count))
        return sr_fail_memory(err);
    sr_array_sort(&merge->cursors, by_cpu);
    for (size_t i = 0; i < count; i++) {
        if (i && cursors[i].group.cpu == cursors[i - 1].group.cpu) {
            sr_error_set(err, SR_BAD_INPUT, "a CPU with a shared group has another in its round");
            return sr_fail_in_chunk(err, cursors[i].chunk);
        }
        cursors[i].batch = &merge->batches.items[i * merge->batch_events];
        if (!refill(merge, &cursors[i], err))
            return false;
        if (cursors[i].next != cursors[i].end)
            merge->heap.items[merge->heap.count++] =
                (struct sr_heap_item){cursors[i].next->time_ns, &cursors[i]};
    }
    for (size_t i = merge->heap.count / 2; i--;)
        sift_down(merge->heap.items, merge->heap.count, i, merge->heap.items[i]);
    return true;
}

bool sr_merge_start(struct sr_merge *merge, struct sr_chunk round, struct sr_found_chunk *chunks,
                    size_t count, struct sr_error *err)
{
    sr_merge_stop(merge);
    merge->round = round;
    merge->damaged = merge->damaged_blind = false;
    merge->decoding.first_ns = round.checkpoint ? 0 : round.start_ns;
    merge->decoding.last_ns = round.checkpoint ? round.start_ns - 1 : round.end_ns;
    merge->decoding.sections_left = SR_MAX_ROUND_SECTIONS;
    if (count)
        qsort(chunks, count, sizeof(*chunks), by_cpu_then_sequence);
    for (size_t i = 0; i < count; i++) {
        uint32_t cpu = chunks[i].header.cpu;

        if (!(cpu == SR_SHARED_CHUNK
                  ? add_shared(merge, &chunks[i], err)
                  : add_own(merge, &chunks[i], i && cpu == chunks[i - 1].header.cpu, err)))
            return sr_fail_in_chunk(err, &chunks[i]);
    }
    return build_heap(merge, err);
}

/* Refills the top cursor, whose batch is used up, or takes it off the heap. */
static bool renew_top(struct sr_merge *merge, struct sr_error *err)
{
    struct sr_heap_item *heap = merge->heap.items;
    struct sr_stream_cursor *cursor = heap->cursor;

    if (!refill(merge, cursor, err))
        return false;
    if (cursor->next != cursor->end)
        heap->time_ns = cursor->next->time_ns;
    else
        *heap = heap[--merge->heap.count];
    sift_down(heap, merge->heap.count, 0, *heap);
    return true;
}

/* Whether the top cursor's whole batch comes before any other cursor's next event. */
static bool top_leads(const struct sr_heap_item *heap, size_t count)
{
    struct sr_heap_item last = {heap->cursor->end[-1].time_ns, heap->cursor};

    return (count < 2 || is_before(last, heap[1])) && (count < 3 || is_before(last, heap[2]));
}

bool sr_merge_next(struct sr_merge *merge, struct sr_event *events, size_t *count,
                   struct sr_error *err)
{
    struct sr_heap_item *heap = merge->heap.items;
    size_t merged = 0, cursors = merge->heap.count;

    /* Only now, so that a fault further on does not take the events before it. */
    if (cursors && heap->cursor->next == heap->cursor->end && !renew_top(merge, err))
        return false;
    cursors = merge->heap.count;
    if (cursors && top_leads(heap, cursors)) {
        *count = (size_t)(heap->cursor->end - heap->cursor->next);
        memcpy(events, heap->cursor->next, *count * sizeof(*events));
        heap->cursor->next = heap->cursor->end;
        return true;
    }
    while (cursors && merged < SR_MAX_RUN_EVENTS) {
        struct sr_stream_cursor *cursor = heap->cursor;

        events[merged++] = *cursor->next++;
        if (cursor->next == cursor->end)
            break;
        __builtin_prefetch((const char *)cursor->next + 2 * sizeof(*events) - 1);
        sift_down(heap, cursors, 0, (struct sr_heap_item){cursor->next->time_ns, cursor});
    }
    *count = merged;
    return true;
}

void sr_merge_stop(struct sr_merge *merge)
{
    for (size_t i = 0; i < merge->cursors.count; i++)
        close_group(&merge->cursors.items[i]);
    for (size_t i = 0; i < merge->shared_bodies.count; i++)
        free(merge->shared_bodies.items[i]);
    merge->cursors.count = merge->heap.count = merge->shared_bodies.count = 0;
}

void sr_merge_free(struct sr_merge *merge)
{
    sr_merge_stop(merge);
    sr_array_free(&merge->cursors);
    sr_array_free(&merge->heap);
    sr_array_free(&merge->shared_bodies);
    sr_array_free(&merge->batches);
}
