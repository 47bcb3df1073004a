/* The events in trace.dat: the pages of the kernel's ring buffer. */
#include "report/import/binary/trace_dat.h"

#include "base/map.h"
#include "base/units.h"
#include "report/import/sources.h"

/* An entry starts with a kind, which for an event may be its size in words, and a step in time. */
#define KIND_BITS 5
#define STEP_BITS 27
#define ABSOLUTE_TIME_BITS 59
/* Flags beside a page's size. The count of what was lost may follow the page's entries. */
#define PAGE_FOLLOWS_LOSS (UINT64_C(1) << 31)
#define PAGE_HAS_COUNT (UINT64_C(1) << 30)
#define PAGE_SIZE_MASK ((UINT64_C(1) << 27) - 1)
#define PAGES_AT_ONCE_BYTES (256U << 10)

enum entry_kind {
    LONG_EVENT = 0,
    PADDING = 29,
    LONG_STEP = 30,
    ABSOLUTE_TIME = 31,
};

struct ring_reader {
    struct sr_dat *dat;
    struct sr_dat_ring ring;
    const struct sr_dat_buffer *buffer;
    struct sr_error *err;
    uint64_t offset;    /* For messages. */
    uint64_t time;      /* In the clock's own units. */
    uint64_t *switches; /* If it is set, they are counted and nothing is put. */
    bool is_unlisted;   /* Then it ends where time goes back. */
    bool has_ended;
    struct sr_callchain chain;
};

static struct sr_slice name_in_kernel(void *context, uint64_t address)
{
    const struct sr_dat *dat = context;
    struct sr_kernel_symbol symbol;

    if (!sr_kallsyms_at(dat->symbols, address, &symbol) || !symbol.is_code)
        return (struct sr_slice){0};
    return (struct sr_slice){symbol.name, strlen(symbol.name)};
}

static int64_t nanoseconds_of(const struct sr_dat *dat, uint64_t time)
{
    if (dat->tsc_multiplier && dat->tsc_shift <= 32)
        time = ((time >> 32) * dat->tsc_multiplier << (32 - dat->tsc_shift)) +
               ((time & UINT32_MAX) * dat->tsc_multiplier >> dat->tsc_shift);
    return (int64_t)(time + dat->time_offset_ns);
}

static void lose(const struct ring_reader *reader, uint64_t count, enum sr_loss_cause cause)
{
    if (!reader->switches)
        sr_builder_lose(reader->dat->builder, reader->ring.buffer, reader->ring.cpu, count, cause);
}

static bool take_damage(const struct ring_reader *reader)
{
    if (!reader->switches)
        sr_builder_note_damage(reader->dat->builder, reader->offset);
    lose(reader, 0, SR_LOSS_DAMAGE);
    return true;
}

static bool take_cut(const struct ring_reader *reader)
{
    sr_builder_note_cut(reader->dat->builder, INT64_MAX);
    lose(reader, 0, SR_LOSS_DAMAGE);
    return true;
}

/* It is of the event before it. */
static bool take_stack(struct ring_reader *reader, const struct sr_tracepoint *tracepoint,
                       struct sr_bytes raw)
{
    struct sr_dat *dat = reader->dat;
    struct sr_tracer_record *owner =
        sr_builder_latest(dat->builder, reader->ring.buffer, reader->ring.cpu);
    size_t long_bytes = dat->tracepoints.page_size.size;
    struct sr_stack_pair pair;

    if (!owner || !sr_record_takes_stacks(owner->type) || owner->kernel_stack)
        return true;
    sr_callchain_clear(&reader->chain);
    sr_bytes_take(&raw, tracepoint->slots[SR_SLOT_NAME].offset);
    for (uint64_t address; (address = sr_bytes_number(&raw, long_bytes)) &&
                           address != UINT64_MAX >> (64 - 8 * long_bytes);) {
        const struct sr_call_site site = {.name = name_in_kernel(dat, address), .is_kernel = true};

        if (!sr_callchain_add(&reader->chain, sr_builder_dict(dat->builder), &site))
            return sr_fail_memory(reader->err);
    }
    if (!sr_callchain_finish(&reader->chain, sr_builder_dict(dat->builder), &pair))
        return sr_fail_memory(reader->err);
    sr_stack_pair_attach(&pair, owner);
    return true;
}

