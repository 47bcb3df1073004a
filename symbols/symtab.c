#include "symbols/symtab.h"

#include <gelf.h>
#include <string.h>

#define BATCH 1024
#define MAX_SYMBOLS (UINT64_C(1) << 24)
#define MAX_NESTING 32 /* How many symbols may start inside a function, aliases included. */
#define MAX_VISITED_BYTES 256
#define SEARCH_BLOCK_BYTES 32768
#define MAX_SEARCHED_BYTES (32U << 20)
#define MAX_MANGLED_BYTES (128U << 10)

/* It reads in batches, because libelf would hold a whole section, which can be hundreds of
 * megabytes. */
struct symbol_reader {
    const struct sr_source *source;
    const struct sr_elf *elf;
    uint64_t offset, left; /* Of the symbols after this batch. */
    size_t next, count;
    union {
        Elf32_Sym narrow[BATCH];
        Elf64_Sym wide[BATCH];
    } batch;
};

static size_t symbol_bytes(const struct sr_elf *elf)
{
    return elf->is_64_bit ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
}

static struct symbol_reader begin_symbols(const struct sr_source *source, const struct sr_elf *elf,
                                          struct sr_extent symbols)
{
    return (struct symbol_reader){.source = source,
                                  .elf = elf,
                                  .offset = symbols.offset,
                                  .left = SR_MIN(symbols.size / symbol_bytes(elf), MAX_SYMBOLS)};
}

static bool read_batch(struct symbol_reader *reader)
{
    const struct sr_elf *elf = reader->elf;
    size_t size = symbol_bytes(elf), wanted = (size_t)SR_MIN(reader->left, BATCH);
    size_t count =
        sr_source_read(reader->source, reader->offset, &reader->batch, wanted * size) / size;
    unsigned encoding = elf->is_big_endian ? ELFDATA2MSB : ELFDATA2LSB;
    Elf_Data data = {.d_buf = &reader->batch,
                     .d_type = ELF_T_SYM,
                     .d_version = EV_CURRENT,
                     .d_size = count * size};

    reader->offset += data.d_size;
    reader->left -= count;
    reader->next = 0;
    reader->count = count;
    return count && (elf->is_64_bit ? elf64_xlatetom : elf32_xlatetom)(&data, &data, encoding);
}

static Elf64_Sym widen(const Elf32_Sym *symbol)
{
    return (Elf64_Sym){.st_name = symbol->st_name,
                       .st_info = symbol->st_info,
                       .st_shndx = symbol->st_shndx,
                       .st_value = symbol->st_value,
                       .st_size = symbol->st_size};
}

/* False at the end of the table, or of the file. */
static bool take_symbol(struct symbol_reader *reader, Elf64_Sym *symbol)
{
    if (reader->next == reader->count && !read_batch(reader))
        return false;
    *symbol = reader->elf->is_64_bit ? reader->batch.wide[reader->next]
                                     : widen(&reader->batch.narrow[reader->next]);
    reader->next++;
    return true;
}

static bool add_function(struct sr_symtab *table, Elf64_Sym symbol)
{
    unsigned type = ELF64_ST_TYPE(symbol.st_info);
    struct sr_function function = {symbol.st_value, (uint32_t)SR_MIN(symbol.st_size, UINT32_MAX),
                                   symbol.st_name};

    if ((type != STT_FUNC && type != STT_GNU_IFUNC) || symbol.st_shndx == SHN_UNDEF ||
        !symbol.st_name || symbol.st_name >= table->strings.size)
        return true;
    return table->functions.count < SR_MAX_SYMTAB_FUNCTIONS &&
           sr_array_push(&table->functions, function);
}

static int compare_functions(const void *left, const void *right)
{
    const struct sr_function *a = left, *b = right;

    if (a->address != b->address)
        return a->address < b->address ? -1 : 1;
    if (a->size != b->size)
        return a->size < b->size ? -1 : 1;
    return (a->name > b->name) - (a->name < b->name);
}

/* Assembly often gives no size. Such a function runs to the next one, within its section. */
static void supply_sizes(struct sr_symtab *table, const struct sr_elf *elf)
{
    for (size_t i = 0; i < table->functions.count; i++) {
        struct sr_function *function = &table->functions.items[i];
        uint64_t room = UINT32_MAX;

        if (i + 1 < table->functions.count)
            room = SR_MIN(room, function[1].address - function->address);
        for (size_t j = 0; j < elf->code_section_count && !function->size; j++) {
            uint64_t inside = function->address - elf->code_sections[j].address;

            if (inside < elf->code_sections[j].size)
                function->size = (uint32_t)SR_MIN(room, elf->code_sections[j].size - inside);
        }
    }
}

void sr_symtab_load(struct sr_symtab *table, const struct sr_source *source,
                    const struct sr_elf *elf, const struct sr_elf_symbols *symbols)
{
    struct symbol_reader reader = begin_symbols(source, elf, symbols->symbols);
    Elf64_Sym symbol;

    *table = (struct sr_symtab){.source = *source, .strings = symbols->strings};
    while (take_symbol(&reader, &symbol) && add_function(table, symbol))
        continue;
    sr_array_sort(&table->functions, compare_functions);
    /* A dynsym leaves functions out, so its next symbol says nothing of where this one ends. */
    if (symbols == &elf->symtab)
        supply_sizes(table, elf);
}

