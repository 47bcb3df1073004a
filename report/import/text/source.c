/* The text of ftrace, trace-cmd and perf script. Sorts lines into events, frames, marks of loss,
 * comments and the rest. */
#include "base/units.h"
#include "report/import/notes.h"
#include "report/import/sources.h"
#include "report/import/text/bodies.h"
#include "report/import/text/ctf.h"
#include "report/import/text/extract.h"
#include "report/import/text/frames.h"
#include "report/import/text/unfold.h"

#include <string.h>

#define PROGRESS_LINES 16384
#define MAX_WRAPPED_BYTES 512
/* perf stamps a loss just after the first event that got through, and prints it after too. */
#define PERF_LOSS_LAG_NS (50 * SR_US)
#define MAX_CLOCK_SKEW_NS (10 * SR_MS)

struct text_scan {
    struct sr_builder *builder;
    struct sr_origin *origin;
    struct sr_error *err;
    struct sr_unfolder unfolder;
    struct {
        int64_t last_ns, previous_ns; /* Of its last two lines; -1 if there were none. */
    } cpus[SR_MAX_CPUS];
    uint32_t instances[SR_MAX_BUFFERS]; /* Their names; the first has none. */
    uint32_t buffer;                    /* Of the line at hand. */
    bool keeps_buffer;                  /* trace-cmd puts a loss mark after a line's instance. */
    struct sr_callchain chain;
    struct sr_tracer_record *chain_owner;
    bool in_chain, is_perf, is_trace_cmd, has_records;
    uint32_t noted_flags;
    uint64_t entries, promised_entries, overwritten; /* By ftrace's header. */
    /* A line that may go on in the next: joined as the breaks suggest, and the other way. */
    char wrapped[2][MAX_WRAPPED_BYTES];
    uint64_t wrapped_line;
    char reworded[SR_MAX_CTF_LINE_BYTES];
};

static void skip_line(struct sr_origin *origin, uint64_t number)
{
    if (origin->skipped_lines++ == 0)
        origin->first_skipped_line = number;
}

static bool end_chain(struct text_scan *scan)
{
    struct sr_stack_pair stacks;

    if (scan->chain_owner && (scan->chain.kernel.depth || scan->chain.user.depth)) {
        if (!sr_callchain_finish(&scan->chain, sr_builder_dict(scan->builder), &stacks))
            return sr_fail_memory(scan->err);
        sr_stack_pair_attach(&stacks, scan->chain_owner);
    }
    sr_callchain_clear(&scan->chain);
    scan->chain_owner = NULL;
    scan->in_chain = false;
    return true;
}

static void take_perf_loss(struct text_scan *scan, const struct sr_event_text *text)
{
    uint32_t cpu = text->prefix.cpu;
    int64_t end_ns = text->prefix.time_ns, start_ns = scan->cpus[cpu].last_ns;

    if (end_ns - start_ns < PERF_LOSS_LAG_NS)
        start_ns = scan->cpus[cpu].previous_ns;
    sr_builder_gap(scan->builder, (struct sr_import_gap){start_ns, end_ns, text->fields.number, cpu,
                                                         0, SR_LOSS_RING_FULL});
}

static struct sr_tracer_record record_of(struct text_scan *scan, const struct sr_event_text *text)
{
    const struct sr_prefix *prefix = &text->prefix;
    struct sr_tracer_record record = sr_record_at(prefix->time_ns, prefix->cpu, text->type);

    if (prefix->time_ns < scan->cpus[prefix->cpu].last_ns - MAX_CLOCK_SKEW_NS &&
        !scan->origin->first_backward_line)
        scan->origin->first_backward_line = scan->unfolder.number;
    scan->cpus[prefix->cpu].previous_ns = scan->cpus[prefix->cpu].last_ns;
    scan->cpus[prefix->cpu].last_ns = prefix->time_ns;
    scan->has_records = true;
    record.tid = prefix->tid;
    record.tgid = prefix->tgid;
    record.buffer = (uint8_t)scan->buffer;
    record.context = (uint8_t)prefix->context;
    record.flags = (uint16_t)scan->noted_flags;
    scan->noted_flags = 0;
    return record;
}

