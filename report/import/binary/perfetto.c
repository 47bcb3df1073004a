/* The packets of a Perfetto trace: out of their compression, and past damage. */
#include "report/import/binary/perfetto.h"

#include "report/import/binary/fields.h"
#include "report/import/binary/unpacker.h"
#include "report/import/binary/view.h"
#include "report/import/sources.h"

#define PACKET_TAG '\n'
#define MAX_PACKET_HEAD_BYTES (1 + SR_MAX_VARINT_BYTES)
#define PROGRESS_BYTES (1U << 20)
/* Of a packet that is taken as the end of damage. */
#define MAX_RESYNC_BYTES (128U << 10)
#define MAX_RESYNC_FIELDS 16

/* clang-format off */
enum {
    PACKET_BUNDLE = 1, PACKET_PROCESSES = 2, PACKET_CLOCKS = 6, PACKET_SEQUENCE = 10,
    PACKET_INTERNED = 12, PACKET_STATS = 35, PACKET_FOLLOWS_DROP = 42, PACKET_SYSTEM = 45,
    PACKET_ZLIB = 50, PACKET_TRACK = 60, PACKET_MACHINE = 98, PACKET_ZSTD = 133,
    TREE_PROCESS = 1, TREE_THREAD = 2,
    THREAD_TID = 1, THREAD_NAME = 2, THREAD_TGID = 3,
    TRACK_THREAD = 4, TRACK_TGID = 1, TRACK_TID = 2,
    CLOCK = 1, CLOCK_ID = 1, CLOCK_TIME = 2, REALTIME = 1, BOOTTIME = 6,
    INTERNED_KERNEL_SYMBOL = 26, SYMBOL_NUMBER = 1, SYMBOL_NAME = 2,
    STATS_BUFFER = 1, BUFFER_CHUNKS_OVERWRITTEN = 3,
    SYSTEM_UTSNAME = 1, UTSNAME_RELEASE = 3, UTSNAME_MACHINE = 4,
};
/* clang-format on */

struct packet_reader {
    struct sr_builder *builder;
    struct sr_origin *origin;
    struct sr_error *err;
    struct sr_view view;
    struct sr_unpacker unpacker;
    struct sr_bundles bundles;
    bool is_own; /* Its tracks name only the kernel's tids. */
    bool has_bundles;
    uint32_t bundle_sequence;
};

static uint64_t number_in(struct sr_cursor message, uint32_t number)
{
    return sr_wire_find(message, number).value;
}

static void hint(struct packet_reader *reading, uint64_t tid, uint64_t tgid, struct sr_slice name)
{
    name.size = SR_MIN(name.size, SR_MAX_NAME_BYTES);
    if (tid < SR_MAX_TIDS)
        sr_builder_hint(reading->builder, (uint32_t)tid, (uint32_t)SR_MIN(tgid, SR_NO_TID), name);
}

static void take_processes(struct packet_reader *reading, struct sr_cursor tree)
{
    struct sr_wire_field field;

    while (sr_wire_next(&tree, &field)) {
        uint64_t id = number_in(field.bytes, THREAD_TID);
        struct sr_wire_field name = sr_wire_find(field.bytes, THREAD_NAME);

        if (field.number == TREE_PROCESS)
            hint(reading, id, id, (struct sr_slice){0});
        else if (field.number == TREE_THREAD)
            hint(reading, id, number_in(field.bytes, THREAD_TGID), sr_wire_text(&name));
    }
}

static void take_clocks(struct sr_header *header, struct sr_cursor snapshot)
{
    uint64_t times_ns[BOOTTIME + 1] = {0};
    struct sr_wire_field field;

    while (sr_wire_next(&snapshot, &field))
        if (field.number == CLOCK && number_in(field.bytes, CLOCK_ID) <= BOOTTIME)
            times_ns[number_in(field.bytes, CLOCK_ID)] = number_in(field.bytes, CLOCK_TIME);
    if (header->facts & SR_FACT_WALL_CLOCK || !times_ns[REALTIME] || !times_ns[BOOTTIME] ||
        (times_ns[REALTIME] | times_ns[BOOTTIME]) >= SR_MAX_TIME_NS)
        return;
    header->wall_offset_ns = (int64_t)times_ns[REALTIME] - (int64_t)times_ns[BOOTTIME];
    header->facts |= SR_FACT_WALL_CLOCK;
}

static void take_property(struct packet_reader *reading, const char *key,
                          struct sr_wire_field field)
{
    sr_builder_set_property(reading->builder, key, sr_wire_text(&field));
}

