#include "format/codec/column.h"

static void start_common_run(struct sr_column_reader *column)
{
    column->common_run = sr_cursor_left(&column->rest)
                             ? (uint32_t)sr_take_varint(&column->rest, SR_MAX_GROUP_EVENTS)
                             : SR_MAX_GROUP_EVENTS;
}

void sr_column_open(struct sr_column_reader *column, struct sr_planes_in *in, size_t count)
{
    struct sr_cursor *outline = &in->planes[SR_PLANE_OUTLINE];
    uint8_t tag = (uint8_t)sr_take_varint(outline, UINT8_MAX), layout = tag & 15;
    uint64_t plane;

    *column = (struct sr_column_reader){.layout = layout, .predictor = tag >> 4};
    outline->failed |= layout >= SR_LAYOUTS || column->predictor >= SR_PREDICTORS;
    if (layout == SR_LAYOUT_CONSTANT || layout == SR_LAYOUT_SPARSE)
        column->constant = sr_take_varint(outline, UINT64_MAX);
    if (layout == SR_LAYOUT_CONSTANT)
        return;
    plane = sr_take_varint(outline, SR_MAX_PLANES);
    if (layout != SR_LAYOUT_SPARSE)
        column->bytes = sr_plane_take(in, plane, count).at;
    if (layout == SR_LAYOUT_PALETTE) {
        column->palette_size = (uint16_t)sr_take_varint(outline, SR_PALETTE_SIZE);
        column->rest = sr_plane_take(in, plane + 1, (uint64_t)column->palette_size * 4);
    } else if (layout != SR_LAYOUT_BYTES) {
        column->rest = sr_plane_take(in, plane + 1, sr_take_varint(outline, SR_MAX_CHUNK_BYTES));
    }
    if (layout == SR_LAYOUT_SPARSE)
        start_common_run(column);
}

bool sr_column_take_exceptions(struct sr_column_reader *column, uint64_t *codes, uint16_t *places,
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

static bool take_sparse(struct sr_column_reader *column, uint64_t *codes, size_t count)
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

static bool take_split(struct sr_column_reader *column, uint64_t *codes, size_t count)
{
    const uint8_t *low = column->bytes, *high = column->rest.at;
    /* With two bytes in hand for each code, short ones need no check of the end. */
    size_t unchecked = sr_cursor_left(&column->rest) / 2;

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

static bool take_palette(const struct sr_column_reader *column, uint64_t *codes, size_t count)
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

bool sr_column_take(struct sr_column_reader *column, uint64_t *codes, size_t count)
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
