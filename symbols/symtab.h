/* The functions in one ELF symbol table, and searches for other symbols. Names stay in the file
 * until they are asked for, so a table costs 16 bytes a function. */
#ifndef SR_SYMBOLS_SYMTAB_H
#define SR_SYMBOLS_SYMTAB_H

#include "base/array.h"
#include "symbols/elf_file.h"

#define SR_MAX_SYMTAB_FUNCTIONS (1U << 21) /* Later ones are left out. */

struct sr_function {
    uint64_t address;
    uint32_t size, name;
};

/* A zeroed table is empty. */
struct sr_symtab {
    struct sr_source source; /* Must outlive the table. */
    struct sr_extent strings;
    SR_ARRAY(struct sr_function) functions;
};

/* `symbols` is the file's symtab or dynsym. What cannot be read is left out. */
void sr_symtab_load(struct sr_symtab *table, const struct sr_source *source,
                    const struct sr_elf *elf, const struct sr_elf_symbols *symbols);
void sr_symtab_free(struct sr_symtab *table);

/* The name, still mangled, of the function at a linked address; or NULL. The caller frees it. */
char *sr_symtab_name(const struct sr_symtab *table, uint64_t address);

/* The name, still mangled, of the variable around a linked address, and how far into it that is; or
 * NULL. It reads the whole table. The caller frees it. */
char *sr_variable_at(const struct sr_source *source, const struct sr_elf *elf,
                     const struct sr_elf_symbols *symbols, uint64_t address, uint64_t *offset);

/* Whether a name is among those that a file exports or imports. Quicker than a visit. */
bool sr_dynsym_mentions(const struct sr_source *source, const struct sr_elf *elf, const char *name);

typedef void sr_symbol_fn(void *context, const char *name, uint64_t address, uint64_t size);

/* Visits the symbols of any kind that a table defines, and whose names have a prefix. Names of 256
 * bytes or more are left out. */
void sr_symbols_visit(const struct sr_source *source, const struct sr_elf *elf,
                      const struct sr_elf_symbols *symbols, const char *prefix, sr_symbol_fn *visit,
                      void *context);

#endif
