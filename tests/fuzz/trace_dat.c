/* trace.dat. Inputs that are of another kind are left to other targets. */
#include "report/files/kind.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    enum sr_file_kind kind = sr_file_kind_of(data, size);

    if (kind != SR_FILE_TRACE_DAT)
        return 0;
    sr_fuzz_import(data, size);
    return 0;
}
