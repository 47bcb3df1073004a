#include "record/runtimes/python/build.h"

#include "base/array.h"
#include "symbols/eh_frame.h"
#include "symbols/symtab.h"

#include <elf.h>
#include <stdio.h>
#include <string.h>

#define EVALUATOR "_PyEval_EvalFrameDefault"
#define TABLE_COOKIE "xdebugpy"
#define TABLE_WORDS 96
#define RELEASE_CANDIDATE 0xc
#define MAX_EVALUATOR_BYTES (256U << 10)
#define WINDOW_BEFORE_LINES ((SR_PYTHON_CODE_WORDS - 1) * 8)

#define OLD_LAYOUT(version, position, ...)                                                     \
    {                                                                                          \
        .minor = (version), .frame_position = (position), .thread_next = 8, .text_length = 16, \
        .text_state = 32, .text_shift = 2, .bytes_length = 16, .bytes_data = 32, __VA_ARGS__   \
    }
#define FRAME_OBJECTS                                                                  \
    .interpreters = 32, .gil = 320, .interpreter_threads = 8, .thread_id = 176,        \
    .thread_frame = 24, .frame_previous = 24, .frame_code = 32,                        \
    .code_window = 120 - WINDOW_BEFORE_LINES, .code_first_line = 40, .code_name = 112, \
    .code_file = 104, .text_ascii = 48, .text_wide = 72
#define CFRAMES                                                                       \
    .interpreters = 40, .thread_frame = 56, .code_window = 136 - WINDOW_BEFORE_LINES, \
    .code_name = 128, .code_file = 112

/* Of the versions that export no offsets. They are the same on x86-64 and arm64. */
static const struct sr_python_layout old_layouts[] = {
    OLD_LAYOUT(9, 104, FRAME_OBJECTS),
    OLD_LAYOUT(10, 96, FRAME_OBJECTS),
    OLD_LAYOUT(11, 56, CFRAMES, .gil = 320, .interpreter_threads = 16, .thread_id = 152,
               .frame_previous = 48, .frame_code = 32, .frame_owner = 68, .code_first_line = 72,
               .code_instructions = 184, .text_ascii = 48, .text_wide = 72),
    OLD_LAYOUT(12, 56, CFRAMES, .gil = 384, .interpreter_threads = 72, .thread_id = 136,
               .frame_previous = 8, .frame_code = 0, .frame_owner = 70, .code_first_line = 68,
               .code_instructions = 192, .text_ascii = 40, .text_wide = 56),
};

/* From 3.13, _PyRuntime begins with a table of offsets. These are the words of it that hold an
 * interpreter's GIL, a thread's next and id, a frame's previous, a code's file, a bytes's length
 * and a str's state. */
static const struct table_layout {
    uint8_t minor, gil, thread_next, thread_id, frame, code, bytes, text;
} table_layouts[] = {
    {13, 14, 21, 24, 29, 35, 65, 68},
    {14, 15, 24, 27, 32, 40, 75, 78},
    {15, 15, 24, 30, 40, 48, 87, 90},
};

struct symbols {
    struct sr_extent evaluator, runtime;
    uint64_t version;
    unsigned minor; /* At least, by what it exports. */
};

static void note_symbol(void *context, const char *name, uint64_t address, uint64_t size)
{
    struct symbols *symbols = context;

    if (!strcmp(name, EVALUATOR))
        symbols->evaluator = (struct sr_extent){.address = address, .size = size};
    else if (!strcmp(name, "_PyRuntime"))
        symbols->runtime = (struct sr_extent){.address = address, .size = size};
    else if (!strcmp(name, "Py_Version"))
        symbols->version = address;
    else if (!strcmp(name, "Py_NewRef"))
        symbols->minor = 10;
    else if (!strcmp(name, "PyCMethod_New"))
        symbols->minor = SR_MAX(symbols->minor, 9);
}

