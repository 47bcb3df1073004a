/* The latest segments of a trace, in memory. Zeroed is empty. */
#ifndef SR_RECORD_OUTPUT_HISTORY_H
#define SR_RECORD_OUTPUT_HISTORY_H

#include "record/output/piece.h"

struct sr_history {
    struct sr_kept_piece *first, *last;
    struct sr_kept_piece *second_segment; /* Its opening piece; NULL if there is only one. */
    uint64_t memory_bytes;
    int64_t open_segment_ns;     /* When the last segment starts. */
    uint64_t open_segment_bytes; /* After its opening piece, whose checkpoint is a fixed cost. */
};

SR_MUST_CHECK bool sr_history_add(struct sr_history *history, const struct sr_piece *piece,
                                  struct sr_error *err);
/* There must be a second segment. */
void sr_history_drop_segment(struct sr_history *history);
/* The opening piece of the last segment that starts at or before `time_ns`, or of the first. */
struct sr_kept_piece *sr_history_seek(const struct sr_history *history, int64_t time_ns);
void sr_history_free(struct sr_history *history);

#endif
