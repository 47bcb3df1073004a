#include "symbols/go/pclntab.h"

#include "base/array.h"

#include <elf.h>
#include <string.h>

#define MAGIC_1_18 0xfffffff0U
#define MAGIC_1_20 0xfffffff1U
#define MAX_SEARCHED_BYTES (UINT64_C(1) << 28)
#define MAX_PC_TABLE_BYTES (1U << 18)
#define MAX_NAME_BYTES (64U << 10)
#define INLINE_INDEX_TABLE 2 /* Among a function's tables by pc. */
#define INLINE_TREE_DATA 3   /* Among its other data. */
#define TREES_CHECKED 8
#define MAX_RUNTIME_FUNCTIONS 8192 /* They come first. */

/* Words of the runtime's moduledata. The pointer to functions' data has moved between releases. */
#define MODULE_NAMES 1
#define MODULE_TEXT 22
#define MODULE_DATA_FIRST 38
#define MODULE_WORDS 48

struct table_header {
    uint32_t magic;
    uint8_t zeros[2], pc_unit, pointer_bytes;
    uint64_t count, file_count, text;
    uint64_t names, units, files, pc_tables, functions;
};

struct function_record {
    uint32_t entry, name, argument_bytes, defer_return;
    uint32_t frame_sizes, files, lines, table_count, unit;
};

/* After a record, and from Go 1.20 its first line. Offsets of tables and of data follow. */
struct record_end {
    uint8_t kind, flags, padding, data_count;
};

static bool read_exactly(const struct sr_source *source, uint64_t offset, void *bytes, size_t size)
{
    return sr_source_read(source, offset, bytes, size) == size;
}

#define READ(source, offset, object) read_exactly(source, offset, object, sizeof(*(object)))

struct pc_reader {
    const struct sr_source *source;
    uint64_t offset, end;
    size_t at, size;
    uint8_t bytes[512];
};

