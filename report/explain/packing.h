/* Packs a track's records for a temporary file, to about a tenth. A thread goes round the same few
 * states, so a record mostly equals the one a round before, and only the words that differ are
 * kept. */
#ifndef SR_REPORT_EXPLAIN_PACKING_H
#define SR_REPORT_EXPLAIN_PACKING_H

#include "format/codec/bytes.h"

/* A record is up to 64 words of 8 bytes, and the first two are its start and its end. */
#define SR_MAX_PACKED_RECORD_BYTES 512

void sr_pack_records(struct sr_buffer *out, const void *records, size_t count, size_t record_bytes);
/* The bytes must be what packing made of the same count and size. */
void sr_unpack_records(const uint8_t *packed, void *records, size_t count, size_t record_bytes);

#endif
