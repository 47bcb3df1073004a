/* In V8 13.6 the middle compiler keeps no table of positions. But each call that can run JavaScript
 * has a translation, which tells how to rebuild the interpreter's frames, and so lists them. */
#include "record/runtimes/v8/v8.h"

#include <string.h>

#define TABLE_COUNT 4
#define TABLE_SIZES 8
#define TABLE_ENTRIES 16
#define MAX_TABLE_BYTES 65536

/* In an optimised function's data: the translations, and then three items for each exit. */
#define DATA_TRANSLATIONS 0
#define DATA_FIRST_EXIT 12
#define EXIT_TRANSLATION 1
#define EXIT_OFFSET 2

#define LAST_INTERPRETED_FRAME 1
#define FIRST_BEGIN 14
#define LAST_BEGIN 15
#define REPEAT 44 /* Takes so many steps from an earlier translation; as do those above. */

static const char operand_counts[] = "643321343331003311101111111111111111101111121";

struct translation_step {
    unsigned opcode;
    uint64_t operands[6];
};

static uint64_t little_endian(const uint8_t *bytes, size_t size)
{
    uint64_t number = 0;

    memcpy(&number, bytes, size);
    return number;
}

/* The number of the exit that a call would take, and its offset, from the table of safepoints. */
static bool find_exit(const struct sr_v8 *v8, uint64_t table, uint64_t offset, uint64_t *number,
                      uint64_t *exit_offset)
{
    uint64_t sizes = sr_runtime_number(v8->runtime, table + TABLE_SIZES, 4);
    size_t offset_bytes = sizes >> 4 & 7, number_bytes = sizes >> 7 & 7;
    size_t stride = 2 * offset_bytes + number_bytes + 1 + (sizes >> 1 & 7);
    uint64_t size = sr_runtime_number(v8->runtime, table + TABLE_COUNT, 4) * stride;
    uint8_t *entries = sizes & 1 && size && size <= MAX_TABLE_BYTES ? malloc(size) : NULL;

    *number = 0;
    if (entries && sr_runtime_read(v8->runtime, table + TABLE_ENTRIES, entries, size)) {
        for (const uint8_t *at = entries; at < entries + size && !*number; at += stride) {
            /* Both are stored one higher. A deoptimised frame returns to the exit itself. */
            *exit_offset = little_endian(at + offset_bytes + number_bytes, offset_bytes) - 1;
            if (little_endian(at, offset_bytes) == offset || *exit_offset == offset)
                *number = little_endian(at + offset_bytes, number_bytes);
        }
    }
    free(entries);
    return (*number)-- != 0;
}

/* False at the end of a translation. */
static bool take_step(const uint8_t **at, const uint8_t *end, struct translation_step *step)
{
    if (*at >= end || (**at >= FIRST_BEGIN && **at <= LAST_BEGIN))
        return false;
    *step = (struct translation_step){.opcode = *(*at)++};
    if (step->opcode > REPEAT)
        *step = (struct translation_step){REPEAT, {step->opcode - REPEAT - 1}};
    else
        for (int i = 0; i < operand_counts[step->opcode] - '0'; i++)
            step->operands[i] = sr_v8_take_number(at, end);
    return true;
}

/* Returns how far back the translation is that this one repeats parts of. */
static uint64_t take_begin(const uint8_t **at, const uint8_t *end)
{
    uint64_t distance;

    if (*at >= end || **at < FIRST_BEGIN || **at > LAST_BEGIN) {
        *at = end;
        return 0;
    }
    (*at)++;
    distance = sr_v8_take_number(at, end);
    sr_v8_take_number(at, end);
    sr_v8_take_number(at, end);
    return distance;
}

static size_t list_frames(const uint8_t *bytes, const uint8_t *end, uint64_t start,
                          uint32_t *literals)
{
    const uint8_t *at = bytes + start, *earlier = end;
    uint64_t distance = take_begin(&at, end);
    struct translation_step step, repeated;
    size_t count = 0;

    if (distance && distance <= start) {
        earlier = bytes + start - distance;
        take_begin(&earlier, end);
    }
    while (take_step(&at, end, &step)) {
        for (uint64_t i = 0; i < (step.opcode == REPEAT ? step.operands[0] : 1); i++) {
            const struct translation_step *taken = step.opcode == REPEAT ? &repeated : &step;

            if (!take_step(&earlier, end, &repeated) && step.opcode == REPEAT)
                return 0;
            if (taken->opcode > LAST_INTERPRETED_FRAME)
                continue;
            if (count == SR_V8_MAX_INLINED)
                return 0;
            /* The lowest bit is a sign. */
            literals[count++] = (uint32_t)(taken->operands[1] >> 1);
        }
    }
    return count;
}

size_t sr_v8_frames_at_call(const struct sr_v8 *v8, uint64_t data, uint64_t table, uint64_t offset,
                            uint32_t *literals)
{
    uint64_t number, exit_offset, first, start, size;
    uint8_t *bytes;
    size_t count;

    if (!find_exit(v8, table, offset, &number, &exit_offset))
        return 0;
    first = DATA_FIRST_EXIT + 3 * number;
    if (sr_v8_integer(sr_v8_item_of(v8, data, first + EXIT_OFFSET)) != exit_offset)
        return 0;
    start = sr_v8_integer(sr_v8_item_of(v8, data, first + EXIT_TRANSLATION));
    bytes = sr_v8_bytes_of(v8, sr_v8_item_of(v8, data, DATA_TRANSLATIONS), &size);
    count = bytes && start < size ? list_frames(bytes, bytes + size, start, literals) : 0;
    free(bytes);
    return count;
}