static bool take_event(struct ring_reader *reader, struct sr_bytes raw)
{
    struct sr_dat *dat = reader->dat;
    struct sr_bytes start = raw;
    const struct sr_tracepoint *tracepoint =
        sr_tracepoint_of(&dat->tracepoints, sr_bytes_number(&start, 2));
    struct sr_tracer_record record =
        sr_record_at(nanoseconds_of(dat, reader->time), reader->ring.cpu, SR_RECORD_OTHER);

    if (reader->switches) {
        *reader->switches += tracepoint && tracepoint->type == SR_EVENT_SWITCH;
        return true;
    }
    record.buffer = (uint8_t)reader->ring.buffer;
    if (tracepoint && tracepoint->type == SR_TRACEPOINT_STACK)
        return take_stack(reader, tracepoint, raw);
    if (tracepoint && !sr_tracepoint_decode(&dat->tracepoints, tracepoint, raw, &record))
        return sr_builder_put_broken(dat->builder, &record);
    return sr_builder_put(dat->builder, &record);
}

/* Moves the time on. The bytes are an event's, or else empty. */
static struct sr_bytes take_entry(struct ring_reader *reader, struct sr_bytes *entries)
{
    uint64_t word = sr_bytes_number(entries, 4);
    uint64_t kind = entries->is_big_endian ? word >> STEP_BITS : word & ((1 << KIND_BITS) - 1);
    uint64_t step = entries->is_big_endian ? word & ((1 << STEP_BITS) - 1) : word >> KIND_BITS;

    switch (kind) {
    case ABSOLUTE_TIME:
        reader->time = reader->time >> ABSOLUTE_TIME_BITS << ABSOLUTE_TIME_BITS;
        reader->time |= sr_bytes_number(entries, 4) << STEP_BITS | step;
        return (struct sr_bytes){0};
    case LONG_STEP:
        reader->time += sr_bytes_number(entries, 4) << STEP_BITS | step;
        return (struct sr_bytes){0};
    case PADDING: /* With no step it fills the page. With one, it is an event that was filtered. */
        reader->time += step;
        word = step && entries->size >= 4 ? sr_bytes_number(entries, 4) - 4 : entries->size;
        sr_bytes_take(entries, SR_MIN(word, entries->size));
        return (struct sr_bytes){0};
    case LONG_EVENT:
        reader->time += step;
        word = sr_bytes_number(entries, 4);
        return sr_bytes_part(entries, word < 4 ? UINT64_MAX : (word - 4 + 3) / 4 * 4);
    default:
        reader->time += step;
        return sr_bytes_part(entries, 4 * kind);
    }
}

static uint64_t page_field(struct sr_bytes page, struct sr_field_place place)
{
    sr_bytes_take(&page, place.offset);
    return sr_bytes_number(&page, place.size);
}

/* `next_time` is that of the next page, or 0. */
static bool take_page(struct ring_reader *reader, struct sr_bytes page, uint64_t next_time)
{
    const struct sr_tracepoints *layout = &reader->dat->tracepoints;
    uint64_t size = page_field(page, layout->page_size), before = reader->time;
    /* Where the pages on either side agree, a time outside them is garbled. */
    uint64_t limit = next_time && next_time >= before ? next_time + SR_SECOND : UINT64_MAX;
    uint64_t time = page_field(page, layout->page_time);

    if (!(size & PAGE_SIZE_MASK) && !(size & PAGE_FOLLOWS_LOSS))
        return true;
    if ((reader->has_ended = reader->is_unlisted && time < before))
        return true;
    sr_bytes_take(&page, layout->page_data.offset);

    struct sr_bytes entries = sr_bytes_part(&page, size & PAGE_SIZE_MASK);

    if (entries.failed || (limit != UINT64_MAX && time + SR_SECOND < before))
        return take_damage(reader);
    if (size & PAGE_FOLLOWS_LOSS)
        lose(reader, size & PAGE_HAS_COUNT ? sr_bytes_number(&page, layout->page_size.size) : 0,
             SR_LOSS_RING_FULL);
    for (reader->time = time; entries.size;) {
        struct sr_bytes event = take_entry(reader, &entries);

        if (entries.failed || reader->time > limit) {
            reader->time = before;
            return take_damage(reader);
        }
        if (event.size && !take_event(reader, event))
            return false;
    }
    return true;
}

/* The last may be short, in a file that was cut or where trace-cmd left out the padding. */
static bool take_pages(struct ring_reader *reader, struct sr_bytes pages, size_t count)
{
    for (; count && pages.size && !reader->has_ended; count--) {
        struct sr_bytes page =
            sr_bytes_part(&pages, SR_MIN(pages.size, reader->buffer->page_bytes));

        if (!take_page(reader, page, page_field(pages, reader->dat->tracepoints.page_time)))
            return false;
        reader->offset += reader->buffer->is_packed || reader->has_ended ? 0 : page.size;
    }
    sr_builder_progress(reader->dat->builder, reader->offset);
    return true;
}

