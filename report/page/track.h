/* The rows of a timeline, in bounded memory.
 *
 * A track keeps each interval until the timeline is full. Then one zone of the timeline doubles its
 * resolution: there, neighbouring intervals shorter than the resolution become one mixed span that
 * holds their time by kind. Longer ones stay as they are, so a stall is never blurred. Each focus
 * has two zones, one for its own threads and one for other rows, and the rest of the trace is one
 * more. The zone that gives way is the fullest, so a short focus keeps all its detail. A
 * zone with none left dissolves into the rest, as its edges still cost each row two spans. */
#ifndef SR_REPORT_PAGE_TRACK_H
#define SR_REPORT_PAGE_TRACK_H

#include "report/page/span_list.h"

#define SR_MAX_FOCUSES 20

/* Whether it is in a focus, and of one of that focus's own threads. */
static inline bool sr_span_is_involved(const struct sr_track_span *span)
{
    return span->zone && span->zone % 2 == 0;
}

struct sr_track {
    struct sr_span_list spans;
    unsigned kind_count;
    uint32_t focuses; /* Bit n: this is one of focus n's own threads. */
    /* Private. */
    uint64_t zones; /* Bit n: it has had a span in zone n. */
    uint8_t zone;
    int64_t zone_end_ns;
};

struct sr_zone {
    int64_t resolution_ns;
    /* Not counting any track's first, which nothing can save. A focus's zone also answers for the
     * span that follows it in the rest. */
    size_t spans;
    bool is_dissolved;
};

/* Set the first five members and zero the rest. */
struct sr_timeline {
    struct sr_window window;
    size_t most_spans;
    /* If set, the most that the rest of the trace may have so far. Giving way early costs little.
     */
    size_t most_spans_yet;
    struct sr_window focuses[SR_MAX_FOCUSES]; /* Most important first. */
    size_t focus_count;

    SR_ARRAY(struct sr_track) tracks;
    struct sr_zone zones[1 + 2 * SR_MAX_FOCUSES]; /* The first is the rest of the trace. */
    size_t spans;
    bool out_of_memory; /* Then it can only be freed. */
    struct sr_buffer scratch;
};

void sr_timeline_free(struct sr_timeline *timeline);

/* Both return false if memory ran out. Spans come in order, and are clipped to the window. */
SR_MUST_CHECK bool sr_timeline_add_track(struct sr_timeline *timeline, unsigned kind_count,
                                         uint32_t focuses);
SR_MUST_CHECK bool sr_timeline_add(struct sr_timeline *timeline, size_t index,
                                   struct sr_track_span *span);
void sr_timeline_clear_track(struct sr_timeline *timeline, size_t index);

/* The usual case in a large trace, which needs none of the span's `wait`: it joins the mixed span
 * before it. Otherwise false, and it must be added. */
static inline bool sr_timeline_absorb(struct sr_timeline *timeline, size_t index,
                                      const struct sr_track_span *span)
{
    struct sr_track *track = &timeline->tracks.items[index];
    struct sr_track_span *last = &track->spans.last;
    int64_t resolution_ns = timeline->zones[track->zone].resolution_ns;

    if (last->kind != SR_SPAN_MIXED || last->zone != track->zone ||
        span->end_ns >= SR_MIN(track->zone_end_ns, timeline->window.to_ns) ||
        span->start_ns < last->end_ns || span->end_ns - last->start_ns >= resolution_ns)
        return false;
    sr_span_mix_in(last, span);
    return true;
}

/* Gives up some detail. False if there is none left, or memory ran out. */
bool sr_timeline_coarsen(struct sr_timeline *timeline);

#endif
