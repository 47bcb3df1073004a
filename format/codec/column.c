#include "format/codec/column.h"

#define PALETTE_SIZE 256
#define PALETTE_SLOTS 1024
#define MIN_PALETTE_CODES 32
/* An exception costs about as much as this many codes of a dense column. */
#define CODES_PER_EXCEPTION 16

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

/* Takes in the bytes that were stored after a four-byte gap at `room`, with their size in it. */
static void close_sized(struct sr_body *body, const uint8_t *room, const uint8_t *end)
{
    sr_put_fixed(&body->buffer, (uint64_t)(end - room - 4), 4);
    body->buffer.size += (size_t)(end - room - 4);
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
    close_sized(body, room, at);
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

static void put_sparse(struct sr_body *body, const uint64_t *codes, size_t count, uint64_t common,
                       size_t exceptions)
{
    uint8_t *room, *at;
    size_t run_start = 0;

    sr_put_varint(&body->buffer, common);
    room = sr_buffer_room(&body->buffer, 4 + exceptions * 2 * SR_MAX_VARINT_BYTES);
    if (!room)
        return;
    at = room + 4;
    for (size_t i = 0; i < count; i++) {
        if (codes[i] != common) {
            at = sr_store_varint(sr_store_varint(at, i - run_start), codes[i]);
            run_start = i + 1;
        }
    }
    close_sized(body, room, at);
}

/* The code that most of a mostly constant column has; otherwise any. */
static uint64_t guess_common(const uint64_t *codes, size_t count)
{
    uint64_t leader = codes[0];
    size_t lead = 0;

    for (size_t i = 0; i < count; i += count / 8 + 1) {
        leader = lead ? leader : codes[i];
        lead = codes[i] == leader ? lead + 1 : lead - 1;
    }
    return leader;
}

static void put_tag(struct sr_body *body, enum sr_layout layout, enum sr_predictor predictor)
{
    sr_put_fixed(&body->buffer, layout | predictor << 4, 1);
}

void sr_column_put(struct sr_body *body, const uint64_t *codes, size_t count,
                   enum sr_predictor predictor, bool few_values)
{
    uint64_t common = guess_common(codes, count), bits = 0;
    size_t exceptions = 0;

    for (size_t i = 0; i < count; i++) {
        bits |= codes[i];
        exceptions += codes[i] != common;
    }
    if (!exceptions) {
        put_tag(body, SR_LAYOUT_CONSTANT, predictor);
        sr_put_varint(&body->buffer, common);
        return;
    }
    if (exceptions <= count / CODES_PER_EXCEPTION) {
        put_tag(body, SR_LAYOUT_SPARSE, predictor);
        put_sparse(body, codes, count, common, exceptions);
        return;
    }
    if (bits <= UINT8_MAX) {
        put_tag(body, SR_LAYOUT_BYTES, predictor);
        put_bytes(body, codes, count);
        return;
    }
    if (few_values && count >= MIN_PALETTE_CODES && bits <= UINT32_MAX) {
        put_tag(body, SR_LAYOUT_PALETTE, predictor);
        if (put_palette(body, codes, count))
            return;
        body->buffer.size--;
    }
    put_tag(body, SR_LAYOUT_SPLIT, predictor);
    put_split(body, codes, count);
}

static void start_common_run(struct sr_column *column)
{
    column->common_run = sr_cursor_left(&column->rest)
                             ? (uint32_t)sr_take_varint(&column->rest, SR_MAX_GROUP_EVENTS)
                             : SR_MAX_GROUP_EVENTS;
}

void sr_column_open(struct sr_column *column, struct sr_cursor *group, size_t count)
{
    uint8_t tag = (uint8_t)sr_take_fixed(group, 1);
    uint64_t rest_bytes = 0;

    *column = (struct sr_column){.layout = tag & 15, .predictor = tag >> 4};
    group->failed |= column->layout >= SR_LAYOUTS || column->predictor >= SR_PREDICTORS;
    if (column->layout == SR_LAYOUT_CONSTANT || column->layout == SR_LAYOUT_SPARSE)
        column->constant = sr_take_varint(group, UINT64_MAX);
    else
        column->bytes = sr_take_bytes(group, count);
    if (column->layout == SR_LAYOUT_SPLIT || column->layout == SR_LAYOUT_SPARSE) {
        rest_bytes = sr_take_fixed(group, 4);
    } else if (column->layout == SR_LAYOUT_PALETTE) {
        column->palette_size = (uint16_t)sr_take_varint(group, PALETTE_SIZE);
        rest_bytes = (uint64_t)column->palette_size * 4;
    }
    column->rest = sr_cursor_of(sr_take_bytes(group, rest_bytes), (size_t)rest_bytes);
    if (column->layout == SR_LAYOUT_SPARSE)
        start_common_run(column);
}

bool sr_column_take_exceptions(struct sr_column *column, uint64_t *codes, uint16_t *places,
                               size_t *count)
{
    size_t found = 0, at = 0;

    while (column->common_run < *count - at) {
        at += column->common_run;
        places[found] = (uint16_t)at++;
        codes[found++] = sr_take_varint(&column->rest, UINT64_MAX);
        start_common_run(column);
    }
    column->common_run -= (uint32_t)(*count - at);
    *count = found;
    return !column->rest.failed;
}

static bool take_sparse(struct sr_column *column, uint64_t *codes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        size_t exceptions = 1;
        uint16_t place;

        codes[i] = column->constant;
        if (!sr_column_take_exceptions(column, &codes[i], &place, &exceptions))
            return false;
    }
    return true;
}

static bool take_split(struct sr_column *column, uint64_t *codes, size_t count)
{
    const uint8_t *low = column->bytes, *high = column->rest.at;
    /* With two bytes in hand for each code, short ones need no check of the end. */
    size_t unchecked = 0;

    for (size_t i = 0; i < count; i++) {
        if (i < unchecked && (high[0] & high[1]) < 0x80) {
            uint64_t first = *high++;

            if (first >= 0x80)
                first += ((uint64_t)*high++ - 1) << 7;
            codes[i] = first << 8 | low[i];
            continue;
        }
        column->rest.at = high;
        codes[i] = sr_take_varint(&column->rest, UINT64_MAX >> 8) << 8 | low[i];
        high = column->rest.at;
        unchecked = i + 1 + sr_cursor_left(&column->rest) / 2;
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
    case SR_LAYOUT_SPARSE:
        return take_sparse(column, codes, count);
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
