/* rep export --format tables: the reports of many traces, for a database. Each trace is read by
 * itself, so memory does not grow with their number. */
#include "base/system.h"
#include "base/units.h"
#include "report/export/export.h"
#include "report/export/fleet_findings.h"
#include "report/export/fleet_table.h"
#include "report/files/output.h"
#include "report/requests/command.h"
#include "report/tables/commands.h"
#include "report/why/commands.h"

#include <string.h>

/* A table is any command that prints one, or else is made of the findings. */
static const struct source {
    const char *name;
    const struct sr_command *command;
    uint32_t needed_class; /* Without it the table has no rows, which is not worth a warning. */
    bool (*list)(const struct sr_input *, const struct sr_findings *, const struct sr_row_sink *,
                 struct sr_error *);
} sources[] = {
    {"traces", .list = sr_fleet_list_trace},
    {"findings", .list = sr_fleet_list_findings},
    {"waits", .command = &sr_waits_command},
    {"threads", .command = &sr_threads_command},
    {"io", .command = &sr_io_command, .needed_class = SR_CLASS_BLOCK},
    {"requests", .command = &sr_requests_command, .needed_class = SR_CLASS_REQUEST},
};

struct fleet {
    struct sr_call *call;
    struct sr_fleet_table *tables[SR_COUNT(sources)];
    char *schema_path;
    struct sr_output schema;
    size_t exported;
};

static bool open_fleet(struct fleet *fleet, struct sr_error *err)
{
    const struct sr_call *call = fleet->call;

    if (!call->output_path || strcmp(call->output_path, "-") == 0)
        return sr_fail(err, SR_USAGE, "--format tables writes several files, and needs -o FOLDER");
    if (!sr_make_folder(call->output_path))
        return sr_fail_errno(err, "cannot make the folder %s", call->output_path);
    for (size_t i = 0; i < SR_COUNT(sources); i++)
        if (!sr_fleet_table_open(call, sources[i].name, &fleet->tables[i], err))
            return false;
    fleet->schema_path = sr_fleet_path(call, "schema", ".sql");
    return (fleet->schema_path || sr_fail_memory(err)) &&
           sr_output_open(call, fleet->schema_path, SR_OUTPUT_TEXT, &fleet->schema, err);
}

static void close_fleet(struct fleet *fleet)
{
    for (size_t i = 0; i < SR_COUNT(sources); i++)
        sr_fleet_table_free(fleet->tables[i]);
    sr_output_close(&fleet->schema);
    free(fleet->schema_path);
}

/* Each report runs as if it had been called with this file alone, and the export's filters. */
static bool read_trace(struct fleet *fleet, size_t index, struct sr_error *err)
{
    struct sr_call call = *fleet->call;
    struct sr_findings findings = {0};
    struct sr_input *input = NULL;
    bool done;

    call.files.items += index;
    call.files.count = 1;
    call.arguments.count = 0;
    call.out.format = SR_FORMAT_CSV;
    done = sr_input_open(&call, 0, &input, err) && sr_find(input, false, &findings, err);
    call.lent_input = input;
    for (size_t i = 0; done && i < SR_COUNT(sources); i++) {
        call.out.sink = sr_fleet_table_start(fleet->tables[i], input);
        call.is_muted = findings.no_match || (sources[i].needed_class & ~input->header->classes);
        done = sources[i].command ? sources[i].command->run(&call, err)
                                  : sources[i].list(input, &findings, call.out.sink, err);
    }
    if (input && !done && !strstr(err->message, input->name))
        done = sr_fail_within(err, "%s", input->name);
    call.lent_input = NULL;
    call.is_muted = false;
    sr_findings_free(&findings);
    sr_input_close(input);
    return done;
}

static bool add_trace(struct fleet *fleet, size_t index, struct sr_error *err)
{
    struct sr_error fault = {0};
    bool is_read = read_trace(fleet, index, &fault);

    for (size_t i = 0; i < SR_COUNT(sources); i++)
        if (!sr_fleet_table_check(fleet->tables[i], err) ||
            (is_read && !sr_fleet_table_keep(fleet->tables[i], err)))
            return false;
    if (!is_read)
        sr_call_report_failure(fleet->call, &fault);
    fleet->exported += is_read;
    return true;
}

static bool commit(struct fleet *fleet, struct sr_error *err)
{
    bool done = true;

    fputs("-- The tables of `" SR_REP_NAME " export --format tables`. Each NAME.csv.zst has a "
          "heading.\n-- wall_time is in UTC, and an empty cell is null.\n",
          fleet->schema.file);
    for (size_t i = 0; done && i < SR_COUNT(sources); i++) {
        sr_fleet_table_put_schema(fleet->tables[i], fleet->schema.file);
        done = sr_fleet_table_finish(fleet->tables[i], err);
    }
    done = done && sr_output_commit(&fleet->schema, err);
    for (size_t i = 0; done && i < SR_COUNT(sources); i++)
        done = sr_fleet_table_commit(fleet->tables[i], err);
    return done;
}

static void say_what_was_written(const struct fleet *fleet)
{
    size_t skipped = fleet->call->files.count - fleet->exported;
    char left_out[64] = "";

    if (skipped)
        snprintf(left_out, sizeof(left_out), "; %s left out", sr_show_count(skipped).text);
    sr_call_note(fleet->call, "%s: tables of %s trace%s%s", fleet->call->output_path,
                 sr_show_count(fleet->exported).text, fleet->exported == 1 ? "" : "s", left_out);
}

bool sr_export_fleet(struct sr_call *call, struct sr_error *err)
{
    struct fleet fleet = {.call = call};
    bool done = open_fleet(&fleet, err);

    for (size_t i = 0; done && i < call->files.count; i++)
        done = add_trace(&fleet, i, err);
    if (done && !fleet.exported)
        done = sr_fail(err, SR_BAD_INPUT, "no file could be read, so %s is unchanged",
                       call->output_path);
    done = done && commit(&fleet, err);
    if (done) {
        say_what_was_written(&fleet);
        call->exit_status = call->exit_status != 0;
    }
    close_fleet(&fleet);
    return done;
}
