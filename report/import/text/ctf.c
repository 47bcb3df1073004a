#include "report/import/text/ctf.h"

#include "base/array.h"
#include "report/import/pattern.h"

#include <stdio.h>
#include <string.h>

#define CPU_MARK ": { cpu_id = "

/* Takes a quoted text, the number in `( "NAME" : container = 1 )`, a list, or a word. */
static struct sr_slice take_value(const char **text)
{
    const char *start = *text, *end = start + 1;

    if (*start == '"') {
        while (*end && *end != '"')
            end += *end == '\\' && end[1] ? 2 : 1;
        *text = end + (*end != '\0');
        return (struct sr_slice){start + 1, (size_t)(end - start) - 1};
    }
    if (*start == '[') {
        for (int depth = 1; *end && depth; end++)
            depth += (*end == '[') - (*end == ']');
        *text = end;
        return (struct sr_slice){"", 0};
    }
    if (*start == '(' && strstr(start, "container = "))
        start = strstr(start, "container = ") + strlen("container = ");
    *text = start + strcspn(start, ", }");
    return (struct sr_slice){start, (size_t)(*text - start)};
}

/* LTTng says "tid" for the kernel's "pid", and "pid" for the process. A function is an address. */
static void put_field(char *text, struct sr_slice key, struct sr_slice value, bool has_tids)
{
    size_t used = strlen(text);
    bool is_id = key.size >= 3 && strncmp(key.text + key.size - 2, "id", 2) == 0;
    bool is_tid = is_id && key.text[key.size - 3] == 't';

    if (sr_slice_starts(key, "perf_") || sr_slice_starts(key, "common_") || *key.text == '_' ||
        (has_tids && is_id && !is_tid))
        return;
    if (sr_slice_is(key, "function"))
        value.size = 0;
    snprintf(text + used, SR_MAX_CTF_LINE_BYTES - used, " %.*s%s=%.*s", (int)key.size - 3 * is_tid,
             key.text, is_tid ? "pid" : "", (int)value.size, value.text);
}

bool sr_ctf_reword(const char *line, char text[SR_MAX_CTF_LINE_BYTES])
{
    const char *mark = *line == '[' ? strstr(line, CPU_MARK) : NULL, *event = mark;

    if (!mark)
        return false;
    while (event > line && event[-1] != ' ' && event[-1] != ':')
        event--;

    bool is_perfs = event > line && event[-1] == ':';
    const char *cpu = mark + strlen(CPU_MARK);
    size_t body;

    event += strncmp(event, "irq_softirq", 11) == 0 ? 4 : 0;
    snprintf(text, SR_MAX_CTF_LINE_BYTES, "[%.*s] %.*s: %.*s:", (int)strspn(cpu, "0123456789"), cpu,
             (int)strcspn(line + 1, "]"), line + 1, (int)(mark - event), event);
    body = strlen(text);
    for (const char *at = cpu + strcspn(cpu, "}"); *at;) {
        size_t gap = strspn(at, " ,{})");

        /* Only the last group is the event's own. */
        if (memchr(at, '{', gap))
            text[body] = '\0';
        at += gap;

        struct sr_slice key = {at, strcspn(at, " ")};

        if (!key.size || strncmp(at + key.size, " = ", 3) != 0)
            break;
        at += key.size + 3;
        put_field(text, key, take_value(&at), !is_perfs);
    }
    return true;
}