/* 0 at the end of the file, which also ends a table. */
static uint32_t take_varint(struct pc_reader *reader)
{
    uint32_t number = 0;

    for (unsigned shift = 0; shift < 32; shift += 7) {
        uint8_t byte;

        if (reader->at == reader->size) {
            reader->offset += reader->size;
            reader->at = 0;
            reader->size = sr_source_read(reader->source, reader->offset, reader->bytes,
                                          sizeof(reader->bytes));
        }
        if (!reader->size || reader->offset > reader->end)
            return 0;
        byte = reader->bytes[reader->at++];
        number |= (uint32_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            break;
    }
    return number;
}

/* A table is pairs: a change of the value, in zigzag form, and the length of code that has it. */
static bool value_at(const struct sr_go_table *table, const struct sr_source *source,
                     uint32_t pc_table, uint64_t inside, int32_t *value)
{
    uint64_t start = table->pc_tables + pc_table, covered = 0;
    struct pc_reader reader = {source, start, start + MAX_PC_TABLE_BYTES, 0, 0, {0}};
    uint32_t sum = UINT32_MAX;

    for (bool is_first = true; pc_table; is_first = false) {
        uint32_t change = take_varint(&reader);

        if (!change && !is_first)
            break;
        sum += change & 1 ? ~(change >> 1) : change >> 1;
        covered += (uint64_t)take_varint(&reader) * table->pc_unit;
        if (inside < covered) {
            *value = (int32_t)sum;
            return true;
        }
    }
    return false;
}

static uint64_t end_of_record(const struct sr_go_table *table, uint64_t record)
{
    return record + sizeof(struct function_record) + (table->has_start_lines ? 4 : 0);
}

static bool read_function(const struct sr_go_table *table, const struct sr_source *source,
                          uint32_t index, uint64_t address, struct sr_go_function *function)
{
    struct record_end end;
    struct function_record record;
    uint32_t pair[2];

    if (!READ(source, table->functions + index * sizeof(pair), &pair))
        return false;
    function->entry = table->text + pair[0];
    function->record = table->functions + pair[1];
    if (!READ(source, function->record, &record) || record.entry != pair[0] ||
        !READ(source, end_of_record(table, function->record), &end))
        return false;
    function->name = record.name;
    function->flags = end.flags;
    /* The table of sizes ends with the function, and C code that Go's linker took in has none. */
    return value_at(table, source, record.frame_sizes, address ? address - function->entry : 0,
                    &function->frame_bytes);
}

bool sr_go_function_at(const struct sr_go_table *table, const struct sr_source *source,
                       uint64_t address, struct sr_go_function *function)
{
    uint32_t low = 0, high = table->count;

    while (low < high && address - table->text <= UINT32_MAX) {
        uint32_t middle = low + (high - low) / 2, entry;

        if (!READ(source, table->functions + (uint64_t)middle * 8, &entry))
            return false;
        if (entry <= address - table->text)
            low = middle + 1;
        else
            high = middle;
    }
    return low && address && read_function(table, source, low - 1, address, function);
}

struct inlining {
    uint32_t indexes; /* A table by pc. */
    uint32_t tree;    /* From the start of functions' data. */
};

static bool find_inlining(const struct sr_go_table *table, const struct sr_source *source,
                          const struct sr_go_function *function, struct inlining *inlining)
{
    uint64_t at = end_of_record(table, function->record), tables = at + sizeof(struct record_end);
    struct record_end end;
    struct function_record record;

    return READ(source, function->record, &record) && READ(source, at, &end) &&
           record.table_count > INLINE_INDEX_TABLE && end.data_count > INLINE_TREE_DATA &&
           READ(source, tables + UINT64_C(4) * INLINE_INDEX_TABLE, &inlining->indexes) &&
           READ(source, tables + 4 * ((uint64_t)record.table_count + INLINE_TREE_DATA),
                &inlining->tree) &&
           inlining->indexes && inlining->tree != UINT32_MAX;
}

/* Steps from an inlined call to the one that it lies in, which has a lower index, or to -1. */
static bool step_out(const struct sr_go_table *table, const struct sr_source *source,
                     struct inlining inlining, int32_t *index, uint32_t *name, uint64_t *inside)
{
    uint64_t node_bytes = table->has_start_lines ? 16 : 20,
             name_at = table->has_start_lines ? 4 : 12;
    struct {
        uint32_t name, call;
    } node;
    int32_t inner = *index;
    char before;

    if (!READ(source, table->inline_trees + inlining.tree + (uint64_t)inner * node_bytes + name_at,
              &node))
        return false;
    *name = node.name;
    *inside = node.call;
    return (!node.name || (READ(source, table->names + node.name - 1, &before) && !before)) &&
           value_at(table, source, inlining.indexes, node.call, index) && *index < inner;
}

static void find_line(const struct sr_go_table *table, const struct sr_source *source,
                      const struct sr_go_function *function, uint64_t inside,
                      struct sr_go_call *call)
{
    struct function_record record;
    int32_t file, line;

    if (READ(source, function->record, &record) &&
        value_at(table, source, record.files, inside, &file) && file >= 0 &&
        value_at(table, source, record.lines, inside, &line) && line >= 0 &&
        READ(source, table->units + 4 * ((uint64_t)record.unit + (uint32_t)file), &call->file))
        call->line = (uint32_t)line;
}

size_t sr_go_calls_at(const struct sr_go_table *table, const struct sr_source *source,
                      const struct sr_go_function *function, uint64_t address,
                      struct sr_go_call *calls, size_t capacity)
{
    const struct sr_go_call itself = {function->name, SR_GO_NO_FILE, 0};
    uint64_t inside = address - function->entry;
    struct inlining inlining;
    int32_t index = -1;

    if (find_inlining(table, source, function, &inlining))
        value_at(table, source, inlining.indexes, inside, &index);
    for (size_t count = 0; count < capacity; count++) {
        calls[count] = itself;
        find_line(table, source, function, inside, &calls[count]);
        if (index < 0)
            return count + 1;
        if (!table->inline_trees ||
            !step_out(table, source, inlining, &index, &calls[count].name, &inside))
            break;
    }
    /* The line would be that of the inlined code. */
    calls[0] = itself;
    return 1;
}

uint64_t sr_go_entry_of(const struct sr_go_table *table, const struct sr_source *source,
                        const char *name)
{
    struct sr_source_cache *cache = calloc(1, sizeof(*cache));
    struct sr_source cached = cache ? sr_source_cached(*source, cache) : *source;
    size_t size = strlen(name) + 1;
    uint64_t entry = 0;

    for (uint32_t i = 0; !entry && i < SR_MIN(table->count, MAX_RUNTIME_FUNCTIONS); i++) {
        struct sr_go_function function;
        char text[64];

        /* A wrapper in Go can have the same name. */
        if (read_function(table, &cached, i, 0, &function) && function.flags & SR_GO_ASSEMBLY &&
            size <= sizeof(text) &&
            read_exactly(&cached, table->names + function.name, text, size) &&
            !memcmp(text, name, size))
            entry = function.entry;
    }
    free(cache);
    return entry;
}

char *sr_go_file(const struct sr_go_table *table, const struct sr_source *source, uint32_t file)
{
    return file == SR_GO_NO_FILE
               ? NULL
               : sr_source_text(source, table->files + file, '\0', MAX_NAME_BYTES);
}

char *sr_go_name(const struct sr_go_table *table, const struct sr_source *source, uint32_t name)
{
    char *text = sr_source_text(source, table->names + name, '\0', MAX_NAME_BYTES);
    char *open = text ? strchr(text, '[') : NULL, *close = open ? strrchr(open, ']') : NULL;

    if (text && !*text) {
        free(text);
        return NULL;
    }
    /* A generic function's name spells out the shapes of its types. */
    if (close && close - open > 3) {
        memset(open + 1, '.', 3);
        memmove(open + 4, close, strlen(close) + 1);
    }
    return text;
}

static bool read_header(const struct sr_source *source, uint64_t offset,
                        struct table_header *header)
{
    return READ(source, offset, header) &&
           (header->magic == MAGIC_1_18 || header->magic == MAGIC_1_20) && !header->zeros[0] &&
           !header->zeros[1] && header->pointer_bytes == 8 && header->count <= UINT32_MAX / 8 &&
           header->names >= sizeof(*header) && header->names < header->pc_tables &&
           header->pc_tables < header->functions && header->functions < UINT32_MAX;
}

/* A search calls `accept` for each aligned word that has these bits, until it says yes. */
struct word_search {
    const struct sr_source *source;
    const struct sr_elf *elf;
    uint64_t mask, bits;
    bool (*accept)(struct word_search *search, uint64_t offset, uint64_t address);
    uint64_t header_offset, header_address, module_address;
    struct table_header header;
    uint64_t module[MODULE_WORDS];
};

static bool search_in(struct word_search *search, struct sr_extent extent)
{
    uint64_t words[2048], size = SR_MIN(extent.size, MAX_SEARCHED_BYTES);
    size_t got = 1;

    for (uint64_t at = 0; at < size && got; at += got * 8) {
        got = sr_source_read(search->source, extent.offset + at, words,
                             (size_t)SR_MIN(sizeof(words), size - at)) /
              8;
        for (size_t i = 0; i < got; i++)
            if ((words[i] & search->mask) == search->bits &&
                search->accept(search, extent.offset + at + i * 8, extent.address + at + i * 8))
                return true;
    }
    return false;
}

static bool accept_header(struct word_search *search, uint64_t offset, uint64_t address)
{
    search->header_offset = offset;
    search->header_address = address;
    return read_header(search->source, offset, &search->header);
}

static bool accept_module(struct word_search *search, uint64_t offset, uint64_t address)
{
    (void)address;
    return READ(search->source, offset, &search->module) &&
           search->module[MODULE_NAMES] == search->header_address + search->header.names;
}

static bool accept_relocation(struct word_search *search, uint64_t offset, uint64_t address)
{
    Elf64_Rela relocations[MODULE_WORDS];
    size_t count;

    (void)address;
    count = sr_source_read(search->source, offset - offsetof(Elf64_Rela, r_addend), relocations,
                           sizeof(relocations)) /
            sizeof(*relocations);
    memset(search->module, 0, sizeof(search->module));
    for (size_t i = 0; i < count; i++) {
        uint64_t word = (relocations[i].r_offset - relocations[0].r_offset) / 8;

        if (word < MODULE_WORDS)
            search->module[word] = (uint64_t)relocations[i].r_addend;
    }
    return search->module[MODULE_NAMES] == search->header_address + search->header.names;
}

/* The moduledata begins with the table's address. In a program that is loaded anywhere, lld leaves
 * its pointers to the relocations alone. */
static bool find_module(struct word_search *search)
{
    const struct sr_elf_go *go = &search->elf->go;

    search->mask = UINT64_MAX;
    search->bits = search->header_address;
    search->accept = accept_module;
    if (search_in(search, go->module.size ? go->module : go->data))
        return true;
    search->accept = accept_relocation;
    return search_in(search, search->elf->relocations);
}

static bool has_sound_trees(const struct sr_go_table *table, const struct sr_source *source)
{
    unsigned sound = 0;

    for (uint32_t i = 0; i < SR_MIN(table->count, MAX_RUNTIME_FUNCTIONS); i++) {
        struct sr_go_function function;
        struct inlining inlining;
        int32_t index = 0;
        uint64_t inside;
        uint32_t name;

        if (!read_function(table, source, i, 0, &function) ||
            !find_inlining(table, source, &function, &inlining))
            continue;
        if (!step_out(table, source, inlining, &index, &name, &inside))
            return false;
        sound += name != 0; /* Zeros would pass anywhere. */
        if (sound == TREES_CHECKED)
            return true;
    }
    return false;
}

static void find_inline_trees(const struct word_search *search, struct sr_go_table *table)
{
    for (size_t word = MODULE_DATA_FIRST; word < MODULE_WORDS; word++)
        if (sr_elf_offset_of(search->elf, search->module[word], &table->inline_trees) &&
            has_sound_trees(table, search->source))
            return;
    table->inline_trees = 0;
}

bool sr_go_table_find(const struct sr_source *source, const struct sr_elf *elf,
                      struct sr_go_table *table)
{
    /* A C linker merges the table into the other data that is read-only once relocated. */
    struct word_search search = {.source = source,
                                 .elf = elf,
                                 .mask = 0xfffffffffffe,
                                 .bits = MAGIC_1_18,
                                 .accept = accept_header};

    *table = (struct sr_go_table){0};
    if (!elf->go.data.size || !elf->is_64_bit ||
        !search_in(&search, elf->go.table.size ? elf->go.table : elf->relocated_constants) ||
        !find_module(&search))
        return false;
    *table = (struct sr_go_table){.text = search.module[MODULE_TEXT],
                                  .names = search.header_offset + search.header.names,
                                  .units = search.header_offset + search.header.units,
                                  .files = search.header_offset + search.header.files,
                                  .pc_tables = search.header_offset + search.header.pc_tables,
                                  .functions = search.header_offset + search.header.functions,
                                  .count = (uint32_t)search.header.count,
                                  .pc_unit = search.header.pc_unit,
                                  .has_start_lines = search.header.magic == MAGIC_1_20};
    find_inline_trees(&search, table);
    return true;
}
