#include "format/read/outline.h"

#include "format/read/recordings.h"

static enum sr_lookup read_preamble(struct sr_chunk_source *source,
                                    const struct sr_found_chunk *chunk, struct sr_header *header,
                                    struct sr_wire_schema *schema, struct sr_error *err)
{
    uint8_t *body = NULL;
    enum sr_lookup outcome = sr_source_unpack(source, chunk, &body, err);

    if (outcome == SR_FOUND &&
        !sr_preamble_take(sr_cursor_of(body, chunk->header.body_bytes), header, schema, err))
        outcome = SR_FAILED;
    free(body);
    return outcome;
}

/* Any copy of the header will do, but the trace starts with its first sound chunk. */
static bool read_header(struct sr_trace_outline *outline, struct sr_chunk_source *source,
                        struct sr_error *err)
{
    struct sr_found_chunk chunk;
    enum sr_lookup found = sr_source_find(source, 0, SR_FIRST_CHUNK_WITHIN_BYTES, &chunk, err);
    int64_t start_ns = found == SR_FOUND ? chunk.header.start_ns : 0;

    source->knows_id = found == SR_FOUND;
    source->status.recording_id = source->knows_id ? sr_chunk_recording(&chunk.header) : 0;
    for (; found == SR_FOUND; found = sr_source_find(source, chunk.end, UINT64_MAX, &chunk, err)) {
        enum sr_lookup read = SR_MISSING;

        if (chunk.header.kind == SR_CHUNK_SEGMENT || chunk.header.kind == SR_CHUNK_SPARE_HEADER)
            read = read_preamble(source, &chunk, &outline->header, &outline->schema, err);
        outline->header.start_ns = start_ns;
        if (read != SR_MISSING)
            return read == SR_FOUND;
    }
    return found != SR_FAILED &&
           sr_fail(err, SR_BAD_INPUT, "no trace header can be read: the file is %s",
                   !source->status.size ? "empty"
                                        : "cut off within it, badly damaged, or not a trace");
}

static enum sr_lookup read_index(struct sr_trace_outline *outline, struct sr_chunk_source *source,
                                 struct sr_error *err)
{
    uint64_t offset = source->status.size - SR_CHUNK_HEADER_BYTES;
    struct sr_found_chunk close, index;
    enum sr_lookup found = sr_source_find(source, offset, offset + 1, &close, err);
    uint8_t *body = NULL;

    if (found != SR_FOUND || close.header.kind != SR_CHUNK_CLOSE || close.header.count > offset)
        return found == SR_FAILED ? SR_FAILED : SR_MISSING;
    offset -= close.header.count;
    found = sr_source_find(source, offset, offset + 1, &index, err);
    if (found == SR_FOUND)
        found = index.header.kind == SR_CHUNK_INDEX ? sr_source_unpack(source, &index, &body, err)
                                                    : SR_MISSING;
    if (found == SR_FOUND && (!sr_index_take(sr_cursor_of(body, index.header.body_bytes), offset,
                                             close.header.end_ns, &outline->segments) ||
                              outline->segments.items->offset ||
                              outline->segments.items->start_ns != outline->header.start_ns))
        found = SR_MISSING;
    free(body);
    if (found == SR_FOUND) {
        outline->rounds_end = offset;
        source->status.end_ns = close.header.end_ns;
        source->status.finished = true;
    }
    return found;
}

static bool add_segment(struct sr_trace_outline *outline, struct sr_chunk_source *source,
                        const struct sr_found_chunk *chunk, struct sr_error *err)
{
    struct copy {
        struct sr_header header;
        struct sr_wire_schema schema;
    } *copy = malloc(sizeof(*copy));
    enum sr_lookup read;

    if (!copy)
        return sr_fail_memory(err);
    read = read_preamble(source, chunk, &copy->header, &copy->schema, err);
    if (read == SR_FOUND &&
        !sr_index_add(&outline->segments, (struct sr_segment){chunk->offset, chunk->header.start_ns,
                                                              copy->header.wall_offset_ns})) {
        sr_error_set(err, SR_NO_MEMORY, "out of memory");
        read = SR_FAILED;
    }
    free(copy);
    return read != SR_FAILED;
}

