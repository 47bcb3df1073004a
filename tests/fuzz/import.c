/* Other tracers' text, and what Android wraps it in. */
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    sr_fuzz_import(data, size);
    return 0;
}