static bool take_event(struct text_scan *scan, const struct sr_event_text *text)
{
    const struct sr_prefix *prefix = &text->prefix;

    scan->entries++;
    scan->is_perf = prefix->is_perf;
    scan->is_trace_cmd |= !prefix->is_perf && sr_body_is_plugins(text);
    if (scan->is_perf)
        scan->origin->source = "perf";
    if (text->type == SR_LINE_PERF_LOST) {
        take_perf_loss(scan, text);
        return true;
    }
    if (text->type != SR_LINE_STACK) {
        struct sr_tracer_record record = record_of(scan, text);

        sr_body_fill(text, scan->builder, &record);
        /* The name column is looked up when the text is printed, so it is only a last resort. */
        sr_builder_hint(scan->builder, prefix->tid, SR_NO_TID, prefix->name);
        if (!sr_builder_put(scan->builder, &record))
            return false;
    }
    scan->in_chain = true;
    if (scan->is_perf || text->type == SR_LINE_STACK)
        scan->chain_owner = sr_builder_latest(scan->builder, scan->buffer, prefix->cpu);
    if (scan->chain_owner && !sr_record_takes_stacks(scan->chain_owner->type))
        scan->chain_owner = NULL;
    return true;
}

static bool take_broken(struct text_scan *scan, const struct sr_event_text *text, uint64_t number)
{
    struct sr_tracer_record record =
        sr_record_at(text->prefix.time_ns, text->prefix.cpu, text->type);

    record.buffer = (uint8_t)scan->buffer;
    skip_line(scan->origin, number);
    return sr_builder_put_broken(scan->builder, &record);
}

static bool parse(const char *line, struct sr_event_text *text)
{
    return sr_prefix_parse(line, &text->prefix) && sr_body_parse(text);
}

static bool give_up_wrapped(struct text_scan *scan)
{
    struct sr_event_text text = {0};
    uint64_t number = scan->wrapped_line;

    scan->wrapped_line = 0;
    return !number || parse(scan->wrapped[0], &text) || take_broken(scan, &text, number);
}

static bool hold_wrapped(struct text_scan *scan, const char *line, const struct sr_event_text *text)
{
    if (strlen(line) >= MAX_WRAPPED_BYTES)
        return take_broken(scan, text, scan->unfolder.number);
    for (size_t i = 0; i < SR_COUNT(scan->wrapped); i++)
        memcpy(scan->wrapped[i], line, strlen(line) + 1);
    scan->wrapped_line = scan->unfolder.number;
    return true;
}

/* A terminal breaks a line anywhere, and mail breaks it in place of a space. */
static bool join_wrapped(struct text_scan *scan, const char *line)
{
    struct sr_event_text text;

    for (size_t i = 0; i < SR_COUNT(scan->wrapped); i++) {
        size_t used = strlen(scan->wrapped[i]);

        snprintf(scan->wrapped[i] + used, MAX_WRAPPED_BYTES - used, "%s%s",
                 i != scan->unfolder.after_space ? " " : "", line);
        if (parse(scan->wrapped[i], &text)) {
            scan->wrapped_line = 0;
            return take_event(scan, &text);
        }
    }
    return true;
}

static bool can_join(const struct text_scan *scan, const char *line)
{
    return scan->wrapped_line && scan->unfolder.number - scan->wrapped_line <= 3 &&
           SR_MAX(strlen(scan->wrapped[0]), strlen(scan->wrapped[1])) + strlen(line) + 1 <
               MAX_WRAPPED_BYTES;
}

static bool is_loss_mark(const char *line, struct sr_captures *fields)
{
    static const char *const patterns[] = {
        "CPU:%c [LOST %u EVENTS]", "CPU:%c [LOST EVENTS]",        "CPU:%c [%u EVENTS DROPPED]",
        "CPU:%c [EVENTS DROPPED]", "##### CPU %c buffer started",
    };

    for (size_t i = 0; i < SR_COUNT(patterns); i++)
        if (sr_pattern_match(patterns[i], line, fields))
            return true;
    return false;
}

static void take_loss_mark(struct text_scan *scan, const char *line,
                           const struct sr_captures *fields)
{
    uint64_t count = fields->number;

    /* ftrace says only how many events all of its buffers overwrote together. */
    if (*line == '#') {
        count = scan->overwritten;
        scan->overwritten = 0;
    }
    scan->keeps_buffer = true;
    if (!scan->origin->has_notes)
        sr_builder_lose(scan->builder, scan->buffer, fields->cpus[0], count, SR_LOSS_RING_FULL);
}

static void take_property(struct sr_header *header, const char *line, const char *pattern,
                          const char *key)
{
    struct sr_captures fields;

    if (sr_pattern_match(pattern, line, &fields))
        sr_header_set(header, key, fields.names[0].text);
}

