/* The map that `rep redact` keeps, used to reveal a text. What the text itself holds passes
 * through unchanged, so it is a fixed one. */
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char text[] = "host-1 thread-1 thread-2 /cgroup-1 /folder-1/file-1 function-1\n";
    FILE *map = tmpfile();
    char option[64];

    if (!map || fwrite(data, 1, size, map) != size || fflush(map))
        abort();
    snprintf(option, sizeof(option), "--reveal=/dev/fd/%d", fileno(map));
    sr_fuzz_rep("redact", option, text, sizeof(text) - 1, NULL);
    fclose(map);
    return 0;
}
