#include "format/codec/bytes.h"

#include "base/array.h"

#include <string.h>

uint8_t *sr_buffer_room(struct sr_buffer *buffer, size_t extra)
{
    if (!buffer->failed && (!buffer->bytes || buffer->capacity - buffer->size < extra))
        buffer->failed = !sr_array_grow(&buffer->bytes, &buffer->capacity, buffer->size + extra, 1);
    return buffer->failed ? NULL : buffer->bytes + buffer->size;
}

void sr_buffer_free(struct sr_buffer *buffer)
{
    free(buffer->bytes);
    *buffer = (struct sr_buffer){0};
}

void sr_put_bytes(struct sr_buffer *buffer, const void *bytes, size_t size)
{
    uint8_t *room = size ? sr_buffer_room(buffer, size) : NULL;

    if (room) {
        memcpy(room, bytes, size);
        buffer->size += size;
    }
}

void sr_put_fixed(struct sr_buffer *buffer, uint64_t value, unsigned size)
{
    uint8_t bytes[sizeof(value)];

    for (unsigned i = 0; i < sizeof(bytes); i++)
        bytes[i] = (uint8_t)(value >> (8 * i));
    sr_put_bytes(buffer, bytes, size);
}

void sr_put_varint(struct sr_buffer *buffer, uint64_t value)
{
    uint8_t *room = sr_buffer_room(buffer, SR_MAX_VARINT_BYTES);

    if (room)
        buffer->size += (size_t)(sr_store_varint(room, value) - room);
}

void sr_put_string(struct sr_buffer *buffer, const char *text)
{
    sr_put_varint(buffer, strlen(text));
    sr_put_bytes(buffer, text, strlen(text));
}

void sr_put_sized(struct sr_buffer *buffer, struct sr_buffer *part)
{
    sr_put_varint(buffer, part->size);
    sr_put_bytes(buffer, part->bytes, part->size);
    buffer->failed |= part->failed;
    part->size = 0;
}

struct sr_cursor sr_cursor_of(const void *bytes, size_t size)
{
    const uint8_t *at = bytes ? bytes : "";

    return (struct sr_cursor){.at = at, .end = at + (bytes ? size : 0)};
}

static uint64_t overrun(struct sr_cursor *cursor)
{
    cursor->at = cursor->end;
    cursor->failed = true;
    return 0;
}

const uint8_t *sr_take_bytes(struct sr_cursor *cursor, uint64_t size)
{
    if (cursor->failed || size > sr_cursor_left(cursor)) {
        overrun(cursor);
        return NULL;
    }
    cursor->at += size;
    return cursor->at - size;
}

uint64_t sr_take_fixed(struct sr_cursor *cursor, unsigned size)
{
    const uint8_t *bytes = sr_take_bytes(cursor, size);
    uint64_t value = 0;

    while (bytes && size)
        value = value << 8 | bytes[--size];
    return value;
}

uint64_t sr_take_varint(struct sr_cursor *cursor, uint64_t max)
{
    uint64_t value = 0;

    for (unsigned shift = 0; cursor->at < cursor->end; shift += 7) {
        uint8_t byte = *cursor->at++;

        if (shift == 63 && byte > 1)
            break;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value <= max ? value : overrun(cursor);
    }
    return overrun(cursor);
}

struct sr_cursor sr_take_sized(struct sr_cursor *cursor)
{
    size_t size = (size_t)sr_take_varint(cursor, sr_cursor_left(cursor));
    struct sr_cursor part = sr_cursor_of(sr_take_bytes(cursor, size), size);

    part.failed = cursor->failed;
    return part;
}

void sr_take_string(struct sr_cursor *cursor, char *text, size_t capacity)
{
    struct sr_cursor part = sr_take_sized(cursor);
    size_t size = SR_MIN(sr_cursor_left(&part), capacity - 1);

    memcpy(text, part.at, size);
    text[size] = '\0';
}
