/* The running kernel's symbols, read in the background, and read again when a module has come
 * or gone. Any thread may call these. */
#ifndef SR_RECORD_STACKS_KERNEL_SYMBOLS_H
#define SR_RECORD_STACKS_KERNEL_SYMBOLS_H

#include "symbols/kallsyms.h"

#define SR_KERNEL_NAME_BYTES 512

/* A copy, because the table can be replaced. */
struct sr_kernel_place {
    char name[SR_KERNEL_NAME_BYTES];
    char module[64];
    uint64_t offset;
    uint32_t flags;
    bool is_code;
};

struct sr_kernel_symbols;

/* False if /proc/kallsyms shows only zeros, or cannot be read. */
bool sr_kernel_symbols_are_visible(void);

/* NULL if memory ran out. */
struct sr_kernel_symbols *sr_kernel_symbols_open(void);
/* Starts the first reading, which otherwise waits until a symbol is needed. */
void sr_kernel_symbols_read_ahead(struct sr_kernel_symbols *symbols);
/* Accepts NULL. */
void sr_kernel_symbols_close(struct sr_kernel_symbols *symbols);

/* These wait for the first reading. */
const struct sr_kallsyms *sr_kernel_symbols_first(struct sr_kernel_symbols *symbols);
bool sr_kernel_symbols_find(struct sr_kernel_symbols *symbols, uint64_t address,
                            struct sr_kernel_place *place);
/* Whether the table is out of date, so that an address that was not found may be later. */
bool sr_kernel_symbols_are_stale(struct sr_kernel_symbols *symbols);

/* A BPF program or trampoline has come or, without a name, gone. */
void sr_kernel_symbols_note_program(struct sr_kernel_symbols *symbols, uint64_t start,
                                    uint32_t size, const char *name);

#endif
