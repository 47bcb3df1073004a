/* The records of perf.data, in the file's order: out of their compression, and past damage. */
#include "report/import/binary/perf_file.h"

#define RECORD_HEADER_BYTES 8
#define UNPACKED_STEP_BYTES (256U << 10)
#define PROGRESS_BYTES (1U << 20)
/* After damage, so many sound headers in a row show where records start again. */
#define RESYNC_HEADERS 4

/* clang-format off */
enum {
    LAST_KERNEL_TYPE = 39, FIRST_USER_TYPE = 64, LAST_USER_TYPE = 103, /* With room to grow. */
    RECORD_TRACING_DATA = 66, RECORD_AUXTRACE = 71, RECORD_ZSTD = 81, RECORD_PADDED_ZSTD = 83,
};
/* clang-format on */

struct record_walk {
    struct sr_perf_file *file;
    sr_perf_visitor *visit;
    void *context;
    struct sr_error *err;
    bool in_damage;
};

/* Its size with the header, or 0 if that is no header. */
static inline size_t read_header(struct sr_bytes bytes, struct sr_perf_record *record)
{
    record->type = (uint32_t)sr_bytes_number(&bytes, 4);
    record->misc = (uint32_t)sr_bytes_number(&bytes, 2);

    size_t size = (size_t)sr_bytes_number(&bytes, 2);

    if (size < RECORD_HEADER_BYTES || record->type == 0)
        return 0;
    if (record->type <= LAST_KERNEL_TYPE)
        return size % 4 ? 0 : size;
    return record->type >= FIRST_USER_TYPE && record->type <= LAST_USER_TYPE ? size : 0;
}

static bool report_damage(struct record_walk *walk, uint64_t offset)
{
    const struct sr_perf_record damage = {.type = SR_PERF_DAMAGE, .offset = offset};
    bool is_new = !walk->in_damage;

    walk->in_damage = true;
    return !is_new || walk->visit(walk->context, &damage, walk->err);
}

static bool give(struct record_walk *walk, const struct sr_perf_record *record)
{
    walk->in_damage &= record->type >= FIRST_USER_TYPE;
    if (record->type >= FIRST_USER_TYPE && !walk->file->has_walked &&
        !sr_perf_take_header_record(walk->file, record, walk->err))
        return false;
    return walk->visit(walk->context, record, walk->err);
}

/* Gives the whole records among what is unpacked, and keeps the rest. */
static bool give_unpacked(struct record_walk *walk, uint64_t offset, bool *is_sound)
{
    struct sr_buffer *out = &walk->file->unpacker.out;
    struct sr_bytes rest = {out->bytes, out->size, walk->file->view.is_big_endian, false};
    struct sr_perf_record record = {.offset = offset};

    while (rest.size >= RECORD_HEADER_BYTES) {
        size_t size = read_header(rest, &record);

        *is_sound = size != 0;
        if (!size || size > rest.size)
            break;
        sr_bytes_take(&rest, RECORD_HEADER_BYTES);
        record.body = sr_bytes_part(&rest, size - RECORD_HEADER_BYTES);
        if (!give(walk, &record))
            return false;
    }
    memmove(out->bytes, rest.at, rest.size);
    out->size = rest.size;
    return true;
}

/* All the compressed records are one stream, which cuts the records in it anywhere. */
static bool unpack(struct record_walk *walk, const struct sr_perf_record *record)
{
    struct sr_unpacker *unpacker = &walk->file->unpacker;
    struct sr_bytes packed = record->body;
    bool is_sound = true, has_more = true;

    if (record->type == RECORD_PADDED_ZSTD)
        packed = sr_bytes_part(&packed, sr_bytes_number(&packed, 8));
    while (is_sound && has_more) {
        size_t before = unpacker->out.size;

        is_sound = !packed.failed && sr_unpack_zstd_part(unpacker, &packed, UNPACKED_STEP_BYTES);
        has_more = packed.size || unpacker->out.size - before == UNPACKED_STEP_BYTES;
        if (is_sound && !give_unpacked(walk, record->offset, &is_sound))
            return false;
    }
    if (is_sound)
        return true;
    sr_unpacker_reset(unpacker);
    return sr_unpacker_check(unpacker, walk->err) && report_damage(walk, record->offset);
}

static bool starts_records(struct sr_perf_file *file, uint64_t offset)
{
    struct sr_bytes bytes =
        sr_view_at(&file->view, offset, SR_MIN(file->data_end - offset, RESYNC_HEADERS * 65536));
    struct sr_perf_record record;

    for (int i = 0; i < RESYNC_HEADERS && (i == 0 || bytes.size); i++) {
        size_t size = read_header(bytes, &record);

        if (!size || !sr_bytes_take(&bytes, size))
            return false;
    }
    return true;
}

/* Two kinds of record are followed by bytes that their size leaves out. */
static uint64_t payload_of(struct sr_perf_record record)
{
    if (record.type == RECORD_TRACING_DATA)
        return sr_bytes_number(&record.body, 4);
    return record.type == RECORD_AUXTRACE ? sr_bytes_number(&record.body, 8) : 0;
}

/* Moves past one record, or past damage. */
static bool step(struct record_walk *walk, uint64_t *offset)
{
    struct sr_perf_file *file = walk->file;
    struct sr_perf_record record = {.offset = *offset};
    uint64_t left = file->data_end - *offset;
    size_t size = read_header(sr_view_at(&file->view, *offset, RECORD_HEADER_BYTES), &record);

    if ((file->is_cut || file->is_pipe) && (left < RECORD_HEADER_BYTES || size > left)) {
        file->is_cut = true;
        *offset = file->data_end;
        return true;
    }
    if (!size || size > left) {
        do
            ++*offset;
        while (*offset < file->data_end && !starts_records(file, *offset));
        return report_damage(walk, record.offset);
    }
    record.body =
        sr_view_at(&file->view, *offset + RECORD_HEADER_BYTES, size - RECORD_HEADER_BYTES);

    uint64_t payload = payload_of(record);

    file->is_cut |= payload > left - size;
    *offset += size + SR_MIN(payload, left - size);
    if (record.type == RECORD_TRACING_DATA) {
        if (!file->has_walked && !file->has_formats)
            sr_perf_read_tracing_data(file, record.offset + size);
        return true;
    }
    return record.type == RECORD_ZSTD || record.type == RECORD_PADDED_ZSTD ? unpack(walk, &record)
                                                                           : give(walk, &record);
}

bool sr_perf_walk(struct sr_perf_file *file, sr_perf_visitor *visit, void *context,
                  struct sr_error *err)
{
    struct record_walk walk = {file, visit, context, err, false};
    uint64_t shown = 0;

    sr_unpacker_free(&file->unpacker);
    file->unpacker = sr_unpacker_for(file->view.size);
    for (uint64_t offset = file->data_start; offset < file->data_end && !file->view.error.kind;) {
        if (!step(&walk, &offset))
            return false;
        if (offset - shown >= PROGRESS_BYTES)
            sr_builder_progress(file->builder, shown = offset);
    }
    file->has_walked = true;
    return sr_view_check(&file->view, err) &&
           (!file->tracepoints.out_of_memory || sr_fail_memory(err));
}
