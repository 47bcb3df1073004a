#include "format/reader.h"

#include "format/read/gather.h"
#include "format/read/read_ahead.h"

#include <string.h>

/* How long after a frame its name may come. */
#define LATE_NAME_NS INT64_C(5000000000)

struct sr_reader {
    struct sr_chunk_source source;
    struct sr_trace_outline outline;
    struct sr_dict *dict;
    struct sr_pass *pass;
    struct sr_read_ahead *ahead;
    sr_watch_fn *watch;
    void *watch_context;
    uint64_t counted_end; /* Unknown events and chunks before this offset are in the status. */

    /* How far the caller is in the pass. */
    int64_t start_ns;
    struct sr_pass_position position;
    const struct sr_journal *journal; /* NULL before the first. */
    size_t entries_taken, events_taken;
};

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

static bool open_parts(struct sr_reader *reader, FILE *file, size_t number, struct sr_error *err)
{
    if (!sr_source_open(&reader->source, file, err) ||
        !sr_outline_read(&reader->outline, &reader->source, number, err) ||
        !sr_pass_new(&reader->source, &reader->outline, &reader->pass, err))
        return false;
    reader->dict = sr_dict_new();
    reader->ahead = sr_read_ahead_new(reader->pass);
    return (reader->dict && reader->ahead) || sr_fail_memory(err);
}

bool sr_reader_open_recording(FILE *file, size_t number, struct sr_reader **out,
                              struct sr_error *err)
{
    struct sr_reader *reader = calloc(1, sizeof(*reader));

    if (!reader)
        return sr_fail_memory(err);
    if (!open_parts(reader, file, number, err)) {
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
    sr_read_ahead_free(reader->ahead);
    sr_pass_free(reader->pass);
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
    return (struct sr_reader_position){reader->start_ns, reader->position.round_offset};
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
    sr_read_ahead_start(reader->ahead, segment);
    reader->start_ns = segment->start_ns;
    reader->position =
        (struct sr_pass_position){segment->offset, segment->offset, segment->start_ns};
    reader->journal = NULL;
}

/* Unless damage that is already known in its round explains it. */
static void note_absence(struct sr_chunk_source *source, const struct sr_journal_entry *entry)
{
    const struct sr_reader_status *status = &source->status;

    for (size_t i = 0; i < SR_MIN(status->damage_count, SR_MAX_DAMAGE_NOTES); i++) {
        const struct sr_damage *known = &status->damage[i];

        if (known->offset <= entry->position.round_end &&
            known->offset + known->size >= entry->damage.offset)
            return;
    }
    if (status->damage_count < SR_MAX_DAMAGE_NOTES)
        sr_source_note(source, entry->damage);
}

static void count_unknown(struct sr_reader *reader, const struct sr_journal_entry *entry)
{
    if (entry->position.round_offset < reader->counted_end)
        return;
    reader->counted_end = entry->position.round_end;
    reader->source.status.unknown_chunks += entry->unknown.chunks;
    reader->source.status.unknown_events += entry->unknown.events;
}

/* Past the end, that is the empty run again. NULL if the pass failed here. */
static const struct sr_journal_entry *take_entry(struct sr_reader *reader, struct sr_error *err)
{
    const struct sr_journal *journal = reader->journal;

    if (!journal || (reader->entries_taken == journal->entries.count && !journal->is_last)) {
        journal = reader->journal = sr_read_ahead_next(reader->ahead);
        reader->entries_taken = reader->events_taken = 0;
    }
    if (reader->entries_taken < journal->entries.count)
        return &journal->entries.items[reader->entries_taken++];
    if (!journal->error.kind)
        return &journal->entries.items[journal->entries.count - 1];
    *err = journal->error;
    return NULL;
}

bool sr_reader_read(struct sr_reader *reader, const struct sr_event **events, size_t *count,
                    struct sr_error *err)
{
    const struct sr_journal_entry *entry;

    while ((entry = take_entry(reader, err))) {
        switch (entry->kind) {
        case SR_JOURNAL_RUN:
            *events = reader->journal->events + reader->events_taken;
            *count = entry->run_events;
            reader->events_taken += entry->run_events;
            reader->position = entry->position;
            if (reader->watch)
                reader->watch(reader->watch_context, *events, *count);
            return true;
        case SR_JOURNAL_DEFINITIONS:
            if (sr_gather_definitions(&reader->source, &entry->definitions, reader->dict, err) ==
                SR_FAILED)
                return sr_fail_in_chunk(err, &entry->definitions);
            break;
        case SR_JOURNAL_DAMAGE:
            sr_source_note(&reader->source, entry->damage);
            break;
        case SR_JOURNAL_ABSENCE:
            note_absence(&reader->source, entry);
            break;
        case SR_JOURNAL_UNKNOWN:
            count_unknown(reader, entry);
            break;
        }
    }
    return false;
}

void sr_reader_watch(struct sr_reader *reader, sr_watch_fn *watch, void *context)
{
    reader->watch = watch;
    reader->watch_context = context;
}

bool sr_reader_read_names(struct sr_reader *reader, int64_t until_ns, struct sr_error *err)
{
    struct sr_gathered ahead = {.end = reader->position.round_end};
    int64_t reached_ns = reader->position.reached_ns;
    enum sr_lookup found = SR_FOUND;

    until_ns = SR_MAX(until_ns, reached_ns);
    while (found == SR_FOUND && reached_ns - until_ns < LATE_NAME_NS) {
        found = sr_gather_round(&ahead, &reader->source, reader->dict, reader->outline.rounds_end,
                                reached_ns, err);
        reached_ns = SR_MAX(reached_ns, ahead.round.end_ns);
    }
    sr_array_free(&ahead.groups);
    return found != SR_FAILED;
}
