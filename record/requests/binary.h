/* The symbols and USDT notes of a file that is to be probed. The file is untrusted. */
#ifndef SR_RECORD_REQUESTS_BINARY_H
#define SR_RECORD_REQUESTS_BINARY_H

#include "base/error.h"
#include "symbols/elf_file.h"

#include <gelf.h>

struct sr_probed_binary {
    const char *path; /* For messages. */
    struct sr_source source;
    struct sr_elf layout;
    Elf *handles[2]; /* Its own, and its debug file's or NULL. */
    int debug_fd;
};

struct sr_usdt_note {
    const char *provider, *name, *arguments;
    uint64_t offset, semaphore_offset; /* In the file; the second is 0 if there is none. */
};

/* Each returns false to stop. What it is given lasts until the binary is closed. */
typedef bool sr_symbol_visitor(void *context, const char *name, const GElf_Sym *symbol);
typedef bool sr_note_visitor(void *context, const struct sr_usdt_note *note);

/* Borrows the descriptor and the path. `root` is where to look for its debug file, or "". Close
 * it after a failure too. */
SR_MUST_CHECK bool sr_probed_binary_open(struct sr_probed_binary *binary, int fd, const char *root,
                                         const char *path, struct sr_error *err);
void sr_probed_binary_close(struct sr_probed_binary *binary);

/* Both are false if the visitor stopped them. Symbols include imports, and may repeat. */
bool sr_probed_binary_symbols(const struct sr_probed_binary *binary, sr_symbol_visitor *visit,
                              void *context);
bool sr_probed_binary_notes(const struct sr_probed_binary *binary, sr_note_visitor *visit,
                            void *context);

/* The symbol whose address the loader puts in that slot; or NULL. */
const char *sr_probed_binary_import(const struct sr_probed_binary *binary, uint64_t slot);
/* Whether two writable segments map the page with that offset, as lld often has them do. The kernel
 * then raises a new process's semaphore in the wrong one. */
bool sr_probed_binary_maps_twice(const struct sr_probed_binary *binary, uint64_t offset);
bool sr_probed_binary_has_section(const struct sr_probed_binary *binary, const char *name);
/* False unless that linked address is code. */
bool sr_probed_binary_code_offset(const struct sr_probed_binary *binary, uint64_t address,
                                  uint64_t *offset);

#endif
