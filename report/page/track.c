#include "report/page/track.h"

#define FINEST_RESOLUTION_NS 1000
#define OTHER_ROWS_WEIGHT 4

void sr_timeline_free(struct sr_timeline *timeline)
{
    for (size_t i = 0; i < timeline->tracks.count; i++)
        sr_span_list_free(&timeline->tracks.items[i].spans);
    sr_array_free(&timeline->tracks);
    sr_buffer_free(&timeline->scratch);
}

bool sr_timeline_add_track(struct sr_timeline *timeline, unsigned kind_count, uint32_t focuses)
{
    return sr_array_push(&timeline->tracks,
                         (struct sr_track){.kind_count = kind_count, .focuses = focuses});
}

static void count_span(struct sr_timeline *timeline, uint8_t zone_before, uint8_t zone, int change)
{
    timeline->zones[zone ? zone : zone_before].spans += (size_t)change;
    timeline->spans += (size_t)change;
}

static void count_track(struct sr_timeline *timeline, const struct sr_track *track, int change)
{
    struct sr_span_walk walk = sr_span_walk_of(&track->spans);
    struct sr_track_span span;

    if (!sr_span_walk_next(&walk, &span))
        return;
    for (uint8_t before = span.zone; sr_span_walk_next(&walk, &span); before = span.zone)
        count_span(timeline, before, span.zone, change);
}

void sr_timeline_clear_track(struct sr_timeline *timeline, size_t index)
{
    count_track(timeline, &timeline->tracks.items[index], -1);
    sr_span_list_free(&timeline->tracks.items[index].spans);
}

/* Where focuses overlap, a row goes with one whose own thread it is, so that it does not give way
 * with the other rows of another. Then the shortest wins, as it can best afford full detail. */
static uint8_t zone_of(const struct sr_timeline *timeline, const struct sr_track *track,
                       int64_t start_ns, int64_t last_ns)
{
    int64_t shortest_ns = INT64_MAX;
    bool found_own = false;
    size_t zone = 0;

    for (size_t i = 0; i < timeline->focus_count; i++) {
        struct sr_window focus = timeline->focuses[i];
        bool is_own = track->focuses >> i & 1;

        if (start_ns >= focus.to_ns || last_ns < focus.from_ns ||
            timeline->zones[1 + 2 * i + is_own].is_dissolved)
            continue;
        if (is_own != found_own ? is_own : focus.to_ns - focus.from_ns < shortest_ns) {
            shortest_ns = focus.to_ns - focus.from_ns;
            found_own = is_own;
            zone = 1 + 2 * i + is_own;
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

static bool coarsen_track(struct sr_timeline *timeline, struct sr_track *track, uint8_t zone)
{
    size_t count = track->spans.count;

    if (!sr_span_list_coarsen(&track->spans, zone, timeline->zones[zone].resolution_ns,
                              &timeline->scratch))
        return false;
    timeline->zones[zone].spans -= count - track->spans.count;
    timeline->spans -= count - track->spans.count;
    return true;
}

static bool dissolve_in_track(struct sr_timeline *timeline, struct sr_track *track, uint8_t zone)
{
    count_track(timeline, track, -1);
    sr_span_list_dissolve(&track->spans, zone);
    count_track(timeline, track, 1);
    track->zones |= 1;
    return coarsen_track(timeline, track, 0);
}

static bool has_detail(const struct sr_timeline *timeline, uint8_t zone)
{
    struct sr_window window = zone ? timeline->focuses[(zone - 1) / 2] : timeline->window;

    return timeline->zones[zone].resolution_ns <= (window.to_ns - window.from_ns) / 2;
}

/* The rest of the trace may keep a third of all spans. Later focuses give way sooner, and so do the
 * rows that are not a focus's own. */
static struct sr_zone *fullest_zone(struct sr_timeline *timeline)
{
    struct sr_zone *rest = &timeline->zones[0];
    struct sr_zone *fullest = rest->spans && has_detail(timeline, 0) ? rest : NULL;
    uint64_t most = 0;

    if (fullest && rest->spans > timeline->spans / 3)
        return rest;
    for (size_t i = 1; i <= 2 * timeline->focus_count; i++) {
        uint64_t rank = (i + 1) / 2,
                 load = (uint64_t)timeline->zones[i].spans * rank * (i % 2 ? OTHER_ROWS_WEIGHT : 1);

        if (load > most) {
            most = load;
            fullest = &timeline->zones[i];
        }
    }
    return fullest;
}

static bool coarsen_zone(struct sr_timeline *timeline, struct sr_zone *zone)
{
    uint8_t number = (uint8_t)(zone - timeline->zones);

    zone->is_dissolved = !has_detail(timeline, number);
    zone->resolution_ns = SR_MAX(2 * zone->resolution_ns, FINEST_RESOLUTION_NS);
    for (size_t i = 0; !timeline->out_of_memory && i < timeline->tracks.count; i++) {
        struct sr_track *track = &timeline->tracks.items[i];

        if (track->zones >> number & 1)
            timeline->out_of_memory = zone->is_dissolved
                                          ? !dissolve_in_track(timeline, track, number)
                                          : !coarsen_track(timeline, track, number);
    }
    return !timeline->out_of_memory;
}

bool sr_timeline_coarsen(struct sr_timeline *timeline)
{
    struct sr_zone *zone = fullest_zone(timeline);

    return zone && coarsen_zone(timeline, zone);
}

static bool is_ahead(const struct sr_timeline *timeline)
{
    return timeline->most_spans_yet && timeline->zones[0].spans > timeline->most_spans_yet &&
           has_detail(timeline, 0);
}

bool sr_timeline_add(struct sr_timeline *timeline, size_t index, struct sr_track_span *span)
{
    struct sr_track *track = &timeline->tracks.items[index];
    const struct sr_track_span *last = track->spans.count ? &track->spans.last : NULL;
    bool instant = span->start_ns == span->end_ns;

    if (span->start_ns < timeline->window.from_ns || span->end_ns > timeline->window.to_ns)
        span->notes |= SR_SPAN_CUT;
    span->start_ns = SR_MAX(span->start_ns, last ? last->end_ns : timeline->window.from_ns);
    span->end_ns = SR_MIN(span->end_ns, timeline->window.to_ns);
    if (span->end_ns < span->start_ns || (span->end_ns == span->start_ns && !instant))
        return true;
    span->zone = track->zone;
    if (span->end_ns >= track->zone_end_ns || timeline->zones[track->zone].is_dissolved) {
        span->zone = zone_of(timeline, track, span->start_ns, span->end_ns);
        enter_zone(timeline, track, span->end_ns);
    }
    if (sr_span_list_absorb(&track->spans, span, timeline->zones[span->zone].resolution_ns))
        return true;
    if (last)
        count_span(timeline, last->zone, span->zone, 1);
    track->zones |= UINT64_C(1) << span->zone;
    if (!sr_span_list_push(&track->spans, span))
        return false;
    while (is_ahead(timeline) && coarsen_zone(timeline, timeline->zones))
        continue;
    while (timeline->spans > timeline->most_spans && sr_timeline_coarsen(timeline))
        continue;
    return !timeline->out_of_memory;
}
