#include "record/cli/options.h"

#include "base/units.h"
#include "bpf/globs.h"
#include "record/capture/capture.h"
#include "record/cli/values.h"

#include <limits.h>
#include <string.h>

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)
#define MAX_TIME_NS (10000 * 3600 * SR_SECOND)

#define DEFAULT_QUEUE_BYTES (32 * MIB)
#define DEFAULT_LAST_NS (30 * SR_SECOND)
#define DEFAULT_MEMORY_BYTES (64 * MIB)
#define DEFAULT_AFTER_NS SR_SECOND
#define DEFAULT_COOLDOWN_NS (30 * SR_SECOND)
#define DEFAULT_MAX_SAVES 20

#define NOT_GIVEN (-1) /* For a time that may be 0. */

#define HELP_COLUMN 25
#define HELP_WIDTH 80

/* A row whose option has only a `help` is a heading. */
struct row {
    struct sr_option option; /* First, so that either pointer gives the other. */
    sr_value_store *store;
    size_t offset;
};

#define OPTION(short_name, long_name, value_name, sets, least, most, text)                       \
    {                                                                                            \
        .option.letter = (short_name), .option.name = (long_name), .option.value = (value_name), \
        .option.min = (least), .option.max = (most), .option.help = (text), sets                 \
    }
#define SETS(option_kind, type, field)                                \
    .option.kind = SR_OPTION_##option_kind, .store = sr_value_##type, \
    .offset = offsetof(struct sr_options, field)
#define FLAG(short_name, long_name, field, text) \
    OPTION(short_name, long_name, NULL, SETS(FLAG, plain, field), 0, 0, text)
#define TRIGGER_HELP(constant, name, noun, deed, help) "\n'" name ">TIME': " help

static const struct row rows[] = {
    {.option.help = "Where, and for how long"},
    OPTION('o', "output", "FILE", SETS(TEXT, plain, output), 0, PATH_MAX - 1,
           "Default " SR_DEFAULT_OUTPUT
           "; - is standard output.\nAn existing file becomes FILE.old"),
    OPTION('d', "duration", "TIME", SETS(TIME, plain, duration_ns), SR_MS, MAX_TIME_NS,
           "Stop after this long"),
    OPTION(0, "max-size", "SIZE", SETS(SIZE, plain, max_bytes), 4 * KIB, GIB << 20,
           "Stop before the file grows past this"),

    {.option.help = "What to record"},
    OPTION('e', "events", "LIST", SETS(CUSTOM, classes, classes), 0, 0,
           "Of sched, irq, softirq, workqueue, lock, object, block and memory (default: all that "
           "the kernel has), and wakeup"),
    OPTION('C', "cpus", "LIST", SETS(CUSTOM, ids, cpus), 0, SR_MAX_CPUS - 1,
           "Only these CPUs; time elsewhere is unknown"),
    OPTION(0, "work", "NAME", SETS(TEXT, plain, work), 0, SR_MAX_WORK_NAME_BYTES,
           "Only this irq, softirq or work item"),
    OPTION(0, "request", "WHAT", SETS(TEXT, request, requests), 0, PATH_MAX + 1024,
           "Also a server's requests; may be repeated. One of\n"
           "postgres, redis, marks:BINARY (see schedrec.h),\n"
           "usdt:BINARY:PROVIDER:BEGIN,END and\n"
           "func:BINARY:FUNCTION. The last two take\n"
           ":id=argN and :name=NAME"),

    {.option.help = "Focus (stacks, locks and triggers only for these and their descendants)"},
    OPTION('p', "pid", "PIDS", SETS(CUSTOM, ids, tgids), 1, SR_MAX_TIDS - 1, "Processes"),
    OPTION('t', "tid", "TIDS", SETS(CUSTOM, ids, tids), 1, SR_MAX_TIDS - 1, "Threads"),
    OPTION(0, "name", "GLOB", SETS(TEXT, texts, names), 0, NAME_MAX,
           "Processes or threads of this name, now or later"),
    OPTION(0, "cgroup", "PATH", SETS(TEXT, plain, cgroup), 0, PATH_MAX - 1,
           "A cgroup, such as /system.slice/api.service"),

    {.option.help = "Stacks"},
    FLAG(0, "no-stacks", no_stacks, "Take none: the cheapest recording"),
    OPTION(0, "max-stack", "N", SETS(NUMBER, plain, max_stack), 1, SR_MAX_STACK_FRAMES,
           "Keep at most this many frames"),
    OPTION(
        0, "sample", "HZ", SETS(CUSTOM, rate, sample_hz), 0, 100000,
        "Sample what busy CPUs run this often, or off\n(default 49; off with -e or --no-stacks)"),
    FLAG(0, "verify-stacks", verify_stacks, "Unwind cached stacks again; count differences"),

    {.option.help = "Flight recorder (keeps history in memory; saves it on SIGUSR1 or a trigger)"},
    OPTION(0, "last", "TIME", SETS(TIME, plain, last_ns), SR_MS, MAX_TIME_NS,
           "History to keep (default 30s)"),
    OPTION(0, "memory", "SIZE", SETS(SIZE, plain, memory_bytes), 64 * KIB, GIB << 10,
           "Memory for it (default 64M)"),
    OPTION(0, "trigger", "EXPR", SETS(CUSTOM, trigger, trigger_ns), SR_US, MAX_TIME_NS,
           "Save when, for that long:" SR_TRIGGERS(TRIGGER_HELP)),
    OPTION(0, "after", "TIME", SETS(TIME, plain, after_ns), 0, MAX_TIME_NS,
           "What a save holds after its trigger (default 1s)"),
    OPTION(0, "cooldown", "TIME", SETS(TIME, plain, cooldown_ns), 0, MAX_TIME_NS,
           "After a save, only a much worse stall saves for this long (default 30s)"),
    OPTION(0, "max-saves", "N", SETS(NUMBER, plain, max_saves), 1, 100000,
           "Triggers save nothing while the folder has this many saved files (default 20)"),
    FLAG(0, "rotate", rotate, "Instead delete old saves; keep the newest and worst"),

    {.option.help = "Bounds"},
    OPTION(
        0, "budget", "PERCENT", SETS(CUSTOM, budget, budget_ppm), 100, 1000000,
        "The share of each CPU to stay within, or off. Detail gives way (default 2; for the flight "
        "recorder 1)"),
    OPTION(0, "ring-size", "SIZE", SETS(SIZE, plain, ring_bytes), 1, GIB,
           "Each CPU's ring; raise it if events are lost"),
    OPTION(0, "map-entries", "N", SETS(NUMBER, plain, map_entries), 1, SR_MAX_TIDS,
           "Threads that the kernel's tables have room for"),
    OPTION(0, "queue-size", "SIZE", SETS(SIZE, plain, queue_bytes), 4 * KIB, GIB << 10,
           "What may wait for a slow disk or pipe (default 32M)"),
    OPTION(0, "threads", "N", SETS(NUMBER, plain, threads), 1, 1024,
           "Threads that drain and compress"),

    {.option.help = "Other"},
    FLAG(0, "keep-root", keep_root, "Under sudo, leave the command and the file to root"),
    FLAG('q', "quiet", quiet, "Print only warnings, errors and saves"),
    FLAG('h', "help", help, "Print this"),
    FLAG('V', "version", version, "Print the version"),
};

