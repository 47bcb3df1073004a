#include "report/import/pattern.h"

#include "base/units.h"
#include "format/event.h"
#include "format/limits.h"

#include <string.h>

/* These bound backtracking. A pattern's only name may be a path. */
#define MAX_NAME_BYTES 80
#define MAX_PATH_BYTES 4096

bool sr_slice_is(struct sr_slice slice, const char *text)
{
    return slice.text && strncmp(slice.text, text, slice.size) == 0 && !text[slice.size];
}

bool sr_slice_starts(struct sr_slice slice, const char *prefix)
{
    return slice.size >= strlen(prefix) && memcmp(slice.text, prefix, strlen(prefix)) == 0;
}

bool sr_slice_has(struct sr_slice slice, const char *text)
{
    size_t size = strlen(text);

    for (size_t offset = 0; offset + size <= slice.size; offset++)
        if (memcmp(slice.text + offset, text, size) == 0)
            return true;
    return false;
}

bool sr_slice_drop_suffix(struct sr_slice *slice, const char *suffix)
{
    size_t size = strlen(suffix);

    if (slice->size <= size || memcmp(slice->text + slice->size - size, suffix, size) != 0)
        return false;
    slice->size -= size;
    return true;
}

bool sr_take_decimal(const char **text, uint64_t max, uint64_t *number)
{
    const char *start = *text;

    for (*number = 0; sr_is_digit(**text); ++*text) {
        uint64_t digit = (uint64_t)(**text - '0');

        if (digit > max || *number > (max - digit) / 10)
            return false;
        *number = *number * 10 + digit;
    }
    return *text > start;
}

bool sr_take_seconds(const char **text, int64_t *ns)
{
    uint64_t seconds;

    if (!sr_take_decimal(text, SR_MAX_TIME_NS / SR_SECOND - 1, &seconds) || **text != '.')
        return false;
    *ns = (int64_t)seconds * SR_SECOND;
    ++*text;
    for (int64_t unit_ns = SR_SECOND / 10; sr_is_digit(**text); ++*text, unit_ns /= 10)
        *ns += (**text - '0') * unit_ns;
    return true;
}

static bool take_id(const char **text, uint32_t limit, uint32_t *id)
{
    uint64_t number;

    if (!sr_take_decimal(text, limit - 1, &number))
        return false;
    *id = (uint32_t)number;
    return true;
}

static bool take_field(const char *pattern, const char **text, struct sr_captures *captures)
{
    const char ends[] = {' ', pattern[1], '\0'};
    size_t index = *pattern >= 'A' && *pattern <= 'Z';
    uint64_t ignored;

    switch (*pattern) {
    case 'w':
    case 'W':
        captures->words[index] = (struct sr_slice){*text, strcspn(*text, ends)};
        *text += captures->words[index].size;
        return true;
    case 't':
    case 'T':
        return take_id(text, SR_MAX_TIDS, &captures->tids[index]);
    case 'c':
    case 'C':
        return take_id(text, SR_MAX_CPUS, &captures->cpus[index]);
    case 'u':
        return sr_take_decimal(text, INT64_MAX, &captures->number);
    default:
        *text += **text == '-';
        return sr_take_decimal(text, UINT64_MAX, &ignored);
    }
}

/* Vendors and later kernels add fields. One that the pattern has elsewhere may be part of a name.
 */
static void skip_unknown_fields(const char *whole, const char **text)
{
    for (char key[32];;) {
        size_t size = strspn(*text, "abcdefghijklmnopqrstuvwxyz0123456789_");

        if (size == 0 || size >= sizeof(key) - 1 || (*text)[size] != '=')
            return;
        memcpy(key, *text, size + 1);
        key[size + 1] = '\0';
        for (const char *at = whole; (at = strstr(at, key)); at++)
            if (at == whole || at[-1] == ' ')
                return;
        *text += strcspn(*text, " ");
        *text += strspn(*text, " ");
    }
}

/* Matches up to the pattern's next name or its end, and moves both past what matched. */
static bool take_fixed(const char *whole, const char **pattern, const char **text,
                       struct sr_captures *captures)
{
    for (const char *start = *pattern; **pattern; ++*pattern) {
        const char *next = *pattern;

        if (next[0] == '%' && (next[1] == 'n' || next[1] == 'N'))
            return true;
        if (*next == '%') {
            if (!take_field(++*pattern, text, captures))
                return false;
        } else if (*next == '$') {
            return **text == '\0';
        } else if (**text != *next) {
            return false;
        } else if (*next != ' ') {
            ++*text;
        } else {
            *text += strspn(*text, " ");
            if (next > start && strncmp(*text, next + 1, strcspn(next + 1, " %$")) != 0)
                skip_unknown_fields(whole, text);
        }
    }
    return **text == '\0' || **text == ' ';
}

bool sr_pattern_match(const char *pattern, const char *text, struct sr_captures *captures)
{
    size_t max_bytes = strstr(pattern, "%N") ? MAX_NAME_BYTES : MAX_PATH_BYTES;
    const char *whole = pattern;

    *captures = (struct sr_captures){.tids = {SR_NO_TID, SR_NO_TID}};
    if (!take_fixed(whole, &pattern, &text, captures))
        return false;
    while (*pattern == '%') {
        struct sr_slice *name = &captures->names[pattern[1] == 'N'];
        const char *after_name = pattern + 2;

        for (*name = (struct sr_slice){text, 0};; name->size++) {
            pattern = after_name;
            text = name->text + name->size;
            /* Within a run of spaces, a pattern that failed at its start fails again. */
            if (!(name->size && text[-1] == ' ' && *pattern == ' ') &&
                take_fixed(whole, &pattern, &text, captures))
                break;
            if (!name->text[name->size] || name->size == max_bytes)
                return false;
        }
    }
    return true;
}
