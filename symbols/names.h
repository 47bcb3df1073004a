/* All that names one binary's functions: its symtab, or else a debug file's, or else its
 * MiniDebugInfo and dynsym. Use each from one thread at a time. */
#ifndef SR_SYMBOLS_NAMES_H
#define SR_SYMBOLS_NAMES_H

#include "symbols/elf_file.h"

struct sr_names;

/* The source must outlive the result. `debug_fd` is a debug file that the result takes over,
 * or -1. NULL if memory ran out. */
struct sr_names *sr_names_open(const struct sr_source *source, const struct sr_elf *elf,
                               int debug_fd);
void sr_names_free(struct sr_names *names);

/* The demangled name of the function at a linked address, or NULL. The caller frees it. */
char *sr_names_find(const struct sr_names *names, uint64_t address);
/* Roughly the memory held. */
size_t sr_names_size_bytes(const struct sr_names *names);

#endif
