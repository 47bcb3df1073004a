#include "format/write/round.h"

#include "format/codec/preamble.h"

#define DEFINITIONS_CHUNK_BYTES (512U << 10)
#define HASH_FACTOR UINT64_C(0x9e3779b97f4a7c15)

void sr_guard_lock(const struct sr_dict_guard *guard)
{
    if (guard->lock)
        guard->lock(guard->context);
}

void sr_guard_unlock(const struct sr_dict_guard *guard)
{
    if (guard->unlock)
        guard->unlock(guard->context);
}

static void put_body(struct sr_round_builder *builder, struct sr_chunk chunk,
                     enum sr_chunk_kind kind)
{
    chunk.kind = (uint8_t)kind;
    sr_chunk_put(&builder->out, chunk, &builder->body, builder->lanes.lanes->packer);
}

static void collect_definitions(struct sr_round_builder *builder, bool starts_segment)
{
    sr_guard_lock(&builder->guard);
    if (starts_segment)
        sr_definitions_start_segment(&builder->definitions);
    sr_definitions_need_renamed(&builder->definitions);
    for (unsigned lane = 0; lane < builder->lanes.parallel.lanes; lane++) {
        const struct sr_encoder *encoder = &builder->lanes.lanes[lane].encoder;

        for (size_t i = 0; i < encoder->references.count; i++)
            sr_definitions_need(&builder->definitions, encoder->references.items[i].kind,
                                encoder->references.items[i].id);
    }
    sr_guard_unlock(&builder->guard);
}

static void put_definitions(struct sr_round_builder *builder, struct sr_chunk chunk)
{
    for (int kind = 0; kind < SR_DEFINITION_KINDS; kind++) {
        struct sr_buffer *records = &builder->definitions.records[kind];
        struct sr_cursor left = sr_cursor_of(records->bytes, records->size);

        builder->out.failed |= records->failed;
        while (sr_cursor_left(&left) && !builder->out.failed) {
            const uint8_t *record = left.at;

            sr_definition_skip(&left);
            sr_put_bytes(&builder->body.buffer, record, (size_t)(left.at - record));
            chunk.count++;
            if (builder->body.buffer.size >= DEFINITIONS_CHUNK_BYTES) {
                put_body(builder, chunk, SR_CHUNK_DEFINITIONS);
                chunk.count = 0;
            }
        }
        if (records->size >= SR_MIN_BLOCK_BYTES)
            sr_body_break(&builder->body);
        records->size = 0;
    }
    if (chunk.count)
        put_body(builder, chunk, SR_CHUNK_DEFINITIONS);
}

/* Lanes cannot know their chunks' numbers, so all get them here. Gives the groups' size. */
static uint64_t seal(struct sr_round_builder *builder, size_t offset, struct sr_chunk watermark)
{
    struct sr_buffer *out = &builder->out;
    uint64_t group_bytes = 0;
    struct sr_chunk chunk;

    while (!out->failed && offset < out->size &&
           sr_chunk_load_header(out->bytes + offset, &chunk)) {
        chunk.sequence = builder->sequence++;
        sr_chunk_store_header(out->bytes + offset, &chunk);
        offset += SR_CHUNK_HEADER_BYTES + chunk.packed_bytes;
        group_bytes += chunk.kind == SR_CHUNK_GROUPS ? chunk.body_bytes : 0;
        watermark.count++;
    }
    watermark.kind = SR_CHUNK_WATERMARK;
    watermark.sequence = builder->sequence++;
    sr_chunk_put(out, watermark, NULL, NULL);
    return group_bytes;
}

bool sr_round_build(struct sr_round_builder *builder, struct sr_chunk round,
                    const sr_span_list *spans, const struct sr_header *header, struct sr_error *err)
{
    size_t offset = builder->out.size;

    round.cpu = SR_NO_CPU;
    sr_guard_lock(&builder->guard);
    builder->lanes.loss_context.shed = sr_dict_shed_stacks(builder->definitions.dict);
    sr_guard_unlock(&builder->guard);
    if (!sr_lanes_encode(&builder->lanes, spans, round, err))
        return false;
    if (round.checkpoint) {
        sr_preamble_put(&builder->body.buffer, header);
        put_body(builder, round, SR_CHUNK_SEGMENT);
    }
    collect_definitions(builder, round.checkpoint);
    put_definitions(builder, round);
    for (unsigned lane = 0; lane < builder->lanes.parallel.lanes; lane++) {
        const struct sr_buffer *chunks = &builder->lanes.lanes[lane].chunks;

        sr_put_bytes(&builder->out, chunks->bytes, chunks->size);
    }
    if (!round.checkpoint && header) {
        sr_preamble_put(&builder->body.buffer, header);
        put_body(builder, round, SR_CHUNK_SPARE_HEADER);
    }
    if (seal(builder, offset, round) > SR_MAX_ROUND_BYTES)
        return sr_fail(err, SR_BAD_INPUT, "one moment of the trace is over the limit of %u MiB",
                       SR_MAX_ROUND_BYTES >> 20);
    return !builder->out.failed || sr_fail_memory(err);
}

void sr_round_identify(struct sr_round_builder *builder)
{
    struct sr_buffer *out = &builder->out;
    uint64_t hash = 0, id_bits;
    struct sr_chunk chunk;

    /* A header ends in its checksum, and so does a body. */
    for (size_t at = 0; at < out->size && sr_chunk_load_header(out->bytes + at, &chunk);) {
        at += SR_CHUNK_HEADER_BYTES;
        hash = (hash + sr_load_u32(out->bytes + at - 4)) * HASH_FACTOR;
        at += chunk.packed_bytes;
        hash = (hash + sr_load_u32(out->bytes + at - 4)) * HASH_FACTOR;
    }
    id_bits = SR_MAX(hash >> SR_SEQUENCE_BITS, 1) << SR_SEQUENCE_BITS;
    for (size_t at = 0; at < out->size && sr_chunk_load_header(out->bytes + at, &chunk);
         at += SR_CHUNK_HEADER_BYTES + chunk.packed_bytes) {
        chunk.sequence += id_bits;
        sr_chunk_store_header(out->bytes + at, &chunk);
    }
    builder->sequence += id_bits;
}

void sr_round_builder_free(struct sr_round_builder *builder)
{
    sr_buffer_free(&builder->out);
    sr_buffer_free(&builder->body.buffer);
    sr_lanes_free(&builder->lanes);
    sr_definitions_free(&builder->definitions);
}
