/* rep import: a trace from the text of ftrace, trace-cmd report or perf script. */
#include "base/units.h"
#include "report/cli/output.h"
#include "report/import/pass.h"
#include "report/input/file.h"
#include "report/print/text.h"

#include <inttypes.h>
#include <string.h>

struct import {
    const struct sr_call *call;
    struct sr_input_file input;
    struct sr_output output;
    struct sr_progress progress;
    struct sr_dict *dict;
    struct sr_import_pass *first, *second;
};

static struct sr_import_pass *new_pass(struct sr_dict *dict, struct sr_error *err)
{
    struct sr_import_pass *pass = calloc(1, sizeof(*pass));

    if (pass) {
        pass->dict = dict;
        pass->err = err;
        pass->objects = SR_MAP(uint64_t, uint32_t);
        pass->found.threads = SR_MAP(uint32_t, struct sr_text_thread);
        pass->found.source = "ftrace";
    }
    return pass;
}

static void free_pass(struct sr_import_pass *pass)
{
    if (!pass)
        return;
    sr_writer_free(pass->writer);
    sr_map_free(&pass->objects);
    sr_map_free(&pass->found.threads);
    sr_array_free(&pass->found.gaps);
    free(pass);
}

static int compare_gaps(const void *left, const void *right)
{
    const struct sr_text_gap *a = left, *b = right;

    if (a->start_ns != b->start_ns)
        return a->start_ns < b->start_ns ? -1 : 1;
    return (a->order > b->order) - (a->order < b->order);
}

static void settle_header(struct sr_text_survey *survey)
{
    struct sr_header *header = &survey->header;

    sr_header_set(header, "source", survey->source);
    sr_header_set(header, "writer", "schedrec " SR_VERSION);
    sr_header_set_made_by(header, "import",
                          survey->has_notes ? header->start_ns : survey->first_ns);
    if (survey->has_notes) {
        survey->first_ns = header->start_ns;
        survey->last_ns = SR_MAX(survey->first_ns, SR_MAX(survey->last_ns, survey->noted_end_ns));
        return;
    }
    header->start_ns = survey->first_ns;
    survey->wakeups_stand_in =
        survey->events_by_type[SR_EVENT_WAKEUP] && !survey->events_by_type[SR_EVENT_WAKING];
    if (survey->wakeups_stand_in) {
        header->classes = (header->classes & ~(uint32_t)SR_CLASS_WAKEUP) | SR_CLASS_SCHED;
        header->facts |= SR_FACT_WAKINGS | (survey->has_flags ? SR_FACT_CONTEXT : 0);
    }
}

static bool take_survey(struct import *import, struct sr_error *err)
{
    const struct sr_input_file *input = &import->input;
    struct sr_text_survey *survey = &import->first->found;

    if (input->kind != SR_FILE_EVENT_TEXT && input->kind != SR_FILE_TEXT &&
        input->kind != SR_FILE_WIDE_TEXT && input->kind != SR_FILE_PAGE)
        return sr_fail(err, SR_BAD_INPUT, "%s %s", input->name,
                       input->kind == SR_FILE_UNKNOWN ? "is not text"
                                                      : sr_file_kind_advice(input->kind));
    if (!sr_import_scan(import->first, input->file, &import->progress))
        return sr_fail_within(err, "%s", input->name);
    if (survey->events > survey->broken_lines || survey->has_notes) {
        sr_array_sort(&survey->gaps, compare_gaps);
        settle_header(survey);
        return true;
    }
    if (survey->advice)
        return sr_fail(err, SR_BAD_INPUT, "%s cannot be imported: %s", input->name, survey->advice);
    if (survey->broken_lines)
        return sr_fail(err, SR_BAD_INPUT,
                       "%s: every event is cut short or in an unknown form, from line %" PRIu64,
                       input->name, survey->first_skipped_line);
    return sr_fail(err, SR_BAD_INPUT,
                   "%s has no scheduler events. It should be the text of ftrace, 'trace-cmd "
                   "report' or 'perf script', with sched_switch and sched_waking events",
                   input->name);
}

