#include "report/input/input.h"

#include "base/units.h"
#include "format/loss.h"
#include "report/files/file.h"
#include "report/files/progress.h"
#include "report/import/convert.h"
#include "report/input/clocks.h"
#include "report/print/text.h"

#include <inttypes.h>

/* From the start of the first of some gaps to the end of the last. */
struct gaps {
    bool seen;
    int64_t start_ns, end_ns;
};

struct opened {
    struct sr_input input; /* First, so that either pointer gives the other. */
    struct sr_input_file source;
    struct sr_progress progress;
    /* A command may read a stretch twice, so these count nothing. */
    struct gaps damage, scheduling, detail;
};

static void note_loss(struct opened *opened, const struct sr_event *event)
{
    const struct sr_input *input = &opened->input;
    int64_t start_ns = SR_MAX(event->time_ns, input->start_ns);
    int64_t end_ns = event->time_ns + (int64_t)event->lost.duration_ns;
    struct gaps *gaps =
        event->lost.classes & SR_CLASS_SCHED ? &opened->scheduling : &opened->detail;

    /* An imported buffer that wrapped lost its events before the trace's start. */
    if (!event->lost.classes || sr_lost_is_sampling(&event->lost) || end_ns < input->from_ns ||
        end_ns == input->start_ns || event->time_ns > input->to_ns)
        return;
    if (event->lost.cause == SR_LOSS_DAMAGE && sr_reader_status(input->reader)->damage_count)
        gaps = &opened->damage;
    if (!gaps->seen)
        *gaps = (struct gaps){true, start_ns, end_ns};
    gaps->start_ns = SR_MIN(gaps->start_ns, start_ns);
    gaps->end_ns = SR_MAX(gaps->end_ns, end_ns);
}

static void watch(void *context, const struct sr_event *events, size_t count)
{
    struct opened *opened = context;

    if (count == 0)
        sr_progress_erase(&opened->progress);
    else
        sr_progress_update(&opened->progress, sr_reader_position(opened->input.reader).offset);
    for (size_t i = 0; i < count; i++)
        if (events[i].type == SR_EVENT_LOST)
            note_loss(opened, &events[i]);
        else if (events[i].type == SR_EVENT_SAMPLED &&
                 sr_input_meets_sampling(&opened->input, &events[i]))
            opened->input.sampled |= events[i].sampled.flags;
}

static bool open_reader(struct opened *opened, struct sr_error *err)
{
    struct sr_input *input = &opened->input;
    struct sr_input_file *source = &opened->source;

    input->is_converted = sr_file_is_foreign(source->kind);
    if (input->is_converted && !sr_convert_in_place(input->call, source, &input->was_damaged, err))
        return false;
    if (source->kind != SR_FILE_TRACE && source->kind != SR_FILE_UNKNOWN)
        return sr_fail(err, SR_BAD_INPUT, "%s %s", source->name, sr_file_kind_advice(source->kind));
    return sr_reader_open_recording(source->file,
                                    (size_t)sr_call_number(opened->input.call, "recording", 0),
                                    &opened->input.reader, err) ||
           sr_fail_within(err, "%s", source->name);
}

static bool fail_for_window(const struct sr_input *input, const char *option,
                            const struct sr_instant *instant, const char *side,
                            struct sr_error *err)
{
    char wall[80] = "";
    int64_t wall_ns;

    if (sr_wall_time(input->reader, input->start_ns, &wall_ns))
        snprintf(wall, sizeof(wall), ", which is %s", sr_show_date(wall_ns, 3).text);
    return sr_fail(err, SR_USAGE, "%s %.100s is %s of %s: it lasts %s from mono:%s%s", option,
                   instant->text, side, input->name,
                   sr_show_time(input->end_ns - input->start_ns).text,
                   sr_show_instant_exactly(input->start_ns).text, wall);
}

static bool set_window(struct sr_input *input, struct sr_error *err)
{
    const struct sr_instant *from = &input->call->filter.from, *to = &input->call->filter.to;

    input->from_ns = input->start_ns = input->header->start_ns;
    input->to_ns = input->end_ns = sr_reader_status(input->reader)->end_ns;
    if (from->clock &&
        !sr_instant_resolve(from, input->reader, input->from_ns, &input->from_ns, err))
        return sr_fail_within(err, "--from");
    if (to->clock && !sr_instant_resolve(to, input->reader, input->from_ns, &input->to_ns, err))
        return sr_fail_within(err, "--to");
    if (input->from_ns >= input->end_ns && input->from_ns > input->start_ns)
        return fail_for_window(input, "--from", from, "past the end", err);
    if (to->clock && input->to_ns <= input->from_ns && from->clock)
        return sr_fail(err, SR_USAGE, "--to %.100s is not after --from %.100s", to->text,
                       from->text);
    if (to->clock && input->to_ns <= input->start_ns)
        return fail_for_window(input, "--to", to, "not after the start", err);
    input->from_ns = SR_MAX(input->from_ns, input->start_ns);
    input->to_ns = SR_MIN(input->to_ns, input->end_ns);
    return true;
}

static bool open_input(struct opened *opened, struct sr_error *err)
{
    struct sr_input *input = &opened->input;

    if (!sr_input_file_open(input->call, input->path, SR_FILE_TRACE, &opened->source, err) ||
        !open_reader(opened, err))
        return false;
    input->name = opened->source.name;
    input->dict = sr_reader_dict(input->reader);
    input->header = sr_reader_header(input->reader);
    opened->progress =
        sr_progress_of(input->call, input->name, sr_reader_status(input->reader)->size);
    sr_reader_watch(input->reader, watch, opened);
    return set_window(input, err);
}

