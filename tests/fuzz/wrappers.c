/* A .gz or a .zip, opened as a trace's wrapper and as a text's. */
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    sr_fuzz_rep("check", NULL, data, size, NULL);
    sr_fuzz_rep("import -o -", NULL, data, size, NULL);
    return 0;
}
