#include "format/codec/chunk.h"

#include "base/array.h"
#include "format/limits.h"

#include <string.h>

#define SKIPPABLE_HEADER_BYTES 8
#define PADDING_MAGIC 0x184d2a5dU
#define CHECKED_BYTES (SR_CHUNK_HEADER_BYTES - 4)
#define DEFAULT_LEVEL 1

/* The skippable frame's magic number and length, then our own mark. */
static const uint8_t opening[12] = {SR_CHUNK_FIRST_BYTE,
                                    0x2a,
                                    0x4d,
                                    0x18,
                                    SR_CHUNK_HEADER_BYTES - SKIPPABLE_HEADER_BYTES,
                                    0,
                                    0,
                                    0,
                                    'S',
                                    'R',
                                    'e',
                                    'c'};

/* zlib's CRC-32. Only headers pass through it, so it needs no table. */
static uint32_t checksum(const uint8_t *bytes, size_t size)
{
    uint32_t crc = UINT32_MAX;

    while (size--) {
        crc ^= *bytes++;
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? 0xedb88320U : 0);
    }
    return ~crc;
}

void sr_chunk_store_header(uint8_t *bytes, const struct sr_chunk *chunk)
{
    struct sr_buffer header = {.bytes = bytes, .capacity = SR_CHUNK_HEADER_BYTES};

    sr_put_bytes(&header, opening, sizeof(opening));
    sr_put_fixed(&header, chunk->version, 2);
    sr_put_fixed(&header, chunk->kind, 1);
    sr_put_fixed(&header, chunk->checkpoint, 1);
    sr_put_fixed(&header, chunk->cpu, 4);
    sr_put_fixed(&header, chunk->sequence, 8);
    sr_put_fixed(&header, (uint64_t)chunk->start_ns, 8);
    sr_put_fixed(&header, (uint64_t)chunk->end_ns, 8);
    sr_put_fixed(&header, chunk->count, 4);
    sr_put_fixed(&header, chunk->packed_bytes, 4);
    sr_put_fixed(&header, chunk->body_bytes, 4);
    sr_put_fixed(&header, checksum(bytes, CHECKED_BYTES), 4);
}

bool sr_chunk_load_header(const uint8_t *bytes, struct sr_chunk *chunk)
{
    struct sr_cursor header = sr_cursor_of(bytes, SR_CHUNK_HEADER_BYTES);

    if (memcmp(bytes, opening, sizeof(opening)) != 0 ||
        checksum(bytes, CHECKED_BYTES) != sr_load_u32(bytes + CHECKED_BYTES))
        return false;
    sr_take_bytes(&header, sizeof(opening));
    chunk->version = (uint16_t)sr_take_fixed(&header, 2);
    chunk->kind = (uint8_t)sr_take_fixed(&header, 1);
    chunk->checkpoint = sr_take_fixed(&header, 1) & 1;
    chunk->cpu = (uint32_t)sr_take_fixed(&header, 4);
    chunk->sequence = sr_take_fixed(&header, 8);
    chunk->start_ns = (int64_t)sr_take_fixed(&header, 8);
    chunk->end_ns = (int64_t)sr_take_fixed(&header, 8);
    chunk->count = (uint32_t)sr_take_fixed(&header, 4);
    chunk->packed_bytes = (uint32_t)sr_take_fixed(&header, 4);
    chunk->body_bytes = (uint32_t)sr_take_fixed(&header, 4);
    return true;
}

bool sr_chunk_resembles_header(const uint8_t *bytes)
{
    unsigned wrong = 0;

    for (size_t i = 0; i < sizeof(opening); i++)
        wrong += bytes[i] != opening[i];
    return wrong <= 1;
}

const char *sr_chunk_broken_limit(const struct sr_chunk *chunk)
{
    if (chunk->start_ns < 0 || chunk->end_ns < chunk->start_ns || chunk->end_ns >= SR_MAX_TIME_NS)
        return "its times are out of range";
    if (chunk->body_bytes > SR_MAX_CHUNK_BYTES || chunk->packed_bytes > 2 * SR_MAX_CHUNK_BYTES)
        return "it is over the limit of 4 MiB";
    if (chunk->body_bytes > (chunk->packed_bytes + SR_CHUNK_HEADER_BYTES) * SR_MAX_EXPANSION)
        return "it expands past the limit of 64 times";
    return NULL;
}

void sr_body_break(struct sr_body *body)
{
    size_t last = body->break_count ? body->breaks[body->break_count - 1] : 0;

    if (body->buffer.size > last && body->break_count < SR_COUNT(body->breaks))
        body->breaks[body->break_count++] = (uint32_t)body->buffer.size;
}

ZSTD_CCtx *sr_packer_new(int level)
{
    ZSTD_CCtx *packer = ZSTD_createCCtx();

    if (packer) {
        ZSTD_CCtx_setParameter(packer, ZSTD_c_compressionLevel, level ? level : DEFAULT_LEVEL);
        ZSTD_CCtx_setParameter(packer, ZSTD_c_checksumFlag, 1);
    }
    return packer;
}

static void compress(struct sr_buffer *out, const struct sr_body *body, ZSTD_CCtx *packer)
{
    size_t bound = ZSTD_compressBound(body->buffer.size) + 16 * body->break_count;
    ZSTD_outBuffer packed = {.dst = sr_buffer_room(out, bound), .size = bound};
    ZSTD_inBuffer plain = {.src = body->buffer.bytes};

    out->failed |= body->buffer.failed;
    ZSTD_CCtx_reset(packer, ZSTD_reset_session_only);
    ZSTD_CCtx_setPledgedSrcSize(packer, body->buffer.size);
    for (size_t block = 0; block <= body->break_count && !out->failed; block++) {
        bool last = block == body->break_count;

        plain.size = last ? body->buffer.size : body->breaks[block];
        out->failed =
            ZSTD_compressStream2(packer, &packed, &plain, last ? ZSTD_e_end : ZSTD_e_flush) != 0;
    }
    out->size += packed.pos;
}

/* Keeps very regular data within the limit that protects readers from bombs. */
static void pad(struct sr_buffer *out, size_t chunk_bytes, size_t body_bytes)
{
    size_t needed = body_bytes / SR_MAX_EXPANSION + 1;

    if (chunk_bytes >= needed)
        return;
    sr_put_fixed(out, PADDING_MAGIC, 4);
    sr_put_fixed(out, needed - chunk_bytes, 4);
    for (; chunk_bytes < needed; chunk_bytes++)
        sr_put_fixed(out, 0, 1);
}

void sr_chunk_put(struct sr_buffer *out, struct sr_chunk chunk, struct sr_body *body,
                  ZSTD_CCtx *packer)
{
    size_t start = out->size;

    if (sr_buffer_room(out, SR_CHUNK_HEADER_BYTES))
        out->size += SR_CHUNK_HEADER_BYTES;
    chunk.body_bytes = 0;
    if (body) {
        compress(out, body, packer);
        pad(out, out->size - start, body->buffer.size);
        chunk.body_bytes = (uint32_t)body->buffer.size;
        body->buffer.size = body->break_count = 0;
    }
    if (out->failed)
        return;
    chunk.version = SR_FORMAT_VERSION;
    chunk.packed_bytes = (uint32_t)(out->size - start - SR_CHUNK_HEADER_BYTES);
    sr_chunk_store_header(out->bytes + start, &chunk);
}
