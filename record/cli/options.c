#include "record/cli/options.h"

#include "base/units.h"
#include "bpf/globs.h"
#include "record/capture/capture.h"
#include "record/cli/values.h"

#include <getopt.h>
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
#define FIRST_LONG_CODE 256 /* What getopt returns for row 0, clear of every letter. */

/* A row with only a `help` is a heading. */
struct row {
    char letter;
    const char *name, *value_name;
    sr_value_parser *parse;
    size_t offset;
    uint64_t min, max;
    const char *help;
};

#define SETS(kind, field) sr_value_##kind, offsetof(struct sr_options, field)
#define FLAG(field) NULL, SETS(flag, field), 0, 0
#define TRIGGER_HELP(constant, name, noun, deed, help) "\n'" name ">TIME': " help

static const struct row rows[] = {
    {.help = "Where, and for how long"},
    {'o', "output", "FILE", SETS(text, output), 0, PATH_MAX - 1,
     "Default " SR_DEFAULT_OUTPUT "; - is standard output.\nAn existing file becomes FILE.old"},
    {'d', "duration", "TIME", SETS(time, duration_ns), SR_MS, MAX_TIME_NS, "Stop after this long"},
    {0, "max-size", "SIZE", SETS(size, max_bytes), 4 * KIB, GIB << 20,
     "Stop before the file grows past this"},

    {.help = "What to record"},
    {'e', "events", "LIST", SETS(classes, classes), 0, 0,
     "Of sched, irq, softirq, workqueue, lock, object, block\nand memory (default: all that the "
     "kernel "
     "has), and\nwakeup"},
    {'C', "cpus", "LIST", SETS(ids, cpus), 0, SR_MAX_CPUS - 1,
     "Only these CPUs; time elsewhere is unknown"},
    {0, "work", "NAME", SETS(text, work), 0, SR_MAX_WORK_NAME_BYTES,
     "Only this irq, softirq or work item"},
    {0, "request", "WHAT", SETS(request, requests), 0, PATH_MAX + 1024,
     "Also a server's requests; may be repeated. One of\n"
     "postgres, redis, marks:BINARY (see schedrec.h),\n"
     "usdt:BINARY:PROVIDER:BEGIN,END and\n"
     "func:BINARY:FUNCTION. The last two take\n"
     ":id=argN and :name=NAME"},

    {.help = "Focus (stacks, locks and triggers only for these and their descendants)"},
    {'p', "pid", "PIDS", SETS(ids, tgids), 1, SR_MAX_TIDS - 1, "Processes"},
    {'t', "tid", "TIDS", SETS(ids, tids), 1, SR_MAX_TIDS - 1, "Threads"},
    {0, "name", "GLOB", SETS(texts, names), 0, NAME_MAX,
     "Processes or threads of this name, now or later"},
    {0, "cgroup", "PATH", SETS(text, cgroup), 0, PATH_MAX - 1,
     "A cgroup, such as /system.slice/api.service"},

    {.help = "Stacks"},
    {0, "no-stacks", FLAG(no_stacks), "Take none: the cheapest recording"},
    {0, "max-stack", "N", SETS(number, max_stack), 1, SR_MAX_STACK_FRAMES,
     "Keep at most this many frames"},
    {0, "sample", "HZ", SETS(rate, sample_hz), 0, 100000,
     "Sample what busy CPUs run this often, or off\n(default 49; off with -e or --no-stacks)"},
    {0, "verify-stacks", FLAG(verify_stacks), "Unwind cached stacks again; count differences"},

    {.help = "Flight recorder (keeps history in memory; saves it on SIGUSR1 or a trigger)"},
    {0, "last", "TIME", SETS(time, last_ns), SR_MS, MAX_TIME_NS, "History to keep (default 30s)"},
    {0, "memory", "SIZE", SETS(size, memory_bytes), 64 * KIB, GIB << 10,
     "Memory for it (default 64M)"},
    {0, "trigger", "EXPR", SETS(trigger, trigger_ns), SR_US, MAX_TIME_NS,
     "Save when, for that long:" SR_TRIGGERS(TRIGGER_HELP)},
    {0, "after", "TIME", SETS(time, after_ns), 0, MAX_TIME_NS,
     "What a save holds after its trigger (default 1s)"},
    {0, "cooldown", "TIME", SETS(time, cooldown_ns), 0, MAX_TIME_NS,
     "After a save, only a much worse stall saves for this\nlong (default 30s)"},
    {0, "max-saves", "N", SETS(number, max_saves), 1, 100000,
     "Triggers save nothing while the folder has this many\nsaved files (default 20)"},
    {0, "rotate", FLAG(rotate), "Instead delete old saves; keep the newest and worst"},

    {.help = "Bounds"},
    {0, "budget", "PERCENT", SETS(budget, budget_ppm), 100, 1000000,
     "The share of each CPU to stay within, or off. Detail\ngives way (default 2; for the flight "
     "recorder 1)"},
    {0, "ring-size", "SIZE", SETS(size, ring_bytes), 1, GIB,
     "Each CPU's ring; raise it if events are lost"},
    {0, "map-entries", "N", SETS(number, map_entries), 1, SR_MAX_TIDS,
     "Threads that the kernel's tables have room for"},
    {0, "queue-size", "SIZE", SETS(size, queue_bytes), 4 * KIB, GIB << 10,
     "What may wait for a slow disk or pipe (default 32M)"},
    {0, "threads", "N", SETS(number, threads), 1, 1024, "Threads that drain and compress"},

    {.help = "Other"},
    {0, "keep-root", FLAG(keep_root), "Under sudo, leave the command and the file to root"},
    {'q', "quiet", FLAG(quiet), "Print only warnings, errors and saves"},
    {'h', "help", FLAG(help), "Print this"},
    {'V', "version", FLAG(version), "Print the version"},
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

static void print_row(FILE *stream, const struct row *row)
{
    int column = row->letter ? fprintf(stream, "  -%c, ", row->letter) : fprintf(stream, "      ");

    column += fprintf(stream, "--%s %s", row->name, row->value_name ? row->value_name : "");
    for (const char *line = row->help, *end; *line; line = end + (*end != '\0')) {
        end = strchrnul(line, '\n');
        fprintf(stream, "%*s%.*s\n", SR_MAX(2, HELP_COLUMN - column), "", (int)(end - line), line);
        column = 0;
    }
}

void sr_options_print_help(FILE *stream)
{
    fputs(introduction, stream);
    for (const struct row *row = rows; row < rows + SR_COUNT(rows); row++) {
        if (row->name)
            print_row(stream, row);
        else
            fprintf(stream, "\n%s:\n", row->help);
    }
    fputs(conclusion, stream);
}

struct getopt_tables {
    char letters[2 * SR_COUNT(rows) + 3];
    struct option names[SR_COUNT(rows) + 1];
};

static void fill_tables(struct getopt_tables *tables)
{
    /* Stop at the command, whose options are its own, and report a missing value apart. */
    char *letter = stpcpy(tables->letters, "+:");
    struct option *name = tables->names;

    for (size_t i = 0; i < SR_COUNT(rows); i++) {
        int takes = rows[i].value_name ? required_argument : no_argument;

        if (rows[i].name)
            *name++ = (struct option){rows[i].name, takes, NULL, FIRST_LONG_CODE + (int)i};
        if (rows[i].letter)
            letter += sprintf(letter, "%c%s", rows[i].letter, rows[i].value_name ? ":" : "");
    }
}

static const struct row *row_for(int code)
{
    for (size_t i = 0; code && i < SR_COUNT(rows); i++) {
        if (code == rows[i].letter || code == FIRST_LONG_CODE + (int)i)
            return &rows[i];
    }
    return NULL;
}

/* Names the option in the form that was typed. */
static bool fail_within_option(int code, struct sr_error *err)
{
    if (code < FIRST_LONG_CODE)
        return sr_fail_within(err, "-%c", code);
    return sr_fail_within(err, "--%s", row_for(code)->name);
}

/* `code` is the option that getopt refused, or 0 if it is a long one that it does not know. */
static bool fail_option(int code, const char *word, struct sr_error *err)
{
    const struct row *row = row_for(code);

    if (!code)
        return sr_fail(err, SR_USAGE, "%.100s: unknown or ambiguous option", word);
    if (!row)
        sr_error_set(err, SR_USAGE, "unknown option");
    else if (row->value_name)
        sr_error_set(err, SR_USAGE, "needs a value (%s)", row->value_name);
    else
        sr_error_set(err, SR_USAGE, "takes no value");
    return fail_within_option(code, err);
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

bool sr_options_parse(int argc, char *const *argv, struct sr_options *options, struct sr_error *err)
{
    struct getopt_tables tables = {0};

    *options = (struct sr_options){
        .output = SR_DEFAULT_OUTPUT, .after_ns = NOT_GIVEN, .cooldown_ns = NOT_GIVEN};
    fill_tables(&tables);
    for (int code; (code = getopt_long(argc, argv, tables.letters, tables.names, NULL)) != -1;) {
        const struct row *row = row_for(code);

        if (!row)
            return fail_option(optopt, argv[optind - 1], err);
        if (!row->parse(
                &(struct sr_value){optarg, row->min, row->max, (char *)options + row->offset}, err))
            return fail_within_option(code, err);
        if (options->help || options->version)
            return true;
    }
    if (optind < argc)
        options->command = argv + optind;
    return complete(options, err);
}

void sr_options_free(struct sr_options *options)
{
    sr_array_free(&options->cpus);
    sr_array_free(&options->tgids);
    sr_array_free(&options->tids);
    sr_request_specs_free(&options->requests);
    sr_array_free(&options->names);
}