static bool read_plain_ring(struct ring_reader *reader)
{
    struct sr_view *view = &reader->dat->view;
    uint64_t page_bytes = reader->buffer->page_bytes, count = PAGES_AT_ONCE_BYTES / page_bytes + 1;
    uint64_t left = reader->offset < view->size ? view->size - reader->offset : 0;
    bool is_cut = reader->ring.size > left;
    uint64_t end = reader->offset + (is_cut ? left - left % page_bytes : reader->ring.size);

    while (reader->offset < end && !reader->has_ended && !view->error.kind) {
        /* With the start of one more, for its time. */
        uint64_t size = SR_MIN((count + 1) * page_bytes, end - reader->offset);

        if (!take_pages(reader, sr_view_at(view, reader->offset, size), (size_t)count))
            return false;
    }
    return !is_cut || reader->has_ended || take_cut(reader);
}

static bool read_packed_ring(struct ring_reader *reader)
{
    struct sr_dat *dat = reader->dat;
    struct sr_scanner scanner = {.view = &dat->view, .offset = reader->offset};

    reader->is_unlisted = false; /* Its count says where it ends. */
    for (uint64_t left = sr_scanner_number(&scanner, 4); left && !sr_scanner_failed(&scanner);
         left--) {
        /* The size leaves out the count. */
        if (scanner.offset - reader->ring.offset - 4 >= reader->ring.size)
            return take_damage(reader);
        reader->offset = scanner.offset;

        struct sr_bytes pages = sr_dat_take_block(dat, &scanner);

        if (!sr_unpacker_check(&dat->unpacker, reader->err))
            return false;
        if (!sr_scanner_failed(&scanner) &&
            !(pages.failed ? take_damage(reader) : take_pages(reader, pages, SIZE_MAX)))
            return false;
    }
    if (!sr_scanner_failed(&scanner)) {
        reader->offset = scanner.offset;
        return true;
    }
    if (reader->ring.offset < dat->view.size &&
        reader->ring.size < dat->view.size - reader->ring.offset)
        return take_damage(reader);
    reader->offset = dat->view.size;
    return take_cut(reader);
}

static bool read_ring(struct ring_reader *reader, struct sr_dat_ring ring)
{
    reader->ring = ring;
    reader->buffer = &reader->dat->buffers[ring.buffer];
    reader->offset = ring.offset;
    reader->time = 0;
    reader->is_unlisted = ring.size == UINT64_MAX;
    reader->has_ended = false;
    return reader->buffer->is_packed ? read_packed_ring(reader) : read_plain_ring(reader);
}

/* Each CPU that had events has its ring on the next whole page. */
static bool read_unlisted_rings(struct ring_reader *reader)
{
    struct sr_dat *dat = reader->dat;
    uint64_t page_bytes = dat->buffers[0].page_bytes;

    reader->offset = dat->unlisted_offset;
    for (size_t i = 0; i < dat->counts.count; i++) {
        const struct sr_dat_counts *counts = &dat->counts.items[i];
        uint64_t offset = (reader->offset + page_bytes - 1) / page_bytes * page_bytes;

        if (counts->buffer_name || !counts->events)
            continue;
        for (struct sr_bytes start; dat->buffers[0].is_packed &&
                                    (start = sr_view_at(&dat->view, offset, 4)).size &&
                                    sr_bytes_number(&start, 4) == 0;)
            offset += page_bytes;
        if (!read_ring(reader, (struct sr_dat_ring){0, counts->cpu, offset, UINT64_MAX}))
            return false;
    }
    return true;
}

/* These three are the scheduler's clock. */
static const char *base_of(const char *clock)
{
    return !*clock || strcmp(clock, "global") == 0 || strcmp(clock, "perf") == 0 ? "local" : clock;
}

/* Events by different clocks cannot be merged, so the instance with the most switches decides. */
static bool choose_clock(struct ring_reader *reader, const char **clock)
{
    struct sr_dat *dat = reader->dat;
    uint64_t switches[SR_MAX_BUFFERS] = {0};
    uint32_t best = dat->rings.count ? dat->rings.items[0].buffer : 0;
    bool differ = false;

    for (size_t i = 0; i < dat->rings.count; i++)
        differ |= strcmp(base_of(dat->buffers[dat->rings.items[i].buffer].clock),
                         base_of(dat->buffers[best].clock)) != 0;
    for (size_t i = 0; differ && i < dat->rings.count; i++) {
        uint32_t buffer = dat->rings.items[i].buffer;

        reader->switches = &switches[buffer];
        if (!read_ring(reader, dat->rings.items[i]))
            return false;
        best = switches[buffer] > switches[best] ? buffer : best;
    }
    reader->switches = NULL;
    if (differ)
        sr_builder_origin(dat->builder)->remark =
            "its instances have different clocks, so only those with the switches' clock were read";
    *clock = base_of(dat->buffers[best].clock);
    return true;
}

