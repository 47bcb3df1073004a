/* What a file says of the CPython in it. Addresses are as linked. */
#ifndef SR_RECORD_RUNTIMES_PYTHON_BUILD_H
#define SR_RECORD_RUNTIMES_PYTHON_BUILD_H

#include "symbols/elf_file.h"

#include <stdint.h>

#include "bpf/heap_frames.h"

#define SR_PYTHON_VERSIONS "3.9 to 3.15"

struct sr_python_build {
    char name[48]; /* As in "CPython 3.12". */
    struct sr_python_layout layout;
    struct sr_extent evaluator, cold_part; /* The code of _PyEval_EvalFrameDefault. */
    struct sr_extent runtime;              /* _PyRuntime */
};

bool sr_python_is_in(const struct sr_source *source, const struct sr_elf *elf);
/* False, with only the name filled in, if its version is not known. */
bool sr_python_build_read(const struct sr_source *source, const struct sr_elf *elf,
                          struct sr_python_build *build);

#endif
