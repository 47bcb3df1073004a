/* Sorts lines into events, frames, marks of loss, comments and the rest. */
#include "base/units.h"
#include "format/schema.h"
#include "report/import/notes.h"
#include "report/import/pass.h"

#include <string.h>

#define PROGRESS_LINES 16384
/* perf stamps a loss just after the first event that got through, and prints it after too. */
#define PERF_LOSS_LAG_NS (50 * SR_US)
#define MAX_CLOCK_SKEW_NS (10 * SR_MS)

static void skip_line(struct sr_text_survey *found, uint64_t number)
{
    if (found->skipped_lines++ == 0)
        found->first_skipped_line = number;
}

static bool end_chain(struct sr_import_pass *pass)
{
    struct sr_event *event = sr_import_queued(pass, pass->chain_owner);
    bool has_frames = pass->chain.kernel.depth || pass->chain.user.depth;
    bool attached = !event || !has_frames || sr_callchain_attach(&pass->chain, pass->dict, event);

    sr_callchain_clear(&pass->chain);
    pass->chain_owner = 0;
    pass->in_chain = false;
    return attached || sr_fail_memory(pass->err);
}

static void advance(struct sr_import_pass *pass, struct sr_text_cpu *cpu, int64_t time_ns)
{
    if (cpu->open_gap)
        pass->found.gaps.items[cpu->open_gap - 1].end_ns = time_ns;
    if (time_ns < cpu->last_ns - MAX_CLOCK_SKEW_NS && !pass->found.first_backward_line)
        pass->found.first_backward_line = pass->unfolder.number;
    cpu->open_gap = 0;
    cpu->stack_owner = 0;
    cpu->previous_ns = cpu->last_ns;
    cpu->last_ns = time_ns;
}

static bool take_perf_loss(struct sr_import_pass *pass, const struct sr_event_text *text)
{
    const struct sr_text_cpu *cpu = &pass->cpus[text->prefix.cpu];
    int64_t end_ns = text->prefix.time_ns;
    int64_t start_ns = end_ns - cpu->last_ns < PERF_LOSS_LAG_NS ? cpu->previous_ns : cpu->last_ns;

    return sr_import_gap(
        pass, (struct sr_text_gap){start_ns, end_ns, text->fields.number, text->prefix.cpu, 0});
}

static bool take_event(struct sr_import_pass *pass, const struct sr_event_text *text)
{
    struct sr_text_cpu *cpu = &pass->cpus[text->prefix.cpu];

    pass->is_perf = text->prefix.is_perf;
    if (pass->is_perf)
        pass->found.source = "perf";
    else if (text->type == SR_EVENT_SWITCH && strncmp(text->prefix.body, "prev_comm=", 10) != 0)
        pass->found.source = "trace-cmd";
    if (text->type == SR_LINE_PERF_LOST)
        return take_perf_loss(pass, text);
    if (text->type != SR_LINE_STACK) {
        advance(pass, cpu, text->prefix.time_ns);
        pass->found.other_events += text->type == 0;
        if (text->type && !sr_import_convert(pass, text))
            return false;
        pass->noted_flags = 0;
    }
    pass->in_chain = true;
    pass->chain_owner = pass->is_perf || text->type == SR_LINE_STACK ? cpu->stack_owner : 0;
    return true;
}

/* A line that names its event and cannot be read is a loss: what it hid must not be guessed. */
static bool take_broken(struct sr_import_pass *pass, const struct sr_event_text *text,
                        uint64_t number)
{
    struct sr_event event = {.time_ns = text->prefix.time_ns, .cpu = text->prefix.cpu};

    skip_line(&pass->found, number);
    if (text->type >= SR_EVENT_TYPES)
        return true;
    pass->found.broken_lines++;
    pass->cpus[event.cpu].tid = SR_NO_TID;
    pass->cpus[event.cpu].stack_owner = 0;
    event.type = SR_EVENT_LOST;
    event.lost = (struct sr_lost){0, 1, sr_schema[text->type].event_class, SR_LOSS_DAMAGE};
    return sr_import_emit(pass, &event);
}

