/* Reads a function's name, script and line from V8's heap, checking the type of each object. */
#include "record/runtimes/v8/v8.h"

#include <stdio.h>
#include <string.h>

/* Offsets, and other facts, that are the same in every known release. */
#define FUNCTION_TYPES 17 /* Constructors have types of their own, after that of functions. */
#define SHARED_DATA 8
#define FEEDBACK_SHARED 24
#define SCRIPT_LINE_OFFSET 24
#define SCRIPT_ID 64
#define SCOPE_POSITION 3
#define SCOPE_MAX_LISTED_NAMES 75 /* With so many, one table takes their place. */
#define STRING_LENGTH 12
#define STRING_FIRST 16
#define STRING_SECOND 24

/* In a string's type. */
#define STRING_FORM 7
#define STRING_IS_NARROW 8
#define STRING_IS_UNCACHED 16

enum string_form {
    SEQUENTIAL = 0,
    JOINED = 1,
    EXTERNAL = 2,
    SLICED = 3,
    THIN = 5
};

#define MAX_STRING_PARTS 64
#define BLOCK_CHARACTERS 8192
#define MAX_BLOCKS 4096
#define ENTRY_OVERHEAD_BYTES 64

uint32_t sr_v8_type_of_map(struct sr_v8 *v8, uint64_t map)
{
    struct sr_stack_word *known = &v8->types[map / 8 % SR_V8_CACHED_WORDS];
    const struct sr_v8_layout *layout = &v8->layout;
    struct sr_fields fields;
    uint64_t meta;
    uint32_t type;

    if (!sr_v8_is_object(map))
        return SR_V8_NO_TYPE;
    if (known->address == map)
        return (uint32_t)known->value;
    /* A map's map is its own map. */
    if (!sr_fields_read(v8->runtime, map - 1, layout->map_type + 2, &fields) ||
        !sr_v8_is_object(meta = sr_fields_word(&fields, 0)) || sr_v8_field(v8, meta, 0) != meta)
        return SR_V8_NO_TYPE;
    type = (uint32_t)sr_fields_number(&fields, layout->map_type, 2);
    if (type <= layout->type_of_shared)
        *known = (struct sr_stack_word){map, type};
    return type;
}

uint32_t sr_v8_type_of(struct sr_v8 *v8, uint64_t object)
{
    return sr_v8_is_object(object) ? sr_v8_type_of_map(v8, sr_v8_field(v8, object, 0))
                                   : SR_V8_NO_TYPE;
}

/* An object that the collector has just moved leaves its new address in place of its map. */
static uint32_t type_of_moving(struct sr_v8 *v8, uint64_t *object)
{
    uint64_t map = sr_v8_is_object(*object) ? sr_v8_field(v8, *object, 0) : 0;

    if (!map || map % 8)
        return sr_v8_type_of_map(v8, map);
    *object = map + 1;
    return sr_v8_type_of(v8, *object);
}

uint64_t sr_v8_shared_of(struct sr_v8 *v8, uint64_t object)
{
    const struct sr_v8_layout *layout = &v8->layout;
    uint32_t type = type_of_moving(v8, &object);
    uint64_t shared;

    if (type == layout->type_of_feedback)
        shared = sr_v8_field(v8, object, FEEDBACK_SHARED);
    else if (type - layout->type_of_function < FUNCTION_TYPES)
        shared = sr_v8_field(v8, object, layout->function_shared);
    else
        return 0;
    return sr_v8_type_of(v8, shared) == layout->type_of_shared ? shared : 0;
}

uint64_t sr_v8_bytecode_of(struct sr_v8 *v8, uint64_t shared, struct sr_stack_word *link)
{
    uint64_t data = sr_v8_field(v8, shared, SHARED_DATA);

    *link = (struct sr_stack_word){shared - 1 + SHARED_DATA, data};
    if (sr_v8_type_of(v8, data) == v8->layout.type_of_code)
        data = sr_v8_field(v8, data, v8->layout.release.code_data);
    return sr_v8_type_of(v8, data) == v8->layout.type_of_bytecode ? data : 0;
}