static const char introduction[] =
    "Usage: " SR_REC_NAME " [OPTIONS] [-- COMMAND...]\n"
    "\n"
    "Records the scheduler of the whole machine until the command ends, the duration\n"
    "passes, or SIGINT or SIGTERM. Read the trace with " SR_REP_NAME ".\n"
    "\n"
    "  sudo " SR_REC_NAME " -d 10s\n"
    "  sudo " SR_REC_NAME " -- make -j8\n"
    "  sudo " SR_REC_NAME " --last 30s --trigger 'delay>20ms' -o stall.sched\n";

static const char conclusion[] =
    "\nTimes are like 250us, 1.5ms, 2s or 5m; sizes like 512k or 64M; lists like 0-3,8.\n"
    "Saves for -o a.sched are a.1.sched, a.2.sched and so on. Exits with the\n"
    "command's status, or 0; with 1 if recording failed, and 2 for a wrong call.\n";

void sr_options_print_help(FILE *stream)
{
    fputs(introduction, stream);
    for (const struct row *row = rows; row < rows + SR_COUNT(rows); row++) {
        if (row->option.name)
            sr_help_option(stream, &row->option, HELP_COLUMN, HELP_WIDTH);
        else
            fprintf(stream, "\n%s:\n", row->option.help);
    }
    fputs(conclusion, stream);
}

int64_t sr_options_longest_trigger_ns(const struct sr_options *options)
{
    int64_t longest_ns = 0;

    for (int kind = 0; kind < SR_TRIGGER_KINDS; kind++)
        longest_ns = SR_MAX(longest_ns, options->trigger_ns[kind]);
    return longest_ns;
}

