#include "format/read/recordings.h"

#include "base/array.h"

struct walk {
    struct sr_reader_status *status;
    size_t wanted;
    int64_t final_start_ns; /* Where the closing chunk says that its recording began; or -1. */
    struct sr_recording chosen;
    /* Of the recording at hand. */
    struct sr_recording recording;
    struct sr_chunk last; /* Of its rounds. */
    uint64_t highest_sequence;
    int64_t reached_ns;
    bool has_round, closed;
};

static bool follows_directly(const struct sr_chunk *last, const struct sr_chunk *next)
{
    if (sr_chunk_closes(next))
        return next->end_ns == last->end_ns &&
               last->kind == (next->kind == SR_CHUNK_INDEX ? SR_CHUNK_WATERMARK : SR_CHUNK_INDEX);
    return next->sequence == last->sequence + 1 &&
           (last->kind == SR_CHUNK_WATERMARK ? next->start_ns == last->end_ns
                                             : sr_chunk_same_round(last, next));
}

/* A chunk that was cut short claims the first bytes of whatever was appended. So its size is
 * believed only if the very next chunk of its recording is there. */
static enum sr_lookup step(struct sr_chunk_source *source, struct sr_found_chunk *chunk,
                           struct sr_error *err)
{
    const struct sr_found_chunk last = *chunk;
    enum sr_lookup found = sr_source_find_any(source, last.end, last.end + 1, chunk, err);

    if (found == SR_FAILED || (found == SR_FOUND && follows_directly(&last.header, &chunk->header)))
        return found;
    return sr_source_find_any(source, last.offset + 1, UINT64_MAX, chunk, err);
}

static bool begins_another(const struct walk *walk, const struct sr_chunk *chunk)
{
    bool counts_again = chunk->sequence <= walk->highest_sequence;

    if (walk->closed || sr_chunk_closes(chunk))
        return walk->closed;
    if (sr_chunk_recording(chunk) != sr_chunk_recording(&walk->last))
        return true;
    if (chunk->kind != SR_CHUNK_SEGMENT)
        return counts_again && chunk->start_ns >= walk->reached_ns &&
               !sr_chunk_same_round(&walk->last, chunk);
    if (counts_again || chunk->start_ns < walk->reached_ns)
        return true;
    /* With no id, a flight recorder's file looks like more of this one after a hole. */
    return !sr_chunk_recording(chunk) && chunk->start_ns > walk->reached_ns &&
           walk->recording.start_ns != walk->final_start_ns;
}

static void begin_recording(struct walk *walk, const struct sr_chunk *chunk, uint64_t offset)
{
    int64_t start_ns = sr_chunk_broken_limit(chunk) ? 0 : chunk->start_ns;

    walk->recording = (struct sr_recording){offset, 0, start_ns, start_ns};
    walk->last = *chunk;
    walk->highest_sequence = 0;
    walk->reached_ns = chunk->start_ns;
    walk->has_round = walk->closed = false;
}

static void add_chunk(struct walk *walk, const struct sr_chunk *chunk)
{
    walk->closed = chunk->kind == SR_CHUNK_CLOSE;
    if (sr_chunk_closes(chunk))
        return;
    walk->last = *chunk;
    walk->highest_sequence = SR_MAX(walk->highest_sequence, chunk->sequence);
    walk->reached_ns = SR_MAX(walk->reached_ns, chunk->end_ns);
    if (chunk->kind == SR_CHUNK_WATERMARK && !chunk->checkpoint) {
        walk->recording.end_ns = SR_MAX(walk->recording.end_ns, chunk->end_ns);
        walk->has_round = true;
    }
}

static void end_recording(struct walk *walk, uint64_t end)
{
    struct sr_reader_status *status = walk->status;

    walk->recording.size = end - walk->recording.offset;
    if (status->recording_count < SR_MAX_LISTED_RECORDINGS)
        status->recordings[status->recording_count] = walk->recording;
    status->recording_count++;
    if (!walk->wanted && walk->has_round)
        walk->wanted = status->recording_count;
    if (status->recording_count == SR_MAX(walk->wanted, 1)) {
        walk->chosen = walk->recording;
        status->recording = status->recording_count;
    }
}

static bool walk_file(struct walk *walk, struct sr_chunk_source *source, struct sr_error *err)
{
    uint64_t size = source->status.size, tail = size - SR_MIN(size, SR_CHUNK_HEADER_BYTES);
    struct sr_found_chunk chunk;
    enum sr_lookup found = sr_source_find_any(source, tail, size, &chunk, err);

    if (found == SR_FOUND && chunk.header.kind == SR_CHUNK_CLOSE)
        walk->final_start_ns = chunk.header.start_ns;
    if (found != SR_FAILED)
        found = sr_source_find_any(source, 0, SR_FIRST_CHUNK_WITHIN_BYTES, &chunk, err);
    if (found == SR_FOUND)
        begin_recording(walk, &chunk.header, 0);
    for (bool first = true; found == SR_FOUND; first = false, found = step(source, &chunk, err)) {
        if (!first && begins_another(walk, &chunk.header)) {
            end_recording(walk, chunk.offset);
            begin_recording(walk, &chunk.header, chunk.offset);
        }
        add_chunk(walk, &chunk.header);
    }
    end_recording(walk, size);
    return found != SR_FAILED;
}

bool sr_recordings_choose(struct sr_chunk_source *source, size_t number, struct sr_error *err)
{
    struct sr_reader_status *status = &source->status;
    struct walk walk = {.status = status, .wanted = number, .final_start_ns = -1};

    status->recording_count = 0;
    if (!walk_file(&walk, source, err))
        return false;
    if (number > status->recording_count)
        return sr_fail(err, SR_USAGE, "there is no recording %zu: the file holds %zu", number,
                       status->recording_count);
    status->offset = walk.chosen.offset;
    status->size = walk.chosen.size;
    return true;
}
