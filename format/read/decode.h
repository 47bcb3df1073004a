/* spec/format.md, "Groups": turns columns back into events, a batch at a time. */
#ifndef SR_FORMAT_READ_DECODE_H
#define SR_FORMAT_READ_DECODE_H

#include "format/codec/planes.h"
#include "format/codec/preamble.h"
#include "format/event.h"

#define SR_MAX_BATCH_EVENTS 256

/* What the groups of one round share. */
struct sr_decoding {
    const struct sr_wire_schema *schema;
    int64_t first_ns, last_ns; /* The times that its events may have. */
    size_t sections_left;
    uint64_t unknown_events;
    struct sr_planes_in chunk; /* The one whose groups are being opened. */
    uint16_t offsets[SR_WIRE_TYPES][SR_MAX_BATCH_EVENTS]; /* Of each section's events in a batch. */
};

struct sr_group_reader {
    uint32_t cpu;
    size_t left; /* Events not yet decoded. */
    int64_t time_ns;
    uint32_t running, woken;
    const uint8_t *types;
    size_t section_count;
    struct sr_section *sections;
    uint8_t section_of[SR_WIRE_TYPES]; /* Index plus one. */
};

/* Opens the next group of decoding->chunk, whose bytes must outlive it. Close it even
 * after a failure. */
SR_MUST_CHECK bool sr_group_open(struct sr_group_reader *group, struct sr_decoding *decoding,
                                 struct sr_error *err);
void sr_group_close(struct sr_group_reader *group);

/* Decodes up to *count events, and sets it to the number that this reader knows. */
SR_MUST_CHECK bool sr_group_decode(struct sr_group_reader *group, struct sr_decoding *decoding,
                                   struct sr_event *events, size_t *count, struct sr_error *err);

#endif
