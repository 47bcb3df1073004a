#include "record/runtimes/python/code.h"

#include "base/array.h"
#include "record/runtimes/utf8.h"

#include <string.h>

#define MAX_BYTES (8U << 20)
#define OVERHEAD_BYTES 48

struct sr_python_codes sr_python_codes_new(uint64_t *generation)
{
    return (struct sr_python_codes){SR_MAP(uint64_t, struct sr_python_code *), 0, generation};
}

void sr_python_codes_free(struct sr_python_codes *codes)
{
    for (size_t i = 0; i < codes->by_identity.count; i++)
        free(*(struct sr_python_code **)sr_map_value_at(&codes->by_identity, i));
    sr_map_free(&codes->by_identity);
    codes->bytes = 0;
}

const struct sr_python_code *sr_python_codes_find(const struct sr_python_codes *codes,
                                                  uint64_t identity)
{
    struct sr_python_code **slot = sr_map_find(&codes->by_identity, &identity);

    return slot ? *slot : NULL;
}

void sr_python_codes_add(struct sr_python_codes *codes, const struct sr_code_question *question)
{
    size_t size = offsetof(struct sr_python_code, text) + question->code.size;
    void *copy, **slot;

    if (sr_python_codes_find(codes, question->head.key))
        return;
    if (codes->bytes > MAX_BYTES) {
        sr_python_codes_free(codes);
        __atomic_store_n(codes->generation, *codes->generation + 1, __ATOMIC_RELAXED);
    }
    copy = malloc(size);
    slot = copy ? sr_map_put(&codes->by_identity, &question->head.key) : NULL;
    if (!slot) {
        free(copy);
        return;
    }
    *slot = memcpy(copy, &question->code, size);
    codes->bytes += size + OVERHEAD_BYTES;
}

bool sr_python_code_read(struct sr_heap_walk *walk, uint64_t address, struct sr_python_code *code)
{
    const struct sr_python_layout *layout = &walk->layouts.python;
    uint32_t name, file;

    if (!sr_python_load_window(walk, address))
        return false;
    sr_python_begin_code(walk, code);
    name = sr_python_append_text(walk, code, sr_python_window_field(walk, layout->code_name));
    file = sr_python_append_text(walk, code, sr_python_window_field(walk, layout->code_file));
    sr_python_set_texts(code, name, file);
    sr_python_append_lines(walk, code);
    return true;
}

static void decode_text(const uint8_t *bytes, size_t size, size_t width, char *out)
{
    if (width != 1 && width != 2 && width != 4)
        size = 0;
    for (size_t at = 0; at < size; at += width) {
        uint32_t point = 0;

        memcpy(&point, bytes + at, width);
        /* That is how Python holds a byte of a path that is not UTF-8. */
        if (point >= 0xdc80 && point <= 0xdcff)
            *out++ = (char)point;
        else
            out += sr_utf8_put(out, point);
    }
    *out = '\0';
}

/* Each of these three gives how far a position's line is from the first, or false. */

/* 3.9: pairs of a step in the bytecode, and the change of line that holds after it. */
static bool line_in_steps(const uint8_t *at, const uint8_t *end, int64_t position, int64_t *line)
{
    bool is_whole = end - at < SR_PYTHON_LINES_BYTES;

    for (; end - at >= 2 && (position -= at[0]) >= 0; at += 2)
        *line += (int8_t)at[1];
    return is_whole || at < end;
}

/* 3.10: pairs of a length of bytecode, and its change of line. */
static bool line_in_ranges(const uint8_t *at, const uint8_t *end, int64_t position, int64_t *line)
{
    for (; end - at >= 2; at += 2) {
        bool has_line = (int8_t)at[1] != INT8_MIN;

        *line += has_line ? (int8_t)at[1] : 0;
        if ((position -= at[0]) < 0)
            return has_line;
    }
    return false;
}

static int64_t signed_varint(const uint8_t *at, const uint8_t *end)
{
    int64_t number = 0;

    for (unsigned shift = 0; at < end && shift < 36; shift += 6) {
        number |= (int64_t)(*at & 0x3f) << shift;
        if (!(*at++ & 0x40))
            break;
    }
    return number & 1 ? -(number >> 1) : number >> 1;
}

/* From 3.11: entries that begin with a byte that has its top bit set, a form and a length. */
static bool line_in_locations(const uint8_t *at, const uint8_t *end, int64_t position,
                              int64_t *line)
{
    enum {
        SAME_LINE = 10,
        NO_COLUMNS = 13,
        LONG = 14,
        NO_LOCATION = 15
    };

    for (; at < end; at++) {
        unsigned form = *at >> 3 & 15;

        if (*at < 0x80)
            continue;
        if (form == NO_COLUMNS || form == LONG)
            *line += signed_varint(at + 1, end);
        else if (form > SAME_LINE && form < NO_COLUMNS)
            *line += form - SAME_LINE;
        if ((position -= 2 * ((*at & 7) + 1)) < 0)
            return form != NO_LOCATION && end - at > 1;
    }
    return false;
}

static size_t padded(size_t size)
{
    return (size + 7) / 8 * 8;
}

void sr_python_code_place(const struct sr_python_code *code, int32_t position,
                          struct sr_python_place *place)
{
    const uint8_t *name = (const uint8_t *)code->text, *file = name + padded(code->name_bytes);
    const uint8_t *lines = file + padded(code->file_bytes), *end = lines + code->lines_bytes;
    int64_t line = code->first_line;
    bool has_line;

    decode_text(name, code->name_bytes, code->name_width, place->function);
    decode_text(file, code->file_bytes, code->file_width, place->file);
    /* A frame that has yet to run is one instruction before its first. */
    if (position < 0)
        has_line = position >= -2;
    else if (code->minor == 9)
        has_line = line_in_steps(lines, end, position, &line);
    else if (code->minor == 10)
        has_line = line_in_ranges(lines, end, position, &line);
    else
        has_line = line_in_locations(lines, end, position, &line);
    place->line = has_line && line > 0 && line <= INT32_MAX ? (uint32_t)line : 0;
}
