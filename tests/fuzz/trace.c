/* A trace file, through the reader to every report. Blind changes would stop at a checksum, so
 * the mutator unpacks one chunk, changes it and packs it again. A finding is thus a trace that
 * rep itself can be run on. */
#include "base/array.h"
#include "format/codec/chunk.h"
#include "format/limits.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

#define MAX_CHUNKS 256
#define BODY_GROWTH_BYTES 256

struct placed_chunk {
    struct sr_chunk header;
    size_t offset, size;
};

static size_t find_chunks(const uint8_t *data, size_t size, struct placed_chunk *chunks)
{
    size_t count = 0;

    for (size_t at = 0; at + SR_CHUNK_HEADER_BYTES <= size && count < MAX_CHUNKS;) {
        struct placed_chunk *chunk = &chunks[count];

        if (!sr_chunk_load_header(data + at, &chunk->header) ||
            chunk->header.packed_bytes > size - at - SR_CHUNK_HEADER_BYTES) {
            at++;
            continue;
        }
        chunk->offset = at;
        chunk->size = SR_CHUNK_HEADER_BYTES + chunk->header.packed_bytes;
        at += chunks[count++].size;
    }
    return count;
}

static void change_header(struct sr_buffer *out, const uint8_t *bytes,
                          const struct placed_chunk *chunk)
{
    struct sr_chunk header = chunk->header;

    LLVMFuzzerMutate((uint8_t *)&header, sizeof(header), sizeof(header));
    memset(&header.checkpoint, *(const uint8_t *)&header.checkpoint & 1, 1);
    sr_put_bytes(out, bytes, chunk->size);
    sr_chunk_store_header(out->bytes, &header);
}

static void change_body(struct sr_buffer *out, const uint8_t *bytes,
                        const struct placed_chunk *chunk)
{
    static ZSTD_CCtx *packer;
    size_t room = SR_MIN(chunk->header.body_bytes, SR_MAX_CHUNK_BYTES) + BODY_GROWTH_BYTES;
    struct sr_body body = {0};
    uint8_t *plain = sr_buffer_room(&body.buffer, room);
    size_t size =
        ZSTD_decompress(plain, room, bytes + SR_CHUNK_HEADER_BYTES, chunk->header.packed_bytes);

    if (!packer)
        packer = sr_packer_new(0);
    body.buffer.size = LLVMFuzzerMutate(plain, ZSTD_isError(size) ? 0 : size, room);
    sr_chunk_put(out, chunk->header, &body, packer);
    sr_buffer_free(&body.buffer);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    struct placed_chunk chunks[MAX_CHUNKS];
    size_t count = find_chunks(data, size, chunks);
    unsigned way = seed % 16;

    if (!count || way == 0)
        return LLVMFuzzerMutate(data, size, max_size);

    const struct placed_chunk *chunk = &chunks[seed / 16 % count];
    const struct placed_chunk *other = &chunks[seed / 16 / MAX_CHUNKS % count];
    uint8_t *bytes = data + chunk->offset;
    struct sr_buffer changed = {0}; /* Left empty, it drops the chunk. */

    if (way == 1)
        sr_put_bytes(&changed, data + other->offset, other->size);
    else if (way > 2 && (way < 6 || !chunk->header.body_bytes))
        change_header(&changed, bytes, chunk);
    else if (way > 2)
        change_body(&changed, bytes, chunk);

    if (size - chunk->size + changed.size <= max_size) {
        memmove(bytes + changed.size, bytes + chunk->size, size - chunk->offset - chunk->size);
        if (changed.size)
            memcpy(bytes, changed.bytes, changed.size);
        size = size - chunk->size + changed.size;
    }
    sr_buffer_free(&changed);
    return size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    sr_fuzz_reports(data, size);
    return 0;
}
