/* A file that a process of any user runs, to the places that --request would probe in it. */
#include "record/requests/exits.h"
#include "record/requests/sites.h"
#include "tests/fuzz/fuzz.h"

#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const texts[] = {"marks:a", "func:a:main:id=arg0", "func:a:n::f,g",
                                        "usdt:a:shop:order__start,order__done:id=arg1"};
    int fd = memfd_create("probed", 0);
    sr_request_specs specs = {0};
    struct sr_probed_binary binary;
    sr_addresses exits = {0};
    struct sr_error err;

    if (fd < 0 || write(fd, data, size) != (ssize_t)size)
        abort();
    if (sr_probed_binary_open(&binary, fd, "/nonexistent", "a", &err)) {
        for (size_t i = 0; i < SR_COUNT(texts); i++) {
            sr_probe_sites sites = {0};

            if (!sr_request_specs_add(&specs, texts[i], &err))
                abort();
            (void)!sr_probe_sites_find(&binary, &specs.items[i], &sites, &err);
            sr_array_free(&sites);
        }
        (void)!sr_exits_find(&binary, binary.layout.entry, &exits, &err);
    }
    sr_array_free(&exits);
    sr_request_specs_free(&specs);
    sr_probed_binary_close(&binary);
    close(fd);
    return 0;
}
