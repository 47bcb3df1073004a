/* A mapped file, which any user of the recorded machine can supply, through to demangled names. */
#include "base/array.h"
#include "symbols/names.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct sr_source source = sr_source_of_buffer(data, size);
    struct sr_elf elf;

    if (!sr_elf_parse(&source, &elf))
        return 0;

    struct sr_names *names = sr_names_open(&source, &elf, -1);
    for (uint64_t offset = 0, address; names && offset < SR_MIN(size, 4096); offset += 16) {
        if (sr_elf_address_of(&elf, offset, &address))
            free(sr_names_find(names, address));
    }
    sr_names_free(names);
    return 0;
}
