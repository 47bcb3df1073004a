#include "report/files/unwrap.h"

#include "base/array.h"

#include <zlib.h>

#define GZIP_WINDOW_BITS (16 + MAX_WBITS)
#define BLOCK_BYTES 16384

struct inflater {
    FILE *from;
    enum sr_packing packing;
    uint64_t remaining, consumed;
    const char *flaw;
    bool ended;
    z_stream stream;
    unsigned char input[BLOCK_BYTES];
};

static bool begin(struct inflater *inflater)
{
    int bits = inflater->packing == SR_PACKED_GZIP   ? GZIP_WINDOW_BITS
               : inflater->packing == SR_PACKED_ZLIB ? MAX_WBITS
                                                     : -MAX_WBITS;

    return inflateInit2(&inflater->stream, bits) == Z_OK;
}

static size_t read_packed(struct inflater *inflater, unsigned char *bytes, size_t room)
{
    size_t size = fread(bytes, 1, (size_t)SR_MIN(room, inflater->remaining), inflater->from);

    inflater->remaining -= size;
    inflater->consumed += size;
    return size;
}

static bool refill(struct inflater *inflater)
{
    if (inflater->stream.avail_in == 0) {
        inflater->stream.next_in = inflater->input;
        inflater->stream.avail_in = (uInt)read_packed(inflater, inflater->input, BLOCK_BYTES);
    }
    return inflater->stream.avail_in > 0;
}

/* Gzip files may be joined end to end. Anything else after one is padding. */
static bool has_another_member(struct inflater *inflater)
{
    return inflater->packing == SR_PACKED_GZIP && refill(inflater) &&
           inflater->stream.next_in[0] == 0x1f && inflateReset(&inflater->stream) == Z_OK;
}

/* Returns 0 at the end. */
static size_t unpack(struct inflater *inflater, unsigned char *bytes, size_t room)
{
    z_stream *stream = &inflater->stream;

    if (inflater->packing == SR_PACKED_STORED)
        return read_packed(inflater, bytes, room);
    stream->next_out = bytes;
    stream->avail_out = (uInt)room;
    while (stream->avail_out && !inflater->ended) {
        refill(inflater);

        int result = inflate(stream, Z_NO_FLUSH);

        if (result == Z_STREAM_END) {
            inflater->ended = !has_another_member(inflater);
        } else if (result != Z_OK) {
            inflater->flaw = result == Z_BUF_ERROR ? "is cut short" : "is damaged";
            inflater->ended = true;
        }
    }
    return room - stream->avail_out;
}

static bool swells(const struct sr_unwrap *job, uint64_t consumed)
{
    uint64_t packed = SR_MIN(consumed, job->outer_size);

    return job->written > SR_UNWRAP_ALLOWANCE_BYTES + packed * SR_UNWRAP_MAX_RATIO;
}

bool sr_unwrap_stream(struct sr_unwrap *job, enum sr_packing packing, uint64_t size,
                      struct sr_error *err)
{
    struct inflater inflater = {.from = job->from, .packing = packing, .remaining = size};
    unsigned char block[4 * BLOCK_BYTES];
    size_t filled;

    if (!begin(&inflater))
        return sr_fail_memory(err);
    while (!swells(job, inflater.consumed) && (filled = unpack(&inflater, block, sizeof(block))) &&
           fwrite(block, 1, filled, job->to) == filled) {
        job->written += filled;
        job->crc = (uint32_t)crc32(job->crc, block, (uInt)filled);
    }
    inflateEnd(&inflater.stream);
    job->flaw = inflater.flaw;
    if (ferror(job->from))
        return sr_fail_errno(err, "cannot read");
    if (swells(job, inflater.consumed))
        return sr_fail(err, SR_BAD_INPUT,
                       "the archive expands more than %d times, like a decompression bomb. If "
                       "you trust it, unpack it yourself",
                       SR_UNWRAP_MAX_RATIO);
    if (job->flaw && job->written == 0)
        return sr_fail(err, SR_BAD_INPUT, "the archive %s, and nothing can be unpacked", job->flaw);
    return true;
}

size_t sr_unwrap_peek(FILE *from, enum sr_packing packing, uint64_t size, unsigned char *head,
                      size_t head_size)
{
    struct inflater inflater = {.from = from, .packing = packing};

    inflater.remaining = SR_MIN(size, 2 * head_size);
    if (!begin(&inflater))
        return 0;

    size_t filled = unpack(&inflater, head, head_size);

    inflateEnd(&inflater.stream);
    return filled;
}

bool sr_unwrap_gzip(struct sr_unwrap *job, struct sr_error *err)
{
    return sr_unwrap_stream(job, SR_PACKED_GZIP, job->size, err);
}
