#include "report/import/text/frames.h"

#include <stdlib.h>
#include <string.h>

#define HEX_DIGITS "0123456789abcdef"

/* trace-cmd prints a frame that it cannot name as bare digits. */
static bool is_address(const char *text, size_t size)
{
    return sr_is_digit(*text) || (size >= 8 && strspn(text, HEX_DIGITS) >= size);
}

static struct sr_slice function_of(const char *text, size_t size)
{
    struct sr_slice name = {text, size};

    for (size_t i = 0; i + 2 < size; i++)
        if (strncmp(text + i, "+0x", 3) == 0 || strncmp(text + i, "@@", 2) == 0)
            return (struct sr_slice){text, i};
    if (size == 0 || sr_slice_is(name, "[unknown]") || *text == '<' || is_address(text, size))
        return (struct sr_slice){0};
    return name;
}

/* A C++ name holds parentheses too, and a path may end in " (deleted)". */
static const char *find_module(const char *text)
{
    const char *found = strstr(text, " (/");

    if (text[0] && text[strlen(text) - 1] != ')')
        return NULL;
    if (found)
        return found;
    for (const char *next = text; (next = strstr(next, " (")); next++)
        found = next;
    return found;
}

/* "ffffffff823e9cec schedule+0x5c ([kernel.kallsyms])" */
static bool parse_perf_frame(const char *line, struct sr_call_site *frame)
{
    size_t digits = strspn(line, HEX_DIGITS);
    const char *rest = line + digits;

    if (digits == 0 || digits > 16 || *rest != ' ')
        return false;

    const char *module = find_module(rest), *end = module ? module : rest + strlen(rest);

    if (!module && digits < 4)
        return false;
    rest += rest < end;
    frame->name = function_of(rest, (size_t)(end - rest));
    if (module && strcmp(module, " ([unknown])") != 0)
        frame->module = (struct sr_slice){module + 2, strlen(module) - 3};

    uint64_t address = strtoull(line, NULL, 16);

    frame->is_kernel = address >> 63 || sr_slice_has(frame->module, "[kernel");
    frame->offset = frame->is_kernel || !frame->module.text ? 0 : address;
    return true;
}

bool sr_frame_parse(const char *line, bool is_perf, struct sr_call_site *frame)
{
    *frame = (struct sr_call_site){0};
    if (strncmp(line, "=> ", 3) != 0)
        return is_perf && parse_perf_frame(line, frame);
    frame->name = function_of(line + 3, strcspn(line + 3, " "));
    frame->is_kernel = true;
    return true;
}
