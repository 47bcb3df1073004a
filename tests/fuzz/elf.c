/* A mapped file, which any user of the recorded machine can supply, to its names and unwind
 * records. */
#include "base/array.h"
#include "record/runtimes/python/build.h"
#include "symbols/debug_frame.h"
#include "symbols/functions.h"
#include "symbols/go/pclntab.h"
#include "tests/fuzz/fuzz.h"

static void read_runtimes(const struct sr_source *source, const struct sr_elf *elf)
{
    struct sr_python_build build;
    struct sr_go_function function;
    struct sr_go_call calls[4];
    struct sr_go_table table;

    if (sr_python_is_in(source, elf))
        sr_python_build_read(source, elf, &build);
    if (!sr_go_table_find(source, elf, &table))
        return;
    sr_go_entry_of(&table, source, "runtime.systemstack");
    for (uint64_t address = table.text; address - table.text < 4; address++) {
        if (!sr_go_function_at(&table, source, address, &function))
            continue;
        for (size_t i = sr_go_calls_at(&table, source, &function, address, calls, SR_COUNT(calls));
             i-- > 0;) {
            free(sr_go_name(&table, source, calls[i].name));
            free(sr_go_file(&table, source, calls[i].file));
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct sr_source source = sr_source_of_buffer(data, size);
    struct sr_elf elf;
    struct sr_fde_index index = {0};
    struct sr_debug_frame debug_frame = {0};
    struct sr_fde fde;

    if (!sr_elf_parse(&source, &elf))
        return 0;

    struct sr_functions *names = sr_functions_open(&source, &elf, -1);
    for (uint64_t offset = 0, address; names && offset < SR_MIN(size, 4096); offset += 16) {
        if (!sr_elf_address_of(&elf, offset, &address))
            continue;
        free(sr_functions_name(names, address));
        (void)sr_fde_find(&index, &source, &elf, address, &fde);
        (void)sr_debug_frame_find(&debug_frame, &source, &elf, 0, address, &fde);
    }
    read_runtimes(&source, &elf);
    sr_fde_index_free(&index);
    sr_debug_frame_free(&debug_frame);
    sr_functions_free(names);
    return 0;
}
