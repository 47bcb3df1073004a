/* spec/format.md, "Rounds and segments": puts a round's chunks in order and numbers them. */
#ifndef SR_FORMAT_WRITE_ROUND_H
#define SR_FORMAT_WRITE_ROUND_H

#include "format/codec/definitions.h"
#include "format/write/lanes.h"

struct sr_round_builder {
    struct sr_buffer out;
    struct sr_lanes lanes;
    struct sr_definitions definitions;
    struct sr_dict_guard guard;
    struct sr_body body;
    uint64_t sequence;
};

/* Appends a round to `out`. `round` gives its times, and says if it is a checkpoint, which opens
 * a segment and stores the header. Another round stores a spare copy, if one is given. */
SR_MUST_CHECK bool sr_round_build(struct sr_round_builder *builder, struct sr_chunk round,
                                  const sr_span_list *spans, const struct sr_header *header,
                                  struct sr_error *err);
/* Call it once the first rounds are built. It gives their chunks, and all later ones, an id that
 * comes from their contents, so that the same events always make the same file. */
void sr_round_identify(struct sr_round_builder *builder);
void sr_round_builder_free(struct sr_round_builder *builder);

void sr_guard_lock(const struct sr_dict_guard *guard);
void sr_guard_unlock(const struct sr_dict_guard *guard);

#endif
