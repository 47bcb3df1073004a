/* The text of /proc/kallsyms. */
#include "symbols/kallsyms.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    FILE *text = sr_fuzz_open(data, size);
    struct sr_kallsyms *table = sr_kallsyms_parse(text);

    for (size_t i = 0; i < sr_kallsyms_count(table); i++) {
        struct sr_kernel_symbol symbol = sr_kallsyms_symbol(table, i), found;

        if (!sr_kallsyms_named(table, symbol.name, &found))
            abort();
        if (sr_kallsyms_at(table, symbol.start + 1, &found) && found.start > symbol.start + 1)
            abort();
    }
    sr_kallsyms_free(table);
    fclose(text);
    return 0;
}
