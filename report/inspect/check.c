/* rep check: reads every byte, and says whether the file can be trusted. */
#include "base/units.h"
#include "report/inspect/census.h"
#include "report/inspect/faults.h"
#include "report/inspect/inspect.h"
#include "report/inspect/labelled.h"
#include "report/print/text.h"

#define EXIT_UNSOUND 3
#define DEFAULT_LISTED 10

static void put_json(const struct sr_census *census)
{
    struct sr_json json = {.file = census->input->call->out.file};

    sr_json_object(&json, NULL);
    sr_json_text(&json, "file", census->input->path);
    sr_json_bool(&json, "ok", sr_census_is_sound(census));
    sr_json_uint(&json, "events", census->totals->events);
    sr_faults_put_json(census, &json);
    sr_json_end(&json);
}

static void put_text(const struct sr_census *census)
{
    const struct sr_input *input = census->input;
    const struct sr_console *out = &input->call->out;
    struct sr_phrases faults = {""};
    char word[512];

    if (census->status->recording_count > 1)
        sr_phrases_add(&faults, "%s recordings",
                       sr_show_count(census->status->recording_count).text);
    if (!census->status->finished)
        sr_phrases_add(&faults, "unfinished");
    if (census->status->damage_count || input->was_damaged)
        sr_phrases_add(&faults, "damaged");
    if (sr_census_ownership_violations(census))
        sr_phrases_add(&faults, "ownership violated");
    sr_print(out->file, "%s: ", input->name);
    sr_console_style(out, *faults.text ? SR_STYLE_RED : SR_STYLE_GREEN);
    fputs(*faults.text ? faults.text : "ok", out->file);
    sr_console_style(out, SR_STYLE_PLAIN);
    fprintf(out->file, ". Read %s events over %s.\n", sr_show_count(census->totals->events).text,
            sr_show_time(input->end_ns - input->start_ns).text);
    sr_faults_put_text(census, out->top ? out->top : DEFAULT_LISTED);
    if (census->status->recording_count > 1)
        sr_census_put_row(census, "Split", SR_REP_NAME " cut %s --recording N -o N.sched",
                          sr_shell_word(input->path, word, sizeof(word)));
    else if (!census->status->finished || census->status->damage_count)
        sr_census_put_row(census, "Repair", SR_REP_NAME " cut %s -o repaired.sched",
                          sr_shell_word(input->path, word, sizeof(word)));
}

static bool run_check(struct sr_call *call, struct sr_error *err)
{
    for (size_t i = 0; i < call->files.count; i++) {
        struct sr_census census = {0};

        if (sr_census_take(call, i, &census, err)) {
            census.input->quiet = true;
            if (!sr_census_is_sound(&census) && !call->exit_status)
                call->exit_status = EXIT_UNSOUND;
            (call->out.format == SR_FORMAT_JSON ? put_json : put_text)(&census);
        } else {
            sr_call_report_failure(call, err);
        }
        sr_census_free(&census);
    }
    return true;
}

const struct sr_command sr_check_command = {
    .name = "check",
    .summary = "Verify a file, and list its damage, loss and anomalies",
    .details = "Exits 0 for a sound file; 3 for one that reads but is unfinished, is damaged, "
               "holds several recordings or has a record stored under the wrong CPU; and 1 for one "
               "that cannot be read. Lost "
               "events and anomalies are listed, but do not fail the check.",
    .example = "check incident.sched",
    .takes = SR_TAKES_JSON | SR_TAKES_TOP | SR_TAKES_FILES,
    .run = run_check,
};
