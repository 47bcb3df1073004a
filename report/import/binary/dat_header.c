/* The tables and options of trace.dat. Version 6 has them in a row; version 7 has sections, which
 * a chain of options points to. */
#include "base/system.h"
#include "base/units.h"
#include "report/files/file.h"
#include "report/import/binary/trace_dat.h"

#define SECTION_HEADER_BYTES 16
#define SECTION_IS_PACKED 1
#define MAX_OPTION_SECTIONS 4096
#define MAX_RINGS 65536
#define COPY_BYTES 65536

/* clang-format off */
enum {
    OPTION_DONE = 0, OPTION_DATE = 1, OPTION_COUNTS = 2, OPTION_BUFFER = 3, OPTION_CLOCK = 4,
    OPTION_UNAME = 5, OPTION_OFFSET = 7, OPTION_CPUS = 8, OPTION_TSC = 14, OPTION_HEADERS = 16,
    OPTION_FTRACE_FORMATS = 17, OPTION_FORMATS = 18, OPTION_KALLSYMS = 19, OPTION_NAMES = 21,
    OPTION_TEXT = 22,
};
/* clang-format on */

struct header_reader {
    struct sr_dat *dat;
    struct sr_origin *origin;
    struct sr_error *err;
    uint32_t page_bytes;
    bool is_version_7, has_clocks;
    char clock[32];
    uint32_t counted_buffer;
    uint64_t sections[OPTION_NAMES + 1]; /* Their offsets. */
};

static const char text_advice[] = "it holds a latency tracer's text. Convert it with: trace-cmd "
                                  "report -i FILE | " SR_REP_NAME " import - -o trace.sched";

struct sr_bytes sr_dat_take_block(struct sr_dat *dat, struct sr_scanner *scanner)
{
    uint64_t packed_bytes = sr_scanner_number(scanner, 4), size = sr_scanner_number(scanner, 4);
    struct sr_bytes packed = sr_scanner_take(scanner, packed_bytes);
    const struct sr_buffer *out = &dat->unpacker.out;
    bool is_sound = !packed.failed && dat->unpack &&
                    dat->unpack(&dat->unpacker, packed.at, packed.size) && out->size == size;

    return (struct sr_bytes){out->bytes, is_sound ? out->size : 0, dat->view.is_big_endian,
                             !is_sound};
}

static bool read_kallsyms(struct header_reader *header, struct sr_scanner *scanner)
{
    uint64_t left = sr_scanner_number(scanner, 4);
    FILE *spool = left ? sr_open_spool() : NULL;

    if (!left)
        return true;
    if (!spool)
        return sr_fail_for_spool(header->err);
    while (left && !sr_scanner_failed(scanner)) {
        struct sr_bytes text = sr_scanner_take(scanner, SR_MIN(left, COPY_BYTES));

        left -= text.size;
        if (text.size)
            fwrite(text.at, 1, text.size, spool);
    }

    bool is_written = (fflush(spool) == 0 && !ferror(spool) && fseeko(spool, 0, SEEK_SET) == 0) ||
                      sr_fail_for_spool(header->err);

    header->dat->symbols = is_written ? sr_kallsyms_parse(spool) : NULL;
    fclose(spool);
    return is_written && (header->dat->symbols || sr_fail_memory(header->err));
}

/* Lines of "124 my app". */
static void read_names(struct header_reader *header, struct sr_scanner *scanner)
{
    struct sr_bytes rest = sr_scanner_sized(scanner, 8);

    for (const uint8_t *end; rest.size && (end = memchr(rest.at, '\n', rest.size));) {
        const char *line = (const char *)sr_bytes_take(&rest, (uint64_t)(end - rest.at) + 1);
        uint64_t tid;

        if (sr_take_decimal(&line, SR_MAX_TIDS, &tid) && *line++ == ' ')
            sr_builder_hint(header->dat->builder, (uint32_t)tid, SR_NO_TID,
                            (struct sr_slice){line, SR_MIN((size_t)((const char *)end - line),
                                                           SR_MAX_NAME_BYTES)});
    }
}

/* From "local [global] counter". */
static void read_clock(const char *text, char clock[32])
{
    const char *start = strchr(text, '[');

    if (start)
        snprintf(clock, 32, "%.*s", (int)strcspn(start + 1, "]"), start + 1);
}

static uint64_t number_after(const char *text, const char *key)
{
    const char *at = strstr(text, key);

    return at ? strtoull(at + strlen(key), NULL, 10) : 0;
}