static const char *find_conflict(const struct sr_options *options)
{
    bool triggers = sr_options_longest_trigger_ns(options);
    uint32_t classes = options->classes ? options->classes : SR_DEFAULT_CLASSES;
    bool samples = options->sample_hz && options->sample_hz != SR_SAMPLING_OFF;

    if (options->no_stacks && (options->verify_stacks || samples || options->max_stack))
        return "--no-stacks leaves nothing for --verify-stacks, --sample or --max-stack to do";
    if (options->no_stacks &&
        (options->trigger_ns[SR_TRIGGER_WAIT] || options->trigger_ns[SR_TRIGGER_LAG]))
        return "'wait>' and 'lag>' tell a stall from rest by its stacks, so leave out --no-stacks";
    if (options->names.count > SR_MAX_GLOBS)
        return "--name can be given 16 times at most; a pattern such as 'php*' covers many names";
    if (classes & SR_CLASS_OBJECT && !(classes & SR_CLASS_SCHED))
        return "the class object needs sched too: add that to -e";
    if (options->work && !(classes & (SR_CLASS_IRQ | SR_CLASS_SOFTIRQ | SR_CLASS_WORKQUEUE)))
        return "--work needs irq, softirq or workqueue among the classes of -e";
    if (options->trigger_ns[SR_TRIGGER_REQUEST] && !options->requests.count)
        return "--trigger 'request>TIME' needs --request, to say what a request is";
    if (triggers && !(classes & SR_CLASS_SCHED))
        return "--trigger needs sched among the classes of -e";
    if (!options->flight && (options->after_ns != NOT_GIVEN || options->cooldown_ns != NOT_GIVEN ||
                             options->max_saves || options->rotate))
        return "--after, --cooldown, --max-saves and --rotate are the flight recorder's; add "
               "--last TIME";
    if (options->flight && strcmp(options->output, "-") == 0)
        return "the flight recorder saves numbered files, so -o needs a name, not -";
    if (options->flight && (options->max_bytes || options->queue_bytes))
        return "--max-size and --queue-size are not for the flight recorder; "
               "--memory and --max-saves bound its files";
    return NULL;
}

#define DEFAULT(field, value) ((field) = (field) ? (field) : (value))

static bool complete(struct sr_options *options, struct sr_error *err)
{
    const char *conflict;

    options->flight =
        options->last_ns || options->memory_bytes || sr_options_longest_trigger_ns(options);
    conflict = find_conflict(options);
    if (conflict)
        return sr_fail(err, SR_USAGE, "%s", conflict);
    DEFAULT(options->queue_bytes, DEFAULT_QUEUE_BYTES);
    DEFAULT(options->last_ns, DEFAULT_LAST_NS);
    options->has_default_memory = !options->memory_bytes;
    DEFAULT(options->memory_bytes, DEFAULT_MEMORY_BYTES);
    DEFAULT(options->max_saves, DEFAULT_MAX_SAVES);
    if (options->after_ns == NOT_GIVEN)
        options->after_ns = DEFAULT_AFTER_NS;
    if (options->cooldown_ns == NOT_GIVEN)
        options->cooldown_ns = DEFAULT_COOLDOWN_NS;
    return true;
}

/* It stops at the command, whose options are its own. */
static bool parse(struct sr_option_parser *parser, struct sr_options *options, struct sr_error *err)
{
    struct sr_argument argument;

    while (sr_option_next(parser, &argument, err)) {
        const struct row *row = (const struct row *)argument.option;

        if (!row) {
            options->command = argument.text ? parser->next - 1 : NULL;
            return complete(options, err);
        }
        if (!sr_argument_read(&argument, err) ||
            !row->store(&argument, (char *)options + row->offset, err))
            return sr_fail_within(err, "%s", argument.spelling);
        if (options->help || options->version)
            return true;
    }
    return false;
}

bool sr_options_parse(int argc, char *const *argv, struct sr_options *options, struct sr_error *err)
{
    struct sr_option_parser parser = {.next = argv + 1, .end = argv + argc, .takes_prefixes = true};
    bool ok = true;

    *options = (struct sr_options){
        .output = SR_DEFAULT_OUTPUT, .after_ns = NOT_GIVEN, .cooldown_ns = NOT_GIVEN};
    for (const struct row *row = rows; ok && row < rows + SR_COUNT(rows); row++)
        ok = !row->option.name || sr_array_push(&parser.options, &row->option) ||
             sr_fail_memory(err);
    ok = ok && parse(&parser, options, err);
    sr_array_free(&parser.options);
    return ok;
}

void sr_options_free(struct sr_options *options)
{
    sr_array_free(&options->cpus);
    sr_array_free(&options->tgids);
    sr_array_free(&options->tids);
    sr_request_specs_free(&options->requests);
    sr_array_free(&options->names);
}