/* A string, or the start of one, that is in one piece. */
struct string_run {
    uint64_t address, length;
    bool is_wide;
    uint64_t rest[MAX_STRING_PARTS]; /* The strings that follow it, last first. */
    size_t rest_count;
};

static bool find_run(struct sr_v8 *v8, uint64_t string, struct string_run *run)
{
    uint64_t skipped = 0, length = UINT64_MAX;
    struct sr_fields fields;

    for (int step = 0; step < MAX_STRING_PARTS; step++) {
        uint32_t type = type_of_moving(v8, &string);

        if (type >= v8->layout.first_other_type ||
            !sr_fields_read(v8->runtime, string - 1,
                            (type & STRING_FORM) == SEQUENTIAL ? STRING_FIRST : STRING_SECOND + 8,
                            &fields))
            return false;
        length = SR_MIN(length, sr_fields_number(&fields, STRING_LENGTH, 4));
        run->length = length;
        run->is_wide = !(type & STRING_IS_NARROW);
        switch (type & STRING_FORM) {
        case SEQUENTIAL:
            run->address = string - 1 + STRING_FIRST + (skipped << run->is_wide);
            return true;
        case EXTERNAL:
            run->address = sr_fields_word(&fields, STRING_SECOND) + (skipped << run->is_wide);
            return !(type & STRING_IS_UNCACHED);
        case JOINED:
            if (run->rest_count == MAX_STRING_PARTS)
                return false;
            run->rest[run->rest_count++] = sr_fields_word(&fields, STRING_SECOND);
            break;
        case SLICED:
            skipped += sr_fields_number(&fields, STRING_SECOND + 4, 4);
            break;
        case THIN:
            break;
        default:
            return false;
        }
        string = sr_fields_word(&fields, STRING_FIRST);
    }
    return false;
}

/* False, with no text, if it is no string or an empty one. */
static bool read_string(struct sr_v8 *v8, uint64_t string, char *text, size_t size)
{
    struct string_run run = {.rest = {string}, .rest_count = 1};
    size_t length = 0;

    for (int part = 0; run.rest_count && length + 8 < size; part++) {
        if (part == MAX_STRING_PARTS || !find_run(v8, run.rest[--run.rest_count], &run) ||
            !sr_runtime_characters(v8->runtime, run.address, run.length, run.is_wide, text + length,
                                   size - length)) {
            *text = '\0';
            return false;
        }
        length += strlen(text + length);
    }
    return length != 0;
}

static bool count_newlines(const struct sr_v8 *v8, const struct string_run *source, uint64_t first,
                           size_t count, uint32_t *newlines)
{
    union {
        uint8_t narrow[BLOCK_CHARACTERS];
        uint16_t wide[BLOCK_CHARACTERS];
    } units;

    if (count && !sr_runtime_read(v8->runtime, source->address + (first << source->is_wide), &units,
                                  count << source->is_wide))
        return false;
    for (size_t i = 0; i < count; i++)
        *newlines += (source->is_wide ? units.wide[i] : units.narrow[i]) == '\n';
    return true;
}

struct line_counts {
    size_t block_count, counted;
    uint32_t newlines[]; /* Before each block. */
};

