/* spec/format.md, "The index": where each segment starts. sr_index_write is in writer.h. */
#ifndef SR_FORMAT_CODEC_INDEX_H
#define SR_FORMAT_CODEC_INDEX_H

#include "base/array.h"
#include "format/codec/bytes.h"
#include "format/header.h"

#define SR_MAX_INDEX_SEGMENTS 131072

typedef SR_ARRAY(struct sr_segment) sr_segment_list;

/* Adds a segment. A full list first drops every other one, which only makes seeks coarser. */
bool sr_index_add(sr_segment_list *segments, struct sr_segment segment);

/* False if the body is not the index of a file whose rounds end at `offset` and `end_ns`. */
bool sr_index_take(struct sr_cursor body, uint64_t offset, int64_t end_ns,
                   sr_segment_list *segments);

#endif
