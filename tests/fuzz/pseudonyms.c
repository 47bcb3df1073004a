/* The map that `rep redact` keeps, used to reveal its own text. */
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    FILE *map = tmpfile();
    char option[64];

    if (!map || fwrite(data, 1, size, map) != size || fflush(map))
        abort();
    snprintf(option, sizeof(option), "--reveal=/dev/fd/%d", fileno(map));
    sr_fuzz_rep("redact", option, data, size, NULL);
    fclose(map);
    return 0;
}
