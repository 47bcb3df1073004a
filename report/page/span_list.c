/* A packed span is its size, zone, gap from the one before, length, kind, `who` and notes. Then
 * comes a byte with a bit for each further number that is not zero, and those numbers. */
#include "report/page/span_list.h"

#include <string.h>

#define SIZE_AT 0
#define ZONE_AT 1
#define MORE_NUMBERS (2 + SR_STATES)
#define MOST_PACKED_BYTES (4 + (4 + MORE_NUMBERS) * SR_MAX_VARINT_BYTES)

_Static_assert(MORE_NUMBERS == 8, "one byte says which numbers follow");

static void get_more(const struct sr_track_span *span, uint64_t *more)
{
    if (span->kind == SR_SPAN_MIXED) {
        more[0] = span->mix.count;
        more[1] = (uint64_t)span->mix.longest_ns;
        for (int kind = 0; kind < SR_STATES; kind++)
            more[2 + kind] = (uint64_t)span->mix.ns[kind];
        return;
    }
    more[0] = span->wait.place.kernel;
    more[1] = span->wait.place.user;
    more[2] = span->wait.holder;
    more[3] = span->wait.context;
    more[4] = span->wait.wake_cpu;
    more[5] = span->wait.waker;
    more[6] = span->wait.object;
}

static void set_more(struct sr_track_span *span, const uint64_t *more)
{
    if (span->kind == SR_SPAN_MIXED) {
        span->mix.count = more[0];
        span->mix.longest_ns = (int64_t)more[1];
        for (int kind = 0; kind < SR_STATES; kind++)
            span->mix.ns[kind] = (int64_t)more[2 + kind];
        return;
    }
    span->wait.place = (struct sr_stacks){(uint32_t)more[0], (uint32_t)more[1]};
    span->wait.holder = (uint32_t)more[2];
    span->wait.context = (uint32_t)more[3];
    span->wait.wake_cpu = (uint32_t)more[4];
    span->wait.waker = (uint32_t)more[5];
    span->wait.object = (uint32_t)more[6];
}

static bool pack_last(struct sr_span_list *list)
{
    const struct sr_track_span *span = &list->last;
    uint8_t *start = sr_buffer_room(&list->packed, MOST_PACKED_BYTES), *at = start;
    uint64_t more[MORE_NUMBERS] = {0};
    unsigned mask = 0;

    if (!start)
        return false;
    at++;
    *at++ = span->zone;
    at = sr_store_varint(at, (uint64_t)span->start_ns - (uint64_t)list->packed_end_ns);
    at = sr_store_varint(at, (uint64_t)(span->end_ns - span->start_ns));
    *at++ = span->kind;
    at = sr_store_varint(at, span->who);
    at = sr_store_varint(at, span->notes);
    get_more(span, more);
#pragma GCC unroll 8
    for (unsigned i = 0; i < MORE_NUMBERS; i++)
        mask |= (unsigned)(more[i] != 0) << i;
    *at++ = (uint8_t)mask;
    for (; mask; mask &= mask - 1)
        at = sr_store_varint(at, more[__builtin_ctz(mask)]);
    *start = (uint8_t)(at - start);
    list->packed.size += *start;
    list->packed_end_ns = span->end_ns;
    return true;
}

bool sr_span_list_push(struct sr_span_list *list, const struct sr_track_span *span)
{
    if (list->count && !pack_last(list))
        return false;
    list->last = *span;
    list->count++;
    return true;
}

void sr_span_list_free(struct sr_span_list *list)
{
    sr_buffer_free(&list->packed);
    *list = (struct sr_span_list){0};
}

struct sr_span_walk sr_span_walk_of(const struct sr_span_list *list)
{
    return (struct sr_span_walk){list, list->packed.bytes, list->count, 0};
}

/* Passes a packed span, and reads only its zone and times. Returns where the rest of it is. */
static inline const uint8_t *pass_span(struct sr_span_walk *walk, struct sr_track_span *span)
{
    const uint8_t *at = walk->at;

    walk->at += *at++;
    span->zone = *at++;
    span->start_ns = (int64_t)((uint64_t)walk->end_ns + sr_load_varint(&at));
    span->end_ns = walk->end_ns = span->start_ns + (int64_t)sr_load_varint(&at);
    return at;
}

