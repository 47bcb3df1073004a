#include "report/share/copy.h"

#include "base/units.h"

/* A smaller change in the wall clock's offset is drift, and waits for the next segment. */
#define CLOCK_STEP_NS SR_MS

struct trace_copy {
    const struct sr_copy_options *options;
    const struct sr_reader_status *status;
    struct sr_writer *writer;
    int64_t start_ns;
    size_t next_segment;
};

/* Visits the events up to and including `last_ns`. */
static bool read_stretch(struct sr_reader *reader, int64_t from_ns, int64_t last_ns,
                         sr_copy_visit_fn *visit, void *context, struct sr_error *err)
{
    sr_reader_seek(reader, from_ns);
    for (;;) {
        const struct sr_event *events;
        size_t count;

        if (!sr_reader_read(reader, &events, &count, err))
            return false;
        for (size_t i = 0; visit && i < count && events[i].time_ns <= last_ns; i++) {
            if (!visit(context, &events[i], err))
                return false;
        }
        if (!count || events[count - 1].time_ns > last_ns)
            return true;
    }
}

bool sr_copy_survey(struct sr_reader *reader, int64_t from_ns, int64_t to_ns,
                    sr_copy_visit_fn *visit, void *context, struct sr_error *err)
{
    return read_stretch(reader, from_ns, to_ns, visit, context, err) &&
           sr_reader_read_names(reader, 0, err);
}

static bool is_step(int64_t old_offset_ns, int64_t new_offset_ns)
{
    uint64_t old = (uint64_t)old_offset_ns, new = (uint64_t)new_offset_ns;

    return (new_offset_ns > old_offset_ns ? new - old : old - new) >= CLOCK_STEP_NS;
}

/* Each segment anchors the wall clock, so a step in the original opens a segment in the copy. */
static bool follow_wall_clock(struct trace_copy *copy, int64_t time_ns, struct sr_error *err)
{
    for (; copy->next_segment < copy->status->segment_count; copy->next_segment++) {
        const struct sr_segment *segment = &copy->status->segments[copy->next_segment];
        struct sr_header *header = sr_writer_header(copy->writer);

        if (segment->start_ns > time_ns)
            break;
        if (segment->start_ns > copy->start_ns &&
            is_step(header->wall_offset_ns, segment->wall_offset_ns)) {
            if (!sr_writer_end_round(copy->writer, segment->start_ns, err))
                return false;
            sr_writer_break_segment(copy->writer);
        }
        header->wall_offset_ns = segment->wall_offset_ns;
    }
    return true;
}

static bool copy_event(void *context, const struct sr_event *original, struct sr_error *err)
{
    struct trace_copy *copy = context;
    struct sr_event event = *original;

    if (copy->options->wants_sweep && copy->options->wants_sweep(copy->options->context))
        sr_writer_sweep(copy->writer);
    if (copy->options->rewrite && !copy->options->rewrite(copy->options->context, &event, err))
        return false;
    return follow_wall_clock(copy, event.time_ns, err) &&
           sr_writer_append(copy->writer, &event, 0, err);
}

bool sr_copy_trace(struct sr_reader *reader, const struct sr_copy_options *options,
                   struct sr_writer_totals *totals, struct sr_error *err)
{
    const struct sr_header *header = options->header ? options->header : sr_reader_header(reader);
    const struct sr_writer_options writing = {.sink = options->sink,
                                              .compression_level = options->compression_level,
                                              .no_id = !sr_reader_status(reader)->recording_id};
    struct trace_copy copy = {options, sr_reader_status(reader), .start_ns = header->start_ns};
    bool to_the_end = !options->end_ns || options->end_ns >= copy.status->end_ns;
    int64_t end_ns = to_the_end ? copy.status->end_ns : options->end_ns;
    bool ok;

    if (!sr_writer_open(header, options->dict ? options->dict : sr_reader_dict(reader), &writing,
                        &copy.writer, err))
        return false;
    sr_header_set_made_by(sr_writer_header(copy.writer), options->command,
                          sr_reader_header(reader)->start_ns);
    ok = follow_wall_clock(&copy, copy.start_ns, err) &&
         read_stretch(reader, copy.start_ns, to_the_end ? end_ns : end_ns - 1, copy_event, &copy,
                      err) &&
         follow_wall_clock(&copy, end_ns - 1, err) && sr_writer_finish(copy.writer, end_ns, err);
    if (ok && totals)
        *totals = sr_writer_totals(copy.writer);
    sr_writer_free(copy.writer);
    return ok;
}
