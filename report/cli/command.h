/* What a command of rep is, and what it is given. One row drives dispatch, option parsing and
 * --help. Commands write to call->out and call->log only, keep no state between calls and never
 * exit, so that a fuzzer can run them in its own process. */
#ifndef SR_REPORT_CLI_COMMAND_H
#define SR_REPORT_CLI_COMMAND_H

#include "base/option.h"
#include "report/print/console.h"
#include "report/replay/filter.h"

#include <stddef.h>
#include <stdint.h>

/* The shared options and operands that a command accepts. */
enum sr_takes {
    SR_TAKES_JSON = 1 << 0,
    SR_TAKES_CSV = 1 << 1,
    SR_TAKES_WINDOW = 1 << 2,  /* --from, --to */
    SR_TAKES_CPUS = 1 << 3,    /* -C */
    SR_TAKES_THREADS = 1 << 4, /* -p, -t, --name, --exclude, --cgroup */
    SR_TAKES_SORT = 1 << 5,
    SR_TAKES_TOP = 1 << 6,
    SR_TAKES_REPORT = (1 << 7) - 1, /* All of the above. */
    SR_TAKES_OUTPUT = 1 << 7,       /* -o */
    SR_TAKES_FINDING = 1 << 8,      /* An operand that is all digits. */
    SR_TAKES_FILES = 1 << 9,        /* Any number of files. */
    SR_TAKES_TWO_FILES = 1 << 10,   /* Exactly two. */
};

struct sr_call;
struct sr_input;
struct sr_shared_pass;

struct sr_command {
    const char *name;
    const char *summary; /* One line, of at most 64 characters. */
    const char *details; /* For --help, which wraps it. May be NULL. */
    const char *example; /* What follows the program's name; several, on a line each. */
    unsigned takes;
    uint32_t estimates; /* The sr_sampled_flags that make some of its figures estimates. */
    const struct sr_option *options; /* Its own; ends with a NULL name. May be NULL. */
    /* A failure of kind SR_USAGE exits 2, and any other 1. */
    bool (*run)(struct sr_call *call, struct sr_error *err);
};

/* Each area's commands, in the order of --help. Each list ends with NULL. */
extern const struct sr_command *const sr_why_commands[];
extern const struct sr_command *const sr_table_commands[];
extern const struct sr_command *const sr_inspect_commands[];
extern const struct sr_command *const sr_page_commands[];
extern const struct sr_command *const sr_share_commands[];
extern const struct sr_command *const sr_export_commands[];
extern const struct sr_command *const sr_import_commands[];
extern const struct sr_command *const sr_symbolize_commands[];

struct sr_call {
    const struct sr_command *command;
    FILE *in;
    struct sr_console out;        /* Results. It holds the format, --sort and --top. */
    struct sr_console log;        /* Everything else. */
    SR_ARRAY(const char *) files; /* At least one: the default is trace.sched. */
    bool default_file;            /* No file was named. */
    const char *output_path;      /* -o, or NULL. */
    uint32_t finding;             /* From 1; 0 if none was given. */
    struct sr_filter filter;
    SR_ARRAY(struct sr_argument) arguments; /* The command's own options, as given. */
    int exit_status;                        /* For a command that succeeds. */
    SR_ARRAY(char *) owned;                 /* Words that parsing made. */
    /* For a command that runs others on a file that it has open. They get this from sr_input_open.
     */
    struct sr_input *lent_input;
    struct sr_shared_pass *shared_pass; /* If they are to share one replay of it. */
    bool is_muted;                      /* Warnings are dropped. */
};

/* The command's own options, by name. The last use of an option counts. */
bool sr_call_has(const struct sr_call *call, const char *name);
const char *sr_call_text(const struct sr_call *call, const char *name, const char *otherwise);
/* A number, nanoseconds, bytes or the index of a choice. */
uint64_t sr_call_number(const struct sr_call *call, const char *name, uint64_t otherwise);
/* Each use of a repeated option, from 0; NULL after the last. */
const char *sr_call_text_at(const struct sr_call *call, const char *name, size_t index);

/* One escaped line on the log: "rep: warning: ...", or the bare text. */
SR_PRINTF(2, 3) void sr_call_warn(const struct sr_call *call, const char *format, ...);
SR_PRINTF(2, 3) void sr_call_note(const struct sr_call *call, const char *format, ...);

/* The whole of rep. Returns the exit status. */
int sr_rep_run(int argc, char *const argv[], FILE *in, FILE *out, FILE *log);
/* For a command that goes on to its other files after one has failed. */
void sr_call_report_failure(struct sr_call *call, const struct sr_error *err);

#endif