/* These go into the checkpoint, unless the trace starts at 0 and leaves no time before it. */
static bool write_opening(const struct sr_text_survey *survey, struct sr_writer *writer,
                          struct sr_error *err)
{
    struct sr_event event = {.time_ns = SR_MAX(survey->first_ns - 1, 0), .cpu = SR_NO_CPU};

    for (size_t i = 0; i < survey->threads.count; i++) {
        const struct sr_text_thread *thread = sr_map_value_at(&survey->threads, i);

        event.type = SR_EVENT_THREAD;
        event.thread = (struct sr_thread_facts){
            .tid = *(const uint32_t *)sr_map_key_at(&survey->threads, i),
            .tgid = thread->first_tgid,
            .parent_tid = SR_NO_TID,
            .name = thread->first_name ? thread->first_name : thread->column_name,
            .flags = thread->is_kernel ? SR_THREAD_KERNEL : 0,
        };
        if ((event.thread.name || event.thread.tgid != SR_NO_TID) &&
            !sr_writer_add(writer, &event, 1, err))
            return false;
    }
    event.type = SR_EVENT_COUNTER;
    event.counter = (struct sr_counter){survey->skipped_lines, SR_COUNTER_SKIPPED_LINES, SR_NO_CPU};
    return sr_writer_add(writer, &event, 1, err);
}

/* As with perf record -C. Unless the replay knows, time on such a CPU looks like a delay. */
static bool is_left_out(const struct sr_import_pass *first, uint32_t cpu)
{
    return first->cpus[cpu].ran_unseen && !first->cpus[cpu].has_switched &&
           first->found.events_by_type[SR_EVENT_SWITCH];
}

static bool write_cpus_left_out(const struct import *import, struct sr_error *err)
{
    struct sr_event event = {.time_ns = SR_MAX(import->first->found.first_ns - 1, 0),
                             .cpu = SR_NO_CPU,
                             .type = SR_EVENT_CPU};
    bool warned = false;

    for (uint32_t cpu = 0; cpu < SR_MAX_CPUS; cpu++) {
        if (!is_left_out(import->first, cpu))
            continue;
        if (!warned)
            sr_call_warn(import->call,
                         "the text leaves out some CPUs, such as %" PRIu32
                         "; time that a thread may have spent there counts as unknown",
                         cpu);
        warned = true;
        event.processor = (struct sr_processor){
            .id = cpu, .state = SR_CPU_UNRECORDED, .core = -1, .package = -1, .node = -1};
        if (!sr_writer_add(import->second->writer, &event, 1, err))
            return false;
    }
    return true;
}

static bool write_trace(struct import *import, struct sr_error *err)
{
    const struct sr_text_survey *survey = &import->first->found;
    const struct sr_writer_options options = {.sink = sr_sink_of_file(import->output.file)};
    struct sr_import_pass *pass = import->second;

    pass->survey = survey;
    if (!sr_writer_open(&survey->header, import->dict, &options, &pass->writer, err) ||
        !write_opening(survey, pass->writer, err) || !write_cpus_left_out(import, err) ||
        !sr_import_scan(pass, import->input.file, &import->progress) ||
        !sr_writer_finish(pass->writer, survey->last_ns, err))
        return sr_fail_within(err, "%s", import->output.path);
    return sr_output_commit(&import->output, err);
}

