/* Takes records in: checks them, bounds the gaps between them, and sorts them. */
#include "base/units.h"
#include "format/schema.h"
#include "report/import/passes.h"

#include <stdio.h>
#include <string.h>

#define RECENT_NAME_BITS 10
/* A record this far from both of its neighbours, which agree, has a garbled time. */
#define SPIKE_NS SR_SECOND

/* One buffer's records on one CPU. */
struct stream {
    struct sr_tracer_record
        held; /* The latest, until the next shows that it has no stack to come. */
    bool is_holding, has_gap, starts_with_gap;
    int64_t last_ns;          /* Before the held one; -1 if there was none. */
    struct sr_import_gap gap; /* The next record ends it. */
};

/* A thread's name fits, and comes with nearly every record. */
struct recent_name {
    uint64_t words[2];
    uint32_t id;
};

struct sr_builder {
    struct sr_intake intake;
    struct sr_import_totals outcome;
    struct sr_passes *passes;
    struct sr_progress *progress;
    struct sr_error *err;
    bool failed;
    uint64_t order, max_records;
    struct sr_map objects;
    struct recent_name recent_names[1 << RECENT_NAME_BITS];
    struct stream **streams[SR_MAX_BUFFERS]; /* Each by CPU. */
    SR_ARRAY(struct stream *) all_streams;
    bool lost_everywhere; /* Streams that start from now on start with a gap. */
    int64_t whole_until_ns;
};

struct sr_builder *sr_builder_new(uint64_t file_bytes, struct sr_progress *progress,
                                  struct sr_error *err)
{
    struct sr_builder *builder = calloc(1, sizeof(*builder));

    if (!builder || !(builder->intake.dict = sr_dict_new()) ||
        !(builder->intake.records = sr_merger_new())) {
        sr_builder_free(builder);
        return NULL;
    }
    builder->max_records = SR_FREE_RECORDS + file_bytes * SR_MAX_RECORDS_PER_BYTE;
    builder->progress = progress;
    builder->err = err;
    builder->objects = SR_MAP(uint64_t, uint32_t);
    builder->intake.hints = SR_MAP(uint32_t, struct sr_thread_hint);
    for (size_t cpu = 0; cpu < SR_MAX_CPUS; cpu++)
        builder->intake.first_ns[cpu] = -1;
    return builder;
}

void sr_builder_free(struct sr_builder *builder)
{
    if (!builder)
        return;
    sr_passes_free(builder->passes);
    for (size_t i = 0; i < builder->all_streams.count; i++)
        free(builder->all_streams.items[i]);
    for (size_t i = 0; i < SR_MAX_BUFFERS; i++)
        free(builder->streams[i]);
    sr_array_free(&builder->all_streams);
    sr_map_free(&builder->objects);
    sr_map_free(&builder->intake.hints);
    sr_merger_free(builder->intake.records);
    sr_dict_free(builder->intake.dict);
    free(builder);
}

struct sr_origin *sr_builder_origin(struct sr_builder *builder)
{
    return &builder->intake.origin;
}

const struct sr_import_totals *sr_builder_outcome(const struct sr_builder *builder)
{
    return &builder->outcome;
}

struct sr_dict *sr_builder_dict(struct sr_builder *builder)
{
    return builder->intake.dict;
}

/* Reading is about half of the work. */
void sr_builder_progress(struct sr_builder *builder, uint64_t offset)
{
    sr_progress_update(builder->progress, offset / 2);
}

void sr_builder_set_property(struct sr_builder *builder, const char *key, struct sr_slice value)
{
    char text[SR_MAX_PROPERTY_BYTES + 1];

    if (!value.size)
        return;
    snprintf(text, sizeof(text), "%.*s", (int)value.size, value.text);
    sr_header_set(&builder->intake.origin.header, key, text);
}

static bool check_memory(struct sr_builder *builder, bool allocated)
{
    if (!allocated && !builder->failed)
        builder->failed = !sr_fail_memory(builder->err);
    return allocated;
}

static uint32_t add_name(struct sr_builder *builder, struct sr_slice text)
{
    /* ftrace and trace-cmd print this for a name that they have forgotten. */
    if (sr_slice_is(text, "<...>"))
        return 0;

    uint32_t name = sr_dict_add_string(builder->intake.dict, text.text, text.size);

    check_memory(builder, name);
    return name;
}

