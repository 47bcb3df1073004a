#include "report/import/text/prefix.h"

#include "base/array.h"
#include "base/units.h"
#include "format/limits.h"

#include <string.h>

#define MAX_PREFIX_BYTES 400
#define MAX_FLAGS 8
#define MAX_OTHER_COLUMNS 3
#define LATENCY_NAME_BYTES 8
#define DIGITS "0123456789"

/* What is still unread, to the left. */
struct rest {
    const char *start, *end;
};

static void drop_spaces(struct rest *rest)
{
    while (rest->end > rest->start && rest->end[-1] == ' ')
        rest->end--;
}

static bool drop(struct rest *rest, char character)
{
    if (rest->end == rest->start || rest->end[-1] != character)
        return false;
    rest->end--;
    return true;
}

static struct sr_slice drop_all(struct rest *rest, const char *characters)
{
    const char *end = rest->end;

    while (rest->end > rest->start && strchr(characters, rest->end[-1]))
        rest->end--;
    return (struct sr_slice){rest->end, (size_t)(end - rest->end)};
}

static struct sr_slice drop_word(struct rest *rest)
{
    drop_spaces(rest);

    const char *end = rest->end;

    while (rest->end > rest->start && rest->end[-1] != ' ')
        rest->end--;
    return (struct sr_slice){rest->end, (size_t)(end - rest->end)};
}

static bool drop_number(struct rest *rest, uint32_t limit, uint32_t *id)
{
    struct sr_slice digits = drop_all(rest, DIGITS);
    uint64_t number;

    if (!digits.size || !sr_take_decimal(&digits.text, limit - 1, &number))
        return false;
    *id = (uint32_t)number;
    return true;
}

static bool drop_microseconds(struct rest *rest, int64_t *time_ns)
{
    uint64_t us;

    drop_all(rest, " +!#*@$");
    if (!drop(rest, 's') || !drop(rest, 'u'))
        return false;

    struct sr_slice digits = drop_all(rest, DIGITS);

    if (!sr_take_decimal(&digits.text, SR_MAX_TIME_NS / SR_US - 1, &us))
        return false;
    *time_ns = (int64_t)us * SR_US;
    return true;
}

/* Six decimals, with the rest of a prefix, are more than a thread's name can fake. */
static bool drop_time(struct rest *rest, int64_t *time_ns)
{
    size_t decimals = drop_all(rest, DIGITS).size;

    if (decimals == 0)
        return drop_microseconds(rest, time_ns);
    if (decimals < 6 || !drop(rest, '.'))
        return false;

    const char *seconds = drop_all(rest, DIGITS).text;

    return sr_take_seconds(&seconds, time_ns);
}

/* The column's width and order vary with the kernel, but these letters have one meaning each. */
static enum sr_context context_of(struct sr_slice flags)
{
    if (flags.size < 3 || flags.size > MAX_FLAGS)
        return SR_CONTEXT_UNKNOWN;
    if (sr_slice_has(flags, "z") || sr_slice_has(flags, "Z"))
        return SR_CONTEXT_NMI;
    if (sr_slice_has(flags, "h") || sr_slice_has(flags, "H"))
        return SR_CONTEXT_HARDIRQ;
    return sr_slice_has(flags, "s") ? SR_CONTEXT_SOFTIRQ : SR_CONTEXT_TASK;
}

static bool drop_bracketed_cpu(struct rest *rest, uint32_t *cpu)
{
    struct rest tried = *rest;

    drop_spaces(&tried);
    if (!drop(&tried, ']') || !drop_number(&tried, SR_MAX_CPUS, cpu) || !drop(&tried, '['))
        return false;
    *rest = tried;
    return true;
}

/* Such as perf's date and time of day. The word after them has gone already. */
static bool drop_other_columns(struct rest *rest, uint32_t *cpu)
{
    struct rest tried = *rest;

    for (int i = 0; i < MAX_OTHER_COLUMNS; i++) {
        drop_word(&tried);
        if (drop_bracketed_cpu(&tried, cpu)) {
            *rest = tried;
            return true;
        }
    }
    return false;
}

static bool drop_cpu_and_flags(struct rest *rest, struct sr_prefix *prefix, bool *is_latency)
{
    if (drop_bracketed_cpu(rest, &prefix->cpu))
        return true;

    struct sr_slice word = drop_word(rest);
    const char *flags = word.text;
    uint64_t cpu;

    if (strspn(word.text, DIGITS) >= word.size)
        return false;
    if (!drop_bracketed_cpu(rest, &prefix->cpu)) {
        *is_latency = sr_take_decimal(&flags, SR_MAX_CPUS - 1, &cpu) && strchr("dDbX.", *flags);
        if (!*is_latency)
            return drop_other_columns(rest, &prefix->cpu);
        prefix->cpu = (uint32_t)cpu;
    }
    prefix->context = context_of((struct sr_slice){flags, word.size - (size_t)(flags - word.text)});
    return true;
}

