#include "format/reader.h"

#include "format/read/gather.h"
#include "format/read/merge.h"
#include "format/read/outline.h"

#include <string.h>

/* How long after a frame its name may come. */
#define LATE_NAME_NS INT64_C(5000000000)

/* What becomes of the events of the round at hand. */
enum use {
    DELIVER,
    DISCARD, /* A later checkpoint, which says nothing new. */
    RESTATE, /* A checkpoint after damage, which may have taken threads' names. */
};

struct pass {
    int64_t start_ns;
    int64_t reached_ns; /* Where the next round should start. */
    enum use use;
    bool begun, ended;
    bool state_missing; /* The opening checkpoint was not whole. */
    bool damaged;       /* Since the last checkpoint. */
    size_t loss_count;
    struct sr_event losses[3];
};

struct sr_reader {
    struct sr_source source;
    struct sr_outline outline;
    struct sr_dict *dict;
    struct sr_gathered round;
    struct sr_merge merge;
    struct pass pass;
    sr_watch_fn *watch;
    void *watch_context;
    uint64_t counted_end; /* Unknown events and chunks before this offset are in the status. */
    struct sr_event restated[SR_MERGED_EVENTS];
};

_Static_assert(SR_MAX_BATCH_EVENTS <= SR_MERGED_EVENTS, "a batch must fit where it is restated");

bool sr_reader_recognises(const void *bytes, size_t size)
{
    return size >= 12 && sr_chunk_resembles_header(bytes);
}

bool sr_reader_recognises_unpacked(const void *bytes, size_t size)
{
    return size >= strlen(SR_PREAMBLE_MARK) &&
           memcmp(bytes, SR_PREAMBLE_MARK, strlen(SR_PREAMBLE_MARK)) == 0;
}

bool sr_reader_open(FILE *file, struct sr_reader **out, struct sr_error *err)
{
    return sr_reader_open_recording(file, 0, out, err);
}

bool sr_reader_open_recording(FILE *file, size_t number, struct sr_reader **out,
                              struct sr_error *err)
{
    struct sr_reader *reader = calloc(1, sizeof(*reader));

    if (!reader)
        return sr_fail_memory(err);
    reader->merge.source = &reader->source;
    reader->merge.decoding.schema = &reader->outline.schema;
    reader->dict = sr_dict_new();
    if (!(reader->dict || sr_fail_memory(err)) || !sr_source_open(&reader->source, file, err) ||
        !sr_outline_read(&reader->outline, &reader->source, number, err)) {
        sr_reader_free(reader);
        return false;
    }
    sr_reader_seek(reader, -1);
    *out = reader;
    return true;
}

void sr_reader_free(struct sr_reader *reader)
{
    if (!reader)
        return;
    sr_merge_free(&reader->merge);
    sr_array_free(&reader->round.groups);
    sr_array_free(&reader->outline.segments);
    sr_source_close(&reader->source);
    sr_dict_free(reader->dict);
    free(reader);
}

const struct sr_header *sr_reader_header(const struct sr_reader *reader)
{
    return &reader->outline.header;
}

const struct sr_reader_status *sr_reader_status(const struct sr_reader *reader)
{
    return &reader->source.status;
}

struct sr_reader_position sr_reader_position(const struct sr_reader *reader)
{
    return (struct sr_reader_position){reader->pass.start_ns, reader->round.offset};
}

struct sr_dict *sr_reader_dict(struct sr_reader *reader)
{
    return reader->dict;
}

bool sr_reader_finds_chunk(const uint8_t *bytes, size_t size)
{
    struct sr_chunk chunk;

    for (size_t at = 0; at + SR_CHUNK_HEADER_BYTES <= size; at++)
        if (bytes[at] == SR_CHUNK_FIRST_BYTE && sr_chunk_load_header(bytes + at, &chunk))
            return true;
    return false;
}

void sr_reader_seek(struct sr_reader *reader, int64_t time_ns)
{
    const sr_segment_list *segments = &reader->outline.segments;
    const struct sr_segment *segment = segments->items;

    while (segment + 1 < segments->items + segments->count && segment[1].start_ns <= time_ns)
        segment++;
    sr_merge_stop(&reader->merge);
    reader->pass = (struct pass){.start_ns = segment->start_ns, .reached_ns = segment->start_ns};
    reader->round.offset = reader->round.end = segment->offset;
}

static void add_loss(struct pass *pass, int64_t start_ns, int64_t end_ns)
{
    pass->losses[pass->loss_count++] = sr_damage_event(SR_NO_CPU, start_ns, end_ns, 0);
    pass->damaged = true;
}

/* For a fault that left no unreadable byte, as when chunks were taken out of the file. */
static void note_fault(struct sr_reader *reader, int64_t end_ns, const char *cause)
{
    const struct sr_reader_status *status = &reader->source.status;
    struct sr_damage damage = {reader->round.offset, 0, reader->pass.reached_ns, end_ns, cause};

    for (size_t i = 0; i < SR_MIN(status->damage_count, SR_MAX_DAMAGE_NOTES); i++) {
        const struct sr_damage *known = &status->damage[i];

        if (known->offset <= reader->round.end && known->offset + known->size >= damage.offset)
            return;
    }
    if (status->damage_count < SR_MAX_DAMAGE_NOTES)
        sr_source_note(&reader->source, damage);
}

static void skip_to(struct sr_reader *reader, int64_t time_ns)
{
    struct pass *pass = &reader->pass;

    if (time_ns > pass->reached_ns)
        note_fault(reader, time_ns, "rounds are missing");
    if (time_ns > pass->reached_ns || pass->state_missing)
        add_loss(pass, pass->reached_ns, time_ns);
    pass->state_missing = false;
    pass->reached_ns = time_ns;
}