uint32_t sr_builder_name(struct sr_builder *builder, struct sr_slice text)
{
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t words[2] = {0};

    if (!text.text || text.size > sizeof(words))
        return text.text ? add_name(builder, text) : 0;
    memcpy(words, text.text, text.size);

    struct recent_name *recent =
        &builder->recent_names[(words[0] * odd + words[1]) * odd >> (64 - RECENT_NAME_BITS)];

    if (!recent->id || recent->words[0] != words[0] || recent->words[1] != words[1])
        *recent = (struct recent_name){{words[0], words[1]}, add_name(builder, text)};
    return recent->id;
}

uint32_t sr_builder_object(struct sr_builder *builder, uint64_t address)
{
    uint32_t *id = sr_map_put(&builder->objects, &address);

    if (!check_memory(builder, id))
        return 0;
    if (!*id)
        *id = (uint32_t)builder->objects.count;
    return *id;
}

void sr_builder_hint(struct sr_builder *builder, uint32_t tid, uint32_t tgid, struct sr_slice name)
{
    struct sr_thread_hint *hint =
        tid < SR_MAX_TIDS ? sr_map_put(&builder->intake.hints, &tid) : NULL;

    if (tid >= SR_MAX_TIDS || !check_memory(builder, hint))
        return;
    if (!hint->name && name.size)
        hint->name = sr_builder_name(builder, name);
    if (!hint->tgid && tgid < SR_MAX_TIDS)
        hint->tgid = tgid;
}

static void sort(struct sr_builder *builder, const struct sr_tracer_record *record)
{
    if (builder->order > builder->max_records && !builder->failed)
        builder->failed =
            !sr_fail(builder->err, SR_BAD_INPUT,
                     "it holds over %d events for each of its bytes, like a decompression bomb",
                     SR_MAX_RECORDS_PER_BYTE);
    builder->failed =
        builder->failed || !sr_merger_put(builder->intake.records, record, builder->err);
}

void sr_builder_gap(struct sr_builder *builder, struct sr_import_gap gap)
{
    int64_t start_ns = SR_MIN(SR_MAX(gap.start_ns, 0), SR_MAX_TIME_NS - 1);
    int64_t end_ns = gap.end_ns < 0 ? SR_MAX_TIME_NS : SR_MAX(gap.end_ns, start_ns);
    struct sr_tracer_record record = sr_record_at(start_ns, gap.cpu, SR_EVENT_LOST);

    /* It follows the records of its first instant, unless it comes before them all. */
    record.order = gap.start_ns < 0 ? 0 : UINT64_MAX / 2;
    record.order += builder->order++;
    record.buffer = (uint8_t)gap.buffer;
    record.lost =
        (struct sr_lost){(uint64_t)(end_ns - start_ns), SR_MIN(gap.count, INT64_MAX), 0, gap.cause};
    builder->outcome.gaps += gap.cause != SR_LOSS_DAMAGE;
    sort(builder, &record);
}

static struct stream *stream_of(struct sr_builder *builder, uint32_t buffer, uint32_t cpu)
{
    struct stream ***streams = &builder->streams[buffer], *stream;

    cpu = SR_MIN(cpu, SR_RECORD_NO_CPU);
    if (*streams && (*streams)[cpu])
        return (*streams)[cpu];
    if (!*streams)
        *streams = calloc(SR_MAX_CPUS + 1, sizeof(struct stream *));
    stream =
        *streams && sr_array_reserve(&builder->all_streams, 1) ? calloc(1, sizeof(*stream)) : NULL;
    if (!check_memory(builder, stream))
        return NULL;
    stream->last_ns = -1;
    stream->gap = (struct sr_import_gap){-1, -1, 0, cpu, buffer, SR_LOSS_DAMAGE};
    stream->has_gap = stream->starts_with_gap = builder->lost_everywhere;
    builder->all_streams.items[builder->all_streams.count++] = stream;
    return (*streams)[cpu] = stream;
}

static void count_switch(struct sr_intake *intake, const struct sr_tracer_record *record)
{
    uint32_t letters = record->values[0];

    intake->idle_left += record->tids[0] == 0;
    intake->idle_left_asleep += record->tids[0] == 0 && letters == SR_LETTER_S;
    intake->dialect.is_since_4_14 |= (letters & (SR_LETTER_I | SR_LETTER_X | SR_LETTER_Z)) != 0;
}

