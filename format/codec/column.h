/* spec/format.md, "Columns": one field of all of a group's events of one type. */
#ifndef SR_FORMAT_CODEC_COLUMN_H
#define SR_FORMAT_CODEC_COLUMN_H

#include "format/codec/planes.h"
#include "format/schema.h"

#define SR_PALETTE_SIZE 256

enum sr_column_layout {
    SR_LAYOUT_CONSTANT,
    SR_LAYOUT_BYTES,
    SR_LAYOUT_SPLIT,
    SR_LAYOUT_PALETTE,
    SR_LAYOUT_SPARSE,
    SR_LAYOUTS
};

/* A column being read. */
struct sr_column_reader {
    uint8_t layout, predictor;
    uint16_t palette_size;
    uint32_t previous;
    uint32_t common_run;   /* Of a sparse column: the common codes before the next exception. */
    uint64_t constant;     /* Or the common code. */
    const uint8_t *bytes;  /* One for each code that is left. */
    struct sr_cursor rest; /* The high parts, the palette or the exceptions. */
};

/* A column being written. */
struct sr_codes {
    const uint32_t *low, *high; /* Each code's halves; `high` is NULL if no code needs it. */
    size_t count;               /* One or more. */
    enum sr_predictor predictor;
    bool few_values; /* Worth trying a palette. */
};

/* Adds a column, in the layout that suits it, to `plane` and the one after it. */
void sr_column_put(struct sr_planes_out *out, size_t plane, struct sr_codes column);

/* Finds the parts of the next column, of `count` codes. A failure sticks in the outline. */
void sr_column_open(struct sr_column_reader *column, struct sr_planes_in *in, size_t count);
/* Gives the next codes; the caller asks for no more than there are. False if malformed. */
bool sr_column_take(struct sr_column_reader *column, uint64_t *codes, size_t count);
/* Passes `count` codes of a sparse column, and gives only the exceptions, with their places among
 * those. Sets `count` to their number. */
bool sr_column_take_exceptions(struct sr_column_reader *column, uint64_t *codes, uint16_t *places,
                               size_t *count);

__attribute__((always_inline)) static inline void
sr_column_prefetch(const struct sr_column_reader *column)
{
    if (column->bytes) {
        __builtin_prefetch(column->bytes);
        __builtin_prefetch(column->bytes + 64);
    }
    if (column->rest.at) {
        __builtin_prefetch(column->rest.at);
        __builtin_prefetch(column->rest.at + 64);
    }
}

static inline uint32_t sr_code_of_step(uint32_t step)
{
    return step << 1 ^ (0 - (step >> 31));
}

static inline uint32_t sr_step_of_code(uint32_t code)
{
    return code >> 1 ^ (0 - (code & 1));
}

/* Adding 2 leaves 1 for SR_NO_TID. */
static inline uint32_t sr_code_of_tid(uint32_t tid, uint32_t expected)
{
    return tid == expected ? 0 : tid + 2;
}

static inline uint32_t sr_tid_of_code(uint32_t code, uint32_t expected)
{
    return code ? code - 2 : expected;
}

/* A 32-bit field's value is in range if value + 1, modulo 2^32, is at most this. */
static inline uint32_t sr_field_bound(const struct sr_field *field)
{
    if (field->kind == SR_FIELD_TID)
        return SR_MAX_TIDS;
    return field->kind == SR_FIELD_CPU ? SR_MAX_CPUS : UINT32_MAX;
}

#endif