static void close_round(struct sr_reader *reader)
{
    struct sr_merge *merge = &reader->merge;
    struct pass *pass = &reader->pass;

    if (pass->begun && reader->round.offset >= reader->counted_end) {
        reader->counted_end = reader->round.end;
        reader->source.status.unknown_chunks += reader->round.unknown_chunks;
        if (!merge->round.checkpoint)
            reader->source.status.unknown_events += merge->decoding.unknown_events;
    }
    merge->decoding.unknown_events = 0;
    if (pass->begun && merge->round.checkpoint && pass->use == DELIVER)
        pass->state_missing = merge->damaged || !reader->round.whole;
    pass->damaged |= pass->begun && merge->damaged;
}

static bool start_round(struct sr_reader *reader, struct sr_error *err)
{
    struct sr_gathered *round = &reader->round;
    struct pass *pass = &reader->pass;
    bool opening =
        !pass->begun && round->round.checkpoint && round->round.start_ns == pass->start_ns;

    pass->state_missing |= !pass->begun && !opening;
    pass->begun = true;
    skip_to(reader, round->round.start_ns);
    if (!round->whole)
        note_fault(reader, round->round.end_ns, "chunks are missing");
    if (!sr_merge_start(&reader->merge, round->round, round->groups.items, round->groups.count,
                        err))
        return false;
    pass->use = DELIVER;
    if (round->round.checkpoint) {
        if (!opening)
            pass->use = pass->damaged ? RESTATE : DISCARD;
        pass->damaged = false;
    } else {
        if (!round->whole || reader->merge.damaged_blind)
            add_loss(pass, round->round.start_ns, round->round.end_ns);
        pass->reached_ns = round->round.end_ns;
    }
    pass->damaged |= round->lacks_definitions;
    return true;
}

static bool next_round(struct sr_reader *reader, struct sr_error *err)
{
    const struct sr_chunk *round = &reader->round.round;
    int64_t end_ns = reader->source.status.end_ns;
    struct pass *pass = &reader->pass;

    close_round(reader);
    sr_merge_stop(&reader->merge);
    for (;;) {
        enum sr_outcome found = sr_gather_round(&reader->round, &reader->source, reader->dict,
                                                reader->outline.rounds_end, pass->reached_ns, err);

        if (found == SR_FAILED)
            return false;
        if (found == SR_MISSING) {
            skip_to(reader, end_ns);
            pass->ended = true;
            return true;
        }
        if (round->start_ns >= pass->reached_ns && round->end_ns <= end_ns)
            return start_round(reader, err);
        sr_source_note(&reader->source, (struct sr_damage){reader->round.offset,
                                                           reader->round.end - reader->round.offset,
                                                           pass->reached_ns, pass->reached_ns,
                                                           "a round is out of order"});
    }
}

/* Keeps the events that describe threads, CPUs and cgroups, as if they were found now. */
static size_t restate(struct sr_reader *reader, const struct sr_event *events, size_t count)
{
    size_t kept = 0;

    for (size_t i = 0; i < count; i++) {
        struct sr_event event = events[i];

        event.type = event.type == SR_EVENT_FORK ? SR_EVENT_THREAD : event.type;
        event.time_ns = reader->pass.reached_ns;
        event.cpu = SR_NO_CPU;
        if (event.type == SR_EVENT_THREAD || event.type == SR_EVENT_RENAME ||
            event.type == SR_EVENT_ATTRIBUTES || event.type == SR_EVENT_CPU ||
            event.type == SR_EVENT_CGROUP)
            reader->restated[kept++] = event;
    }
    return kept;
}

static bool next_run(struct sr_reader *reader, const struct sr_event **events, size_t *count,
                     struct sr_error *err)
{
    struct pass *pass = &reader->pass;

    for (;;) {
        if (pass->loss_count || pass->ended) {
            *events = pass->losses;
            *count = pass->loss_count;
            pass->loss_count = 0;
            return true;
        }
        if (!sr_merge_next(&reader->merge, events, count, err))
            return false;
        if (!*count && !next_round(reader, err))
            return false;
        if (*count && pass->use == RESTATE) {
            *count = restate(reader, *events, *count);
            *events = reader->restated;
        }
        if (*count && pass->use != DISCARD)
            return true;
    }
}

bool sr_reader_read(struct sr_reader *reader, const struct sr_event **events, size_t *count,
                    struct sr_error *err)
{
    if (!next_run(reader, events, count, err))
        return false;
    if (reader->watch)
        reader->watch(reader->watch_context, *events, *count);
    return true;
}

void sr_reader_watch(struct sr_reader *reader, sr_watch_fn *watch, void *context)
{
    reader->watch = watch;
    reader->watch_context = context;
}

bool sr_reader_read_names(struct sr_reader *reader, int64_t until_ns, struct sr_error *err)
{
    struct sr_gathered ahead = {.end = reader->round.end};
    int64_t reached_ns = reader->pass.reached_ns;
    enum sr_outcome found = SR_FOUND;

    until_ns = SR_MAX(until_ns, reached_ns);
    while (found == SR_FOUND && reached_ns - until_ns < LATE_NAME_NS) {
        found = sr_gather_round(&ahead, &reader->source, reader->dict, reader->outline.rounds_end,
                                reached_ns, err);
        reached_ns = SR_MAX(reached_ns, ahead.round.end_ns);
    }
    sr_array_free(&ahead.groups);
    return found != SR_FAILED;
}