static bool check_layout(const struct sr_dat *dat, struct sr_error *err)
{
    const struct sr_tracepoints *layout = &dat->tracepoints;
    uint64_t listed_bytes = 0;
    bool is_sound =
        layout->page_time.size == 8 && (layout->page_size.size == 4 || layout->page_size.size == 8);

    for (uint32_t i = 0; i < dat->buffer_count; i++)
        is_sound &= dat->buffers[i].page_bytes > layout->page_data.offset + UINT64_C(8) &&
                    dat->buffers[i].page_bytes <= SR_DAT_MAX_PAGE_BYTES;
    /* Rings that overlap would be read again and again. */
    for (size_t i = 0; i < dat->rings.count; i++)
        if (dat->rings.items[i].offset < dat->view.size)
            listed_bytes +=
                SR_MIN(dat->rings.items[i].size, dat->view.size - dat->rings.items[i].offset);
    return (is_sound && listed_bytes <= 2 * dat->view.size) ||
           sr_fail(err, SR_BAD_INPUT, "its header is damaged where it describes its pages");
}

static bool check_clock(const struct sr_dat *dat, const char *clock, struct sr_error *err)
{
    bool counts_cycles = strcmp(clock, "x86-tsc") == 0 || strcmp(clock, "ppc-tb") == 0;

    if (counts_cycles ? dat->tsc_multiplier
                      : strcmp(clock, "counter") != 0 && strcmp(clock, "uptime") != 0)
        return true;
    return sr_fail(err, SR_UNSUPPORTED,
                   "its clock is %s, whose times are not in seconds. Record with 'trace-cmd record "
                   "-C mono'",
                   clock);
}

static uint64_t key_of_ring(uint32_t buffer_name, uint32_t cpu)
{
    return (uint64_t)buffer_name << 32 | cpu;
}

/* A buffer that does not overwrite drops what comes once it is full, and marks no page. */
static bool sum_dropped(const struct sr_dat *dat, struct sr_map *dropped)
{
    for (size_t i = 0; i < dat->counts.count; i++) {
        const struct sr_dat_counts *counts = &dat->counts.items[i];
        uint64_t key = key_of_ring(counts->buffer_name, counts->cpu);
        uint64_t *sum = sr_map_put(dropped, &key);

        if (!sum)
            return false;
        *sum += SR_MIN(counts->dropped, UINT64_MAX - *sum);
    }
    return true;
}

static bool read_listed_rings(struct ring_reader *reader, const char *clock)
{
    struct sr_dat *dat = reader->dat;
    struct sr_map dropped = SR_MAP(uint64_t, uint64_t);
    bool is_read = sum_dropped(dat, &dropped) || sr_fail_memory(reader->err);

    for (size_t i = 0; is_read && i < dat->rings.count; i++) {
        struct sr_dat_ring ring = dat->rings.items[i];
        uint64_t key = key_of_ring(dat->buffers[ring.buffer].name, ring.cpu);
        const uint64_t *count = sr_map_find(&dropped, &key);

        if (strcmp(base_of(dat->buffers[ring.buffer].clock), clock) != 0)
            continue;
        is_read = read_ring(reader, ring);
        if (is_read && count && *count)
            sr_builder_lose(dat->builder, ring.buffer, ring.cpu, *count, SR_LOSS_RING_FULL);
    }
    sr_map_free(&dropped);
    return is_read;
}

static bool read_rings(struct ring_reader *reader)
{
    struct sr_dat *dat = reader->dat;
    const char *clock;

    return check_layout(dat, reader->err) && choose_clock(reader, &clock) &&
           check_clock(dat, clock, reader->err) && read_listed_rings(reader, clock) &&
           (!dat->unlisted_offset || read_unlisted_rings(reader)) &&
           sr_view_check(&dat->view, reader->err);
}

bool sr_read_trace_dat(const struct sr_input_file *input, struct sr_builder *builder,
                       struct sr_error *err)
{
    struct sr_dat *dat = calloc(1, sizeof(*dat));
    struct ring_reader reader = {.dat = dat, .err = err};
    bool read;

    if (!dat)
        return sr_fail_memory(err);
    sr_builder_origin(builder)->source = "trace.dat";
    sr_builder_origin(builder)->starts = SR_STARTS_WHOLE;
    dat->builder = dat->tracepoints.builder = builder;
    dat->tracepoints.namer = (struct sr_address_namer){name_in_kernel, dat};
    dat->view = (struct sr_view){.file = input->file, .size = input->size};
    dat->unpacker = sr_unpacker_for(input->size);
    read = sr_dat_read_header(dat, err) && read_rings(&reader);
    sr_view_free(&dat->view);
    sr_unpacker_free(&dat->unpacker);
    sr_tracepoints_free(&dat->tracepoints);
    sr_kallsyms_free(dat->symbols);
    sr_array_free(&dat->rings);
    sr_array_free(&dat->counts);
    free(dat);
    return read;
}
