/* Finds the object of machine code that holds an instruction, and the functions inlined there. */
#include "record/runtimes/v8/v8.h"

#include <string.h>

/* Offsets, and other facts, that are the same in every known release. */
#define STREAM_CODE 8
#define CODE_START 40
#define ARRAY_LENGTH 8
#define ARRAY_ITEMS 16
#define WRAPPED_SHARED 8
#define INLINING_BYTES 16
#define INLINING_FUNCTION 8
#define WEAK_BIT 2
#define CODE_ALIGNMENT 32

#define WINDOW_BYTES 4096
#define MAX_CODE_BYTES (512U << 10)
#define MAX_UNKNOWN_MAPS 64
#define MAX_TABLE_BYTES (1U << 20)

static bool is_stream_map(struct sr_v8 *v8, uint64_t word, unsigned *tries)
{
    if (!v8->stream_map && sr_v8_is_object(word) && ++*tries <= MAX_UNKNOWN_MAPS &&
        sr_v8_type_of_map(v8, word) == v8->layout.type_of_stream)
        v8->stream_map = word;
    return word && word == v8->stream_map;
}

/* The nearest header before an instruction is that of its InstructionStream. */
static uint64_t find_stream(struct sr_v8 *v8, uint64_t address, uint64_t lowest)
{
    uint64_t head_bytes = v8->layout.stream_head_bytes, page = UINT64_MAX, word;
    uint64_t at = (address & -(uint64_t)CODE_ALIGNMENT) - head_bytes;
    uint8_t window[WINDOW_BYTES];
    unsigned tries = 0;

    for (; head_bytes % 8 == 0 && at >= lowest && address - at < MAX_CODE_BYTES;
         at -= CODE_ALIGNMENT) {
        if (page != at - at % WINDOW_BYTES) {
            page = at - at % WINDOW_BYTES;
            if (!sr_runtime_read(v8->runtime, page, window, at - page + sizeof(word)))
                return 0;
        }
        memcpy(&word, window + at % WINDOW_BYTES, sizeof(word));
        if (is_stream_map(v8, word, &tries))
            return at + 1;
    }
    return 0;
}

static uint64_t length_of(const struct sr_v8 *v8, uint64_t array)
{
    return sr_v8_is_object(array) ? sr_v8_integer(sr_v8_field(v8, array, ARRAY_LENGTH)) : 0;
}

uint64_t sr_v8_item_of(const struct sr_v8 *v8, uint64_t array, uint64_t index)
{
    return index < length_of(v8, array) ? sr_v8_field(v8, array, ARRAY_ITEMS + 8 * index) : 0;
}

uint64_t sr_v8_take_number(const uint8_t **at, const uint8_t *end)
{
    uint64_t number = 0;

    for (unsigned shift = 0; *at < end && shift < 64; shift += 7) {
        uint8_t byte = *(*at)++;

        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            break;
    }
    return number;
}

uint8_t *sr_v8_bytes_of(const struct sr_v8 *v8, uint64_t array, uint64_t *size)
{
    uint8_t *bytes;

    *size = length_of(v8, array);
    bytes = *size && *size <= MAX_TABLE_BYTES ? malloc(*size) : NULL;
    if (bytes && sr_runtime_read(v8->runtime, array - 1 + ARRAY_ITEMS, bytes, *size))
        return bytes;
    free(bytes);
    return NULL;
}

/* The table is pairs of steps, in the code and in the source. A position holds until the next. */
static uint64_t position_at(const struct sr_v8 *v8, uint64_t table, uint64_t offset)
{
    uint64_t size, reached = 0, position = 0;
    uint8_t *bytes = sr_v8_bytes_of(v8, table, &size);

    for (const uint8_t *at = bytes; bytes && at < bytes + size;) {
        uint64_t step;

        reached += sr_v8_take_number(&at, bytes + size) >> v8->layout.release.position_flag_bits;
        if (reached > offset)
            break;
        step = sr_v8_take_number(&at, bytes + size);
        position += step >> 1 ^ -(step & 1);
    }
    free(bytes);
    return position;
}