static void unpack(struct sr_span_walk *walk, struct sr_track_span *span)
{
    const uint8_t *at = pass_span(walk, span);
    uint64_t more[MORE_NUMBERS] = {0};

    span->kind = *at++;
    span->who = (uint32_t)sr_load_varint(&at);
    span->notes = (uint16_t)sr_load_varint(&at);
    for (unsigned mask = *at++; mask; mask &= mask - 1)
        more[__builtin_ctz(mask)] = sr_load_varint(&at);
    set_more(span, more);
}

bool sr_span_walk_next(struct sr_span_walk *walk, struct sr_track_span *span)
{
    if (!walk->left)
        return false;
    if (--walk->left)
        unpack(walk, span);
    else
        *span = walk->list->last;
    return true;
}

static void merge(struct sr_track_span *first, const struct sr_track_span *second)
{
    if (first->kind != SR_SPAN_MIXED) {
        struct sr_track_span interval = *first;

        first->kind = SR_SPAN_MIXED;
        first->notes = 0;
        memset(&first->mix, 0, sizeof(first->mix));
        sr_span_mix_in(first, &interval);
    }
    if (second->kind != SR_SPAN_MIXED) {
        sr_span_mix_in(first, second);
        return;
    }
    first->mix.count += second->mix.count;
    for (int kind = 0; kind < SR_STATES; kind++)
        first->mix.ns[kind] += second->mix.ns[kind];
    sr_span_extend(first, second, second->mix.longest_ns);
}

bool sr_span_list_absorb(struct sr_span_list *list, const struct sr_track_span *span,
                         int64_t resolution_ns)
{
    struct sr_track_span *last = &list->last;

    if (!list->count || last->zone != span->zone ||
        last->end_ns - last->start_ns >= resolution_ns ||
        span->end_ns - span->start_ns >= resolution_ns ||
        span->start_ns - last->end_ns >= resolution_ns)
        return false;
    merge(last, span);
    return true;
}

static bool is_packed_outside(const struct sr_span_walk *walk, uint8_t zone)
{
    return walk->left > 1 && walk->at[ZONE_AT] != zone;
}

/* Most spans are of other zones, and move as bytes. The one after them becomes the last. */
static bool copy_up_to_zone(struct sr_span_walk *walk, uint8_t zone, struct sr_span_list *into)
{
    const uint8_t *start = walk->at;
    struct sr_track_span span;

    if (into->count && !pack_last(into))
        return false;
    for (; is_packed_outside(walk, zone); walk->left--, into->count++)
        pass_span(walk, &span);
    sr_put_bytes(&into->packed, start, (size_t)(walk->at - start));
    into->packed_end_ns = walk->end_ns;
    into->count += sr_span_walk_next(walk, &into->last);
    return !into->packed.failed;
}

/* The list keeps its room, as new blocks for thousands of lists would leave the heap full of holes.
 * But rows fill at different times, so room that one no longer needs is given back. */
static bool copy_back(struct sr_span_list *list, const struct sr_span_list *coarse)
{
    struct sr_buffer room = list->packed;

    if (room.capacity / 3 > (coarse->packed.size + MOST_PACKED_BYTES) / 2)
        sr_buffer_free(&room);
    room.size = 0;
    sr_put_bytes(&room, coarse->packed.bytes, coarse->packed.size);
    *list = *coarse;
    list->packed = room;
    return !room.failed;
}

bool sr_span_list_coarsen(struct sr_span_list *list, uint8_t zone, int64_t resolution_ns,
                          struct sr_buffer *scratch)
{
    struct sr_span_walk walk = sr_span_walk_of(list);
    struct sr_span_list coarse = {.packed = *scratch};
    struct sr_track_span span;
    bool ok = true;

    coarse.packed.size = 0;
    while (ok && walk.left) {
        if (is_packed_outside(&walk, zone))
            ok = copy_up_to_zone(&walk, zone, &coarse);
        else if (sr_span_walk_next(&walk, &span) &&
                 !(span.zone == zone && sr_span_list_absorb(&coarse, &span, resolution_ns)))
            ok = sr_span_list_push(&coarse, &span);
    }
    *scratch = coarse.packed;
    return ok && (coarse.count == list->count || copy_back(list, &coarse));
}

void sr_span_list_dissolve(struct sr_span_list *list, uint8_t zone)
{
    uint8_t *bytes = list->packed.bytes;

    for (size_t at = 0; at < list->packed.size; at += bytes[at + SIZE_AT])
        if (bytes[at + ZONE_AT] == zone)
            bytes[at + ZONE_AT] = 0;
    if (list->last.zone == zone)
        list->last.zone = 0;
}
