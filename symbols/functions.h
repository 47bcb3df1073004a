/* All that names one binary's functions: Go's table; then its symtab, or else a debug file's, or
 * else its MiniDebugInfo and dynsym. Use each from one thread at a time. */
#ifndef SR_SYMBOLS_FUNCTIONS_H
#define SR_SYMBOLS_FUNCTIONS_H

#include "symbols/elf_file.h"

struct sr_functions;

/* The source must outlive the result. `debug_fd` is a debug file that the result takes over,
 * or -1. NULL if memory ran out. */
struct sr_functions *sr_functions_open(const struct sr_source *source, const struct sr_elf *elf,
                                       int debug_fd);
void sr_functions_free(struct sr_functions *names);

/* The demangled name of the function at a linked address, or NULL. The caller frees it. */
char *sr_functions_name(const struct sr_functions *names, uint64_t address);
/* Roughly the memory held. */
size_t sr_functions_size_bytes(const struct sr_functions *names);

#endif
