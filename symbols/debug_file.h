/* Finds a stripped binary's separate debug file, where GDB would. */
#ifndef SR_SYMBOLS_DEBUG_FILE_H
#define SR_SYMBOLS_DEBUG_FILE_H

#include "symbols/elf_file.h"

/* Looks by build id and then by debuglink, under `root` ("" for ours), in which the binary has
 * `path`. A file counts only if its build id matches or, where the binary has none, its
 * checksum. Returns a descriptor, or -1. */
int sr_debug_file_open(const struct sr_source *source, const struct sr_elf *elf, const char *root,
                       const char *path);

#endif