static void drop_ftrace_tgid(struct rest *rest, uint32_t *tgid)
{
    if (!drop(rest, ')'))
        return;
    drop_number(rest, SR_MAX_TIDS, tgid);
    drop_all(rest, " -");
    drop(rest, '(');
    drop_spaces(rest);
}

/* Nothing here is required: perf script may have been asked for other columns. */
static void read_task(struct rest rest, struct sr_prefix *prefix, bool is_latency)
{
    drop_spaces(&rest);
    drop_ftrace_tgid(&rest, &prefix->tgid);
    if (!drop_number(&rest, SR_MAX_TIDS, &prefix->tid))
        return;

    bool has_dash = drop(&rest, '-');

    if (prefix->is_perf && has_dash) {
        prefix->tid = SR_NO_TID; /* The -1 of a thread that is nearly gone. */
        return;
    }
    if (drop(&rest, '/'))
        drop_number(&rest, SR_MAX_TIDS, &prefix->tgid);
    if (!has_dash && rest.end > rest.start && !drop(&rest, ' ')) {
        prefix->tid = prefix->tgid = SR_NO_TID;
        return;
    }
    /* Its events that are no tracepoints have no subsystem to tell by. */
    prefix->is_perf |= !has_dash;
    drop_spaces(&rest);

    struct sr_slice name = {rest.start, (size_t)(rest.end - rest.start)};

    if (name.size && !sr_slice_is(name, "<...>") && !(prefix->is_perf && *name.text == ':') &&
        !(is_latency && name.size >= LATENCY_NAME_BYTES))
        prefix->name = name;
}

/* Such as perf's period, or the "(+1500)" of trace-cmd's --ts-diff. */
static const char *skip_columns(const char *text)
{
    for (size_t size;; text += size) {
        text += strspn(text, " ");
        size = strcspn(text, *text == '(' ? ")" : *text == '[' ? "]" : " ");
        size += text[size] == ')' || text[size] == ']';
        if (!*text || !strchr("([+-" DIGITS, *text) || text[size] != ' ' || text[size - 1] == ':')
            return text;
    }
}

static void read_event(const char *text, struct sr_prefix *prefix)
{
    text = skip_columns(text);

    size_t size = strcspn(text, ": ");

    if (text[size] == ':' && text[size + 1] && text[size + 1] != ' ') {
        prefix->is_perf = true;
        text += size + 1;
        size = strcspn(text, ": ");
    }
    prefix->event = (struct sr_slice){text, size};
    prefix->is_perf |= sr_slice_is(prefix->event, "PERF_RECORD_LOST");
    text += size + (text[size] == ':');
    prefix->body = text + strspn(text, " ");
}

bool sr_prefix_parse(const char *line, struct sr_prefix *prefix)
{
    for (const char *colon = strchr(line, ':'); colon && colon - line < MAX_PREFIX_BYTES;
         colon = strchr(colon + 1, ':')) {
        struct rest rest = {line, colon};
        bool is_latency = false;

        *prefix =
            (struct sr_prefix){.tid = SR_NO_TID, .tgid = SR_NO_TID, .context = SR_CONTEXT_UNKNOWN};
        if (colon[1] == ' ' && drop_time(&rest, &prefix->time_ns) &&
            drop_cpu_and_flags(&rest, prefix, &is_latency)) {
            read_event(colon + 1, prefix);
            read_task(rest, prefix, is_latency);
            return true;
        }
    }
    return false;
}

const char *sr_prefix_advice(const char *line)
{
    const char *event = strstr(line, "sched_switch:");
    struct rest rest = {line, event};
    int64_t time_ns;

    if (!event)
        return NULL;
    drop_all(&rest, "sched");
    drop(&rest, ':');
    drop_all(&rest, "sched ");
    drop(&rest, ':');

    struct rest before_time = rest;

    if (drop_time(&before_time, &time_ns))
        return "its events have no CPU column. Print it again with one: for perf script, -F +cpu";
    if (drop_all(&rest, DIGITS).size && drop(&rest, ' '))
        return "its times are not in seconds. Record with ftrace's trace_clock set to mono or "
               "local";
    return "its events have no time in seconds, to six decimals or more, after the CPU column. For "
           "babeltrace2, add --clock-seconds";
}
