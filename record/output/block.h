/* Blocks of a trace that are kept after the sink's call has returned. */
#ifndef SR_RECORD_OUTPUT_BLOCK_H
#define SR_RECORD_OUTPUT_BLOCK_H

#include "base/array.h"
#include "format/writer.h"

struct sr_kept_block {
    struct sr_output_block block; /* Its bytes are those below. */
    struct sr_kept_block *next;
    unsigned holders;
    unsigned char bytes[];
};

/* A copy with one holder, or NULL if memory ran out. */
struct sr_kept_block *sr_block_keep(const struct sr_output_block *block);
/* Frees it when its last holder lets go. Holders are counted without a lock. */
void sr_block_release(struct sr_kept_block *kept);
size_t sr_block_memory_bytes(const struct sr_kept_block *kept);

struct sr_written {
    uint64_t bytes, events;
    int64_t start_ns, end_ns;
    struct sr_loss loss;
};

void sr_written_add(struct sr_written *extent, const struct sr_output_block *block);

/* What it takes to close a run of blocks that the writer will not close. Zeroed is empty. */
struct sr_outline {
    struct sr_written extent;
    SR_ARRAY(struct sr_segment) segments;
};

SR_MUST_CHECK bool sr_outline_add(struct sr_outline *outline, const struct sr_output_block *block,
                                  struct sr_error *err);
SR_MUST_CHECK bool sr_outline_close(const struct sr_outline *outline, struct sr_sink sink,
                                    struct sr_error *err);
void sr_outline_free(struct sr_outline *outline);

#endif
