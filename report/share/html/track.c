#include "report/share/html/track.h"

#include <string.h>

#define FINEST_RESOLUTION_NS 1000

void sr_timeline_free(struct sr_timeline *timeline)
{
    for (size_t i = 0; i < timeline->tracks.count; i++)
        sr_array_free(&timeline->tracks.items[i].spans);
    sr_array_free(&timeline->tracks);
}

bool sr_timeline_add_track(struct sr_timeline *timeline, unsigned kind_count, uint32_t focuses)
{
    return sr_array_push(&timeline->tracks,
                         (struct sr_track){.kind_count = kind_count, .focuses = focuses});
}

void sr_timeline_clear_track(struct sr_timeline *timeline, size_t index)
{
    struct sr_track *track = &timeline->tracks.items[index];

    for (size_t i = 1; i < track->spans.count; i++) {
        timeline->zones[track->spans.items[i].zone].spans--;
        timeline->spans--;
    }
    sr_array_free(&track->spans);
}

/* Where focuses overlap the shortest wins, as it is the one that can afford full detail. */
static uint8_t zone_of(const struct sr_timeline *timeline, const struct sr_track *track,
                       int64_t start_ns, int64_t last_ns)
{
    int64_t shortest_ns = INT64_MAX;
    size_t zone = 0;

    for (size_t i = 0; i < timeline->focus_count; i++) {
        struct sr_window focus = timeline->focuses[i];

        if (start_ns < focus.to_ns && last_ns >= focus.from_ns &&
            focus.to_ns - focus.from_ns < shortest_ns) {
            shortest_ns = focus.to_ns - focus.from_ns;
            zone = 1 + 2 * i + (track->focuses >> i & 1);
        }
    }
    return (uint8_t)zone;
}

/* A track remembers its zone until the next edge of a focus. */
static void enter_zone(const struct sr_timeline *timeline, struct sr_track *track, int64_t time_ns)
{
    track->zone = zone_of(timeline, track, time_ns, time_ns);
    track->zone_end_ns = INT64_MAX;
    for (size_t i = 0; i < timeline->focus_count; i++) {
        struct sr_window focus = timeline->focuses[i];
        int64_t edge_ns = time_ns < focus.from_ns ? focus.from_ns : focus.to_ns;

        if (edge_ns > time_ns)
            track->zone_end_ns = SR_MIN(track->zone_end_ns, edge_ns);
    }
}

static bool may_merge(const struct sr_timeline *timeline, const struct sr_track_span *first,
                      const struct sr_track_span *second)
{
    int64_t resolution_ns = timeline->zones[first->zone].resolution_ns;

    return first->zone == second->zone && first->end_ns - first->start_ns < resolution_ns &&
           second->end_ns - second->start_ns < resolution_ns &&
           second->start_ns - first->end_ns < resolution_ns;
}

static void add_to_mix(struct sr_track_span *mixed, const struct sr_track_span *span)
{
    int64_t longest_ns = span->end_ns - span->start_ns;

    if (span->kind == SR_SPAN_MIXED) {
        longest_ns = span->mix.longest_ns;
        mixed->mix.count += span->mix.count;
        for (int kind = 0; kind < SR_STATES; kind++)
            mixed->mix.ns[kind] += span->mix.ns[kind];
    } else {
        mixed->mix.count++;
        mixed->mix.ns[span->kind] += longest_ns;
    }
    if (span->who && longest_ns > mixed->mix.longest_ns) {
        mixed->mix.longest_ns = longest_ns;
        mixed->who = span->who;
    }
    mixed->end_ns = span->end_ns;
}

static void merge(struct sr_track_span *first, const struct sr_track_span *second)
{
    if (first->kind != SR_SPAN_MIXED) {
        struct sr_track_span interval = *first;

        first->kind = SR_SPAN_MIXED;
        memset(&first->mix, 0, sizeof(first->mix));
        add_to_mix(first, &interval);
    }
    add_to_mix(first, second);
}

static void merge_track(struct sr_timeline *timeline, struct sr_track *track)
{
    struct sr_track_span *spans = track->spans.items;
    size_t last = 0;

    if (!track->spans.count)
        return;
    for (size_t i = 1; i < track->spans.count; i++) {
        if (may_merge(timeline, &spans[last], &spans[i])) {
            merge(&spans[last], &spans[i]);
            timeline->zones[spans[i].zone].spans--;
            timeline->spans--;
        } else if (++last != i) {
            spans[last] = spans[i];
        }
    }
    track->spans.count = last + 1;
}

/* Rows fill at different times, so the room that each once needed must be given back. */
static void release_room(struct sr_track *track)
{
    size_t capacity = 2 * track->spans.count;
    struct sr_track_span *spans;

    if (!capacity || track->spans.capacity < 2 * capacity)
        return;
    spans = realloc(track->spans.items, capacity * sizeof(*spans));
    if (spans) {
        track->spans.items = spans;
        track->spans.capacity = capacity;
    }
}

static bool has_detail(const struct sr_timeline *timeline, const struct sr_zone *zone)
{
    return zone->spans &&
           zone->resolution_ns <= (timeline->window.to_ns - timeline->window.from_ns) / 2;
}

/* The rest of the trace may keep a third of all spans, and later focuses give way sooner. */
static struct sr_zone *fullest_zone(struct sr_timeline *timeline)
{
    struct sr_zone *rest = &timeline->zones[0];
    struct sr_zone *fullest = has_detail(timeline, rest) ? rest : NULL;
    uint64_t most = 0;

    if (fullest && rest->spans > timeline->spans / 3)
        return rest;
    for (size_t i = 1; i <= 2 * timeline->focus_count; i++) {
        uint64_t rank = (i + 1) / 2, load = (uint64_t)timeline->zones[i].spans * rank;

        if (has_detail(timeline, &timeline->zones[i]) && load > most) {
            most = load;
            fullest = &timeline->zones[i];
        }
    }
    return fullest;
}

bool sr_timeline_coarsen(struct sr_timeline *timeline)
{
    struct sr_zone *zone = fullest_zone(timeline);

    if (!zone)
        return false;
    zone->resolution_ns = SR_MAX(2 * zone->resolution_ns, FINEST_RESOLUTION_NS);
    for (size_t i = 0; i < timeline->tracks.count; i++) {
        merge_track(timeline, &timeline->tracks.items[i]);
        release_room(&timeline->tracks.items[i]);
    }
    return true;
}

bool sr_timeline_add(struct sr_timeline *timeline, size_t index, struct sr_track_span *span)
{
    struct sr_track *track = &timeline->tracks.items[index];
    struct sr_track_span *last =
        track->spans.count ? &track->spans.items[track->spans.count - 1] : NULL;
    bool instant = span->start_ns == span->end_ns;

    span->start_ns = SR_MAX(span->start_ns, last ? last->end_ns : timeline->window.from_ns);
    span->end_ns = SR_MIN(span->end_ns, timeline->window.to_ns);
    if (span->end_ns < span->start_ns || (span->end_ns == span->start_ns && !instant))
        return true;
    span->zone = track->zone;
    if (span->end_ns >= track->zone_end_ns) {
        span->zone = zone_of(timeline, track, span->start_ns, span->end_ns);
        enter_zone(timeline, track, span->end_ns);
    }
    if (last && may_merge(timeline, last, span)) {
        merge(last, span);
        return true;
    }
    if (!sr_array_push(&track->spans, *span))
        return false;
    if (track->spans.count > 1) {
        timeline->zones[span->zone].spans++;
        timeline->spans++;
    }
    while (timeline->spans > timeline->most_spans && sr_timeline_coarsen(timeline))
        continue;
    return true;
}
