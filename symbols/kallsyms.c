#include "symbols/kallsyms.h"

#include "base/array.h"
#include "format/dict.h"
#include "symbols/hex.h"

#include <string.h>

#define MAX_LINE_BYTES 1024
#define MAX_SYMBOL_BYTES (1U << 20)
/* Nothing marks where a module or a BPF program ends, so its last function is taken to be small. */
#define MAX_LAST_SYMBOL_BYTES (64U << 10)
#define MAX_MODULES UINT16_MAX

struct symbol {
    uint64_t address;
    uint32_t name;
    uint16_t module;
    bool is_code, is_marker;
};

struct module {
    uint64_t base;
    uint32_t name;
};

enum text_section {
    SCHEDULER,
    LOCKING,
    SECTIONS
};

struct sr_kallsyms {
    SR_ARRAY(struct symbol) symbols;
    SR_ARRAY(struct module) modules;
    SR_ARRAY(char) text;
    uint64_t bounds[SECTIONS][2];
};

static const char *const markers[SECTIONS][2] = {
    [SCHEDULER] = {"__sched_text_start", "__sched_text_end"},
    [LOCKING] = {"__lock_text_start", "__lock_text_end"},
};

static bool add_text(struct sr_kallsyms *table, const char *text, size_t length, uint32_t *offset)
{
    if (table->text.count > UINT32_MAX - MAX_LINE_BYTES || length >= MAX_LINE_BYTES ||
        !sr_array_reserve(&table->text, length + 1))
        return false;
    *offset = (uint32_t)table->text.count;
    memcpy(table->text.items + *offset, text, length);
    table->text.items[*offset + length] = '\0';
    table->text.count += length + 1;
    return true;
}

/* The kernel lists each module's symbols together. */
static bool enter_module(struct sr_kallsyms *table, const char *name, size_t length)
{
    struct module module = {.base = UINT64_MAX};

    if (table->modules.count) {
        const char *last = table->text.items + table->modules.items[table->modules.count - 1].name;

        if (!strncmp(last, name, length) && !last[length])
            return true;
    }
    return table->modules.count < MAX_MODULES && add_text(table, name, length, &module.name) &&
           sr_array_push(&table->modules, module);
}

/* The linker's marks share an address with a function, whose name is the one to show. */
static bool note_marker(struct sr_kallsyms *table, const char *name, uint64_t address)
{
    if (name[0] != '_')
        return false;
    if (!strstr(name, "text_start") && !strstr(name, "text_end"))
        return !strcmp(name, "_text") || !strcmp(name, "_stext") || !strcmp(name, "_etext");
    for (int section = 0; section < SECTIONS; section++)
        for (int end = 0; end < 2; end++)
            if (!strcmp(name, markers[section][end]))
                table->bounds[section][end] = address;
    return true;
}

/* "ffffffffc0a01000 t name\t[module]". False only if memory ran out. */
static bool add_line(struct sr_kallsyms *table, const char *line)
{
    struct symbol symbol = {0};
    const char *type = sr_take_hex(line, &symbol.address), *name, *module;
    struct module *owner;
    size_t length;

    if (!type || !symbol.address || !type[0] || type[1] != ' ')
        return true;
    name = type + 2;
    length = strcspn(name, "\t \n");
    /* Padding before a function, and arm64's mapping symbols. */
    if (!length || !strncmp(name, "__pfx_", 6) || name[0] == '$')
        return true;
    module = name[length] == '\t' && name[length + 1] == '[' ? name + length + 2 : "";
    if (!enter_module(table, module, strcspn(module, "]\n")) ||
        !add_text(table, name, length, &symbol.name))
        return false;
    symbol.module = (uint16_t)(table->modules.count - 1);
    symbol.is_code = (type[0] | 0x20) == 't' || (type[0] | 0x20) == 'w';
    symbol.is_marker = note_marker(table, table->text.items + symbol.name, symbol.address);
    owner = &table->modules.items[symbol.module];
    if (symbol.is_code)
        owner->base = SR_MIN(owner->base, symbol.address);
    return sr_array_push(&table->symbols, symbol);
}

static int compare_symbols(const void *left, const void *right)
{
    const struct symbol *a = left, *b = right;

    if (a->address != b->address)
        return a->address < b->address ? -1 : 1;
    return (a->name > b->name) - (a->name < b->name);
}

