/* Little-endian integers, varints and text, into a growing buffer and out of untrusted bytes.
 * On both sides a failure sticks, so that a run of calls needs one check at its end. */
#ifndef SR_FORMAT_CODEC_BYTES_H
#define SR_FORMAT_CODEC_BYTES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SR_MAX_VARINT_BYTES 10

/* Zeroed, it is empty. */
struct sr_buffer {
    uint8_t *bytes;
    size_t size, capacity;
    bool failed; /* Memory ran out. */
};

/* Room for `extra` bytes at the end, which the caller fills and adds to the size; or NULL. */
uint8_t *sr_buffer_room(struct sr_buffer *buffer, size_t extra);
void sr_buffer_free(struct sr_buffer *buffer);
void sr_put_bytes(struct sr_buffer *buffer, const void *bytes, size_t size);
void sr_put_fixed(struct sr_buffer *buffer, uint64_t value, unsigned size);
void sr_put_varint(struct sr_buffer *buffer, uint64_t value);
void sr_put_string(struct sr_buffer *buffer, const char *text);
/* Appends `part` with its size in front, and empties it. */
void sr_put_sized(struct sr_buffer *buffer, struct sr_buffer *part);

struct sr_cursor {
    const uint8_t *at, *end;
    bool failed; /* It ran past the end or met a value out of range; later reads give zero. */
};

struct sr_cursor sr_cursor_of(const void *bytes, size_t size);
/* NULL on failure. */
const uint8_t *sr_take_bytes(struct sr_cursor *cursor, uint64_t size);
uint64_t sr_take_fixed(struct sr_cursor *cursor, unsigned size);
uint64_t sr_take_varint(struct sr_cursor *cursor, uint64_t max);
/* A size, then that many bytes. */
struct sr_cursor sr_take_sized(struct sr_cursor *cursor);
/* Cuts text that does not fit. */
void sr_take_string(struct sr_cursor *cursor, char *text, size_t capacity);

static inline size_t sr_cursor_left(const struct sr_cursor *cursor)
{
    return (size_t)(cursor->end - cursor->at);
}

static inline uint8_t *sr_store_varint(uint8_t *at, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    return at;
}

/* Only for bytes that this process wrote, which need none of a cursor's checks. */
static inline uint64_t sr_load_varint(const uint8_t **at)
{
    uint64_t value = 0;
    unsigned shift = 0;
    uint8_t byte;

    do {
        byte = *(*at)++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        shift += 7;
    } while (byte >= 0x80);
    return value;
}

static inline void sr_store_u32(uint8_t *at, uint32_t value)
{
    at[0] = (uint8_t)value;
    at[1] = (uint8_t)(value >> 8);
    at[2] = (uint8_t)(value >> 16);
    at[3] = (uint8_t)(value >> 24);
}

static inline uint32_t sr_load_u32(const uint8_t *at)
{
    return at[0] | (uint32_t)at[1] << 8 | (uint32_t)at[2] << 16 | (uint32_t)at[3] << 24;
}

#endif
