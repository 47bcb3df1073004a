/* The compressed parts of a tracer's file, within one limit for them all. */
#ifndef SR_REPORT_IMPORT_BINARY_UNPACKER_H
#define SR_REPORT_IMPORT_BINARY_UNPACKER_H

#include "base/error.h"
#include "report/import/binary/bytes.h"

/* Beyond one block, a file's compressed parts may expand by this much. */
#define SR_MAX_UNPACK_RATIO 1000

/* Zeroed but for its allowance, it is ready. */
struct sr_unpacker {
    uint64_t allowance;
    bool is_bomb; /* That has run out. */
    struct sr_buffer out;
    struct ZSTD_DCtx_s *zstd;
};

struct sr_unpacker sr_unpacker_for(uint64_t file_bytes);
/* Each replaces unpacker->out with what a whole stream holds. False if it is damaged or too big. */
bool sr_unpack_zlib(struct sr_unpacker *unpacker, const uint8_t *bytes, size_t size);
bool sr_unpack_zstd(struct sr_unpacker *unpacker, const uint8_t *bytes, size_t size);
/* Appends up to `room` bytes of a stream that goes on from one call to the next. */
bool sr_unpack_zstd_part(struct sr_unpacker *unpacker, struct sr_bytes *packed, size_t room);
void sr_unpacker_reset(struct sr_unpacker *unpacker);
/* Fails if the allowance or memory ran out. */
SR_MUST_CHECK bool sr_unpacker_check(const struct sr_unpacker *unpacker, struct sr_error *err);
void sr_unpacker_free(struct sr_unpacker *unpacker);

#endif