/* The scan met the closing chunk, so something kept the index from being used. */
static void note_bad_ending(struct sr_trace_outline *outline, struct sr_chunk_source *source,
                            const struct sr_found_chunk *close)
{
    struct sr_reader_status *status = &source->status;
    struct sr_damage damage = {close->end, status->size - close->end, status->end_ns,
                               status->end_ns, "other bytes follow the end of the trace"};

    if (close->end >= status->size) {
        damage.offset = outline->rounds_end;
        damage.size = status->size - damage.offset;
        damage.cause = "the index is unreadable or does not fit the file";
    }
    sr_source_note(source, damage);
    status->finished = true;
}

static bool scan(struct sr_trace_outline *outline, struct sr_chunk_source *source,
                 struct sr_error *err)
{
    struct sr_segment first = {0, outline->header.start_ns, outline->header.wall_offset_ns};
    struct sr_found_chunk chunk = {0}, segment = {0};
    enum sr_lookup found;

    outline->segments.count = 0;
    source->status.end_ns = first.start_ns;
    if (!sr_index_add(&outline->segments, first))
        return sr_fail_memory(err);
    while ((found = sr_source_find(source, chunk.end, UINT64_MAX, &chunk, err)) == SR_FOUND) {
        uint8_t kind = chunk.header.kind;

        if (kind == SR_CHUNK_SEGMENT && chunk.header.start_ns >= source->status.end_ns)
            segment = chunk;
        if (kind == SR_CHUNK_WATERMARK || kind == SR_CHUNK_INDEX || kind == SR_CHUNK_CLOSE)
            source->status.end_ns = SR_MAX(source->status.end_ns, chunk.header.end_ns);
        if (kind == SR_CHUNK_WATERMARK || kind == SR_CHUNK_INDEX)
            outline->rounds_end = kind == SR_CHUNK_INDEX ? chunk.offset : chunk.end;
        /* A segment counts once its checkpoint is whole. */
        if (kind == SR_CHUNK_WATERMARK && segment.offset) {
            if (segment.header.start_ns <= source->status.end_ns &&
                !add_segment(outline, source, &segment, err))
                return false;
            segment.offset = 0;
        }
        if (kind == SR_CHUNK_CLOSE) {
            note_bad_ending(outline, source, &chunk);
            break;
        }
    }
    return found != SR_FAILED;
}

/* Whether the file ends in an index that begins where the file does. Most files do, and need no
 * walk. A fault that this meets is met again afterwards, if it is in the recording that is read. */
static bool is_one_recording(struct sr_trace_outline *outline, struct sr_chunk_source *source)
{
    struct sr_found_chunk first;
    struct sr_error ignored;

    if (sr_source_find(source, 0, 1, &first, &ignored) != SR_FOUND)
        return false;
    outline->header.start_ns = first.header.start_ns;
    return read_index(outline, source, &ignored) == SR_FOUND;
}

bool sr_outline_read(struct sr_trace_outline *outline, struct sr_chunk_source *source,
                     size_t recording, struct sr_error *err)
{
    enum sr_lookup index = SR_FOUND;
    bool is_one = recording <= 1 && is_one_recording(outline, source);

    source->status.recording = source->status.recording_count = 1;
    if (!is_one) {
        sr_source_forget_damage(source);
        outline->segments.count = 0;
        if (!sr_recordings_choose(source, recording, err))
            return false;
    }
    if (!read_header(outline, source, err))
        return false;
    if (!is_one)
        index = read_index(outline, source, err);
    if (index == SR_FAILED || (index == SR_MISSING && !scan(outline, source, err)))
        return false;
    source->status.format_version = SR_FORMAT_VERSION;
    source->status.segments = outline->segments.items;
    source->status.segment_count = outline->segments.count;
    return true;
}