static bool parse(const char *line, struct sr_event_text *text)
{
    return sr_prefix_parse(line, &text->prefix) && sr_body_parse(text);
}

static bool give_up_wrapped(struct sr_import_pass *pass)
{
    struct sr_event_text text = {0};
    uint64_t number = pass->wrapped_line;

    pass->wrapped_line = 0;
    return !number || parse(pass->wrapped[0], &text) || take_broken(pass, &text, number);
}

static bool hold_wrapped(struct sr_import_pass *pass, const char *line,
                         const struct sr_event_text *text)
{
    if (strlen(line) >= SR_IMPORT_MAX_WRAPPED_BYTES)
        return take_broken(pass, text, pass->unfolder.number);
    for (size_t i = 0; i < SR_COUNT(pass->wrapped); i++)
        memcpy(pass->wrapped[i], line, strlen(line) + 1);
    pass->wrapped_line = pass->unfolder.number;
    return true;
}

/* A terminal breaks a line anywhere, and mail breaks it in place of a space. */
static bool join_wrapped(struct sr_import_pass *pass, const char *line)
{
    struct sr_event_text text;

    for (size_t i = 0; i < SR_COUNT(pass->wrapped); i++) {
        size_t used = strlen(pass->wrapped[i]);

        snprintf(pass->wrapped[i] + used, SR_IMPORT_MAX_WRAPPED_BYTES - used, "%s%s",
                 i != pass->unfolder.after_space ? " " : "", line);
        if (parse(pass->wrapped[i], &text)) {
            pass->wrapped_line = 0;
            return take_event(pass, &text);
        }
    }
    return true;
}