static bool take_symbols(struct packet_reader *reading, struct sr_cursor interned)
{
    struct sr_wire_field field;

    while (sr_wire_next(&interned, &field)) {
        if (field.number != INTERNED_KERNEL_SYMBOL)
            continue;

        const struct sr_symbol_key key = {reading->bundles.sequence,
                                          number_in(field.bytes, SYMBOL_NUMBER)};
        struct sr_wire_field name = sr_wire_find(field.bytes, SYMBOL_NAME);
        struct sr_slice text = sr_wire_text(&name);
        uint32_t *id = sr_map_put(&reading->bundles.symbols, &key);

        if (!id)
            return sr_fail_memory(reading->err);
        text.size = SR_MIN(text.size, SR_MAX_NAME_BYTES);
        *id = sr_builder_name(reading->builder, text);
    }
    return true;
}

static void take_stats(struct packet_reader *reading, struct sr_cursor stats)
{
    struct sr_wire_field field;

    while (sr_wire_next(&stats, &field))
        if (field.number == STATS_BUFFER && number_in(field.bytes, BUFFER_CHUNKS_OVERWRITTEN))
            reading->origin->starts = SR_STARTS_OVERWRITTEN;
}

static bool take_damage(struct packet_reader *reading)
{
    sr_builder_lose_to_damage(reading->builder, reading->bundles.offset);
    return true;
}

static void take_description(struct packet_reader *reading, const struct sr_wire_field *field)
{
    struct sr_cursor part;

    switch (field->number) {
    case PACKET_PROCESSES:
        take_processes(reading, field->bytes);
        break;
    case PACKET_TRACK:
        part = sr_wire_find(field->bytes, TRACK_THREAD).bytes;
        if (reading->is_own)
            hint(reading, number_in(part, TRACK_TID), number_in(part, TRACK_TGID),
                 (struct sr_slice){0});
        break;
    case PACKET_CLOCKS:
        take_clocks(&reading->origin->header, field->bytes);
        break;
    case PACKET_STATS:
        take_stats(reading, field->bytes);
        break;
    case PACKET_SYSTEM:
        part = sr_wire_find(field->bytes, SYSTEM_UTSNAME).bytes;
        take_property(reading, "kernel", sr_wire_find(part, UTSNAME_RELEASE));
        take_property(reading, "machine", sr_wire_find(part, UTSNAME_MACHINE));
        break;
    default:
        break;
    }
}

static bool take_packet(struct packet_reader *reading, struct sr_cursor packet)
{
    struct sr_wire_field field, bundle = {0}, interned = {0}, other = {0};
    bool follows_drop = false;

    reading->bundles.sequence = 0;
    while (sr_wire_next(&packet, &field)) {
        if (field.number == PACKET_MACHINE && field.value) {
            reading->origin->remark =
                "it has the events of other machines too, which were left out";
            return true;
        }
        if (field.number == PACKET_SEQUENCE)
            reading->bundles.sequence = (uint32_t)field.value;
        else if (field.number == PACKET_FOLLOWS_DROP)
            follows_drop = field.value;
        else if (field.number == PACKET_BUNDLE)
            bundle = field;
        else if (field.number == PACKET_INTERNED)
            interned = field;
        else if (field.is_bytes)
            other = field;
    }
    if (packet.failed)
        return take_damage(reading);
    take_description(reading, &other);
    /* One sequence has all the CPUs' bundles. Its first packet always has this mark. */
    if (follows_drop && reading->has_bundles &&
        reading->bundles.sequence == reading->bundle_sequence)
        sr_builder_lose_everywhere(reading->builder, SR_LOSS_RING_FULL);
    if (bundle.is_bytes) {
        reading->has_bundles = true;
        reading->bundle_sequence = reading->bundles.sequence;
    }
    return take_symbols(reading, interned.bytes) &&
           (!bundle.is_bytes || sr_bundle_read(&reading->bundles, bundle.bytes, reading->err));
}

/* Such a packet holds others, which are not compressed again. */
static bool take_outer_packet(struct packet_reader *reading, struct sr_cursor packet)
{
    struct sr_cursor rest = packet;
    struct sr_wire_field field;

    do {
        if (!sr_wire_next(&rest, &field))
            return take_packet(reading, packet);
    } while (field.number != PACKET_ZLIB && field.number != PACKET_ZSTD);

    struct sr_unpacker *unpacker = &reading->unpacker;

    if (!(field.number == PACKET_ZLIB ? sr_unpack_zlib : sr_unpack_zstd)(
            unpacker, field.bytes.at, sr_cursor_left(&field.bytes)))
        return sr_unpacker_check(unpacker, reading->err) && take_damage(reading);
    rest = sr_cursor_of(unpacker->out.bytes, unpacker->out.size);
    while (sr_wire_next(&rest, &field))
        if (!take_packet(reading, field.bytes))
            return false;
    return !rest.failed || take_damage(reading);
}