static void warn_of_flaws(const struct sr_call *call, const struct sr_text_survey *found)
{
    uint64_t switches = found->events_by_type[SR_EVENT_SWITCH];

    if (found->broken_lines)
        sr_call_warn(call, "events that are cut short or garbled count as lost: %s",
                     sr_show_count(found->broken_lines).text);
    if (found->gaps.count)
        sr_call_warn(call, "the tracer lost events; what they hid counts as unknown");
    if (found->first_backward_line)
        sr_call_warn(call, "time goes back at line %" PRIu64 ": are these two traces, joined?",
                     found->first_backward_line);
    /* A few are usual, since tracing starts on one CPU after another. */
    if (found->unchained_switches > switches / 50 && !found->has_notes)
        sr_call_warn(call,
                     "%s of %s switches do not follow from the one before, so some time is "
                     "unknown. Was the text filtered, or recorded for one task only%s?",
                     sr_show_count(found->unchained_switches).text, sr_show_count(switches).text,
                     strcmp(found->source, "perf") == 0 ? ", or printed without --show-lost-events"
                                                        : "");
    if (switches == 0)
        sr_call_warn(call, "the text has no sched_switch events, so no thread's state is known");
    else if (!(found->header.facts & SR_FACT_WAKINGS))
        sr_call_warn(call,
                     "the text has no sched_waking events, so waits after a sleep are unseen");
}

static void report(const struct import *import)
{
    const struct sr_text_survey *found = &import->first->found;
    const char *path = import->call->output_path;
    char word[512], skipped[96] = "", others[96] = "";

    if (found->skipped_lines)
        snprintf(skipped, sizeof(skipped), " Skipped %s line%s (first: line %" PRIu64 ").",
                 sr_show_count(found->skipped_lines).text, found->skipped_lines == 1 ? "" : "s",
                 found->first_skipped_line);
    if (found->other_events)
        snprintf(others, sizeof(others), " Events of other types, left out: %s.",
                 sr_show_count(found->other_events).text);
    warn_of_flaws(import->call, found);
    sr_call_note(import->call, "%s: %s events over %s, from %s text.%s%s", import->output.path,
                 sr_show_count(found->events).text,
                 sr_show_time(found->last_ns - found->first_ns).text, found->source, skipped,
                 others);
    if (import->output.size)
        sr_call_note(import->call, "Next: " SR_REP_NAME " %s",
                     sr_shell_word(path, word, sizeof(word)));
}

static bool import_text(struct import *import, struct sr_error *err)
{
    const struct sr_call *call = import->call;

    if (call->default_file)
        return sr_fail(err, SR_USAGE, "name the text to import, or - for standard input");
    if (!sr_output_open(call, call->output_path, SR_OUTPUT_TRACE, &import->output, err) ||
        !sr_input_file_open(call, call->files.items[0], SR_FILE_EVENT_TEXT, &import->input, err))
        return false;
    import->progress = sr_progress_of(call, import->input.name, import->input.size);
    if (!(import->dict = sr_dict_new()) || !(import->first = new_pass(import->dict, err)) ||
        !(import->second = new_pass(import->dict, err)))
        return sr_fail_memory(err);
    return take_survey(import, err) && write_trace(import, err);
}

static bool run_import(struct sr_call *call, struct sr_error *err)
{
    struct import import = {.call = call};
    bool imported = import_text(&import, err);

    sr_progress_erase(&import.progress);
    if (imported)
        report(&import);
    free_pass(import.first);
    free_pass(import.second);
    sr_dict_free(import.dict);
    sr_input_file_close(&import.input);
    sr_output_close(&import.output);
    return imported;
}

static const struct sr_command import_command = {
    .name = "import",
    .summary = "Make a trace from the text of ftrace, trace-cmd or perf",
    .details = "Reads ftrace's trace file, the output of 'trace-cmd report' or that of 'perf "
               "script', and tells them apart by content. The text may be pasted, or in a .gz or "
               ".zip. The trace starts at its first event.\n"
               "For the most detail, print with 'trace-cmd report -t -l' or 'perf script --ns "
               "--header --show-lost-events -F +pid'.",
    .example = "import report.txt -o trace.sched",
    .takes = SR_TAKES_OUTPUT,
    .run = run_import,
};

const struct sr_command *const sr_import_commands[] = {&import_command, NULL};