static void take_cpu_count(struct sr_origin *origin, uint64_t count)
{
    origin->cpu_count = (uint32_t)SR_MIN(count, SR_MAX_CPUS);
}

static void take_comment(struct text_scan *scan, const char *line)
{
    struct sr_origin *origin = scan->origin;
    struct sr_captures fields;
    int64_t wall_ns, monotonic_ns;

    take_property(&origin->header, line, "# hostname : %n$", "host");
    take_property(&origin->header, line, "# os release : %n$", "kernel");
    take_property(&origin->header, line, "# arch : %n$", "machine");
    if (sr_pattern_match("# nrcpus online : %u", line, &fields) ||
        sr_pattern_match("# entries-in-buffer/entries-written: %w #P:%u", line, &fields))
        take_cpu_count(origin, fields.number);
    if (sr_pattern_match("# entries-in-buffer/entries-written: %w/%u", line, &fields) &&
        sr_take_decimal(&fields.words[0].text, fields.number, &scan->promised_entries))
        scan->overwritten = fields.number - scan->promised_entries;
    if (scan->overwritten || (strstr(line, "# event :") && strstr(line, "write_backward = 1")) ||
        (strstr(line, "# cmdline :") && strstr(line, " --overwrite")))
        origin->starts = SR_STARTS_OVERWRITTEN;
    if (sr_pattern_match("# reference time: %n = %w (TOD) = %W", line, &fields) &&
        sr_take_seconds(&fields.words[0].text, &wall_ns) &&
        sr_take_seconds(&fields.words[1].text, &monotonic_ns)) {
        origin->header.wall_offset_ns = wall_ns - monotonic_ns;
        origin->header.facts |= SR_FACT_WALL_CLOCK;
    }
}

static bool take_noted_event(struct text_scan *scan, const struct sr_event *event)
{
    struct sr_tracer_record record = sr_record_at(event->time_ns, event->cpu, event->type);

    record.is_verbatim = true;
    memcpy(record.words, event->words, sizeof(record.words));
    return sr_builder_put(scan->builder, &record);
}

static bool take_note(struct text_scan *scan, char *text)
{
    struct sr_origin *origin = scan->origin;
    struct sr_event event;

    /* Notes count only if they open the text: part of one is no better than plain ftrace. */
    if (origin->has_notes == (strncmp(text, "trace ", 6) == 0) ||
        (!origin->has_notes && scan->has_records))
        return true;
    switch (sr_note_parse(text, sr_builder_dict(scan->builder), &origin->header, &event)) {
    case SR_NOTE_HEADER:
        origin->has_notes = origin->is_unordered = true;
        return true;
    case SR_NOTE_EVENT:
        return take_noted_event(scan, &event);
    case SR_NOTE_FLAGS:
        scan->noted_flags = event.words[0];
        return true;
    case SR_NOTE_END:
        origin->noted_end_ns = event.time_ns;
        return true;
    case SR_NOTE_NO_MEMORY:
        return sr_fail_memory(scan->err);
    case SR_NOTE_BAD:
        skip_line(origin, scan->unfolder.number);
        return true;
    default:
        return true;
    }
}

static bool take_other(struct text_scan *scan, char *line)
{
    struct sr_captures fields;

    if (strncmp(line, SR_NOTE_PREFIX, strlen(SR_NOTE_PREFIX)) == 0)
        return take_note(scan, line + strlen(SR_NOTE_PREFIX));
    if (is_loss_mark(line, &fields)) {
        take_loss_mark(scan, line, &fields);
    } else if (*line == '#') {
        take_comment(scan, line);
    } else if (sr_pattern_match("cpus=%u$", line, &fields)) {
        take_cpu_count(scan->origin, fields.number);
        scan->is_trace_cmd = true;
    } else if (sr_pattern_match("CPU %c is empty$", line, &fields)) {
        scan->is_trace_cmd = true;
    } else if (strcmp(line, "TRACE:") != 0) {
        skip_line(scan->origin, scan->unfolder.number);
        if (!scan->origin->advice)
            scan->origin->advice = sr_prefix_advice(line);
    }
    return true;
}

static uint32_t buffer_called(struct text_scan *scan, struct sr_slice name)
{
    uint32_t id = sr_builder_name(scan->builder, name), buffer = 1;

    while (buffer < SR_MAX_BUFFERS - 1 && scan->instances[buffer] && scan->instances[buffer] != id)
        buffer++;
    scan->instances[buffer] = id;
    return buffer;
}