static void release(struct sr_builder *builder, struct stream *stream)
{
    const struct sr_tracer_record *record = &stream->held;
    struct sr_intake *intake = &builder->intake;

    if (!stream->is_holding)
        return;
    stream->is_holding = false;
    stream->last_ns =
        intake->origin.is_unordered ? SR_MAX(stream->last_ns, record->time_ns) : record->time_ns;
    if (record->cpu < SR_MAX_CPUS &&
        (uint64_t)record->time_ns < (uint64_t)intake->first_ns[record->cpu])
        intake->first_ns[record->cpu] = record->time_ns;
    intake->counts[record->type]++;
    if (record->type == SR_EVENT_SWITCH)
        count_switch(intake, record);
    if (record->type < SR_EVENT_TYPES)
        intake->classes[record->buffer] |= sr_schema[record->type].event_class;
    if (record->type != SR_RECORD_OTHER)
        sort(builder, record);
}

static void open_gap(struct sr_builder *builder, struct stream *stream, uint64_t count,
                     enum sr_loss_cause cause)
{
    release(builder, stream);
    if (!stream->has_gap) {
        stream->gap.start_ns = stream->last_ns;
        stream->gap.count = 0;
        stream->gap.cause = cause;
    }
    stream->has_gap = true;
    stream->starts_with_gap |= stream->last_ns < 0;
    stream->gap.count += SR_MIN(count, INT64_MAX - stream->gap.count);
}

static void close_gap(struct sr_builder *builder, struct stream *stream, int64_t end_ns)
{
    stream->gap.end_ns = end_ns;
    stream->has_gap = false;
    sr_builder_gap(builder, stream->gap);
}

void sr_builder_lose(struct sr_builder *builder, uint32_t buffer, uint32_t cpu, uint64_t count,
                     enum sr_loss_cause cause)
{
    struct stream *stream = stream_of(builder, buffer, cpu);

    if (stream)
        open_gap(builder, stream, count, cause);
}

void sr_builder_lose_everywhere(struct sr_builder *builder, enum sr_loss_cause cause)
{
    for (size_t i = 0; i < builder->all_streams.count; i++)
        open_gap(builder, builder->all_streams.items[i], 0, cause);
    builder->lost_everywhere = true;
}

void sr_builder_note_damage(struct sr_builder *builder, uint64_t offset)
{
    builder->outcome.damaged_places++;
    if (!builder->intake.origin.damage_offset)
        builder->intake.origin.damage_offset = offset;
}

void sr_builder_lose_to_damage(struct sr_builder *builder, uint64_t offset)
{
    sr_builder_note_damage(builder, offset);
    sr_builder_lose_everywhere(builder, SR_LOSS_DAMAGE);
}

void sr_builder_note_cut(struct sr_builder *builder, int64_t whole_until_ns)
{
    builder->outcome.is_cut = true;
    builder->whole_until_ns = whole_until_ns;
}

static bool holds_a_spike(const struct stream *stream, int64_t next_ns)
{
    int64_t held_ns = stream->held.time_ns;

    return stream->is_holding && stream->last_ns >= 0 && next_ns >= stream->last_ns &&
           (held_ns > next_ns + SPIKE_NS || held_ns < stream->last_ns - SPIKE_NS);
}

static void hold(struct sr_builder *builder, struct stream *stream,
                 const struct sr_tracer_record *record)
{
    if (holds_a_spike(stream, record->time_ns) && !builder->intake.origin.is_unordered) {
        stream->is_holding = false;
        builder->outcome.damaged_places++;
        open_gap(builder, stream, 1, SR_LOSS_DAMAGE);
    }
    release(builder, stream);
    if (stream->has_gap)
        close_gap(builder, stream, record->time_ns);
    stream->held = *record;
    stream->held.order = builder->order++;
    stream->is_holding = true;
}

static bool is_tid(uint32_t tid)
{
    return tid < SR_MAX_TIDS || tid == SR_NO_TID;
}

static bool is_sound(const struct sr_tracer_record *record)
{
    if (!is_tid(record->tid) || !is_tid(record->tgid) || !is_tid(record->tids[0]) ||
        !is_tid(record->tids[1]))
        return false;
    switch (record->type) {
    case SR_EVENT_SWITCH:
        return record->tids[1] != SR_NO_TID;
    case SR_EVENT_WAKING:
    case SR_EVENT_WAKEUP_NEW:
    case SR_EVENT_WAKEUP:
    case SR_EVENT_MIGRATE:
        return record->tids[0] != SR_NO_TID &&
               (record->values[0] < SR_MAX_CPUS || record->values[0] == SR_NO_CPU) &&
               record->values[1] < SR_MAX_CPUS;
    case SR_EVENT_FORK:
    case SR_EVENT_EXEC:
    case SR_EVENT_EXIT:
        return record->tids[0] != SR_NO_TID;
    default:
        return true;
    }
}

