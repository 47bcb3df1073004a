#include "format/writer.h"

#include "format/codec/index.h"
#include "format/dict_entry.h"
#include "format/schema.h"
#include "format/write/round.h"

#include <inttypes.h>

#define DEFAULT_SEGMENT_EVENTS 4000000
#define DEFAULT_SEGMENT_NS INT64_C(60000000000)
/* At their widest, this many events fit SR_MAX_ROUND_BYTES. */
#define MAX_ROUND_EVENTS 1000000
/* When sr_writer_append ends a round: after many events, or after some and half a second. */
#define APPEND_MANY_EVENTS 262144
#define APPEND_SOME_EVENTS 1024
#define APPEND_ROUND_NS 500000000
/* Or after many forks: until its round ends, each thread takes the memory of dozens of events. */
#define APPEND_MANY_FORKS 4096

struct sr_writer {
    struct sr_header header;
    struct sr_writer_options options;
    struct sr_dict *dict;
    struct sr_queue queue;
    struct sr_checkpoint checkpoint;
    struct sr_round_builder builder;
    sr_span_list spans;
    sr_segment_list segments; /* Empty until the first round is written. */
    bool segment_due;
    uint64_t segment_events;
    uint64_t appended, appended_forks; /* Since the last round. */
    struct sr_writer_totals totals;
};

static bool write_to_file(void *file, const struct sr_output_block *block, struct sr_error *err)
{
    if (fwrite(block->bytes, 1, block->size, file) != block->size || fflush(file) != 0)
        return sr_fail_errno(err, "cannot write the trace");
    return true;
}

struct sr_sink sr_sink_of_file(FILE *file)
{
    return (struct sr_sink){.write = write_to_file, .context = file};
}

static bool check_time(int64_t time_ns, struct sr_error *err)
{
    return (time_ns >= 0 && time_ns < SR_MAX_TIME_NS) ||
           sr_fail(err, SR_BAD_INPUT, "the time %" PRId64 " ns is out of range", time_ns);
}

bool sr_writer_open(const struct sr_header *header, struct sr_dict *dict,
                    const struct sr_writer_options *options, struct sr_writer **out,
                    struct sr_error *err)
{
    struct sr_writer *writer;

    if (!check_time(header->start_ns, err))
        return false;
    writer = calloc(1, sizeof(*writer));
    if (!writer)
        return sr_fail_memory(err);
    writer->header = *header;
    writer->options = *options;
    writer->dict = writer->builder.definitions.dict = dict;
    writer->builder.guard = options->guard;
    writer->segment_due = true;
    if (!options->segment_events)
        writer->options.segment_events = DEFAULT_SEGMENT_EVENTS;
    if (!options->segment_ns)
        writer->options.segment_ns = DEFAULT_SEGMENT_NS;
    sr_checkpoint_init(&writer->checkpoint);
    if (!sr_lanes_init(&writer->builder.lanes, options->parallel, options->compression_level)) {
        sr_writer_free(writer);
        return sr_fail_memory(err);
    }
    *out = writer;
    return true;
}

void sr_writer_free(struct sr_writer *writer)
{
    if (!writer)
        return;
    sr_queue_free(&writer->queue);
    sr_checkpoint_free(&writer->checkpoint);
    sr_round_builder_free(&writer->builder);
    sr_array_free(&writer->spans);
    sr_array_free(&writer->segments);
    free(writer);
}

bool sr_writer_add(struct sr_writer *writer, const struct sr_event *events, size_t count,
                   struct sr_error *err)
{
    return sr_queue_add(&writer->queue, events, count, err);
}

/* Where the next round starts. */
static int64_t watermark_of(const struct sr_writer *writer)
{
    return writer->segments.count ? writer->queue.floor_ns : writer->header.start_ns;
}

/* Moves the queued events from before the trace's start into the checkpoint. */
static bool fold_past(struct sr_writer *writer, int64_t complete_ns)
{
    struct sr_picker *picker = &writer->builder.lanes.lanes->picker;

    if (!sr_queue_spans(&writer->queue, writer->header.start_ns, &writer->spans))
        return false;
    for (size_t i = 0; i < writer->spans.count; i++) {
        if (!sr_picker_add(picker, writer->spans.items[i]))
            return false;
    }
    if (!sr_picker_flush(picker) || !sr_checkpoint_update(&writer->checkpoint, picker))
        return false;
    sr_queue_drop(&writer->queue, writer->header.start_ns);
    sr_checkpoint_trim(&writer->checkpoint, complete_ns);
    return true;
}