/* The offset after the packet that starts here, which may be past the file's end; or 0. */
static uint64_t find_end(struct sr_view *view, uint64_t offset, uint64_t *start)
{
    struct sr_bytes bytes =
        sr_view_at(view, offset, SR_MIN(view->size - offset, MAX_PACKET_HEAD_BYTES));
    struct sr_cursor head = sr_cursor_of(bytes.at, bytes.size);

    if (bytes.failed || sr_take_fixed(&head, 1) != PACKET_TAG)
        return 0;

    uint64_t size = sr_take_varint(&head, SR_MAX_BLOCK_BYTES);

    *start = offset + bytes.size - sr_cursor_left(&head);
    if (head.failed)
        return bytes.size < MAX_PACKET_HEAD_BYTES ? UINT64_MAX : 0;
    return *start + size;
}

/* Any message's first field starts as a packet does, so this wants more proof. */
static bool starts_packet(struct sr_view *view, uint64_t offset)
{
    uint64_t start, end = find_end(view, offset, &start);
    struct sr_wire_field field;
    bool is_marked = false;

    if (!end || end > view->size || end - offset > MAX_RESYNC_BYTES)
        return false;

    struct sr_bytes bytes = sr_view_at(view, offset, end - offset + (end < view->size));

    if (bytes.failed || (end < view->size && bytes.at[bytes.size - 1] != PACKET_TAG))
        return false;

    struct sr_cursor packet = sr_cursor_of(bytes.at + (start - offset), (size_t)(end - start));

    for (int i = 0; i < MAX_RESYNC_FIELDS && sr_wire_next(&packet, &field); i++)
        is_marked |= field.is_bytes ? field.number == PACKET_ZLIB || field.number == PACKET_ZSTD
                                    : field.number == PACKET_SEQUENCE;
    return is_marked && !packet.failed && !sr_cursor_left(&packet);
}

static uint64_t find_packet(struct sr_view *view, uint64_t offset)
{
    while (offset < view->size && !view->error.kind && !starts_packet(view, offset))
        offset++;
    return offset;
}

static bool read_packets(struct packet_reader *reading)
{
    struct sr_view *view = &reading->view;
    uint64_t shown = 0, start;

    for (uint64_t offset = 0, end; offset < view->size && !view->error.kind; offset = end) {
        reading->bundles.offset = offset;
        if ((end = find_end(view, offset, &start)) && end <= view->size) {
            struct sr_bytes bytes = sr_view_at(view, start, end - start);

            if (!bytes.failed && !take_outer_packet(reading, sr_cursor_of(bytes.at, bytes.size)))
                return false;
        } else {
            bool runs_out = end != 0;

            end = find_packet(view, offset + 1);
            if (runs_out && end == view->size)
                sr_builder_note_cut(reading->builder, 0);
            else
                take_damage(reading);
        }
        if (offset - shown >= PROGRESS_BYTES)
            sr_builder_progress(reading->builder, shown = offset);
    }
    return sr_view_check(view, reading->err);
}

bool sr_read_perfetto(const struct sr_input_file *input, struct sr_builder *builder,
                      struct sr_error *err)
{
    struct packet_reader *reading = calloc(1, sizeof(*reading));
    struct sr_origin *origin = sr_builder_origin(builder);
    bool read;

    if (!reading)
        return sr_fail_memory(err);
    origin->source = "perfetto";
    origin->starts = SR_STARTS_WHOLE;
    origin->is_unordered = true;
    reading->builder = reading->bundles.builder = builder;
    reading->origin = origin;
    reading->err = err;
    reading->is_own = input->kind == SR_FILE_OWN_PERFETTO;
    reading->view = (struct sr_view){.file = input->file, .size = input->size};
    reading->unpacker = sr_unpacker_for(input->size);
    reading->bundles.symbols = SR_MAP(struct sr_symbol_key, uint32_t);
    read = read_packets(reading);
    /* Perfetto records every CPU, but our export may be of a recording that did not. */
    if (!reading->is_own && !sr_builder_outcome(builder)->is_cut &&
        origin->starts == SR_STARTS_WHOLE)
        origin->scope = SR_CPUS_ALL;
    if (reading->bundles.has_other_clock)
        origin->header.facts &= ~(uint32_t)SR_FACT_WALL_CLOCK;
    sr_view_free(&reading->view);
    sr_unpacker_free(&reading->unpacker);
    sr_map_free(&reading->bundles.symbols);
    sr_array_free(&reading->bundles.names);
    free(reading);
    return read;
}