static bool read_counts(struct header_reader *header, const char *text)
{
    const char *name = strstr(text, "Buffer: ");
    struct sr_dat_counts counts = {
        .buffer_name = header->counted_buffer,
        .cpu = (uint32_t)number_after(text, "CPU: "),
        .events = number_after(text, "\nentries: ") | number_after(text, "read events: "),
        .dropped = number_after(text, "dropped events: "),
    };

    if (name)
        header->counted_buffer = sr_builder_name(
            header->dat->builder, (struct sr_slice){name + 8, strcspn(name + 8, "\n")});
    return name || counts.cpu >= SR_MAX_CPUS || header->dat->counts.count == MAX_RINGS ||
           sr_array_push(&header->dat->counts, counts) || sr_fail_memory(header->err);
}

static void read_uname(struct sr_builder *builder, const char *text)
{
    static const char *const keys[] = {NULL, "host", "kernel", "machine"};

    for (size_t i = 0; i < SR_COUNT(keys) && *text; i++) {
        size_t size = strcspn(text, " \n");

        if (keys[i])
            sr_builder_set_property(builder, keys[i], (struct sr_slice){text, size});
        text += size + (text[size] != '\0');
    }
}

static bool add_ring(struct header_reader *header, struct sr_dat_ring ring)
{
    if (header->dat->rings.count == MAX_RINGS)
        return sr_fail(header->err, SR_BAD_INPUT, "it has over %d instances times CPUs", MAX_RINGS);
    return !ring.size || ring.cpu >= SR_MAX_CPUS || sr_array_push(&header->dat->rings, ring) ||
           sr_fail_memory(header->err);
}

static struct sr_dat_buffer *add_buffer(struct header_reader *header, struct sr_slice name)
{
    struct sr_dat *dat = header->dat;

    if (dat->buffer_count == SR_MAX_BUFFERS) {
        sr_error_set(header->err, SR_BAD_INPUT, "it has over %d instances", SR_MAX_BUFFERS);
        return NULL;
    }
    dat->buffers[dat->buffer_count] =
        (struct sr_dat_buffer){.name = name.size ? sr_builder_name(dat->builder, name) : 0,
                               .page_bytes = header->page_bytes};
    return &dat->buffers[dat->buffer_count++];
}

static bool read_buffer(struct header_reader *header, struct sr_bytes option)
{
    uint64_t offset = sr_bytes_number(&option, 8);
    struct sr_dat_buffer *buffer = add_buffer(header, sr_bytes_string(&option));

    if (!buffer)
        return false;
    buffer->table_offset = offset;
    if (!header->is_version_7)
        return true;

    struct sr_slice clock = sr_bytes_string(&option);

    snprintf(buffer->clock, sizeof(buffer->clock), "%.*s", (int)clock.size, clock.text);
    buffer->page_bytes = (uint32_t)sr_bytes_number(&option, 4);
    for (uint64_t left = sr_bytes_number(&option, 4); left && !option.failed; left--) {
        struct sr_dat_ring ring = {.buffer = header->dat->buffer_count - 1};

        ring.cpu = (uint32_t)sr_bytes_number(&option, 4);
        ring.offset = sr_bytes_number(&option, 8);
        ring.size = sr_bytes_number(&option, 8);
        if (!add_ring(header, ring))
            return false;
    }
    return true;
}

static bool read_option(struct header_reader *header, uint64_t id, struct sr_bytes option)
{
    struct sr_slice slice = sr_text_in(option.at, option.size);
    struct sr_dat *dat = header->dat;
    char text[1024];

    snprintf(text, sizeof(text), "%.*s", (int)slice.size, slice.text);
    switch (id) {
    case OPTION_BUFFER:
        return read_buffer(header, option);
    case OPTION_COUNTS:
        return read_counts(header, text);
    case OPTION_DATE:
        if (strtoull(text, NULL, 0) < SR_MAX_TIME_NS / SR_US) {
            header->origin->header.wall_offset_ns = (int64_t)strtoull(text, NULL, 0) * SR_US;
            header->origin->header.facts |= SR_FACT_WALL_CLOCK;
        }
        break;
    case OPTION_OFFSET:
        dat->time_offset_ns += strtoull(text, NULL, 0);
        break;
    case OPTION_CLOCK:
        header->has_clocks = true;
        read_clock(text, header->clock);
        break;
    case OPTION_UNAME:
        read_uname(dat->builder, text);
        break;
    case OPTION_CPUS:
        if (header->is_version_7)
            header->origin->cpu_count = (uint32_t)sr_bytes_number(&option, 4);
        break;
    case OPTION_TSC:
        dat->tsc_multiplier = (uint32_t)sr_bytes_number(&option, 4);
        dat->tsc_shift = (uint32_t)sr_bytes_number(&option, 4);
        break;
    case OPTION_TEXT:
        header->origin->advice = text_advice;
        break;
    default:
        if (id < SR_COUNT(header->sections))
            header->sections[id] = sr_bytes_number(&option, 8);
    }
    return true;
}

