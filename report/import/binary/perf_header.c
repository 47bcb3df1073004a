/* What perf.data says about its events and its machine. */
#include "report/import/binary/perf_file.h"

#define PIPE_HEADER_BYTES 16
#define OLD_HEADER_BYTES 72 /* Without features. */
#define HEADER_BYTES 104
#define MIN_ATTRIBUTE_BYTES 64
#define SECTION_BYTES 16
#define MISC_BUILD_ID_SIZE (1U << 15)

/* clang-format off */
enum {
    RECORD_ATTRIBUTES = 64, RECORD_BUILD_ID = 67, RECORD_FEATURE = 80,
    FEATURE_TRACING_DATA = 1, FEATURE_BUILD_IDS = 2, FEATURE_HOST = 3, FEATURE_RELEASE = 4,
    FEATURE_MACHINE = 6, FEATURE_CPUS = 7, FEATURE_FOLDER = 24, FEATURE_CLOCKS = 29,
    FLAG_FREQUENCY = 10, FLAG_STAMPS_ALL = 18, FLAG_BACKWARD = 27,
};
/* clang-format on */

/* The flags are C's bit fields, which a big-endian compiler fills from the top. */
static bool has_flag(uint64_t flags, unsigned bit, bool is_big_endian)
{
    return flags >> (is_big_endian ? 63 - bit : bit) & 1;
}

static bool add_event(struct sr_perf_file *file, struct sr_bytes attributes, struct sr_error *err)
{
    struct sr_perf_event event = {.type = (uint32_t)sr_bytes_number(&attributes, 4)};

    sr_bytes_take(&attributes, 4);
    event.config = sr_bytes_number(&attributes, 8);
    event.period = sr_bytes_number(&attributes, 8);
    event.sample_fields = sr_bytes_number(&attributes, 8);
    event.read_format = sr_bytes_number(&attributes, 8);

    uint64_t flags = sr_bytes_number(&attributes, 8);

    event.by_frequency = has_flag(flags, FLAG_FREQUENCY, attributes.is_big_endian);
    event.stamps_all = has_flag(flags, FLAG_STAMPS_ALL, attributes.is_big_endian);
    event.is_backward = has_flag(flags, FLAG_BACKWARD, attributes.is_big_endian);
    if (attributes.failed)
        return sr_fail(err, SR_BAD_INPUT, "its list of events is cut short or damaged");
    if (file->events.count == SR_PERF_MAX_EVENTS)
        return sr_fail(err, SR_BAD_INPUT, "it has over %d kinds of event", SR_PERF_MAX_EVENTS);
    return sr_array_push(&file->events, event) || sr_fail_memory(err);
}

static bool add_ids(struct sr_perf_file *file, struct sr_bytes ids, struct sr_error *err)
{
    file->events.items[file->events.count - 1].id_count = (uint32_t)(ids.size / 8);
    if (file->ids.count + ids.size / 8 > SR_PERF_MAX_IDS)
        return sr_fail(err, SR_BAD_INPUT, "it has over %u events times CPUs", SR_PERF_MAX_IDS);
    memset(file->recent_ids, 0, sizeof(file->recent_ids));
    while (ids.size >= 8) {
        uint64_t number = sr_bytes_number(&ids, 8);
        struct sr_perf_id *id = sr_map_put(&file->ids, &number);

        if (!id)
            return sr_fail_memory(err);
        *id = (struct sr_perf_id){number, (uint32_t)file->events.count - 1, SR_NO_CPU};
    }
    return true;
}

static bool add_build_id(struct sr_perf_file *file, uint32_t misc, struct sr_bytes body)
{
    struct sr_perf_build_id *id;
    const uint8_t *bytes = sr_bytes_take(&body, 4 + 24);
    uint32_t path = sr_builder_name(file->builder, sr_text_in(body.at, body.size));

    /* A guest's kernel has the same name as the host's. */
    if (!bytes || SR_PERF_MODE(misc) > SR_PERF_MODE_USER)
        return true;
    if (!(id = sr_map_put(&file->build_ids, &path)))
        return false;
    memcpy(id->bytes, bytes + 4, sizeof(id->bytes));
    id->size = misc & MISC_BUILD_ID_SIZE ? SR_MIN(bytes[4 + sizeof(id->bytes)], sizeof(id->bytes))
                                         : sizeof(id->bytes);
    return true;
}

