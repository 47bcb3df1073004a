/* CPython's code objects, as the hooks sent them: their names and lines. All processes share one
 * store, since an identity is a hash of the text. One thread at a time. */
#ifndef SR_RECORD_RUNTIMES_PYTHON_CODE_H
#define SR_RECORD_RUNTIMES_PYTHON_CODE_H

#include "base/map.h"

#include "bpf/heap_frames.h"

/* Begin with sr_python_codes_new. */
struct sr_python_codes {
    struct sr_map by_identity; /* -> struct sr_python_code *, cut short */
    size_t bytes;
    uint64_t *generation; /* When it changes, the hooks send every code again. */
};

/* Text is UTF-8, and empty if it is not known. */
struct sr_python_place {
    char function[2 * SR_PYTHON_NAME_BYTES + 1], file[2 * SR_PYTHON_NAME_BYTES + 1];
    uint32_t line;
};

struct sr_python_codes sr_python_codes_new(uint64_t *generation);
void sr_python_codes_free(struct sr_python_codes *codes);
/* When the store is full, it starts afresh. */
void sr_python_codes_add(struct sr_python_codes *codes, const struct sr_code_question *question);
const struct sr_python_code *sr_python_codes_find(const struct sr_python_codes *codes,
                                                  uint64_t identity);

/* Reads the code object at an address, as a hook would. */
bool sr_python_code_read(struct sr_heap_walk *walk, uint64_t address, struct sr_python_code *code);
void sr_python_code_place(const struct sr_python_code *code, int32_t position,
                          struct sr_python_place *place);

#endif
