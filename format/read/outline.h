/* What is learnt on opening a trace: its header, its segments and where it ends. */
#ifndef SR_FORMAT_READ_OUTLINE_H
#define SR_FORMAT_READ_OUTLINE_H

#include "format/codec/index.h"
#include "format/codec/preamble.h"
#include "format/read/source.h"

struct sr_trace_outline {
    struct sr_header header;
    struct sr_wire_schema schema;
    sr_segment_list segments; /* One or more; the owner frees them. */
    uint64_t rounds_end;      /* The offset after the last whole round. */
};

/* Also fills in the source's status, and narrows it to a recording as sr_recordings_choose does.
 * Without an index that spans the file, it walks every chunk's header. */
SR_MUST_CHECK bool sr_outline_read(struct sr_trace_outline *outline, struct sr_chunk_source *source,
                                   size_t recording, struct sr_error *err);

#endif
