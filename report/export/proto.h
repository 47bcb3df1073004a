/* Protocol Buffers' wire format, into a buffer. A zeroed buffer is empty. Running out of memory
 * sticks, so a writer checks once, at the end. */
#ifndef SR_REPORT_EXPORT_PROTO_H
#define SR_REPORT_EXPORT_PROTO_H

#include "base/array.h"

#include <stdint.h>

struct sr_proto {
    SR_ARRAY(unsigned char) bytes;
    bool failed;
};

void sr_proto_uint(struct sr_proto *proto, unsigned field, uint64_t value);
void sr_proto_int(struct sr_proto *proto, unsigned field, int64_t value);
void sr_proto_bytes(struct sr_proto *proto, unsigned field, const void *bytes, size_t size);
/* Escaped as for a terminal, which also makes it the valid UTF-8 that readers insist on. */
void sr_proto_text(struct sr_proto *proto, unsigned field, const char *text);
/* Fields that are encoded already. */
void sr_proto_append(struct sr_proto *proto, const struct sr_proto *fields);

/* A nested message lasts until its mark is passed to sr_proto_end. */
size_t sr_proto_begin(struct sr_proto *proto, unsigned field);
void sr_proto_end(struct sr_proto *proto, size_t mark);

#endif