static struct symbols find_symbols(const struct sr_source *source, const struct sr_elf *elf)
{
    static const char *const names[] = {EVALUATOR, "_PyRuntime", "Py_Version", "Py_NewRef",
                                        "PyCMethod_New"};
    struct symbols symbols = {0};

    for (size_t i = 0; i < SR_COUNT(names) && (!i || symbols.evaluator.size); i++)
        sr_symbols_visit(source, elf, &elf->dynsym, names[i], note_symbol, &symbols);
    return symbols;
}

bool sr_python_is_in(const struct sr_source *source, const struct sr_elf *elf)
{
    return elf->is_64_bit && find_symbols(source, elf).evaluator.size;
}

static bool read_linked(const struct sr_source *source, const struct sr_elf *elf, uint64_t address,
                        void *bytes, size_t size)
{
    uint64_t offset;

    return sr_elf_offset_of(elf, address, &offset) &&
           sr_source_read(source, offset, bytes, size) == size;
}

static bool read_table(const uint64_t *table, const struct table_layout *at,
                       struct sr_python_layout *layout)
{
    bool is_free_threaded = table[2];

    *layout = (struct sr_python_layout){
        .minor = at->minor,
        .interpreters = table[5],
        .gil = (uint16_t)table[at->gil],
        .interpreter_next = (uint16_t)table[8],
        .interpreter_threads = (uint16_t)table[9],
        .thread_next = (uint16_t)table[at->thread_next],
        .thread_frame = (uint16_t)table[at->thread_next + 2],
        .thread_id = (uint16_t)table[at->thread_id],
        .frame_previous = (uint16_t)table[at->frame],
        .frame_code = (uint16_t)table[at->frame + 1],
        .frame_position = (uint16_t)table[at->frame + 2],
        .frame_owner = (uint16_t)table[at->frame + 4],
        .code_file = (uint16_t)table[at->code],
        .code_name = (uint16_t)table[at->code + 2],
        .code_window = (uint16_t)(table[at->code + 3] - WINDOW_BEFORE_LINES),
        .code_first_line = (uint16_t)table[at->code + 4],
        .code_instructions = (uint16_t)table[at->code + 8],
        .bytes_length = (uint16_t)table[at->bytes],
        .bytes_data = (uint16_t)table[at->bytes + 1],
        .text_state = (uint16_t)table[at->text],
        .text_length = (uint16_t)table[at->text + 1],
        .text_ascii = (uint16_t)table[at->text + 2],
        .text_wide = (uint16_t)(table[at->text + 2] + 16),
        .text_shift = 2,
    };
    if (is_free_threaded && at->minor >= 14) {
        layout->frame_copy = (uint16_t)table[at->frame + 6];
        layout->code_copies = (uint16_t)table[at->code + 9];
        layout->text_shift = 8;
    }
    return !memcmp(table, TABLE_COOKIE, sizeof(*table));
}

static bool choose_layout(const struct sr_source *source, const struct sr_elf *elf,
                          const struct symbols *symbols, struct sr_python_layout *layout)
{
    uint64_t table[TABLE_WORDS];

    for (size_t i = 0; i < SR_COUNT(old_layouts); i++) {
        if (old_layouts[i].minor == symbols->minor) {
            *layout = old_layouts[i];
            return true;
        }
    }
    for (size_t i = 0; i < SR_COUNT(table_layouts); i++)
        if (table_layouts[i].minor == symbols->minor)
            return read_linked(source, elf, symbols->runtime.address, table, sizeof(table)) &&
                   read_table(table, &table_layouts[i], layout);
    return false;
}

