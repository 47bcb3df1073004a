/* Merges one round's groups, with a cursor for each CPU and a min-heap of the cursors. */
#ifndef SR_FORMAT_READ_MERGE_H
#define SR_FORMAT_READ_MERGE_H

#include "base/array.h"
#include "format/read/decode.h"
#include "format/read/source.h"

#define SR_MAX_RUN_EVENTS SR_MAX_BATCH_EVENTS

struct sr_merge {
    struct sr_chunk_source *source;
    struct sr_chunk round;
    struct sr_decoding decoding;
    bool damaged;       /* Some of the round's events are missing. */
    bool damaged_blind; /* And it is not known whose: the caller reports that loss. */
    SR_ARRAY(struct sr_stream_cursor) cursors;
    SR_ARRAY(struct sr_heap_item) heap;
    SR_ARRAY(uint8_t *) shared_bodies;
    SR_ARRAY(struct sr_event) batches;
    size_t batch_events;
};

/* Starts on a round's chunks of groups, which it sorts, and which must outlive the round. */
SR_MUST_CHECK bool sr_merge_start(struct sr_merge *merge, struct sr_chunk round,
                                  struct sr_found_chunk *chunks, size_t count,
                                  struct sr_error *err);
/* Writes the next events, up to SR_MAX_RUN_EVENTS. A count of 0 is the round's end. */
SR_MUST_CHECK bool sr_merge_next(struct sr_merge *merge, struct sr_event *events, size_t *count,
                                 struct sr_error *err);
/* Drops what is left of the round. */
void sr_merge_stop(struct sr_merge *merge);
void sr_merge_free(struct sr_merge *merge);

/* The event that stands for what damage took. */
struct sr_event sr_damage_event(uint32_t cpu, int64_t start_ns, int64_t end_ns, uint64_t count);

#endif
