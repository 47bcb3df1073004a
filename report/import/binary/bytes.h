/* Untrusted bytes in either byte order, in memory and in a file. As with sr_cursor, an overrun
 * sticks, and later reads give zero. */
#ifndef SR_REPORT_IMPORT_BINARY_BYTES_H
#define SR_REPORT_IMPORT_BINARY_BYTES_H

#include "base/error.h"
#include "format/codec/bytes.h"
#include "report/import/pattern.h"

#include <stdio.h>
#include <string.h>

/* Of any one thing that is read whole: a packet, a compressed block, a table. */
#define SR_MAX_BLOCK_BYTES (64U << 20)
/* Beyond one such block, a file's compressed parts may expand by this much. */
#define SR_MAX_UNPACK_RATIO 1000

/* `size` is at most 8. */
static inline uint64_t sr_load(const uint8_t *bytes, size_t size, bool is_big_endian)
{
    uint64_t value = 0;

    if (!is_big_endian && size == 4)
        return sr_load_u32(bytes);
    if (!is_big_endian && size == 8)
        return sr_load_u32(bytes) | (uint64_t)sr_load_u32(bytes + 4) << 32;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | bytes[is_big_endian ? i : size - 1 - i];
    return value;
}

struct sr_bytes {
    const uint8_t *at;
    size_t size;
    bool is_big_endian, failed;
};

/* NULL on failure. */
static inline const uint8_t *sr_bytes_take(struct sr_bytes *bytes, uint64_t size)
{
    if (bytes->failed || size > bytes->size) {
        bytes->failed = true;
        bytes->size = 0;
        return NULL;
    }
    bytes->at += size;
    bytes->size -= (size_t)size;
    return bytes->at - size;
}

static inline uint64_t sr_bytes_number(struct sr_bytes *bytes, size_t size)
{
    const uint8_t *at = sr_bytes_take(bytes, size);

    return at ? sr_load(at, size, bytes->is_big_endian) : 0;
}

static inline struct sr_bytes sr_bytes_part(struct sr_bytes *bytes, uint64_t size)
{
    const uint8_t *at = sr_bytes_take(bytes, size);

    return (struct sr_bytes){at, at ? (size_t)size : 0, bytes->is_big_endian, !at};
}

/* Up to their first NUL, if they have one. */
static inline struct sr_slice sr_text_in(const uint8_t *bytes, size_t size)
{
    const uint8_t *end = size ? memchr(bytes, 0, size) : NULL;

    return (struct sr_slice){size ? (const char *)bytes : "", end ? (size_t)(end - bytes) : size};
}

/* Takes text and its NUL. */
struct sr_slice sr_bytes_string(struct sr_bytes *bytes);

/* A window on a file. Set the first three members and zero the rest. */
struct sr_view {
    FILE *file;
    uint64_t size;
    bool is_big_endian;
    struct sr_error error; /* Why a read failed, if its kind is set. */
    uint64_t offset;
    struct sr_buffer held;
};

/* For the next function. */
struct sr_bytes sr_view_move(struct sr_view *view, uint64_t offset, uint64_t size);

/* Valid until the view's next use. They have failed unless they are all in the file. */
static inline struct sr_bytes sr_view_at(struct sr_view *view, uint64_t offset, uint64_t size)
{
    uint64_t start = offset - view->offset;

    if (!view->held.size || start > view->held.size || size > view->held.size - start)
        return sr_view_move(view, offset, size);
    return (struct sr_bytes){view->held.bytes + start, (size_t)size, view->is_big_endian, false};
}

/* Passes on a failure to read. */
SR_MUST_CHECK bool sr_view_check(const struct sr_view *view, struct sr_error *err);
void sr_view_free(struct sr_view *view);

/* Reads on through a view, or else through bytes in memory. */
struct sr_reel {
    struct sr_view *view;
    uint64_t offset;
    struct sr_bytes bytes;
};

struct sr_bytes sr_reel_take(struct sr_reel *reel, uint64_t size);
uint64_t sr_reel_number(struct sr_reel *reel, size_t size);
/* A size of `size_bytes`, then that many bytes. */
struct sr_bytes sr_reel_sized(struct sr_reel *reel, size_t size_bytes);
/* Takes text and its NUL. What does not fit is a failure. */
void sr_reel_string(struct sr_reel *reel, char *text, size_t capacity);

static inline bool sr_reel_failed(const struct sr_reel *reel)
{
    return reel->bytes.failed;
}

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
