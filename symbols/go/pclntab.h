/* Go's own table of functions, which the runtime needs and so stripping leaves: names, lines, frame
 * sizes and inlined calls. It reads the layouts of Go 1.18 and later. Nothing is held in memory. */
#ifndef SR_SYMBOLS_GO_PCLNTAB_H
#define SR_SYMBOLS_GO_PCLNTAB_H

#include "symbols/elf_file.h"

/* Offsets are in the file. A zeroed table has no functions. */
struct sr_go_table {
    uint64_t text; /* The linked address that entries count from. */
    uint64_t names, units, files, pc_tables, functions;
    uint64_t inline_trees; /* 0 if they were not found. */
    uint32_t count, pc_unit;
    bool has_start_lines; /* From Go 1.20. */
};

enum sr_go_flags {
    SR_GO_TOP_FRAME = 1, /* Nothing called it. */
    SR_GO_WRITES_SP = 2, /* It switches stacks, so its frame size may say nothing. */
    SR_GO_ASSEMBLY = 4,
};

struct sr_go_function {
    uint64_t entry, record;
    uint32_t name;
    uint32_t flags;
    int32_t
        frame_bytes; /* At the address asked for, without a return address that a call pushed. */
};

#define SR_GO_NO_FILE UINT32_MAX

struct sr_go_call {
    uint32_t name, file, line;
};

/* False, with `table` zeroed, if the file has none in a known layout. */
bool sr_go_table_find(const struct sr_source *source, const struct sr_elf *elf,
                      struct sr_go_table *table);

/* The function whose code is at a linked address. */
bool sr_go_function_at(const struct sr_go_table *table, const struct sr_source *source,
                       uint64_t address, struct sr_go_function *function);
/* The calls at an address in a function: those inlined there, innermost first, and then the
 * function itself. Returns how many, which is at least 1. */
size_t sr_go_calls_at(const struct sr_go_table *table, const struct sr_source *source,
                      const struct sr_go_function *function, uint64_t address,
                      struct sr_go_call *calls, size_t capacity);
/* The linked address of one of the runtime's functions in assembly, or 0. */
uint64_t sr_go_entry_of(const struct sr_go_table *table, const struct sr_source *source,
                        const char *name);

/* Each gives text as the runtime prints it, or NULL. The caller frees it. */
char *sr_go_name(const struct sr_go_table *table, const struct sr_source *source, uint32_t name);
char *sr_go_file(const struct sr_go_table *table, const struct sr_source *source, uint32_t file);

#endif
