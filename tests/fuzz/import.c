/* Other tracers' text. Whatever is imported must be a trace that reads without an error. */
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct sr_fuzz_bytes trace;

    if (sr_fuzz_rep("import -o -", NULL, data, size, &trace) == 0 &&
        sr_fuzz_rep("check", NULL, trace.bytes, trace.size, NULL) != 0)
        abort();
    free(trace.bytes);
    return 0;
}
