#include "format/codec/column.h"

#define PALETTE_SIZE 256
#define PALETTE_SLOTS 1024
#define MIN_PALETTE_CODES 32

static void put_bytes(struct sr_body *body, const uint64_t *codes, size_t count)
{
    uint8_t *room = sr_buffer_room(&body->buffer, count);

    if (!room)
        return;
    for (size_t i = 0; i < count; i++)
        room[i] = (uint8_t)codes[i];
    body->buffer.size += count;
    sr_body_break(body);
}

/* Low bytes are mostly noise and high parts mostly alike, so each gets its own entropy table. */
static void put_split(struct sr_body *body, const uint64_t *codes, size_t count)
{
    uint8_t *room, *at;

    put_bytes(body, codes, count);
    room = sr_buffer_room(&body->buffer, 4 + count * SR_MAX_VARINT_BYTES);
    if (!room)
        return;
    at = room + 4;
    for (size_t i = 0; i < count; i++)
        at = sr_store_varint(at, codes[i] >> 8);
    sr_put_fixed(&body->buffer, (uint64_t)(at - room - 4), 4);
    body->buffer.size += (size_t)(at - room - 4);
    sr_body_break(body);
}

/* False, with nothing written, if there are too many distinct codes. */
static bool put_palette(struct sr_body *body, const uint64_t *codes, size_t count)
{
    uint8_t *room = sr_buffer_room(&body->buffer, count);
    uint16_t slots[PALETTE_SLOTS] = {0}; /* Index plus one. */
    uint32_t palette[PALETTE_SIZE];
    size_t size = 0;

    for (size_t i = 0; room && i < count; i++) {
        uint32_t code = (uint32_t)codes[i], slot = code * 0x9e3779b1U >> 22;

        while (slots[slot] && palette[slots[slot] - 1] != code)
            slot = (slot + 1) % PALETTE_SLOTS;
        if (!slots[slot]) {
            if (size == PALETTE_SIZE || size > count / 4)
                return false;
            palette[size++] = code;
            slots[slot] = (uint16_t)size;
        }
        room[i] = (uint8_t)(slots[slot] - 1);
    }
    body->buffer.size += room ? count : 0;
    sr_body_break(body);
    sr_put_varint(&body->buffer, size);
    for (size_t i = 0; i < size; i++)
        sr_put_fixed(&body->buffer, palette[i], 4);
    return true;
}

static void put_tag(struct sr_body *body, enum sr_layout layout, enum sr_predictor predictor)
{
    sr_put_fixed(&body->buffer, layout | predictor << 4, 1);
}

void sr_column_put(struct sr_body *body, const uint64_t *codes, size_t count,
                   enum sr_predictor predictor, bool few_values)
{
    uint64_t varying = 0;

    for (size_t i = 1; i < count; i++)
        varying |= codes[i] ^ codes[0];
    if (!varying) {
        put_tag(body, SR_LAYOUT_CONSTANT, predictor);
        sr_put_varint(&body->buffer, codes[0]);
        return;
    }
    if ((varying | codes[0]) <= UINT8_MAX) {
        put_tag(body, SR_LAYOUT_BYTES, predictor);
        put_bytes(body, codes, count);
        return;
    }
    if (few_values && count >= MIN_PALETTE_CODES && (varying | codes[0]) <= UINT32_MAX) {
        put_tag(body, SR_LAYOUT_PALETTE, predictor);
        if (put_palette(body, codes, count))
            return;
        body->buffer.size--;
    }
    put_tag(body, SR_LAYOUT_SPLIT, predictor);
    put_split(body, codes, count);
}

void sr_column_open(struct sr_column *column, struct sr_cursor *group, size_t count)
{
    uint8_t tag = (uint8_t)sr_take_fixed(group, 1);
    uint64_t rest_bytes = 0;

    *column = (struct sr_column){.layout = tag & 15, .predictor = tag >> 4};
    group->failed |= column->layout >= SR_LAYOUTS || column->predictor >= SR_PREDICTORS;
    if (column->layout == SR_LAYOUT_CONSTANT) {
        column->constant = sr_take_varint(group, UINT64_MAX);
        return;
    }
    column->bytes = sr_take_bytes(group, count);
    if (column->layout == SR_LAYOUT_SPLIT) {
        rest_bytes = sr_take_fixed(group, 4);
    } else if (column->layout == SR_LAYOUT_PALETTE) {
        column->palette_size = (uint16_t)sr_take_varint(group, PALETTE_SIZE);
        rest_bytes = (uint64_t)column->palette_size * 4;
    }
    column->rest = sr_cursor_of(sr_take_bytes(group, rest_bytes), (size_t)rest_bytes);
}

static bool take_split(struct sr_column *column, uint64_t *codes, size_t count)
{
    const uint8_t *low = column->bytes, *high = column->rest.at, *end = column->rest.end;

    for (size_t i = 0; i < count; i++) {
        if (high < end && *high < 0x80) {
            codes[i] = (uint64_t)*high++ << 8 | low[i];
            continue;
        }
        column->rest.at = high;
        codes[i] = sr_take_varint(&column->rest, UINT64_MAX >> 8) << 8 | low[i];
        high = column->rest.at;
    }
    column->rest.at = high;
    return !column->rest.failed;
}

static bool take_palette(const struct sr_column *column, uint64_t *codes, size_t count)
{
    const uint8_t *indexes = column->bytes, *palette = column->rest.at;
    size_t size = column->palette_size;

    for (size_t i = 0; i < count; i++) {
        if (indexes[i] >= size)
            return false;
        codes[i] = sr_load_u32(palette + (size_t)indexes[i] * 4);
    }
    return true;
}

bool sr_column_take(struct sr_column *column, uint64_t *codes, size_t count)
{
    const uint8_t *bytes = column->bytes;
    uint64_t constant = column->constant;
    bool valid = true;

    switch (column->layout) {
    case SR_LAYOUT_CONSTANT:
        for (size_t i = 0; i < count; i++)
            codes[i] = constant;
        return true;
    case SR_LAYOUT_BYTES:
        for (size_t i = 0; i < count; i++)
            codes[i] = bytes[i];
        break;
    case SR_LAYOUT_SPLIT:
        valid = take_split(column, codes, count);
        break;
    default:
        valid = take_palette(column, codes, count);
    }
    column->bytes += count;
    return valid;
}