/* What such an event hid must not be guessed. */
bool sr_builder_put_broken(struct sr_builder *builder, const struct sr_tracer_record *record)
{
    struct sr_tracer_record loss = sr_record_at(record->time_ns, record->cpu, SR_EVENT_LOST);

    if (record->type == SR_RECORD_OTHER || record->type >= SR_EVENT_TYPES)
        return !builder->failed;
    loss.buffer = record->buffer;
    loss.lost = (struct sr_lost){0, 1, sr_schema[record->type].event_class, SR_LOSS_DAMAGE};
    builder->outcome.broken_events++;
    return sr_builder_put(builder, &loss);
}

bool sr_builder_put(struct sr_builder *builder, const struct sr_tracer_record *record)
{
    struct stream *stream;

    if (record->is_verbatim) {
        struct sr_tracer_record ordered = *record;

        ordered.order = builder->order++;
        sort(builder, &ordered);
    } else if ((uint64_t)record->time_ns >= (uint64_t)SR_MAX_TIME_NS ||
               (record->cpu == SR_RECORD_NO_CPU && record->type != SR_EVENT_SAMPLE &&
                record->type != SR_EVENT_RENAME)) {
        builder->outcome.broken_events++;
        sr_builder_lose(builder, record->buffer, record->cpu, 1, SR_LOSS_DAMAGE);
    } else if (record->type != SR_EVENT_LOST && !is_sound(record)) {
        return sr_builder_put_broken(builder, record);
    } else if ((stream = stream_of(builder, record->buffer, record->cpu))) {
        hold(builder, stream, record);
    }
    return !builder->failed;
}

struct sr_tracer_record *sr_builder_latest(struct sr_builder *builder, uint32_t buffer,
                                           uint32_t cpu)
{
    struct stream *stream = stream_of(builder, buffer, cpu);

    return stream && stream->is_holding && stream->held.type != SR_EVENT_LOST ? &stream->held
                                                                              : NULL;
}

static void end_stream(struct sr_builder *builder, struct stream *stream)
{
    release(builder, stream);
    if (builder->outcome.is_cut && builder->whole_until_ns != INT64_MAX && !stream->has_gap) {
        open_gap(builder, stream, 0, SR_LOSS_DAMAGE);
        stream->gap.start_ns = SR_MAX(stream->gap.start_ns, builder->whole_until_ns);
    }
    if (stream->has_gap)
        close_gap(builder, stream, -1);
}

/* Each ring of a flight recorder reaches back a different way. */
static void mark_late_starts(struct sr_builder *builder)
{
    int64_t earliest_ns = INT64_MAX;

    for (size_t cpu = 0; cpu < SR_MAX_CPUS; cpu++)
        if (builder->intake.first_ns[cpu] >= 0)
            earliest_ns = SR_MIN(earliest_ns, builder->intake.first_ns[cpu]);
    for (size_t i = 0; i < builder->all_streams.count; i++) {
        struct stream *stream = builder->all_streams.items[i];
        struct sr_import_gap gap = {
            -1, 0, 0, stream->gap.cpu, stream->gap.buffer, SR_LOSS_RING_FULL};

        if (gap.cpu < SR_MAX_CPUS && !stream->starts_with_gap &&
            (gap.end_ns = builder->intake.first_ns[gap.cpu]) > earliest_ns)
            sr_builder_gap(builder, gap);
    }
}

bool sr_builder_survey(struct sr_builder *builder)
{
    struct sr_intake *intake = &builder->intake;

    for (size_t i = 0; i < builder->all_streams.count; i++)
        end_stream(builder, builder->all_streams.items[i]);
    if (intake->origin.starts == SR_STARTS_OVERWRITTEN)
        mark_late_starts(builder);
    /* The idle task never sleeps. */
    intake->dialect.is_shifted = intake->idle_left_asleep > intake->idle_left / 2;
    builder->outcome.other_events = intake->counts[SR_RECORD_OTHER];
    sr_map_free(&builder->objects);
    builder->passes = sr_passes_new(intake, &builder->outcome, builder->progress);
    return !builder->failed && check_memory(builder, builder->passes) &&
           sr_passes_survey(builder->passes, builder->err);
}

bool sr_builder_write(struct sr_builder *builder, const struct sr_writer_options *options)
{
    return sr_passes_write(builder->passes, options, builder->err);
}