static bool split_by_cpu(const sr_event_list *events, sr_span_list *spans)
{
    spans->count = 0;
    for (size_t i = 0; i < events->count; i++) {
        if (i && events->items[i].cpu == events->items[i - 1].cpu)
            spans->items[spans->count - 1].count++;
        else if (!sr_array_push(spans, (struct sr_span){&events->items[i], 1}))
            return false;
    }
    return true;
}

static bool start_segment(struct sr_writer *writer, int64_t start_ns, struct sr_error *err)
{
    struct sr_chunk round = {.checkpoint = true, .start_ns = start_ns, .end_ns = start_ns};
    struct sr_segment segment = {writer->totals.bytes, start_ns, writer->header.wall_offset_ns};
    sr_event_list events = {0};
    bool built;

    if (writer->options.no_index)
        writer->segments.count = 0;
    if (sr_checkpoint_list(&writer->checkpoint, start_ns, &events) &&
        split_by_cpu(&events, &writer->spans) && sr_index_add(&writer->segments, segment))
        built = sr_round_build(&writer->builder, round, &writer->spans, &writer->header, err);
    else
        built = sr_fail_memory(err);
    sr_array_free(&events);
    writer->segment_events = 0;
    return built;
}

/* Writes the round that ends at `end_ns`, with the queued events before `before_ns`. */
static bool write_round(struct sr_writer *writer, int64_t end_ns, int64_t before_ns,
                        struct sr_error *err)
{
    struct sr_chunk round = {.start_ns = watermark_of(writer), .end_ns = end_ns};
    struct sr_output_block block = {.starts_segment = writer->segment_due,
                                    .start_ns = round.start_ns,
                                    .end_ns = end_ns,
                                    .wall_offset_ns = writer->header.wall_offset_ns};
    struct sr_round_builder *builder = &writer->builder;

    builder->out.size = 0;
    if (block.starts_segment && !start_segment(writer, round.start_ns, err))
        return false;
    if (!sr_queue_spans(&writer->queue, before_ns, &writer->spans))
        return sr_fail_memory(err);
    if (!sr_round_build(builder, round, &writer->spans,
                        block.starts_segment ? &writer->header : NULL, err))
        return false;
    for (unsigned lane = 0; lane < builder->lanes.parallel.lanes; lane++) {
        if (!sr_checkpoint_update(&writer->checkpoint, &builder->lanes.lanes[lane].picker))
            return sr_fail_memory(err);
        sr_loss_add(&block.loss, &builder->lanes.lanes[lane].loss);
    }
    if (!writer->totals.bytes && !writer->options.no_id)
        sr_round_identify(builder);
    block.bytes = builder->out.bytes;
    block.size = builder->out.size;
    block.events = sr_spans_count_events(&writer->spans);
    sr_checkpoint_trim(&writer->checkpoint, end_ns);
    sr_queue_drop(&writer->queue, before_ns);
    writer->queue.floor_ns = end_ns;
    writer->totals.events += block.events;
    writer->totals.bytes += block.size;
    sr_loss_add(&writer->totals.loss, &block.loss);
    writer->segment_events += block.events;
    writer->segment_due = writer->segment_events >= writer->options.segment_events ||
                          end_ns - writer->segments.items[writer->segments.count - 1].start_ns >=
                              writer->options.segment_ns;
    return writer->options.sink.write(writer->options.sink.context, &block, err);
}

/* Writes earlier rounds until the events before `before_ns` fit in one. */
static bool write_backlog(struct sr_writer *writer, int64_t before_ns, struct sr_error *err)
{
    for (;;) {
        int64_t start_ns = watermark_of(writer), end_ns = before_ns;

        for (;; end_ns = start_ns + (end_ns - start_ns) / 2) {
            if (!sr_queue_spans(&writer->queue, end_ns, &writer->spans))
                return sr_fail_memory(err);
            if (sr_spans_count_events(&writer->spans) <= MAX_ROUND_EVENTS || end_ns - start_ns <= 1)
                break;
        }
        if (end_ns == before_ns)
            return true;
        if (!write_round(writer, end_ns, end_ns, err))
            return false;
    }
}