/* trace-cmd starts a line with "FILE: " if it has several, and with "INSTANCE: ". */
static char *take_instance(struct text_scan *scan, char *line)
{
    struct sr_captures fields;
    struct sr_prefix prefix;
    char *rest = line, *name_end = line;

    for (int i = 0; i < 2; i++) {
        size_t size = strcspn(rest, " ");

        if (size < 2 || rest[size - 1] != ':' || !rest[size])
            break;
        name_end = rest + size;
        rest = name_end + strspn(name_end, " ");
    }
    if (rest == line ||
        !(is_loss_mark(rest, &fields) || (scan->is_trace_cmd && sr_prefix_parse(rest, &prefix)))) {
        scan->buffer = scan->keeps_buffer || scan->wrapped_line ? scan->buffer : 0;
        return line;
    }
    scan->buffer = buffer_called(scan, (struct sr_slice){line, (size_t)(name_end - line)});
    return rest;
}

static bool take_line(struct text_scan *scan, char *line)
{
    struct sr_event_text text;
    struct sr_call_site site;
    struct sr_captures fields;

    if (sr_ctf_reword(line, scan->reworded)) {
        line = scan->reworded;
        scan->origin->source = "ctf";
    }
    line = take_instance(scan, line);
    scan->keeps_buffer = false;

    /* A comment may quote an event. A thread's name may start with # too, but is indented. */
    bool is_comment = line[0] == '#' && line[1] == ' ' && !scan->unfolder.is_indented;
    bool is_event = !is_comment && sr_prefix_parse(line, &text.prefix);

    if (!is_event && scan->in_chain && sr_frame_parse(line, scan->is_perf, &site))
        return !scan->chain_owner ||
               sr_callchain_add(&scan->chain, sr_builder_dict(scan->builder), &site) ||
               sr_fail_memory(scan->err);
    if (!is_event && *line != '#' && can_join(scan, line) && !is_loss_mark(line, &fields))
        return join_wrapped(scan, line);
    if (!end_chain(scan) || !give_up_wrapped(scan))
        return false;
    if (!is_event)
        return take_other(scan, line);
    return sr_body_parse(&text) ? take_event(scan, &text) : hold_wrapped(scan, line, &text);
}

static bool scan_lines(struct text_scan *scan, FILE *file)
{
    struct sr_origin *origin = scan->origin;

    origin->source = "ftrace";
    for (size_t i = 0; i < SR_MAX_CPUS; i++)
        scan->cpus[i].last_ns = scan->cpus[i].previous_ns = -1;
    sr_callchain_clear(&scan->chain);
    sr_unfold_rewind(&scan->unfolder, file);
    for (char *line; (line = sr_unfold_next(&scan->unfolder));) {
        if (*line && !take_line(scan, line))
            return false;
        if (scan->unfolder.number % PROGRESS_LINES == 0)
            sr_builder_progress(scan->builder, (uint64_t)ftello(file));
    }
    if (ferror(file))
        return sr_fail_errno(scan->err, "cannot read");
    if (!end_chain(scan) || !give_up_wrapped(scan))
        return false;
    if (scan->is_trace_cmd && strcmp(origin->source, "perf") != 0)
        origin->source = "trace-cmd";
    /* If no CPU is marked, what was overwritten came before the first line. */
    if (scan->overwritten)
        sr_builder_gap(scan->builder, (struct sr_import_gap){-1, 0, scan->overwritten, SR_NO_CPU, 0,
                                                             SR_LOSS_RING_FULL});
    /* Text is easily cut, so only a count shows that none of it was. */
    if (origin->has_notes || (origin->starts == SR_STARTS_UNPROVEN && scan->entries &&
                              scan->entries == scan->promised_entries))
        origin->starts = SR_STARTS_WHOLE;
    return true;
}

bool sr_read_text(const struct sr_input_file *input, struct sr_builder *builder,
                  struct sr_error *err)
{
    struct text_scan *scan = calloc(1, sizeof(*scan));
    struct sr_extract text = {0};
    bool read;

    if (!scan)
        return sr_fail_memory(err);
    scan->builder = builder;
    scan->origin = sr_builder_origin(builder);
    scan->err = err;
    read = sr_extract_text(input, &text, err) && scan_lines(scan, text.file);
    if (text.is_cut)
        sr_builder_note_cut(builder, INT64_MAX);
    sr_extract_close(&text);
    free(scan);
    return read;
}
