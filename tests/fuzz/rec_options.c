/* rec's command line, one word a line. It is only parsed. */
#include "record/cli/options.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size), *rest = text, *argv[32] = {"rec"};
    struct sr_options options = {0};
    struct sr_error err;
    int argc = 1;

    while (rest && argc < (int)SR_COUNT(argv) - 1)
        argv[argc++] = strsep(&rest, "\n");
    if (!sr_options_parse(argc, argv, &options, &err) && !err.message[0])
        abort();
    sr_options_free(&options);
    free(text);
    return 0;
}
