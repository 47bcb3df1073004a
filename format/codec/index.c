#include "format/codec/index.h"

#include "format/codec/chunk.h"
#include "format/writer.h"

bool sr_index_add(sr_segment_list *segments, struct sr_segment segment)
{
    if (segments->count == SR_MAX_INDEX_SEGMENTS) {
        segments->count /= 2;
        for (size_t i = 0; i < segments->count; i++)
            segments->items[i] = segments->items[2 * i];
    }
    return sr_array_push(segments, segment);
}

static void put_segments(struct sr_buffer *body, const struct sr_segment *segments, size_t count)
{
    size_t stride = (count - 1) / SR_MAX_INDEX_SEGMENTS + 1;

    sr_put_varint(body, (count - 1) / stride + 1);
    for (size_t i = 0; i < count; i += stride) {
        sr_put_fixed(body, segments[i].offset, 8);
        sr_put_fixed(body, (uint64_t)segments[i].start_ns, 8);
        sr_put_fixed(body, (uint64_t)segments[i].wall_offset_ns, 8);
    }
}

bool sr_index_write(const struct sr_segment *segments, size_t count, uint64_t size, int64_t end_ns,
                    struct sr_sink sink, struct sr_error *err)
{
    struct sr_chunk chunk = {.kind = SR_CHUNK_INDEX, .cpu = SR_NO_CPU, .end_ns = end_ns};
    struct sr_output_block block = {.closes = true, .start_ns = end_ns, .end_ns = end_ns};
    struct sr_body body = {0};
    struct sr_buffer out = {0};
    ZSTD_CCtx *packer;
    bool written;

    if (!count)
        return sr_fail(err, SR_BAD_INPUT, "a trace needs at least one segment");
    packer = sr_packer_new(0);
    if (!packer)
        return sr_fail_memory(err);
    chunk.start_ns = segments[0].start_ns;
    sr_put_varint(&body.buffer, size);
    put_segments(&body.buffer, segments, count);
    sr_chunk_put(&out, chunk, &body, packer);
    chunk.kind = SR_CHUNK_CLOSE;
    chunk.count = (uint32_t)out.size;
    sr_chunk_put(&out, chunk, NULL, NULL);

    block.bytes = out.bytes;
    block.size = out.size;
    written = out.failed ? sr_fail_memory(err) : sink.write(sink.context, &block, err);
    sr_buffer_free(&out);
    sr_buffer_free(&body.buffer);
    ZSTD_freeCCtx(packer);
    return written;
}

bool sr_index_take(struct sr_cursor body, uint64_t offset, int64_t end_ns,
                   sr_segment_list *segments)
{
    struct sr_segment last = {0};

    if (sr_take_varint(&body, UINT64_MAX) != offset)
        return false;
    for (uint64_t left = sr_take_varint(&body, SR_MAX_INDEX_SEGMENTS); left; left--) {
        struct sr_segment segment;

        segment.offset = sr_take_fixed(&body, 8);
        segment.start_ns = (int64_t)sr_take_fixed(&body, 8);
        segment.wall_offset_ns = (int64_t)sr_take_fixed(&body, 8);
        if (body.failed || segment.offset < last.offset || segment.offset >= offset ||
            segment.start_ns < last.start_ns || segment.start_ns > end_ns ||
            segment.wall_offset_ns <= -SR_MAX_TIME_NS || segment.wall_offset_ns >= SR_MAX_TIME_NS ||
            !sr_array_push(segments, segment))
            return false;
        last = segment;
    }
    return !body.failed && segments->count;
}
