/* rep import: converts another tracer's file once, where every other command does so each time. */
#include "base/units.h"
#include "report/files/output.h"
#include "report/import/convert.h"
#include "report/print/text.h"

#include <inttypes.h>

struct import {
    const struct sr_call *call;
    struct sr_input_file input;
    struct sr_output output;
    struct sr_conversion conversion;
};

static void report(const struct import *import)
{
    const struct sr_call *call = import->call;
    const struct sr_origin *origin = sr_builder_origin(import->conversion.builder);
    const struct sr_import_totals *outcome = sr_builder_outcome(import->conversion.builder);
    char word[512], skipped[96] = "", others[96] = "";

    if (origin->skipped_lines)
        snprintf(skipped, sizeof(skipped), " Skipped %s line%s (first: line %" PRIu64 ").",
                 sr_show_count(origin->skipped_lines).text, origin->skipped_lines == 1 ? "" : "s",
                 origin->first_skipped_line);
    if (outcome->other_events)
        snprintf(others, sizeof(others), " Events of other types, left out: %s.",
                 sr_show_count(outcome->other_events).text);
    sr_conversion_warn(&import->conversion, call, import->input.name);
    if (outcome->is_cut)
        sr_call_warn(call, "%s is cut short; what it lacks counts as unknown", import->input.name);
    if (outcome->gaps)
        sr_call_warn(call, "the tracer lost events; what they hid counts as unknown");
    sr_call_note(call, "%s: %s events over %s, from %s.%s%s", import->output.path,
                 sr_show_count(outcome->events).text,
                 sr_show_time(outcome->last_ns - outcome->first_ns).text,
                 sr_source_in_words(origin->source), skipped, others);
    if (import->output.size)
        sr_call_note(call, "Next: " SR_REP_NAME " %s",
                     sr_shell_word(call->output_path, word, sizeof(word)));
}

static bool convert(struct import *import, struct sr_error *err)
{
    const struct sr_call *call = import->call;
    const struct sr_input_file *input = &import->input;

    if (call->default_file)
        return sr_fail(err, SR_USAGE, "name the file to import, or - for standard input");
    if (!sr_output_open(call, call->output_path, SR_OUTPUT_TRACE, &import->output, err) ||
        !sr_input_file_open(call, call->files.items[0], SR_FILE_EVENT_TEXT, &import->input, err))
        return false;
    if (!sr_file_is_foreign(input->kind))
        return sr_fail(err, SR_BAD_INPUT, "%s %s", input->name,
                       input->kind == SR_FILE_UNKNOWN
                           ? "is not text, nor a tracer's file that " SR_REP_NAME " reads"
                           : sr_file_kind_advice(input->kind));
    if (!sr_conversion_read(&import->conversion, call, input, err))
        return false;
    if (!sr_builder_write(
            import->conversion.builder,
            &(struct sr_writer_options){.sink = sr_sink_of_file(import->output.file)}))
        return sr_fail_within(err, "%s", import->output.path);
    return sr_output_commit(&import->output, err);
}

static bool run_import(struct sr_call *call, struct sr_error *err)
{
    struct import import = {.call = call};
    bool imported = convert(&import, err);

    sr_progress_erase(&import.conversion.progress);
    if (imported)
        report(&import);
    sr_conversion_free(&import.conversion);
    sr_input_file_close(&import.input);
    sr_output_close(&import.output);
    return imported;
}

static const struct sr_command import_command = {
    .name = "import",
    .summary = "Convert perf.data, trace.dat, Perfetto or a tracer's text",
    .details = "Every command opens these files directly, and converts them each time. This "
               "converts one once, into a smaller file that has the names of its functions.\n"
               "It reads perf.data, trace.dat, Perfetto traces, Android's atrace and systrace, and "
               "the text of ftrace, 'trace-cmd report' and 'perf script', and tells them apart by "
               "content. Any of them may be in a .gz or .zip. The trace starts at its first event.",
    .example = "import perf.data -o trace.sched",
    .takes = SR_TAKES_OUTPUT,
    .run = run_import,
};

const struct sr_command *const sr_import_commands[] = {&import_command, NULL};
