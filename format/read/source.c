#include "format/read/source.h"

#include "base/array.h"
#include "base/system.h"
#include "format/codec/preamble.h"
#include "format/read/journal.h"

#include <inttypes.h>
#include <string.h>
#include <sys/types.h>

#define SEARCH_BYTES 4096
#define BLOCK_STEP_BYTES 65536

bool sr_source_open(struct sr_chunk_source *source, FILE *file, struct sr_error *err)
{
    off_t size = fseeko(file, 0, SEEK_END) == 0 ? ftello(file) : -1;

    if (size < 0)
        return sr_fail_errno(err, "cannot seek in the trace");
    source->file = file;
    source->status.size = (uint64_t)size;
    source->noted = SR_MAP(uint64_t, char);
    source->unpacker = ZSTD_createDCtx();
    return source->unpacker || sr_fail_memory(err);
}

bool sr_source_share(const struct sr_chunk_source *source, struct sr_chunk_source *second,
                     struct sr_error *err)
{
    *second = (struct sr_chunk_source){.file = source->file,
                                       .knows_id = source->knows_id,
                                       .status = source->status,
                                       .unpacker = ZSTD_createDCtx()};
    return second->unpacker || sr_fail_memory(err);
}

void sr_source_close(struct sr_chunk_source *source)
{
    sr_map_free(&source->noted);
    ZSTD_freeDCtx(source->unpacker);
    sr_buffer_free(&source->packed);
}

static bool read_at(struct sr_chunk_source *source, uint64_t offset, void *bytes, size_t size,
                    struct sr_error *err)
{
    bool read;

    flockfile(source->file);
    read = fseeko(source->file, (off_t)(source->status.offset + offset), SEEK_SET) == 0 &&
           fread(bytes, 1, size, source->file) == size;
    if (!read && feof(source->file))
        sr_error_set(err, SR_BAD_INPUT, "the file got shorter while it was being read");
    else if (!read)
        sr_error_set_errno(err, "cannot read at offset %" PRIu64, source->status.offset + offset);
    funlockfile(source->file);
    return read;
}

bool sr_fail_in_chunk(struct sr_error *err, const struct sr_found_chunk *chunk)
{
    return sr_fail_within(err, "the chunk at offset %" PRIu64, chunk->offset);
}

/* A header with a right checksum is as it was written, so a wrong one is refused, not skipped. */
static enum sr_lookup accept(const struct sr_found_chunk *chunk, struct sr_error *err)
{
    const char *broken = sr_chunk_broken_limit(&chunk->header);

    if (chunk->header.version != SR_FORMAT_VERSION) {
        sr_fail_newer_format(err, "format version", chunk->header.version);
        return SR_FAILED;
    }
    if (broken) {
        sr_error_set(err, SR_BAD_INPUT, "%s", broken);
        sr_fail_in_chunk(err, chunk);
        return SR_FAILED;
    }
    return SR_FOUND;
}

enum sr_lookup sr_source_find_any(struct sr_chunk_source *source, uint64_t offset, uint64_t end,
                                  struct sr_found_chunk *chunk, struct sr_error *err)
{
    uint8_t window[SEARCH_BYTES];
    /* The header is nearly always right at the offset. */
    size_t wanted = SR_CHUNK_HEADER_BYTES;

    for (; offset < end && offset + SR_CHUNK_HEADER_BYTES <= source->status.size;
         wanted = SEARCH_BYTES) {
        size_t size = (size_t)SR_MIN(wanted, source->status.size - offset);
        size_t starts = (size_t)SR_MIN(size - SR_CHUNK_HEADER_BYTES + 1, end - offset);

        if (!read_at(source, offset, window, size, err))
            return SR_FAILED;
        for (const uint8_t *at = window;
             (at = memchr(at, SR_CHUNK_FIRST_BYTE, starts - (size_t)(at - window))); at++) {
            if (sr_chunk_load_header(at, &chunk->header)) {
                chunk->offset = offset + (size_t)(at - window);
                chunk->end = chunk->offset + SR_CHUNK_HEADER_BYTES + chunk->header.packed_bytes;
                return SR_FOUND;
            }
        }
        offset += starts;
    }
    return SR_MISSING;
}

enum sr_lookup sr_source_find(struct sr_chunk_source *source, uint64_t offset, uint64_t end,
                              struct sr_found_chunk *chunk, struct sr_error *err)
{
    enum sr_lookup found;

    while ((found = sr_source_find_any(source, offset, end, chunk, err)) == SR_FOUND) {
        if (!source->knows_id || sr_chunk_closes(&chunk->header) ||
            sr_chunk_recording(&chunk->header) == source->status.recording_id)
            return accept(chunk, err);
        offset = chunk->offset + 1;
    }
    return found;
}

/* Groups come and go by the thousand. Blocks of a few sizes get reused; those of any size would
 * leave holes, and the heap would grow with the trace. */
static size_t block_bytes(size_t body_bytes)
{
    if (body_bytes < BLOCK_STEP_BYTES / 4)
        return body_bytes + 1;
    return (body_bytes / BLOCK_STEP_BYTES + 1) * BLOCK_STEP_BYTES;
}

enum sr_lookup sr_source_unpack(struct sr_chunk_source *source, const struct sr_found_chunk *chunk,
                                uint8_t **body, struct sr_error *err)
{
    const struct sr_chunk *header = &chunk->header;
    uint8_t *packed = sr_buffer_room(&source->packed, header->packed_bytes);
    uint8_t *plain = packed ? malloc(block_bytes(header->body_bytes)) : NULL;
    bool whole = chunk->end <= source->status.size;

    if (!plain) {
        sr_error_set(err, SR_NO_MEMORY, "out of memory");
        return SR_FAILED;
    }
    if (whole && !read_at(source, chunk->offset + SR_CHUNK_HEADER_BYTES, packed,
                          header->packed_bytes, err)) {
        free(plain);
        return SR_FAILED;
    }
    if (whole && ZSTD_decompressDCtx(source->unpacker, plain, header->body_bytes, packed,
                                     header->packed_bytes) == header->body_bytes) {
        *body = plain;
        return SR_FOUND;
    }
    free(plain);
    sr_source_note(source,
                   (struct sr_damage){chunk->offset, chunk->end - chunk->offset, header->start_ns,
                                      header->end_ns, "a chunk fails its checksum"});
    return SR_MISSING;
}

void sr_source_note(struct sr_chunk_source *source, struct sr_damage damage)
{
    struct sr_reader_status *status = &source->status;

    if (source->journal) {
        sr_journal_add(source->journal,
                       (struct sr_journal_entry){.kind = SR_JOURNAL_DAMAGE, .damage = damage});
        return;
    }
    if (sr_map_find(&source->noted, &damage.offset))
        return;
    /* If memory runs out here, the worst is that this damage is counted twice. */
    sr_map_put(&source->noted, &damage.offset);
    if (status->damage_count < SR_MAX_DAMAGE_NOTES)
        status->damage[status->damage_count] = damage;
    status->damage_count++;
}

void sr_source_forget_damage(struct sr_chunk_source *source)
{
    sr_map_clear(&source->noted);
    source->status.damage_count = 0;
}