void sr_symtab_free(struct sr_symtab *table)
{
    sr_array_free(&table->functions);
}

static char *read_name(const struct sr_symtab *table, const struct sr_function *function)
{
    size_t room = (size_t)SR_MIN(table->strings.size - function->name, MAX_MANGLED_BYTES);
    char *name = sr_source_text(&table->source, table->strings.offset + function->name, '\0', room);

    if (!name)
        return NULL;
    name[strcspn(name, "@")] = '\0'; /* A symbol version. */
    if (*name)
        return name;
    free(name);
    return NULL;
}

/* Of several names for one function, programmers know the plainest: read, not __GI___libc_read. */
static bool is_plainer(const char *name, const char *other)
{
    size_t underscores = strspn(name, "_"), other_underscores = strspn(other, "_");

    if (underscores != other_underscores)
        return underscores < other_underscores;
    if (strlen(name) != strlen(other))
        return strlen(name) < strlen(other);
    return strcmp(name, other) < 0;
}

static size_t count_at_or_before(const struct sr_symtab *table, uint64_t address)
{
    size_t low = 0, high = table->functions.count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (table->functions.items[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

char *sr_symtab_name(const struct sr_symtab *table, uint64_t address)
{
    size_t end = count_at_or_before(table, address);
    uint64_t best_address = 0;
    char *best = NULL;

    for (size_t back = 1; back <= SR_MIN(end, MAX_NESTING); back++) {
        const struct sr_function *function = &table->functions.items[end - back];
        char *name;

        if (best && function->address != best_address)
            break;
        if (address - function->address >= function->size)
            continue;
        name = read_name(table, function);
        if (name && (!best || is_plainer(name, best))) {
            free(best);
            best = name;
            best_address = function->address;
        } else {
            free(name);
        }
    }
    return best;
}

char *sr_variable_at(const struct sr_source *source, const struct sr_elf *elf,
                     const struct sr_elf_symbols *symbols, uint64_t address, uint64_t *offset)
{
    const struct sr_symtab table = {.source = *source, .strings = symbols->strings};
    struct symbol_reader reader = begin_symbols(source, elf, symbols->symbols);
    Elf64_Sym symbol;

    while (take_symbol(&reader, &symbol)) {
        *offset = address - symbol.st_value;
        if (ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT && symbol.st_shndx != SHN_UNDEF &&
            *offset < symbol.st_size && symbol.st_name < table.strings.size)
            return read_name(&table, &(struct sr_function){.name = symbol.st_name});
    }
    return NULL;
}

/* Calls `found` with the offset of each place in a string table that starts with some bytes, until
 * it gives false. */
static void search_strings(const struct sr_source *source, struct sr_extent strings,
                           const char *bytes, size_t size,
                           bool (*found)(void *context, uint32_t offset), void *context)
{
    uint64_t total = SR_MIN(strings.size, MAX_SEARCHED_BYTES);
    char block[SEARCH_BLOCK_BYTES];

    for (uint64_t done = 0; done < total; done += sizeof(block) - size + 1) {
        size_t got = sr_source_read(source, strings.offset + done, block,
                                    (size_t)SR_MIN(total - done, sizeof(block)));

        for (const char *at = block; (at = memmem(at, got - (size_t)(at - block), bytes, size));
             at++)
            if (!found(context, (uint32_t)(done + (uint64_t)(at - block))))
                return;
        if (got < sizeof(block))
            return;
    }
}

static bool note_mention(void *is_mentioned, uint32_t offset)
{
    (void)offset;
    *(bool *)is_mentioned = true;
    return false;
}

bool sr_dynsym_mentions(const struct sr_source *source, const struct sr_elf *elf, const char *name)
{
    bool is_mentioned = false;

    search_strings(source, elf->dynsym.strings, name, strlen(name) + 1, note_mention,
                   &is_mentioned);
    return is_mentioned;
}

typedef SR_ARRAY(uint32_t) offset_list;

static bool list_offset(void *context, uint32_t offset)
{
    offset_list *offsets = context;

    return offsets->count < SR_MAX_SYMTAB_FUNCTIONS && sr_array_push(offsets, offset);
}

static int compare_offsets(const void *left, const void *right)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

    return (a > b) - (a < b);
}

void sr_symbols_visit(const struct sr_source *source, const struct sr_elf *elf,
                      const struct sr_elf_symbols *symbols, const char *prefix, sr_symbol_fn *visit,
                      void *context)
{
    struct symbol_reader reader = begin_symbols(source, elf, symbols->symbols);
    offset_list offsets = {0};
    Elf64_Sym symbol;

    search_strings(source, symbols->strings, prefix, strlen(prefix), list_offset, &offsets);
    while (offsets.count && take_symbol(&reader, &symbol)) {
        char *name;

        if (symbol.st_shndx == SHN_UNDEF || !bsearch(&symbol.st_name, offsets.items, offsets.count,
                                                     sizeof(uint32_t), compare_offsets))
            continue;
        name = sr_source_text(source, symbols->strings.offset + symbol.st_name, '\0',
                              MAX_VISITED_BYTES);
        if (name)
            visit(context, name, symbol.st_value, symbol.st_size);
        free(name);
    }
    sr_array_free(&offsets);
}
