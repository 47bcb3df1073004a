#include "format/codec/column.h"

#define PALETTE_SLOTS 1024
#define MIN_PALETTE_CODES 32
/* An exception costs about as much as this many codes of a dense column. */
#define CODES_PER_EXCEPTION 16

static void store_bytes(uint8_t *restrict bytes, const uint32_t *codes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        bytes[i] = (uint8_t)codes[i];
}

static void put_low_bytes(struct sr_buffer *plane, struct sr_codes column)
{
    uint8_t *room = sr_buffer_room(plane, column.count);

    if (!room)
        return;
    store_bytes(room, column.low, column.count);
    plane->size += column.count;
}

/* Lengths of one and two bytes come in no order, so they share a branch. */
static inline uint8_t *store_mostly_short_varint(uint8_t *at, uint64_t value)
{
    bool has_second = value >= 0x80;

    if (value >= 0x4000)
        return sr_store_varint(at, value);
    at[0] = (uint8_t)(value | (unsigned)has_second << 7);
    at[1] = (uint8_t)(value >> 7);
    return at + 1 + has_second;
}

/* These three give the size that the outline stores. */
static size_t put_high_parts(struct sr_buffer *plane, struct sr_codes column)
{
    uint8_t *room = sr_buffer_room(plane, column.count * SR_MAX_VARINT_BYTES), *at = room;

    if (!room)
        return 0;
    for (size_t i = 0; i < column.count; i++) {
        uint64_t high = column.high ? column.high[i] : 0;

        at = store_mostly_short_varint(at, high << 24 | column.low[i] >> 8);
    }
    plane->size += (size_t)(at - room);
    return (size_t)(at - room);
}

static size_t put_exceptions(struct sr_buffer *plane, struct sr_codes column, uint32_t common)
{
    size_t start = plane->size, run_start = 0;

    for (size_t i = 0; i < column.count; i++) {
        if (column.low[i] != common) {
            sr_put_varint(plane, i - run_start);
            sr_put_varint(plane, column.low[i]);
            run_start = i + 1;
        }
    }
    return plane->size - start;
}

/* Writes nothing, and gives 0, if there are too many distinct codes. */
static size_t put_palette(struct sr_buffer planes[2], struct sr_codes column)
{
    uint8_t *indexes = sr_buffer_room(&planes[0], column.count);
    uint8_t *stored = sr_buffer_room(&planes[1], (size_t)SR_PALETTE_SIZE * 4);
    uint16_t slots[PALETTE_SLOTS] = {0}; /* Index plus one. */
    uint32_t palette[SR_PALETTE_SIZE];
    size_t size = 0;

    if (!indexes || !stored)
        return 0;
    for (size_t i = 0; i < column.count; i++) {
        uint32_t code = column.low[i], slot = code * 0x9e3779b1U >> 22;

        while (slots[slot] && palette[slots[slot] - 1] != code)
            slot = (slot + 1) % PALETTE_SLOTS;
        if (!slots[slot]) {
            if (size == SR_PALETTE_SIZE || size > column.count / 4)
                return 0;
            sr_store_u32(stored + size * 4, code);
            palette[size++] = code;
            slots[slot] = (uint16_t)size;
        }
        indexes[i] = (uint8_t)(slots[slot] - 1);
    }
    planes[0].size += column.count;
    planes[1].size += size * 4;
    return size;
}

/* The code that most of a mostly constant column has; otherwise any. */
static uint32_t guess_common(const uint32_t *codes, size_t count)
{
    uint32_t leader = codes[0];
    size_t lead = 0;

    for (size_t i = 0; i < count; i += count / 8 + 1) {
        leader = lead ? leader : codes[i];
        lead = codes[i] == leader ? lead + 1 : lead - 1;
    }
    return leader;
}

/* Low bytes are mostly noise and high parts mostly alike, so each gets its own plane. */
static enum sr_column_layout put_split(struct sr_buffer planes[2], struct sr_codes column,
                                       size_t *size)
{
    put_low_bytes(&planes[0], column);
    *size = put_high_parts(&planes[1], column);
    return SR_LAYOUT_SPLIT;
}

/* Stores the codes in the layout that suits them, and gives it. */
static enum sr_column_layout put_codes(struct sr_buffer planes[2], struct sr_codes column,
                                       uint32_t common, size_t *size)
{
    uint32_t exceptions = 0, bits = 0;

    if (column.high)
        return put_split(planes, column, size);
    for (size_t i = 0; i < column.count; i++) {
        bits |= column.low[i];
        exceptions += column.low[i] != common;
    }
    if (!exceptions)
        return SR_LAYOUT_CONSTANT;
    if (exceptions <= column.count / CODES_PER_EXCEPTION) {
        *size = put_exceptions(&planes[1], column, common);
        return SR_LAYOUT_SPARSE;
    }
    if (bits <= UINT8_MAX) {
        put_low_bytes(&planes[0], column);
        return SR_LAYOUT_BYTES;
    }
    if (column.few_values && column.count >= MIN_PALETTE_CODES)
        *size = put_palette(planes, column);
    return *size ? SR_LAYOUT_PALETTE : put_split(planes, column, size);
}

void sr_column_put(struct sr_planes_out *out, size_t plane, struct sr_codes column)
{
    struct sr_buffer *outline = &out->planes[SR_PLANE_OUTLINE];
    uint32_t common = guess_common(column.low, column.count);
    size_t size = 0;
    enum sr_column_layout layout = put_codes(&out->planes[plane], column, common, &size);

    sr_put_varint(outline, layout | column.predictor << 4);
    if (layout == SR_LAYOUT_CONSTANT || layout == SR_LAYOUT_SPARSE)
        sr_put_varint(outline, common);
    if (layout != SR_LAYOUT_CONSTANT)
        sr_put_varint(outline, plane);
    if (layout != SR_LAYOUT_CONSTANT && layout != SR_LAYOUT_BYTES)
        sr_put_varint(outline, size);
}