static bool can_join(const struct sr_import_pass *pass, const char *line)
{
    return pass->wrapped_line && pass->unfolder.number - pass->wrapped_line <= 3 &&
           SR_MAX(strlen(pass->wrapped[0]), strlen(pass->wrapped[1])) + strlen(line) + 1 <
               SR_IMPORT_MAX_WRAPPED_BYTES;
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

static bool take_loss_mark(struct sr_import_pass *pass, const char *line,
                           const struct sr_captures *fields)
{
    struct sr_text_gap gap = {.end_ns = -1, .count = fields->number, .cpu = fields->cpus[0]};

    /* ftrace says only how many events all of its buffers overwrote together. */
    if (*line == '#') {
        gap.count = pass->found.overwritten;
        pass->found.overwritten = 0;
    }
    gap.start_ns = pass->cpus[gap.cpu].last_ns;
    return pass->found.has_notes || sr_import_gap(pass, gap);
}

static void take_property(struct sr_header *header, const char *line, const char *pattern,
                          const char *key)
{
    struct sr_captures fields;

    if (sr_pattern_match(pattern, line, &fields))
        sr_header_set(header, key, fields.names[0].text);
}

static void take_comment(struct sr_text_survey *found, const char *line)
{
    struct sr_captures fields;
    int64_t wall_ns, monotonic_ns;
    uint64_t kept;

    take_property(&found->header, line, "# hostname : %n$", "host");
    take_property(&found->header, line, "# os release : %n$", "kernel");
    take_property(&found->header, line, "# arch : %n$", "machine");
    if (sr_pattern_match("# entries-in-buffer/entries-written: %w/%u", line, &fields) &&
        sr_take_decimal(&fields.words[0].text, fields.number, &kept))
        found->overwritten = fields.number - kept;
    if (sr_pattern_match("# reference time: %n = %w (TOD) = %W", line, &fields) &&
        sr_take_seconds(&fields.words[0].text, &wall_ns) &&
        sr_take_seconds(&fields.words[1].text, &monotonic_ns)) {
        found->header.wall_offset_ns = wall_ns - monotonic_ns;
        found->header.facts |= SR_FACT_WALL_CLOCK;
    }
}

static bool take_note(struct sr_import_pass *pass, char *text)
{
    struct sr_text_survey *found = &pass->found;
    struct sr_event event;

    /* Notes count only if they open the text: part of one is no better than plain ftrace. */
    if (found->has_notes == (strncmp(text, "trace ", 6) == 0) ||
        (!found->has_notes && pass->queued))
        return true;
    switch (sr_note_parse(text, pass->dict, &found->header, &event)) {
    case SR_NOTE_HEADER:
        found->has_notes = true;
        return true;
    case SR_NOTE_EVENT:
        return sr_import_emit(pass, &event);
    case SR_NOTE_FLAGS:
        pass->noted_flags = event.words[0];
        return true;
    case SR_NOTE_END:
        found->noted_end_ns = event.time_ns;
        return true;
    case SR_NOTE_NO_MEMORY:
        return sr_fail_memory(pass->err);
    case SR_NOTE_BAD:
        skip_line(found, pass->unfolder.number);
        return true;
    default:
        return true;
    }
}

static bool take_other(struct sr_import_pass *pass, char *line)
{
    struct sr_captures fields;

    if (strncmp(line, SR_NOTE_PREFIX, strlen(SR_NOTE_PREFIX)) == 0)
        return take_note(pass, line + strlen(SR_NOTE_PREFIX));
    if (is_loss_mark(line, &fields))
        return take_loss_mark(pass, line, &fields);
    if (*line == '#') {
        take_comment(&pass->found, line);
    } else if (sr_pattern_match("cpus=%u$", line, &fields) ||
               sr_pattern_match("CPU %c is empty$", line, &fields)) {
        pass->found.source = "trace-cmd";
    } else {
        skip_line(&pass->found, pass->unfolder.number);
        if (!pass->found.advice)
            pass->found.advice = sr_prefix_advice(line);
    }
    return true;
}

static bool take_line(struct sr_import_pass *pass, char *line)
{
    struct sr_event_text text;
    struct sr_frame_text frame;
    struct sr_captures fields;

    /* A comment may quote an event. A thread's name may start with # too, but is indented. */
    bool is_comment = line[0] == '#' && line[1] == ' ' && !pass->unfolder.is_indented;
    bool is_event = !is_comment && sr_prefix_parse(line, &text.prefix);

    if (!is_event && pass->in_chain && sr_frame_text_parse(line, pass->is_perf, &frame))
        return !pass->chain_owner || sr_callchain_add(&pass->chain, pass->dict, &frame) ||
               sr_fail_memory(pass->err);
    if (!is_event && *line != '#' && can_join(pass, line) && !is_loss_mark(line, &fields))
        return join_wrapped(pass, line);
    if (!end_chain(pass) || !give_up_wrapped(pass))
        return false;
    if (!is_event)
        return take_other(pass, line);
    return sr_body_parse(&text) ? take_event(pass, &text) : hold_wrapped(pass, line, &text);
}

bool sr_import_scan(struct sr_import_pass *pass, FILE *file, struct sr_progress *progress)
{
    uint64_t done = pass->writer ? progress->size / 2 : 0;

    for (size_t i = 0; i < SR_MAX_CPUS; i++)
        pass->cpus[i] = (struct sr_text_cpu){.tid = SR_NO_TID, .last_ns = -1, .previous_ns = -1};
    sr_callchain_clear(&pass->chain);
    sr_unfold_rewind(&pass->unfolder, file);
    for (char *line; (line = sr_unfold_next(&pass->unfolder));) {
        if (*line && !take_line(pass, line))
            return false;
        if (pass->unfolder.number % PROGRESS_LINES == 0)
            sr_progress_update(progress, done + (uint64_t)ftello(file) / 2);
    }
    if (ferror(file))
        return sr_fail_errno(pass->err, "cannot read");
    if (!end_chain(pass) || !give_up_wrapped(pass))
        return false;
    /* If no CPU is marked, what was overwritten came before the first line. */
    if (pass->found.overwritten &&
        !sr_import_gap(pass, (struct sr_text_gap){-1, 0, pass->found.overwritten, SR_NO_CPU, 0}))
        return false;
    return sr_import_flush(pass);
}
