/* Writes a large synthetic trace quickly, for benchmarks and tests of growth. */
#include "base/array.h"
#include "base/units.h"
#include "tests/bench/simulation.h"

#include <string.h>

static struct sr_simulation_options options = {
    .events = 1000000, .cpus = 8, .threads = 200, .stacks = 500, .rate = 50000, .seed = 1};

static const struct {
    const char *name;
    uint64_t *value;
    uint64_t min, max;
} settings[] = {
    {"events", &options.events, 1, UINT64_C(1) << 40},
    {"cpus", &options.cpus, 1, 4096},
    {"threads", &options.threads, 1, 1000000},
    {"stacks", &options.stacks, 0, 1000000},
    {"rate", &options.rate, 1, 10000000},
    {"seed", &options.seed, 0, UINT32_MAX},
    {"silent_cpus", &options.silent_cpus, 0, 4095},
    {"sched_only", &options.sched_only, 0, 1},
};

static bool parse_setting(const char *word, struct sr_error *err)
{
    for (size_t i = 0; i < SR_COUNT(settings); i++) {
        size_t length = strlen(settings[i].name);

        if (!strncmp(word, settings[i].name, length) && word[length] == '=')
            return sr_parse_number(word + length + 1, settings[i].min, settings[i].max,
                                   settings[i].value, err);
    }
    return sr_fail(err, SR_USAGE, "unknown setting %s", word);
}

static bool generate(char **words, struct sr_error *err)
{
    for (char **word = words + 1; *word; word++) {
        if (!parse_setting(*word, err))
            return false;
    }
    if (options.silent_cpus >= options.cpus)
        return sr_fail(err, SR_USAGE, "one CPU at least must not be silent");

    FILE *file = strcmp(words[0], "-") ? fopen(words[0], "wb") : stdout;
    if (!file)
        return sr_fail_errno(err, "%s", words[0]);
    bool written = sr_simulate(&options, sr_sink_of_file(file), err);
    if (fclose(file) && written)
        return sr_fail_errno(err, "%s", words[0]);
    return written;
}

int main(int argc, char **argv)
{
    struct sr_error err;

    if (argc < 2 || (argv[1][0] == '-' && argv[1][1])) {
        fputs("usage: gentrace FILE", stderr);
        for (size_t i = 0; i < SR_COUNT(settings); i++)
            fprintf(stderr, " [%s=%llu]", settings[i].name, (unsigned long long)*settings[i].value);
        fputc('\n', stderr);
        return 2;
    }
    if (!generate(argv + 1, &err)) {
        fprintf(stderr, "gentrace: %s\n", err.message);
        return 1;
    }
    return 0;
}