/* Leaves the scanner after the last one's id. */
static bool read_options(struct header_reader *header, struct sr_scanner *scanner)
{
    for (uint64_t id; (id = sr_scanner_number(scanner, 2)) != OPTION_DONE;) {
        struct sr_bytes option = sr_scanner_sized(scanner, 4);

        if (!option.failed && !read_option(header, id, option))
            return false;
    }
    return true;
}

static bool take_word(struct sr_scanner *scanner, const char *word)
{
    struct sr_scanner tried = *scanner;
    struct sr_bytes bytes = sr_scanner_take(&tried, 10);

    if (bytes.failed || memcmp(bytes.at, word, 10) != 0)
        return false;
    *scanner = tried;
    return true;
}

static void note_flaw(struct header_reader *header, uint64_t offset)
{
    if (offset + SECTION_HEADER_BYTES > header->dat->view.size || offset > header->dat->view.size)
        sr_builder_note_cut(header->dat->builder, INT64_MAX);
    else
        sr_builder_note_damage(header->dat->builder, offset);
}

static bool read_table(struct header_reader *header, uint32_t index)
{
    struct sr_dat_buffer *buffer = &header->dat->buffers[index];
    struct sr_scanner scanner = {.view = &header->dat->view, .offset = buffer->table_offset};

    memcpy(buffer->clock, header->clock, sizeof(buffer->clock));
    if (take_word(&scanner, "latency  ")) {
        header->origin->advice = text_advice;
        return true;
    }
    if (!take_word(&scanner, "flyrecord")) {
        note_flaw(header, scanner.offset);
        return true;
    }
    for (uint32_t cpu = 0; cpu < header->origin->cpu_count && !sr_scanner_failed(&scanner); cpu++) {
        struct sr_dat_ring ring = {index, cpu, sr_scanner_number(&scanner, 8), 0};

        ring.size = sr_scanner_number(&scanner, 8);
        if (!add_ring(header, ring))
            return false;
    }
    if (sr_scanner_failed(&scanner))
        note_flaw(header, scanner.offset);

    uint64_t size = header->has_clocks ? sr_scanner_number(&scanner, 8) : 0;
    struct sr_bytes clocks = sr_scanner_take(&scanner, SR_MIN(size, 255));
    char text[256];

    snprintf(text, sizeof(text), "%.*s", (int)clocks.size,
             clocks.size ? (const char *)clocks.at : "");
    read_clock(text, buffer->clock);
    return true;
}

static bool fail_as_broken(const struct header_reader *header)
{
    return sr_view_check(&header->dat->view, header->err) &&
           sr_unpacker_check(&header->dat->unpacker, header->err) &&
           sr_fail(header->err, SR_BAD_INPUT,
                   "it is cut short or damaged in its header, before any event");
}

static bool read_version_6(struct header_reader *header, struct sr_scanner *scanner)
{
    struct sr_dat *dat = header->dat;

    sr_tracepoints_read_headers(&dat->tracepoints, scanner);
    sr_tracepoints_read_formats(&dat->tracepoints, scanner);
    sr_tracepoints_read_systems(&dat->tracepoints, scanner);
    if (!read_kallsyms(header, scanner))
        return false;
    sr_scanner_sized(scanner, 4); /* The formats of trace_printk. */
    read_names(header, scanner);
    header->origin->cpu_count = (uint32_t)sr_scanner_number(scanner, 4);
    if (!add_buffer(header, (struct sr_slice){0}) ||
        (take_word(scanner, "options  ") && !read_options(header, scanner)))
        return false;
    if (sr_scanner_failed(scanner) || header->origin->cpu_count > SR_MAX_CPUS)
        return fail_as_broken(header);
    dat->buffers[0].table_offset = scanner->offset;
    for (uint32_t i = 0; i < dat->buffer_count; i++)
        if (!read_table(header, i))
            return false;
    return true;
}

struct dat_section {
    struct sr_scanner scanner; /* After its header. */
    bool is_packed;
    uint64_t end;
};

/* Its scanner has failed unless the section there has that id. */
static struct dat_section section_at(struct sr_dat *dat, uint64_t offset, uint64_t id)
{
    struct dat_section section = {.scanner = {.view = &dat->view, .offset = offset}};
    bool is_wanted = sr_scanner_number(&section.scanner, 2) == id;

    section.is_packed = sr_scanner_number(&section.scanner, 2) & SECTION_IS_PACKED;
    sr_scanner_number(&section.scanner, 4);
    section.end = offset + SECTION_HEADER_BYTES + sr_scanner_number(&section.scanner, 8);
    section.scanner.bytes.failed |= !is_wanted || !offset;
    return section;
}

static struct sr_scanner contents_of(struct sr_dat *dat, struct dat_section section)
{
    if (!section.is_packed || sr_scanner_failed(&section.scanner))
        return section.scanner;
    return (struct sr_scanner){.bytes = sr_dat_take_block(dat, &section.scanner)};
}

