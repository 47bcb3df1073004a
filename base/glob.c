#include "base/glob.h"

#include <string.h>

/* `set` follows the '[', and `end` is its ']'. */
static bool set_holds(const char *set, const char *end, unsigned char byte)
{
    bool negated = *set == '!' || *set == '^', found = false;

    for (set += negated; set < end; set++) {
        unsigned char first = (unsigned char)*set, last = first;

        if (set + 2 < end && set[1] == '-') {
            set += 2;
            last = (unsigned char)*set;
        }
        found = found || (byte >= first && byte <= last);
    }
    return found != negated;
}

const char *sr_glob_step(const char *pattern, char byte)
{
    if (*pattern == '[') {
        const char *first = pattern + 1 + (pattern[1] == '!' || pattern[1] == '^');
        const char *end = *first ? strchr(first + 1, ']') : NULL;

        if (end)
            return set_holds(pattern + 1, end, (unsigned char)byte) ? end + 1 : NULL;
    }
    if (*pattern == '?')
        return pattern + 1;
    if (*pattern == '\\' && pattern[1])
        pattern++;
    return *pattern == byte ? pattern + 1 : NULL;
}

/* Only the latest star is ever retried, so no pattern takes exponential time. */
bool sr_glob_matches(const char *pattern, const char *text)
{
    const char *after_star = NULL, *retry = NULL;

    while (*text) {
        if (*pattern == '*') {
            after_star = ++pattern;
            retry = text;
        } else if ((pattern = sr_glob_step(pattern, *text))) {
            text++;
        } else if (after_star) {
            pattern = after_star;
            text = ++retry;
        } else {
            return false;
        }
    }
    return !pattern[strspn(pattern, "*")];
}
