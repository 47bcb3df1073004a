/* One option's value, on a small trace. The first byte picks the command and the second the
 * option. Those that name files are left out, or the search would write all over the disk. */
#include "base/array.h"
#include "format/schema.h"
#include "report/cli/command.h"
#include "tests/bench/simulation.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

static const struct sr_fuzz_bytes *small_trace(void)
{
    static struct sr_fuzz_bytes trace;
    struct sr_simulation_options options = {
        .events = 60, .cpus = 2, .threads = 4, .stacks = 3, .rate = 10000};
    struct sr_error err;

    if (!trace.bytes) {
        FILE *file = open_memstream(&trace.bytes, &trace.size);

        if (!sr_simulate(&options, sr_sink_of_file(file), &err) || fclose(file))
            abort();
    }
    return &trace;
}

static const struct sr_command *pick_command(uint8_t byte)
{
    const struct sr_command *const *lists[] = {sr_why_commands, sr_table_commands,
                                               sr_inspect_commands, sr_share_commands,
                                               sr_export_commands};

    for (size_t i = 0;; i = (i + 1) % SR_COUNT(lists)) {
        for (const struct sr_command *const *row = lists[i]; *row; row++) {
            if (byte-- == 0)
                return *row;
        }
    }
}

static const char *pick_option(const struct sr_command *command, uint8_t byte)
{
    static const char *const paths[] = {"FILE", "DIR", "MAP", NULL};
    static const char *const shared[] = {"from", "to",     "cpu",  "pid", "tid",
                                         "name", "cgroup", "sort", "top"};

    for (const struct sr_option *own = command->options; own && own->name; own++) {
        bool is_path = own->value && sr_name_find(paths, own->value) >= 0;

        if (!is_path && byte-- == 0)
            return own->name;
    }
    return shared[byte % SR_COUNT(shared)];
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char words[64], argument[1024];

    if (size < 2)
        return 0;

    const struct sr_command *command = pick_command(data[0]);
    snprintf(words, sizeof(words), "%s%s", command->name,
             command->takes & SR_TAKES_OUTPUT ? " -o -" : "");
    snprintf(argument, sizeof(argument), "--%s=%.*s", pick_option(command, data[1]),
             (int)(size - 2), size > 2 ? (const char *)data + 2 : "");
    sr_fuzz_rep(words, argument, small_trace()->bytes, small_trace()->size, NULL);
    return 0;
}