bool sr_input_open(const struct sr_call *call, size_t index, struct sr_input **out,
                   struct sr_error *err)
{
    struct opened *opened;

    if (call->lent_input) {
        *out = call->lent_input;
        return true;
    }
    if (!(opened = calloc(1, sizeof(*opened))))
        return sr_fail_memory(err);
    opened->input = (struct sr_input){.call = call, .path = call->files.items[index]};
    if (!open_input(opened, err)) {
        opened->input.quiet = true;
        sr_input_close(&opened->input);
        return false;
    }
    *out = &opened->input;
    return true;
}

void sr_input_hide_progress(struct sr_input *input)
{
    struct opened *opened = (struct opened *)input;

    sr_progress_erase(&opened->progress);
    opened->progress = (struct sr_progress){0};
}

bool sr_input_load_names(struct sr_input *input, struct sr_error *err)
{
    sr_reader_seek(input->reader, input->from_ns);
    return sr_reader_read_names(input->reader, input->to_ns, err);
}

bool sr_input_visit_checkpoint(struct sr_input *input,
                               bool (*visit)(void *context, const struct sr_event *), void *context,
                               struct sr_error *err)
{
    const struct sr_event *events;
    size_t count;

    sr_reader_seek(input->reader, input->from_ns);

    int64_t start_ns = sr_reader_position(input->reader).start_ns;

    do {
        if (!sr_reader_read(input->reader, &events, &count, err))
            return false;
        for (size_t i = 0; i < count; i++)
            if (events[i].time_ns >= start_ns || !visit(context, &events[i]))
                return true;
    } while (count);
    return true;
}

int64_t sr_sample_period_ns(const struct sr_header *header)
{
    const char *text = sr_header_get(header, "sample_hz");
    struct sr_error ignored;
    uint64_t hz;

    return text && sr_parse_number(text, 1, SR_SECOND, &hz, &ignored) ? SR_SECOND / (int64_t)hz : 0;
}

static void warn_of_damage(const struct opened *opened)
{
    const struct sr_input *input = &opened->input;
    const struct sr_reader_status *status = sr_reader_status(input->reader);
    const struct gaps *gaps = &opened->damage;
    uint64_t offset = UINT64_MAX;
    char stretch[160] = "";

    for (size_t i = 0; i < SR_MIN(status->damage_count, SR_MAX_DAMAGE_NOTES); i++)
        offset = SR_MIN(offset, status->offset + status->damage[i].offset);
    if (gaps->end_ns > gaps->start_ns)
        snprintf(stretch, sizeof(stretch), ": time from %s to %s may be unknown",
                 sr_show_instant(gaps->start_ns - input->start_ns).text,
                 sr_show_instant(gaps->end_ns - input->start_ns).text);
    sr_call_warn(input->call,
                 "%s is damaged at offset %" PRIu64 "%s%s. See '" SR_REP_NAME " check'",
                 input->name, offset, status->damage_count > 1 ? " and elsewhere" : "", stretch);
}

static void warn_of_loss(const struct sr_input *input, const struct gaps *gaps, const char *which,
                         const char *effect)
{
    sr_call_warn(input->call,
                 "%s: %s were lost while recording, first at %s; %s. See '" SR_REP_NAME " info'",
                 input->name, which, sr_show_instant(gaps->start_ns - input->start_ns).text,
                 effect);
}

static void warn(const struct opened *opened)
{
    const struct sr_input *input = &opened->input;
    const struct sr_reader_status *status = sr_reader_status(input->reader);
    uint32_t estimates = input->sampled & input->call->command->estimates;
    char word[512];

    if (estimates)
        sr_call_note(input->call, "%s: %s", input->name, sr_sampling_describe(estimates).text);
    if (status->recording_count > 1 && !sr_call_has(input->call, "recording"))
        sr_call_warn(
            input->call,
            "%s holds %s recordings, and only number %zu was read. To take one out: " SR_REP_NAME
            " cut %s --recording %zu -o NEW.sched",
            input->name, sr_show_count(status->recording_count).text, status->recording,
            sr_shell_word(input->path, word, sizeof(word)),
            status->recording % status->recording_count + 1);
    if (!status->finished)
        sr_call_warn(input->call,
                     "%s is unfinished: it was cut off, or is still being written. "
                     "It reads up to %s",
                     input->name, sr_show_instant(input->end_ns - input->start_ns).text);
    if (status->damage_count)
        warn_of_damage(opened);
    if (opened->scheduling.seen)
        warn_of_loss(input, &opened->scheduling, "scheduling events",
                     "what they hid counts as unknown");
    else if (opened->detail.seen)
        warn_of_loss(input, &opened->detail, "events of detail",
                     "threads' states do not need them");
    if (status->unknown_events || status->unknown_chunks)
        sr_call_warn(input->call, "%s has parts from a newer version, which were skipped",
                     input->name);
}

void sr_input_close(struct sr_input *input)
{
    struct opened *opened = (struct opened *)input;

    if (!input || input == input->call->lent_input)
        return;
    sr_progress_erase(&opened->progress);
    if (!input->quiet)
        warn(opened);
    sr_reader_free(input->reader);
    sr_input_file_close(&opened->source);
    free(opened);
}
