/* Untrusted bytes in either byte order. As with sr_cursor, an overrun sticks, and later reads give
 * zero. */
#ifndef SR_REPORT_IMPORT_BINARY_BYTES_H
#define SR_REPORT_IMPORT_BINARY_BYTES_H

#include "format/codec/bytes.h"
#include "report/import/pattern.h"

#include <string.h>

/* Of any one thing that is read whole: a packet, a compressed block, a table. */
#define SR_MAX_BLOCK_BYTES (64U << 20)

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
static inline struct sr_slice sr_bytes_string(struct sr_bytes *bytes)
{
    struct sr_slice text = sr_text_in(bytes->at, bytes->size);

    sr_bytes_take(bytes, text.size + 1);
    return text;
}

#endif