static bool prepare(struct sr_writer *writer, int64_t watermark_ns, struct sr_error *err)
{
    writer->appended = writer->appended_forks = 0;
    if (!sr_queue_settle(&writer->queue) ||
        (!writer->segments.count && !fold_past(writer, watermark_ns)))
        return sr_fail_memory(err);
    return watermark_ns <= watermark_of(writer) || check_time(watermark_ns, err);
}

bool sr_writer_end_round(struct sr_writer *writer, int64_t watermark_ns, struct sr_error *err)
{
    return prepare(writer, watermark_ns, err) &&
           (watermark_ns <= watermark_of(writer) ||
            (write_backlog(writer, watermark_ns, err) &&
             write_round(writer, watermark_ns, watermark_ns, err)));
}

bool sr_writer_append(struct sr_writer *writer, const struct sr_event *event, int64_t slack_ns,
                      struct sr_error *err)
{
    int64_t watermark_ns;

    if (!sr_queue_add(&writer->queue, event, 1, err))
        return false;
    watermark_ns = event->time_ns - slack_ns;
    writer->appended_forks += event->type == SR_EVENT_FORK;
    if (++writer->appended >= APPEND_MANY_EVENTS || writer->appended_forks >= APPEND_MANY_FORKS ||
        (writer->appended >= APPEND_SOME_EVENTS &&
         watermark_ns >= watermark_of(writer) + APPEND_ROUND_NS))
        return sr_writer_end_round(writer, watermark_ns, err);
    return true;
}

bool sr_writer_finish(struct sr_writer *writer, int64_t end_ns, struct sr_error *err)
{
    end_ns = SR_MAX(end_ns, watermark_of(writer));
    /* A segment of no duration would serve no seek. */
    writer->segment_due &= !writer->segments.count || end_ns > watermark_of(writer);
    if (!prepare(writer, end_ns, err) || !write_backlog(writer, end_ns + 1, err) ||
        !write_round(writer, end_ns, end_ns + 1, err))
        return false;
    return writer->options.no_index ||
           sr_index_write(writer->segments.items, writer->segments.count, writer->totals.bytes,
                          end_ns, writer->options.sink, err);
}

void sr_writer_break_segment(struct sr_writer *writer)
{
    writer->segment_due = true;
}

struct sr_header *sr_writer_header(struct sr_writer *writer)
{
    return &writer->header;
}

static void keep_definitions(struct sr_dict *dict, struct sr_span span)
{
    for (const struct sr_event *event = span.events; span.count--; event++) {
        for (const struct sr_field *field = sr_schema[event->type].fields; field->name; field++) {
            if (field->kind == SR_FIELD_STACK || sr_field_is_string(field))
                sr_dict_keep(dict, sr_field_is_string(field) ? SR_DEFINE_STRING : SR_DEFINE_STACK,
                             (uint32_t)sr_field_get(field, event));
        }
    }
}

void sr_writer_sweep(struct sr_writer *writer)
{
    sr_event_list kept = {0};

    /* Without the memory to tell what is needed, forget nothing. */
    if (sr_checkpoint_list(&writer->checkpoint, watermark_of(writer), &kept) &&
        sr_queue_spans(&writer->queue, SR_MAX_TIME_NS, &writer->spans)) {
        sr_guard_lock(&writer->options.guard);
        keep_definitions(writer->dict, (struct sr_span){kept.items, kept.count});
        for (size_t i = 0; i < writer->spans.count; i++)
            keep_definitions(writer->dict, writer->spans.items[i]);
        sr_dict_sweep(writer->dict);
        sr_guard_unlock(&writer->options.guard);
    }
    sr_array_free(&kept);
}

size_t sr_writer_queued_events(const struct sr_writer *writer)
{
    return sr_queue_count(&writer->queue);
}

struct sr_writer_totals sr_writer_totals(const struct sr_writer *writer)
{
    struct sr_writer_totals totals = writer->totals;

    totals.late = writer->queue.late;
    return totals;
}
