/* rep export: a trace in another tool's format. */
#include "report/export/export.h"

#include "base/units.h"
#include "report/files/output.h"

enum format {
    PERFETTO,
    PPROF,
    FTRACE,
    TABLES,
    NO_FORMAT,
};

static bool check_options(const struct sr_call *call, enum format format, struct sr_error *err)
{
    if (format == NO_FORMAT)
        return sr_fail(err, SR_USAGE, "export needs --format perfetto, pprof, ftrace or tables");
    if (format == PPROF)
        return true;
    if (sr_call_has(call, "profile"))
        return sr_fail(err, SR_USAGE, "--profile applies to --format pprof only");
    if (format == TABLES)
        return true;
    if (sr_filter_picks_threads(&call->filter) || call->filter.cpus.count || call->files.count > 1)
        return sr_fail(
            err, SR_USAGE,
            "a timeline needs every thread and CPU of one file, so only --format pprof "
            "and tables take such filters or several files; --from and --to apply to all");
    return true;
}

static bool export_timeline(struct sr_call *call, enum format format, FILE *file,
                            struct sr_error *err)
{
    struct sr_input *input;

    if (!sr_input_open(call, 0, &input, err))
        return false;
    if (file == call->out.file && !call->out.to_file)
        sr_input_hide_progress(input);

    bool exported = (format == PERFETTO ? sr_export_perfetto : sr_export_ftrace)(input, file, err);

    sr_input_close(input);
    return exported;
}

static bool export_file(struct sr_call *call, enum format format, struct sr_error *err)
{
    enum sr_pprof_kind profile =
        (enum sr_pprof_kind)sr_call_number(call, "profile", SR_PROFILE_OFF_CPU);
    struct sr_output output = {0};
    bool exported =
        sr_output_open(call, call->output_path,
                       format == FTRACE ? SR_OUTPUT_TEXT : SR_OUTPUT_BINARY, &output, err) &&
        (format == PPROF ? sr_export_pprof(call, profile, output.file, err)
                         : export_timeline(call, format, output.file, err)) &&
        sr_output_commit(&output, err);

    if (exported && output.size)
        sr_call_note(call, "%s: %s", output.path, sr_show_size(output.size).text);
    sr_output_close(&output);
    return exported;
}

static bool run_export(struct sr_call *call, struct sr_error *err)
{
    enum format format = (enum format)sr_call_number(call, "format", NO_FORMAT);

    return check_options(call, format, err) &&
           (format == TABLES ? sr_export_fleet(call, err) : export_file(call, format, err));
}

static const struct sr_command export_command = {
    .name = "export",
    .summary = "Write for Perfetto, pprof, readers of ftrace text, or SQL",
    .details = "perfetto is a timeline with thread states, wakeups, interrupts, locks and stacks. "
               "pprof is a profile of time by stack, with the totals of '" SR_REP_NAME
               " stacks'; it also takes thread and CPU filters, and several files. ftrace is the "
               "kernel's text, without stacks. tables is for a fleet: -o names a folder, which "
               "gets the findings and reports of every file as compressed CSV, with a schema.sql. "
               "A file that cannot be read is left out, and the status is then 1.",
    .example = "export --format perfetto --from 2s --to 3s -o slow.pftrace\n"
               "export --format pprof --profile delay -o delay.pb.gz\n"
               "export --format tables -o fleet hosts/*.sched",
    .takes = SR_TAKES_OUTPUT | SR_TAKES_WINDOW | SR_TAKES_CPUS | SR_TAKES_THREADS | SR_TAKES_FILES,
    .estimates = SR_SAMPLED_ALL,
    .options =
        (const struct sr_option[]){
            {.name = "format",
             .kind = SR_OPTION_CHOICE,
             .choices = (const char *const[]){"perfetto", "pprof", "ftrace", "tables", NULL},
             .help = "The format to write"},
            {.name = "profile",
             .kind = SR_OPTION_CHOICE,
             .choices = (const char *const[]){"off-cpu", "delay", "on-cpu", NULL},
             .help =
                 "For pprof: all time off CPU (the default), time waiting for a CPU, or samples"},
            {0},
        },
    .run = run_export,
};

const struct sr_command *const sr_export_commands[] = {&export_command, NULL};
