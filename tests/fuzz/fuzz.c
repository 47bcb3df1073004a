#include "tests/fuzz/fuzz.h"

#include "base/array.h"
#include "report/cli/command.h"

#include <string.h>
#include <zlib.h>

#define REPORTS_EACH_TRY 2

static const char *const reports[] = {
    "summary",
    "summary --idle --json",
    "waits",
    "summary --json",
    "info",
    "check --json",
    "dump",
    "dump --json",
    "threads",
    "threads --csv --from 1ms --to 3ms",
    "latency --json",
    "cpus",
    "wakeups",
    "timehist",
    "map",
    "stacks",
    "stacks --waker --folded",
    "stacks --on-cpu --json",
    "kwork",
    "kwork --latency",
    "kwork --events",
    "locks",
    "locks --by stack --json",
    "why 1",
    "requests --json",
    "why --request 1",
    "why -t 2",
    "why --name * --json",
    "cut -o -",
    "cut --from 1ms --to 3ms -o -",
    "redact -o -",
    "html -o -",
    "export --format perfetto -o -",
    "export --format pprof -o -",
    "export --format ftrace -o -",
};

FILE *sr_fuzz_open(const void *data, size_t size)
{
    FILE *file = size ? fmemopen((void *)data, size, "rb") : fopen("/dev/null", "rb");

    if (!file)
        abort();
    return file;
}

/* Whatever is not written with -o is for a terminal, where a control byte is a command. */
static void check_harmless(const struct sr_fuzz_bytes *text)
{
    for (size_t i = 0; i < text->size; i++) {
        unsigned char byte = (unsigned char)text->bytes[i];

        if (byte < ' ' && !strchr("\n\r\t", byte ? byte : 1))
            abort();
    }
}

int sr_fuzz_rep(const char *command, const char *argument, const void *data, size_t size,
                struct sr_fuzz_bytes *output)
{
    char words[256], *argv[16] = {"rep"}, *rest;
    int argc = 1;
    struct sr_fuzz_bytes results = {0}, messages = {0};
    FILE *in = sr_fuzz_open(data, size);
    FILE *out = open_memstream(&results.bytes, &results.size);
    FILE *log = open_memstream(&messages.bytes, &messages.size);

    snprintf(words, sizeof(words), "%s -", command);
    for (char *word = strtok_r(words, " ", &rest); word; word = strtok_r(NULL, " ", &rest))
        argv[argc++] = word;
    if (argument)
        argv[argc++] = (char *)argument;
    if (getenv("SCHEDREC_FUZZ_ALL"))
        fprintf(stderr, "rep %s - %s\n", command, argument ? argument : "");

    int status = sr_rep_run(argc, argv, in, out, log);
    fclose(in);
    fclose(out);
    fclose(log);
    /* A failure must say why. */
    if (status < 0 || status > 3 || ((status == 1 || status == 2) && !messages.size))
        abort();
    check_harmless(&messages);
    if (!strstr(command, "-o -"))
        check_harmless(&results);
    free(messages.bytes);
    if (output)
        *output = results;
    else
        free(results.bytes);
    return status;
}

void sr_fuzz_import(const void *data, size_t size)
{
    struct sr_fuzz_bytes trace;

    if (sr_fuzz_rep("import -o -", NULL, data, size, &trace) == 0 &&
        sr_fuzz_rep("check", NULL, trace.bytes, trace.size, NULL) != 0)
        abort();
    free(trace.bytes);
}

void sr_fuzz_reports(const void *trace, size_t size)
{
    size_t first = crc32(0, trace, (uInt)size);
    size_t count = getenv("SCHEDREC_FUZZ_ALL") ? SR_COUNT(reports) : REPORTS_EACH_TRY;

    for (size_t i = 0; i < count; i++)
        sr_fuzz_rep(reports[(first % SR_COUNT(reports) + i) % SR_COUNT(reports)], NULL, trace, size,
                    NULL);
}