static bool read_sections(struct header_reader *header)
{
    struct sr_dat *dat = header->dat;

    for (unsigned id = OPTION_HEADERS; id <= OPTION_NAMES; id++) {
        struct sr_scanner scanner = contents_of(dat, section_at(dat, header->sections[id], id));

        if (id == OPTION_HEADERS)
            sr_tracepoints_read_headers(&dat->tracepoints, &scanner);
        else if (id == OPTION_FTRACE_FORMATS)
            sr_tracepoints_read_formats(&dat->tracepoints, &scanner);
        else if (id == OPTION_FORMATS)
            sr_tracepoints_read_systems(&dat->tracepoints, &scanner);
        else if (id == OPTION_NAMES)
            read_names(header, &scanner);
        else if (id == OPTION_KALLSYMS && !read_kallsyms(header, &scanner))
            return false;
        if (sr_scanner_failed(&scanner) && (id == OPTION_HEADERS || id == OPTION_FORMATS))
            return fail_as_broken(header);
        if (sr_scanner_failed(&scanner) && header->sections[id])
            note_flaw(header, header->sections[id]);
    }
    return true;
}

/* An instance's list of rings comes after its pages, so a cut takes it. */
static bool find_unlisted(struct header_reader *header, uint64_t offset)
{
    struct sr_dat *dat = header->dat;
    struct dat_section section = section_at(dat, offset, OPTION_BUFFER);
    struct sr_dat_buffer *buffer;

    sr_builder_note_cut(dat->builder, INT64_MAX);
    if (sr_scanner_failed(&section.scanner) || dat->buffer_count)
        return true;
    if (!(buffer = add_buffer(header, (struct sr_slice){0})))
        return false;
    memcpy(buffer->clock, header->clock, sizeof(buffer->clock));
    buffer->table_offset = offset;
    dat->unlisted_offset = section.scanner.offset;
    return true;
}

static bool read_option_chain(struct header_reader *header, uint64_t offset)
{
    struct sr_dat *dat = header->dat;
    uint64_t end = 0;

    for (int i = 0; offset && i < MAX_OPTION_SECTIONS; i++) {
        struct dat_section section = section_at(dat, offset, OPTION_DONE);
        struct sr_scanner scanner = contents_of(dat, section);

        if (offset < end || section.end > dat->view.size || sr_scanner_failed(&scanner))
            break;
        if (!read_options(header, &scanner))
            return false;
        sr_scanner_number(&scanner, 4);
        offset = sr_scanner_number(&scanner, 8);
        end = section.end;
    }
    /* A recorder that was killed has not pointed on from its first options. */
    return (!offset && (dat->buffer_count || header->origin->advice)) || find_unlisted(header, end);
}

static bool read_version_7(struct header_reader *header, struct sr_scanner *scanner)
{
    struct sr_dat *dat = header->dat;
    char packing[32], version[64];

    sr_scanner_string(scanner, packing, sizeof(packing));
    sr_scanner_string(scanner, version, sizeof(version));
    if (strcmp(packing, "zstd") == 0)
        dat->unpack = sr_unpack_zstd;
    else if (strcmp(packing, "zlib") == 0)
        dat->unpack = sr_unpack_zlib;
    else if (strcmp(packing, "none") != 0 && !sr_scanner_failed(scanner))
        return sr_fail(header->err, SR_UNSUPPORTED,
                       "it is compressed with %s. Convert it with: trace-cmd convert --compression "
                       "none -i FILE -o trace.dat",
                       packing);
    if (!read_option_chain(header, sr_scanner_number(scanner, 8)))
        return false;
    for (uint32_t i = 0; i < dat->buffer_count; i++)
        dat->buffers[i].is_packed =
            section_at(dat, dat->buffers[i].table_offset, OPTION_BUFFER).is_packed;
    return read_sections(header);
}

bool sr_dat_read_header(struct sr_dat *dat, struct sr_error *err)
{
    struct header_reader header = {
        .dat = dat, .origin = sr_builder_origin(dat->builder), .err = err};
    struct sr_scanner scanner = {.view = &dat->view};
    char version[16];

    if (!sr_tracing_open(&scanner, version, sizeof(version), &header.page_bytes))
        return fail_as_broken(&header);
    header.is_version_7 = strcmp(version, "7") == 0;
    if (!header.is_version_7 && strcmp(version, "6") != 0)
        return sr_fail(
            err, SR_UNSUPPORTED,
            "it is a trace.dat of version %s. Convert it with: trace-cmd report -t -l -i "
            "FILE | " SR_REP_NAME " import - -o trace.sched",
            version);
    return (header.is_version_7 ? read_version_7 : read_version_6)(&header, &scanner) &&
           (!dat->tracepoints.out_of_memory || sr_fail_memory(err));
}
