/* Matches the start of a text against a pattern. A space matches one or more, $ the end, and:
 *
 *   %n %N  a name: the shortest text, even empty, that lets the rest match
 *   %w %W  a word: up to a space, or to the character that follows in the pattern
 *   %t %T  a thread id        %c %C  a CPU        %u  a number        %_  an ignored integer
 *
 * Between two fields, any KEY=VALUE that the pattern does not have is passed over. */
#ifndef SR_REPORT_IMPORT_PATTERN_H
#define SR_REPORT_IMPORT_PATTERN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct sr_slice {
    const char *text; /* NULL if there is none. */
    size_t size;
};

/* A small letter fills item 0, and a capital item 1. A tid that is not there is SR_NO_TID. */
struct sr_captures {
    struct sr_slice names[2], words[2];
    uint32_t tids[2], cpus[2];
    uint64_t number;
};

/* A match must end at a space or at the end of the text. */
bool sr_pattern_match(const char *pattern, const char *text, struct sr_captures *captures);

bool sr_slice_is(struct sr_slice slice, const char *text);
bool sr_slice_starts(struct sr_slice slice, const char *prefix);
bool sr_slice_has(struct sr_slice slice, const char *text);
/* False, with the slice as it was, unless that leaves something. */
bool sr_slice_drop_suffix(struct sr_slice *slice, const char *suffix);
/* Reads decimal digits and moves past them. False if there are none, or they exceed `max`. */
bool sr_take_decimal(const char **text, uint64_t max, uint64_t *number);
/* Likewise for "8123.25", in nanoseconds below SR_MAX_TIME_NS. */
bool sr_take_seconds(const char **text, int64_t *ns);

static inline bool sr_is_digit(char character)
{
    return character >= '0' && character <= '9';
}

#endif
