/* spec/format.md, "The header": the body of a segment's first chunk. */
#ifndef SR_FORMAT_CODEC_PREAMBLE_H
#define SR_FORMAT_CODEC_PREAMBLE_H

#include "base/error.h"
#include "format/codec/bytes.h"
#include "format/header.h"

#define SR_PREAMBLE_MARK "schedrec trace\n"
#define SR_WIRE_TYPES 256
#define SR_UNKNOWN_FIELD 0xff

/* How the file's columns map to this reader's fields. */
struct sr_wire_schema {
    struct sr_wire_type {
        bool declared;
        uint8_t field_count;
        uint8_t fields[SR_MAX_WIRE_FIELDS]; /* An index into the type's sr_schema entry. */
    } types[SR_WIRE_TYPES];
};

void sr_preamble_put(struct sr_buffer *body, const struct sr_header *header);
/* Fills all of the header but its start. */
SR_MUST_CHECK bool sr_preamble_take(struct sr_cursor body, struct sr_header *header,
                                    struct sr_wire_schema *schema, struct sr_error *err);

/* Fails with SR_UNSUPPORTED, saying what to do. */
bool sr_fail_newer_format(struct sr_error *err, const char *what, uint64_t number);

#endif