static bool read_build_ids(struct sr_perf_file *file, struct sr_bytes bytes)
{
    while (bytes.size) {
        sr_bytes_take(&bytes, 4);

        uint32_t misc = (uint32_t)sr_bytes_number(&bytes, 2);

        if (!add_build_id(file, misc, sr_bytes_part(&bytes, sr_bytes_number(&bytes, 2) - 8)))
            return false;
    }
    return true;
}

static void read_property(struct sr_builder *builder, const char *key, struct sr_bytes bytes)
{
    struct sr_bytes part = sr_bytes_part(&bytes, sr_bytes_number(&bytes, 4));

    sr_builder_set_property(builder, key, sr_text_in(part.at, part.size));
}

static void read_clocks(struct sr_header *header, struct sr_bytes bytes)
{
    sr_bytes_take(&bytes, 8); /* The version, and which clock. */

    uint64_t wall_ns = sr_bytes_number(&bytes, 8), own_ns = sr_bytes_number(&bytes, 8);

    if (bytes.failed || wall_ns >= SR_MAX_TIME_NS || own_ns >= SR_MAX_TIME_NS)
        return;
    header->wall_offset_ns = (int64_t)wall_ns - (int64_t)own_ns;
    header->facts |= SR_FACT_WALL_CLOCK;
}

static bool read_feature(struct sr_perf_file *file, uint64_t feature, struct sr_bytes bytes,
                         struct sr_error *err)
{
    struct sr_origin *origin = sr_builder_origin(file->builder);

    switch (feature) {
    case FEATURE_BUILD_IDS:
        return read_build_ids(file, bytes) || sr_fail_memory(err);
    case FEATURE_HOST:
    case FEATURE_RELEASE:
    case FEATURE_MACHINE:
        read_property(file->builder,
                      feature == FEATURE_HOST      ? "host"
                      : feature == FEATURE_RELEASE ? "kernel"
                                                   : "machine",
                      bytes);
        return true;
    case FEATURE_CPUS:
        origin->cpu_count = (uint32_t)sr_bytes_number(&bytes, 4);
        file->cpus_online = (uint32_t)sr_bytes_number(&bytes, 4);
        return true;
    case FEATURE_CLOCKS:
        read_clocks(&origin->header, bytes);
        return true;
    case FEATURE_FOLDER:
        origin->advice = "its events are in the files beside it. Make one file of the folder with: "
                         "perf inject -i FOLDER -o perf.data";
        return true;
    default:
        return true;
    }
}

void sr_perf_read_tracing_data(struct sr_perf_file *file, uint64_t offset)
{
    struct sr_scanner scanner = {.view = &file->view, .offset = offset};
    bool is_big_endian = file->view.is_big_endian;
    uint32_t page_bytes;
    char version[16];

    if (sr_tracing_open(&scanner, version, sizeof(version), &page_bytes)) {
        sr_tracepoints_read_headers(&file->tracepoints, &scanner);
        sr_tracepoints_read_formats(&file->tracepoints, &scanner);
        sr_tracepoints_read_systems(&file->tracepoints, &scanner);
        file->has_formats = !sr_scanner_failed(&scanner);
    }
    file->view.is_big_endian = is_big_endian;
}

bool sr_perf_take_header_record(struct sr_perf_file *file, const struct sr_perf_record *record,
                                struct sr_error *err)
{
    struct sr_bytes body = record->body, peeked = body;

    switch (record->type) {
    case RECORD_ATTRIBUTES:
        sr_bytes_take(&peeked, 4);
        return add_event(file, sr_bytes_part(&body, sr_bytes_number(&peeked, 4)), err) &&
               add_ids(file, body, err);
    case RECORD_BUILD_ID:
        return add_build_id(file, record->misc, body) || sr_fail_memory(err);
    case RECORD_FEATURE:
        sr_bytes_take(&body, 8);
        return read_feature(file, sr_bytes_number(&peeked, 8), body, err);
    default:
        return true;
    }
}

/* The features are a bitmap of longs, whose size only a big-endian file shows: a host's name is
 * always there. */
static uint64_t take_features(struct sr_bytes *header)
{
    uint64_t bits = sr_bytes_number(header, 8);

    return header->is_big_endian && !(bits >> FEATURE_HOST & 1) ? bits << 32 | bits >> 32 : bits;
}

