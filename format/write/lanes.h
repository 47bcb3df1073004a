/* Encodes and compresses a round's groups, shared out over one or more threads. */
#ifndef SR_FORMAT_WRITE_LANES_H
#define SR_FORMAT_WRITE_LANES_H

#include "format/write/checkpoint.h"
#include "format/write/encode.h"
#include "format/writer.h"

/* One thread's tools, and what it made of its share. */
struct sr_encoder_lane {
    struct sr_buffer chunks;
    struct sr_encoder encoder;
    struct sr_picker picker;
    struct sr_loss loss;
    ZSTD_CCtx *packer;
    struct sr_bundle own, shared;
    struct sr_body body;
    size_t first_span, end_span;
    bool failed;
    struct sr_error error;
};

struct sr_lanes {
    struct sr_parallel parallel;
    struct sr_encoder_lane *lanes;
    struct sr_loss_context loss_context;
    /* The round at hand. */
    const sr_span_list *spans;
    struct sr_chunk round;
};

/* False if memory ran out; free them all the same. */
bool sr_lanes_init(struct sr_lanes *lanes, struct sr_parallel parallel, int compression_level);
void sr_lanes_free(struct sr_lanes *lanes);

/* Leaves in each lane its chunks, their references and, but for a checkpoint, their picks and
 * their loss. */
SR_MUST_CHECK bool sr_lanes_encode(struct sr_lanes *lanes, const sr_span_list *spans,
                                   struct sr_chunk round, struct sr_error *err);

size_t sr_spans_count_events(const sr_span_list *spans);

#endif
