/* Reads Protocol Buffers' wire format. */
#ifndef SR_REPORT_FILES_WIRE_H
#define SR_REPORT_FILES_WIRE_H

#include "format/codec/bytes.h"

struct sr_wire_field {
    uint32_t number;
    bool is_bytes;
    uint64_t value;         /* 0 for bytes. */
    struct sr_cursor bytes; /* Empty for a number. */
};

/* False at the message's end, and if it has failed. */
static inline bool sr_wire_next(struct sr_cursor *message, struct sr_wire_field *field)
{
    if (message->at == message->end)
        return false;

    uint64_t tag = sr_take_varint(message, UINT32_MAX);

    *field = (struct sr_wire_field){
        (uint32_t)(tag >> 3), (tag & 7) == 2, 0, {message->at, message->at, false}};
    if (field->is_bytes)
        field->bytes = sr_take_sized(message);
    else if ((tag & 7) == 0)
        field->value = sr_take_varint(message, UINT64_MAX);
    else if ((tag & 3) == 1)
        field->value = sr_take_fixed(message, tag & 4 ? 4 : 8);
    else
        message->failed = true;
    message->failed |= field->number == 0;
    return !message->failed;
}

#endif
