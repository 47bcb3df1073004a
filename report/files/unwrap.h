/* Takes a file out of a .gz or a .zip. One that swells beyond reason is refused as it does so.
 * One that is cut or damaged gives what it can, since every prefix of a trace is a trace. */
#ifndef SR_REPORT_FILES_UNWRAP_H
#define SR_REPORT_FILES_UNWRAP_H

#include "base/error.h"
#include "report/files/kind.h"

#include <stdint.h>
#include <stdio.h>

/* Beyond the allowance, a wrapper may expand by the ratio. A trace is compressed already, and a
 * tracer's text shrinks about twenty times. */
#define SR_UNWRAP_ALLOWANCE_BYTES (16U << 20)
#define SR_UNWRAP_MAX_RATIO 100

struct sr_unwrap {
    FILE *from, *to; /* The caller checks `to` for errors. */
    uint64_t size;
    uint64_t outer_size; /* Of the outermost wrapper, so that ratios do not multiply. */
    const char *flaw;    /* Set if the result may be incomplete: "is cut short"... */
    uint64_t written;
    uint32_t crc;
};

enum sr_packing {
    SR_PACKED_GZIP,
    SR_PACKED_ZLIB,
    SR_PACKED_DEFLATE,
    SR_PACKED_STORED,
};

SR_MUST_CHECK bool sr_unwrap_gzip(struct sr_unwrap *job, struct sr_error *err);
/* Takes the archive's only file, or else its only file of the wanted kind. */
SR_MUST_CHECK bool sr_unwrap_zip(struct sr_unwrap *job, enum sr_file_kind wanted,
                                 struct sr_error *err);

/* Unpacks at most `size` bytes from the current position. */
SR_MUST_CHECK bool sr_unwrap_stream(struct sr_unwrap *job, enum sr_packing packing, uint64_t size,
                                    struct sr_error *err);
/* Unpacks only the start of them, into `head`, and returns its size. */
size_t sr_unwrap_peek(FILE *from, enum sr_packing packing, uint64_t size, unsigned char *head,
                      size_t head_size);

#endif
