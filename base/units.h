/* Times, sizes, counts and lists as people type and read them. Parsers ignore case and spaces,
 * and fail with SR_USAGE and a message that names the value and the valid forms. */
#ifndef SR_BASE_UNITS_H
#define SR_BASE_UNITS_H

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

#define SR_US INT64_C(1000)
#define SR_MS INT64_C(1000000)
#define SR_SECOND INT64_C(1000000000)

/* Adds durations, which are never negative. Only a forged trace reaches the ceiling. */
static inline int64_t sr_add_ns(int64_t a_ns, int64_t b_ns)
{
    return b_ns > INT64_MAX - a_ns ? INT64_MAX : a_ns + b_ns;
}

/* Returned by value, so that `sr_show_time(ns).text` can be an argument of printf. */
struct sr_shown {
    char text[32];
};

typedef bool sr_range_fn(void *context, uint32_t first, uint32_t last, struct sr_error *err);

/* "250us", "1.5 ms", "5m"; a bare number is seconds. Exact to the nanosecond, never negative. */
SR_MUST_CHECK bool sr_parse_time(const char *text, int64_t *ns, struct sr_error *err);
/* "512k", "64MiB", "1g": powers of 1024. */
SR_MUST_CHECK bool sr_parse_size(const char *text, uint64_t *bytes, struct sr_error *err);
SR_MUST_CHECK bool sr_parse_number(const char *text, uint64_t min, uint64_t max, uint64_t *number,
                                   struct sr_error *err);
/* "0-3,8, 10": calls `add` for each range. No number may exceed `max`. */
SR_MUST_CHECK bool sr_parse_list(const char *text, uint32_t max, sr_range_fn *add, void *context,
                                 struct sr_error *err);

/* Three figures and a unit: "79.5 ms", "1.25 MiB". The parsers accept them back. */
struct sr_shown sr_show_time(int64_t ns);
struct sr_shown sr_show_size(uint64_t bytes);
/* "1,234,567" */
struct sr_shown sr_show_count(uint64_t count);
/* Two digits for each byte, and a NUL. */
void sr_store_hex(char *text, const uint8_t *bytes, size_t size);

#endif