/* False if some field lies beyond what a walk reads at once. */
static bool complete_layout(struct sr_python_layout *layout, uint64_t runtime)
{
    unsigned thread = SR_MAX(layout->thread_id, SR_MAX(layout->thread_next, layout->thread_frame));
    unsigned frame = SR_MAX(SR_MAX(layout->frame_previous, layout->frame_code),
                            SR_MAX(layout->frame_position, layout->frame_owner));

    frame = SR_MAX(frame, layout->frame_copy);
    layout->interpreters += runtime;
    layout->thread_bytes = (uint16_t)(thread + 8);
    layout->frame_bytes = (uint16_t)(frame / 8 * 8 + 8);
    layout->code_first_line -= layout->code_window;
    layout->code_name -= layout->code_window;
    layout->code_file -= layout->code_window;
    return SR_MAX(thread, frame) < SR_HEAP_READ_WORDS * 8 &&
           SR_MAX(layout->code_first_line, SR_MAX(layout->code_name, layout->code_file)) <
               WINDOW_BEFORE_LINES;
}

static int compare_addresses(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

    return (a > b) - (a < b);
}

/* Where the conditional jumps out of a function go, if they are x86's: their median, since a few
 * bytes only look like one. */
static uint64_t find_far_target(const struct sr_source *source, const struct sr_elf *elf,
                                struct sr_extent function)
{
    uint8_t *code = function.size <= MAX_EVALUATOR_BYTES ? malloc(function.size) : NULL;
    bool is_read = code && read_linked(source, elf, function.address, code, function.size);
    uint64_t targets[255], offset;
    size_t count = 0;

    for (size_t at = 0; is_read && at + 6 <= function.size && count < SR_COUNT(targets); at++) {
        int32_t distance;

        memcpy(&distance, code + at + 2, sizeof(distance));
        targets[count] = function.address + at + 6 + (uint64_t)(int64_t)distance;
        count += code[at] == 0x0f && code[at + 1] >> 4 == 8 &&
                 targets[count] - function.address >= function.size &&
                 sr_elf_offset_of(elf, targets[count], &offset);
    }
    free(code);
    qsort(targets, count, sizeof(*targets), compare_addresses);
    return count >= 16 ? targets[count / 2] : 0;
}

/* A compiler that has a profile moves a function's rare paths away, and stripping takes that part's
 * name. Its unwind record still has its extent. */
static struct sr_extent find_cold_part(const struct sr_source *source, const struct sr_elf *elf,
                                       struct sr_extent function)
{
    uint64_t target = elf->machine == EM_X86_64 ? find_far_target(source, elf, function) : 0;
    struct sr_fde_index index = {0};
    struct sr_extent part = {0};
    struct sr_fde fde;
    int32_t range[2];

    if (target && sr_fde_find(&index, source, elf, target, &fde) &&
        read_linked(source, elf, fde.address + 8, range, sizeof(range)))
        part = (struct sr_extent){0, fde.address + 8 + (uint64_t)(int64_t)range[0],
                                  (uint32_t)range[1]};
    sr_fde_index_free(&index);
    return target - part.address < part.size ? part : (struct sr_extent){0};
}

bool sr_python_build_read(const struct sr_source *source, const struct sr_elf *elf,
                          struct sr_python_build *build)
{
    struct symbols symbols = find_symbols(source, elf);
    uint32_t version = 3U << 24 | symbols.minor << 16 | RELEASE_CANDIDATE << 4;
    bool is_final;

    *build = (struct sr_python_build){.evaluator = symbols.evaluator, .runtime = symbols.runtime};
    if (symbols.version && !read_linked(source, elf, symbols.version, &version, sizeof(version)))
        version = 0;
    symbols.minor = version >> 16 & 0xff;
    is_final = (version >> 4 & 0xf) >= RELEASE_CANDIDATE;
    if (symbols.minor)
        snprintf(build->name, sizeof(build->name), "%sCPython %u.%u",
                 is_final ? "" : "A prerelease of ", version >> 24, symbols.minor);
    else
        snprintf(build->name, sizeof(build->name), "CPython before 3.9");
    if (version >> 24 != 3 || !is_final || !symbols.runtime.size ||
        !choose_layout(source, elf, &symbols, &build->layout) ||
        !complete_layout(&build->layout, symbols.runtime.address))
        return false;
    build->cold_part = find_cold_part(source, elf, symbols.evaluator);
    return true;
}
