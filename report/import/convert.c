#include "report/import/convert.h"

#include "base/system.h"
#include "base/units.h"
#include "report/import/sources.h"

#include <inttypes.h>
#include <string.h>

static sr_source_fn *source_for(enum sr_file_kind kind)
{
    switch (kind) {
    case SR_FILE_PERF_DATA:
        return sr_read_perf_data;
    case SR_FILE_TRACE_DAT:
        return sr_read_trace_dat;
    case SR_FILE_PERFETTO:
    case SR_FILE_OWN_PERFETTO:
        return sr_read_perfetto;
    default:
        return sr_read_text;
    }
}

static bool fail_for_no_events(struct sr_builder *builder, const struct sr_input_file *input,
                               struct sr_error *err)
{
    const struct sr_origin *origin = sr_builder_origin(builder);
    const struct sr_import_totals *outcome = sr_builder_outcome(builder);

    if (origin->advice)
        return sr_fail(err, SR_BAD_INPUT, "%s cannot be imported: %s", input->name, origin->advice);
    if (outcome->broken_events && origin->first_skipped_line)
        return sr_fail(err, SR_BAD_INPUT,
                       "%s: every event is cut short or in an unknown form, from line %" PRIu64,
                       input->name, origin->first_skipped_line);
    if (outcome->is_cut || outcome->damaged_places || outcome->broken_events)
        return sr_fail(err, SR_BAD_INPUT, "%s is %s, and no scheduler event in it can be read",
                       input->name, outcome->is_cut ? "cut short" : "damaged");
    return sr_fail(err, SR_BAD_INPUT, "%s %s", input->name, sr_file_kind_advice(input->kind));
}

bool sr_conversion_read(struct sr_conversion *conversion, const struct sr_call *call,
                        const struct sr_input_file *input, struct sr_error *err)
{
    conversion->progress = sr_progress_of(call, input->name, input->size);
    if (!(conversion->builder = sr_builder_new(input->size, &conversion->progress, err)))
        return sr_fail_memory(err);

    struct sr_builder *builder = conversion->builder;
    const struct sr_import_totals *outcome = sr_builder_outcome(builder);

    if (!source_for(input->kind)(input, builder, err) || !sr_builder_survey(builder))
        return sr_fail_within(err, "%s", input->name);
    return outcome->events > outcome->events_by_type[SR_EVENT_LOST] ||
           sr_builder_origin(builder)->has_notes || fail_for_no_events(builder, input, err);
}

static void warn_of_damage(const struct sr_call *call, const char *name,
                           const struct sr_origin *origin, const struct sr_import_totals *outcome)
{
    char place[64] = "";

    if (origin->damage_offset)
        snprintf(place, sizeof(place), " at offset %" PRIu64 "%s", origin->damage_offset,
                 outcome->damaged_places > 1 ? " and elsewhere" : "");
    if (outcome->damaged_places)
        sr_call_warn(call, "%s is damaged%s; what could not be read counts as unknown", name,
                     place);
    if (outcome->broken_events)
        sr_call_warn(call, "%s: events that are cut short or garbled count as lost: %s", name,
                     sr_show_count(outcome->broken_events).text);
    if (origin->first_backward_line)
        sr_call_warn(call, "%s: time goes back at line %" PRIu64 ": are these two traces, joined?",
                     name, origin->first_backward_line);
}

void sr_conversion_warn(const struct sr_conversion *conversion, const struct sr_call *call,
                        const char *name)
{
    const struct sr_origin *origin = sr_builder_origin(conversion->builder);
    const struct sr_import_totals *outcome = sr_builder_outcome(conversion->builder);
    uint64_t switches = outcome->events_by_type[SR_EVENT_SWITCH];

    if (origin->remark)
        sr_call_warn(call, "%s: %s", name, origin->remark);
    warn_of_damage(call, name, origin, outcome);
    if (outcome->is_shifted)
        sr_call_warn(call,
                     "%s: its kernel gave each state the letter of the next, as Linux 4.14 to "
                     "4.19.8 do; they were put back",
                     name);
    if (outcome->cpu_left_out != SR_NO_CPU)
        sr_call_warn(call,
                     "%s leaves out some CPUs, such as %" PRIu32
                     "; time that a thread may have spent there counts as unknown",
                     name, outcome->cpu_left_out);
    /* A few are usual, since tracing starts on one CPU after another. */
    if (outcome->unchained_switches > switches / 50)
        sr_call_warn(
            call,
            "%s: %s of %s switches do not follow from the one before, so some time is "
            "unknown. Was it filtered, or recorded for one task only%s?",
            name, sr_show_count(outcome->unchained_switches).text, sr_show_count(switches).text,
            strcmp(origin->source, "perf") == 0 ? ", or printed without --show-lost-events" : "");
    if (switches == 0)
        sr_call_warn(call, "%s has no sched_switch events, so no thread's state is known", name);
    else if (!(origin->header.facts & SR_FACT_WAKINGS))
        sr_call_warn(call, "%s has no sched_waking events, so waits after a sleep are unseen",
                     name);
}

void sr_conversion_free(struct sr_conversion *conversion)
{
    sr_progress_erase(&conversion->progress);
    sr_builder_free(conversion->builder);
    conversion->builder = NULL;
}

static bool write_spool(struct sr_conversion *conversion, struct sr_input_file *input,
                        struct sr_error *err)
{
    FILE *spool = sr_open_spool();

    if (!spool)
        return sr_fail_for_spool(err);

    const struct sr_writer_options options = {
        .sink = sr_sink_of_file(spool),
        .compression_level = 1,
        .no_index = sr_builder_outcome(conversion->builder)->is_cut,
    };
    bool written = sr_builder_write(conversion->builder, &options);

    sr_input_file_replace(input, spool);
    input->kind = SR_FILE_TRACE;
    return written || (ferror(spool) && sr_fail_for_spool(err));
}

bool sr_convert_in_place(const struct sr_call *call, struct sr_input_file *input, bool *is_damaged,
                         struct sr_error *err)
{
    struct sr_conversion conversion = {0};
    bool converted =
        sr_conversion_read(&conversion, call, input, err) && write_spool(&conversion, input, err);

    sr_progress_erase(&conversion.progress);
    if (converted) {
        const struct sr_import_totals *outcome = sr_builder_outcome(conversion.builder);

        sr_conversion_warn(&conversion, call, input->name);
        *is_damaged = outcome->damaged_places || outcome->broken_events;
    }
    sr_conversion_free(&conversion);
    return converted;
}
