/* spec/format.md, "Chunks": a checksummed header in a skippable frame, then a zstd frame. */
#ifndef SR_FORMAT_CODEC_CHUNK_H
#define SR_FORMAT_CODEC_CHUNK_H

#include "format/codec/bytes.h"

#include <zstd.h>

#define SR_CHUNK_HEADER_BYTES 60
#define SR_CHUNK_FIRST_BYTE 0x5c
#define SR_SHARED_CHUNK 0xfffffffeU /* In place of a CPU: it holds several small groups. */
/* A zstd block's entropy table takes tens of bytes, and microseconds to build. A shorter stretch
 * does not win that back. */
#define SR_MIN_BLOCK_BYTES 256

enum sr_chunk_kind {
    SR_CHUNK_SEGMENT = 1,
    SR_CHUNK_SPARE_HEADER = 2,
    SR_CHUNK_DEFINITIONS = 3,
    SR_CHUNK_GROUPS = 4,
    SR_CHUNK_WATERMARK = 5,
    SR_CHUNK_INDEX = 6,
    SR_CHUNK_CLOSE = 7,
};

struct sr_chunk {
    uint16_t version;
    uint8_t kind;
    bool checkpoint; /* Its round is one. */
    uint32_t cpu;
    uint64_t sequence;
    int64_t start_ns, end_ns; /* Of its round. */
    uint32_t count;
    uint32_t packed_bytes, body_bytes;
};

/* A sequence number's higher bits are its recording's id. */
#define SR_SEQUENCE_BITS 40

/* 0 if the writer gave none. */
static inline uint32_t sr_chunk_recording(const struct sr_chunk *chunk)
{
    return (uint32_t)(chunk->sequence >> SR_SEQUENCE_BITS);
}

/* These two kinds are of no round, and have no sequence number. */
static inline bool sr_chunk_closes(const struct sr_chunk *chunk)
{
    return chunk->kind == SR_CHUNK_INDEX || chunk->kind == SR_CHUNK_CLOSE;
}

static inline bool sr_chunk_same_round(const struct sr_chunk *a, const struct sr_chunk *b)
{
    return a->start_ns == b->start_ns && a->end_ns == b->end_ns && a->checkpoint == b->checkpoint;
}

/* A chunk's bytes before compression. */
struct sr_body {
    struct sr_buffer buffer;
    /* Where the kind of data changes, so that zstd should start a new entropy table. */
    uint32_t breaks[256];
    size_t break_count;
};

void sr_body_break(struct sr_body *body);

/* NULL if memory ran out. Level 0 is the default. */
ZSTD_CCtx *sr_packer_new(int level);

/* Appends a chunk, filling in its version and sizes, and empties the body, which may be NULL.
 * A failure, which is always of memory, sticks in `out`. */
void sr_chunk_put(struct sr_buffer *out, struct sr_chunk chunk, struct sr_body *body,
                  ZSTD_CCtx *packer);
void sr_chunk_store_header(uint8_t *bytes, const struct sr_chunk *chunk);

/* False unless the SR_CHUNK_HEADER_BYTES at `bytes` are a header with a right checksum. */
bool sr_chunk_load_header(const uint8_t *bytes, struct sr_chunk *chunk);
/* Whether 12 bytes look like the start of a header, even with one of them damaged. */
bool sr_chunk_resembles_header(const uint8_t *bytes);
/* The limit that a header breaks, or NULL. */
const char *sr_chunk_broken_limit(const struct sr_chunk *chunk);

#endif
