/* What a row of the timeline shows, packed to a fifth of its size: a page has over half a million
 * spans. */
#ifndef SR_REPORT_PAGE_SPAN_LIST_H
#define SR_REPORT_PAGE_SPAN_LIST_H

#include "format/codec/bytes.h"
#include "report/replay/replay.h"
#include "sites/site.h"

#define SR_SPAN_MIXED 7

/* web/track.js has these numbers too. */
enum sr_span_notes {
    SR_SPAN_IOWAIT = 1 << 0,
    SR_SPAN_INFERRED = 1 << 1,
    SR_SPAN_PREEMPTED = 1 << 2,
    SR_SPAN_LOST = 1 << 3,
    SR_SPAN_ANOMALY = 1 << 4,
    SR_SPAN_WOKEN = 1 << 5,
    SR_SPAN_TIMER = 1 << 6,
    SR_SPAN_STACK_LEFT_OUT = 1 << 7,
    SR_SPAN_OBJECT = 1 << 8,
    SR_SPAN_READY = 1 << 9,
    SR_SPAN_LOCK = 1 << 10,
    SR_SPAN_PEER = 1 << 11,     /* The holder has the other end. */
    SR_SPAN_CUT = 1 << 12,      /* It was longer than is shown. */
    SR_SPAN_PRESUMED = 1 << 13, /* Of its stacks, as is the next. */
    SR_SPAN_UNSAMPLED = 1 << 14,
    /* Why some of it is unknown or estimated, which a mixed span keeps too. */
    SR_SPAN_DOUBTS = SR_SPAN_INFERRED | SR_SPAN_LOST | SR_SPAN_ANOMALY,
};

/* `waker`, `wake_cpu`, `holder` and a span's `who` are one more than the index or id, so that 0 is
 * none. */
struct sr_span_wait {
    struct sr_stacks place;
    uint32_t context, wake_cpu;
    uint32_t waker;          /* A thread in task context, else an interrupt's name. */
    uint32_t object, holder; /* A name, and a thread. */
};

struct sr_track_span {
    int64_t start_ns, end_ns;
    uint32_t who; /* A thread's CPU, a CPU's thread or an interrupt's name. Mixed: the longest's. */
    uint8_t kind; /* Below the track's kind_count, or SR_SPAN_MIXED. */
    uint8_t zone;
    uint16_t notes;
    union {
        struct sr_span_wait wait;
        struct {
            uint64_t count;
            int64_t longest_ns;
            int64_t ns[SR_STATES];
        } mix;
    };
};

/* Zeroed, it is empty. */
struct sr_span_list {
    size_t count;
    struct sr_track_span last; /* If there is one. */
    /* Private. */
    struct sr_buffer packed;
    int64_t packed_end_ns;
};

struct sr_span_walk {
    const struct sr_span_list *list;
    const uint8_t *at;
    size_t left;
    int64_t end_ns;
};

/* Extends a mixed span over the one that follows it, whose longest interval is given. */
static inline void sr_span_extend(struct sr_track_span *mixed, const struct sr_track_span *span,
                                  int64_t longest_ns)
{
    if (span->who && longest_ns > mixed->mix.longest_ns) {
        mixed->mix.longest_ns = longest_ns;
        mixed->who = span->who;
    }
    mixed->notes |= span->notes & SR_SPAN_DOUBTS;
    mixed->end_ns = span->end_ns;
}

/* Adds one that is not mixed. */
static inline void sr_span_mix_in(struct sr_track_span *mixed, const struct sr_track_span *span)
{
    mixed->mix.count++;
    mixed->mix.ns[span->kind] += span->end_ns - span->start_ns;
    sr_span_extend(mixed, span, span->end_ns - span->start_ns);
}

/* False if memory ran out. */
SR_MUST_CHECK bool sr_span_list_push(struct sr_span_list *list, const struct sr_track_span *span);
/* Mixes the span into the last, if they share a zone, and both and the gap between them are shorter
 * than the resolution. */
bool sr_span_list_absorb(struct sr_span_list *list, const struct sr_track_span *span,
                         int64_t resolution_ns);
/* Does that for all neighbours in a zone, working in `scratch`. False if memory ran out. */
SR_MUST_CHECK bool sr_span_list_coarsen(struct sr_span_list *list, uint8_t zone,
                                        int64_t resolution_ns, struct sr_buffer *scratch);
/* Moves the spans of a zone to zone 0. */
void sr_span_list_dissolve(struct sr_span_list *list, uint8_t zone);
void sr_span_list_free(struct sr_span_list *list);

/* The list must not change during a walk. */
struct sr_span_walk sr_span_walk_of(const struct sr_span_list *list);
bool sr_span_walk_next(struct sr_span_walk *walk, struct sr_track_span *span);

#endif