static uint64_t literal_of(const struct sr_v8 *v8, uint64_t data, uint32_t index)
{
    return sr_v8_item_of(v8, sr_v8_item_of(v8, data, v8->layout.data_literals), index) &
           ~(uint64_t)WEAK_BIT;
}

/* One more than its index in the list of inlined calls, or 0. */
static uint64_t inlining_of(uint64_t position)
{
    return position >> 31 & 0xffff;
}

static bool read_functions(struct sr_v8 *v8, uint64_t data, uint64_t position,
                           struct sr_v8_code *code)
{
    const struct sr_v8_layout *layout = &v8->layout;
    uint64_t outermost = sr_v8_item_of(v8, data, layout->data_shared);

    if (layout->release.wraps_shared)
        outermost = sr_v8_field(v8, outermost, WRAPPED_SHARED);
    if (sr_v8_type_of(v8, outermost) != layout->type_of_shared)
        return false;
    while (inlining_of(position)) {
        uint64_t inlinings = sr_v8_item_of(v8, data, layout->data_inlinings);
        uint64_t at = (inlining_of(position) - 1) * INLINING_BYTES;
        uint32_t index = (uint32_t)sr_v8_field(v8, inlinings, ARRAY_ITEMS + at + INLINING_FUNCTION);

        if (at >= length_of(v8, inlinings) || code->function_count == SR_V8_MAX_INLINED - 1)
            return false;
        code->functions[code->function_count++] =
            index == UINT32_MAX ? outermost : literal_of(v8, data, index);
        position = sr_v8_field(v8, inlinings, ARRAY_ITEMS + at);
    }
    code->functions[code->function_count++] = outermost;
    return true;
}

/* They must end with the function that was compiled. */
static void read_translated(struct sr_v8 *v8, uint64_t data, uint64_t table, uint64_t offset,
                            struct sr_v8_code *code)
{
    uint32_t literals[SR_V8_MAX_INLINED];
    size_t count = sr_v8_frames_at_call(v8, data, table, offset, literals);

    if (!count || literal_of(v8, data, literals[0]) != code->functions[0])
        return;
    for (code->function_count = 0; count; count--)
        code->functions[code->function_count++] = literal_of(v8, data, literals[count - 1]);
}

static struct sr_stack_word word_at(const struct sr_v8 *v8, uint64_t object, uint64_t offset)
{
    return (struct sr_stack_word){object - 1 + offset, sr_v8_field(v8, object, offset)};
}

bool sr_v8_code_read(struct sr_v8 *v8, const struct sr_unwind_walk *walk, struct sr_v8_code *code)
{
    const struct sr_v8_layout *layout = &v8->layout;
    uint64_t address = walk->ip - walk->is_return;
    uint64_t stream = find_stream(v8, address, walk->mapping.start), object, data, size, positions;

    if (!stream)
        return false;
    *code = (struct sr_v8_code){.start = stream - 1 + layout->stream_head_bytes,
                                .guards = {word_at(v8, stream, STREAM_CODE)}};
    object = code->guards[0].value;
    code->guards[1] = word_at(v8, object, CODE_START);
    size = (uint32_t)sr_v8_field(v8, object, layout->release.code_size);
    if (sr_v8_type_of(v8, object) != layout->type_of_code || code->guards[1].value != code->start ||
        address - code->start >= size)
        return false;
    code->guards[2] = code->guards[3] = word_at(v8, object, layout->release.code_data);
    data = code->guards[2].value;
    if (sr_v8_type_of(v8, data) == layout->type_of_bytecode)
        code->bytecode = data;
    if (code->bytecode || length_of(v8, data) <= layout->data_inlinings)
        return true;
    code->guards[3] = word_at(v8, data, ARRAY_ITEMS + 8 * (uint64_t)layout->data_id);
    positions = sr_v8_field(v8, object, layout->release.code_positions);
    if (!read_functions(v8, data, position_at(v8, positions, address - code->start), code))
        code->function_count = 0;
    else if (layout->release.needs_translations && walk->is_return && !length_of(v8, positions))
        read_translated(v8, data, code->start + size, walk->ip - code->start, code);
    return true;
}
