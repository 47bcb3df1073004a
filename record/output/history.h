/* The latest segments of a trace, in memory. Zeroed is empty. */
#ifndef SR_RECORD_OUTPUT_HISTORY_H
#define SR_RECORD_OUTPUT_HISTORY_H

#include "record/output/block.h"

struct sr_block_history {
    struct sr_kept_block *first, *last;
    struct sr_kept_block *second_segment; /* Its opening block; NULL if there is only one. */
    uint64_t memory_bytes;
    int64_t open_segment_ns;     /* When the last segment starts. */
    uint64_t open_segment_bytes; /* After its opening block, whose checkpoint is a fixed cost. */
};

SR_MUST_CHECK bool sr_history_add(struct sr_block_history *history,
                                  const struct sr_output_block *block, struct sr_error *err);
/* There must be a second segment. */
void sr_history_drop_segment(struct sr_block_history *history);
/* The opening block of the last segment that starts at or before `time_ns`, or of the first. */
struct sr_kept_block *sr_history_seek(const struct sr_block_history *history, int64_t time_ns);
void sr_history_free(struct sr_block_history *history);

#endif