/* The kernel proper comes sorted, and is most of the table. */
static void sort_symbols(struct sr_kallsyms *table)
{
    struct symbol *symbols = table->symbols.items;
    size_t count = table->symbols.count, settled = 1;
    uint64_t lowest = UINT64_MAX;

    while (settled < count && symbols[settled - 1].address <= symbols[settled].address)
        settled++;
    if (settled >= count)
        return;
    for (size_t i = settled; i < count; i++)
        lowest = SR_MIN(lowest, symbols[i].address);
    while (settled && symbols[settled - 1].address > lowest)
        settled--;
    qsort(symbols + settled, count - settled, sizeof(*symbols), compare_symbols);
}

struct sr_kallsyms *sr_kallsyms_parse(FILE *text)
{
    struct sr_kallsyms *table = calloc(1, sizeof(*table));
    char line[MAX_LINE_BYTES];

    while (table && fgets(line, sizeof(line), text)) {
        if (!add_line(table, line)) {
            sr_kallsyms_free(table);
            return NULL;
        }
    }
    if (table)
        sort_symbols(table);
    return table;
}

void sr_kallsyms_free(struct sr_kallsyms *table)
{
    if (!table)
        return;
    sr_array_free(&table->symbols);
    sr_array_free(&table->modules);
    sr_array_free(&table->text);
    free(table);
}

size_t sr_kallsyms_count(const struct sr_kallsyms *table)
{
    return table ? table->symbols.count : 0;
}

static size_t count_at_or_before(const struct sr_kallsyms *table, uint64_t address)
{
    size_t low = 0, high = sr_kallsyms_count(table);

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (table->symbols.items[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static uint64_t size_of(const struct sr_kallsyms *table, size_t index)
{
    const struct symbol *symbol = &table->symbols.items[index], *next = symbol;
    const struct symbol *end = table->symbols.items + table->symbols.count;

    while (next < end && next->address == symbol->address)
        next++;
    if (next == end)
        return MAX_LAST_SYMBOL_BYTES;
    return SR_MIN(next->address - symbol->address,
                  next->module == symbol->module ? MAX_SYMBOL_BYTES : MAX_LAST_SYMBOL_BYTES);
}

static bool is_in(const struct sr_kallsyms *table, enum text_section section, uint64_t address)
{
    return address >= table->bounds[section][0] && address < table->bounds[section][1];
}

struct sr_kernel_symbol sr_kallsyms_symbol(const struct sr_kallsyms *table, size_t index)
{
    const struct symbol *symbol = &table->symbols.items[index];
    const struct module *module = &table->modules.items[symbol->module];
    const char *module_name = table->text.items + module->name;
    uint64_t address = symbol->address;

    return (struct sr_kernel_symbol){
        .name = table->text.items + symbol->name,
        .module = module_name,
        .start = address,
        .end = address + SR_MIN(size_of(table, index), UINT64_MAX - address),
        .base = strcmp(module_name, "bpf") ? SR_MIN(module->base, address) : address,
        .flags = (is_in(table, SCHEDULER, address) ? SR_FRAME_SCHEDULER : 0) |
                 (is_in(table, LOCKING, address) ? SR_FRAME_LOCKING : 0),
        .is_code = symbol->is_code,
    };
}

bool sr_kallsyms_at(const struct sr_kallsyms *table, uint64_t address,
                    struct sr_kernel_symbol *symbol)
{
    size_t end = count_at_or_before(table, address), best;
    const struct symbol *symbols;

    if (!end)
        return false;
    symbols = table->symbols.items;
    best = end - 1;
    /* Like the kernel, take the first of several names. */
    for (size_t i = best; i-- > 0 && symbols[i].address == symbols[best].address;)
        if (!symbols[i].is_marker)
            best = i;
    *symbol = sr_kallsyms_symbol(table, best);
    return address < symbol->end && !symbols[best].is_marker;
}

bool sr_kallsyms_named(const struct sr_kallsyms *table, const char *name,
                       struct sr_kernel_symbol *symbol)
{
    for (size_t i = 0; i < sr_kallsyms_count(table); i++) {
        if (!strcmp(table->text.items + table->symbols.items[i].name, name)) {
            *symbol = sr_kallsyms_symbol(table, i);
            return true;
        }
    }
    return false;
}