/* A bundle has megabytes, so each block's lines are counted once. 0 if it cannot be told. */
static uint32_t line_of(struct sr_v8 *v8, uint64_t script, uint64_t id, uint32_t position)
{
    struct sr_stack_word key = {script, id};
    size_t block = position / BLOCK_CHARACTERS;
    struct line_counts **slot, *counts;
    struct string_run source = {0};
    uint32_t newlines;

    if (!find_run(v8, sr_v8_field(v8, script, v8->layout.script_source), &source) ||
        position > source.length || !(slot = sr_map_put(&v8->scripts, &key)))
        return 0;
    if (!*slot) {
        size_t block_count = SR_MIN(source.length / BLOCK_CHARACTERS + 1, MAX_BLOCKS);

        if (!(*slot = calloc(1, sizeof(**slot) + block_count * sizeof(uint32_t))))
            return 0;
        (*slot)->block_count = block_count;
        v8->held_bytes += block_count * sizeof(uint32_t) + ENTRY_OVERHEAD_BYTES;
    }
    counts = *slot;
    if (block >= counts->block_count)
        return 0;
    for (; counts->counted < block; counts->counted++) {
        newlines = counts->newlines[counts->counted];
        if (!count_newlines(v8, &source, counts->counted * BLOCK_CHARACTERS, BLOCK_CHARACTERS,
                            &newlines))
            return 0;
        counts->newlines[counts->counted + 1] = newlines;
    }
    newlines = counts->newlines[block];
    if (!count_newlines(v8, &source, block * BLOCK_CHARACTERS, position % BLOCK_CHARACTERS,
                        &newlines))
        return 0;
    return newlines + 1 + sr_v8_integer(sr_v8_field(v8, script, SCRIPT_LINE_OFFSET));
}

static uint64_t scope_slot(const struct sr_v8 *v8, uint64_t scope, uint64_t index)
{
    return sr_v8_field(v8, scope, 8 + 8 * index);
}

/* After its variables, a function's scope has its name, a slot's number, and the name inferred from
 * where it was assigned. Returns its position in the source, or 0. */
static uint32_t read_scope(struct sr_v8 *v8, uint64_t scope, char *name)
{
    const struct sr_v8_layout *layout = &v8->layout;
    uint64_t locals = sr_v8_integer(scope_slot(v8, scope, layout->scope_locals));
    uint64_t index =
        layout->scope_variables + locals + (locals < SCOPE_MAX_LISTED_NAMES ? locals : 1);
    uint64_t inferred = scope_slot(v8, scope, index + 2), position;

    if (!read_string(v8, scope_slot(v8, scope, index), name, SR_V8_NAME_BYTES))
        read_string(v8, inferred, name, SR_V8_NAME_BYTES);
    if (layout->release.has_fixed_position)
        return sr_v8_integer(scope_slot(v8, scope, SCOPE_POSITION));
    position = sr_v8_is_object(inferred) ? scope_slot(v8, scope, index + 3) : 0;
    return (uint32_t)position ? 0 : sr_v8_integer(position);
}

static void name_by_place(struct sr_v8_function *function)
{
    const char *slash = strrchr(function->file, '/'), *file = slash ? slash + 1 : function->file;

    if (*file && function->line)
        snprintf(function->name, sizeof(function->name), "(anonymous %.200s:%u)", file,
                 function->line);
    else
        snprintf(function->name, sizeof(function->name), "(anonymous)");
}

bool sr_v8_function_read(struct sr_v8 *v8, uint64_t shared, struct sr_v8_function *function)
{
    const struct sr_v8_layout *layout = &v8->layout;
    uint64_t scope = sr_v8_field(v8, shared, layout->shared_name);
    uint64_t script = sr_v8_field(v8, shared, layout->shared_script);
    uint32_t position = 0;

    if (sr_v8_type_of(v8, shared) != layout->type_of_shared)
        return false;
    *function = (struct sr_v8_function){0};
    if (type_of_moving(v8, &scope) == layout->type_of_scope)
        position = read_scope(v8, scope, function->name);
    else if (!read_string(v8, scope, function->name, sizeof(function->name)))
        return false;
    /* A builtin that has been inlined has none. */
    if (type_of_moving(v8, &script) == layout->type_of_script) {
        function->script_id_address = script - 1 + SCRIPT_ID;
        function->script_id = sr_v8_field(v8, script, SCRIPT_ID);
        read_string(v8, sr_v8_field(v8, script, layout->script_name), function->file,
                    sizeof(function->file));
        function->line = line_of(v8, script, function->script_id, position);
    }
    if (!*function->name)
        name_by_place(function);
    return true;
}