static bool read_features(struct sr_perf_file *file, uint64_t features, struct sr_error *err)
{
    uint64_t entry = file->data_end;

    for (unsigned feature = 0; feature < 64; feature++) {
        if (!(features >> feature & 1))
            continue;

        struct sr_bytes section = sr_view_at(&file->view, entry, SECTION_BYTES);
        uint64_t offset = sr_bytes_number(&section, 8), size = sr_bytes_number(&section, 8);

        entry += SECTION_BYTES;
        if (section.failed || offset > file->view.size || size > file->view.size - offset)
            sr_builder_note_cut(file->builder, INT64_MAX);
        else if (feature == FEATURE_TRACING_DATA)
            sr_perf_read_tracing_data(file, offset);
        else if (feature <= FEATURE_CLOCKS &&
                 !read_feature(file, feature, sr_view_at(&file->view, offset, size), err))
            return false;
    }
    return true;
}

static bool read_events(struct sr_perf_file *file, uint64_t offset, uint64_t size,
                        uint64_t entry_bytes, struct sr_error *err)
{
    if (entry_bytes < MIN_ATTRIBUTE_BYTES + SECTION_BYTES || size < entry_bytes)
        return sr_fail(err, SR_BAD_INPUT, "its header is damaged");
    for (; size >= entry_bytes; size -= entry_bytes, offset += entry_bytes) {
        struct sr_bytes entry = sr_view_at(&file->view, offset, entry_bytes);

        if (!add_event(file, sr_bytes_part(&entry, entry_bytes - SECTION_BYTES), err))
            return false;

        uint64_t ids_offset = sr_bytes_number(&entry, 8), ids_bytes = sr_bytes_number(&entry, 8);

        if (!add_ids(file, sr_view_at(&file->view, ids_offset, ids_bytes), err))
            return false;
    }
    return true;
}

static bool read_header(struct sr_perf_file *file, struct sr_bytes header, struct sr_error *err)
{
    uint64_t entry_bytes = sr_bytes_number(&header, 8), events = sr_bytes_number(&header, 8);
    uint64_t events_bytes = sr_bytes_number(&header, 8), data = sr_bytes_number(&header, 8);
    uint64_t data_bytes = sr_bytes_number(&header, 8), features;

    file->data_start = SR_MIN(data, file->view.size);
    if (!sr_bytes_take(&header, SECTION_BYTES))
        return sr_fail(err, SR_BAD_INPUT, "it is cut short within its header");
    features = take_features(&header);
    /* The recorder fills in the size, and adds the features, only when it stops. */
    file->is_cut = data_bytes == 0 || data_bytes > file->view.size - file->data_start;
    file->data_end = file->is_cut ? file->view.size : file->data_start + data_bytes;
    return read_events(file, events, events_bytes, entry_bytes, err) &&
           (file->is_cut || read_features(file, features, err));
}

bool sr_perf_open(struct sr_perf_file *file, struct sr_error *err)
{
    struct sr_bytes opening = sr_view_at(&file->view, 0, PIPE_HEADER_BYTES);

    file->ids = SR_MAP(uint64_t, struct sr_perf_id);
    file->build_ids = SR_MAP(uint32_t, struct sr_perf_build_id);
    file->tracepoints.builder = file->builder;
    file->view.is_big_endian = opening.is_big_endian = !opening.failed && opening.at[0] == '2';
    sr_bytes_take(&opening, 8);

    uint64_t size = sr_bytes_number(&opening, 8);

    file->is_pipe = size == PIPE_HEADER_BYTES;
    file->data_start = PIPE_HEADER_BYTES;
    file->data_end = file->view.size;
    size = size == OLD_HEADER_BYTES ? size : HEADER_BYTES;
    return file->is_pipe ||
           read_header(file, sr_view_at(&file->view, PIPE_HEADER_BYTES, size - PIPE_HEADER_BYTES),
                       err);
}

void sr_perf_close(struct sr_perf_file *file)
{
    sr_view_free(&file->view);
    sr_unpacker_free(&file->unpacker);
    sr_array_free(&file->events);
    sr_map_free(&file->ids);
    sr_map_free(&file->build_ids);
    sr_tracepoints_free(&file->tracepoints);
}
