/* Moments as people type and read them:
 *
 *   1.5s, 250ms                       from the start of the trace
 *   mono:8123.25                      CLOCK_MONOTONIC of the recorded host
 *   09:34:41.613, 09:34:41+02:00      a time of day; UTC unless it has an offset
 *   2025-03-01T09:34:41.613Z          a date and time
 *   @1740821681.613                   Unix time
 *   +100ms                            for --to: after --from */
#ifndef SR_BASE_INSTANT_H
#define SR_BASE_INSTANT_H

#include "base/units.h"

#define SR_DAY_NS (SR_SECOND * 24 * 3600)

enum sr_clock {
    SR_CLOCK_NONE, /* Not given. */
    SR_CLOCK_TRACE,
    SR_CLOCK_MONOTONIC,
    SR_CLOCK_WALL,
    SR_CLOCK_TIME_OF_DAY,
    SR_CLOCK_AFTER,
};

struct sr_instant {
    enum sr_clock clock;
    int64_t ns;
    const char *text; /* As typed. */
};

struct sr_shown_instant {
    char text[48];
};

SR_MUST_CHECK bool sr_instant_parse(const char *text, struct sr_instant *instant,
                                    struct sr_error *err);
int64_t sr_since_midnight(int64_t wall_ns);

/* "0.613250 s", of a time from the start of the trace. */
struct sr_shown_instant sr_show_instant(int64_t ns);
/* "0.613250117s": exact and one word, for a command in a hint. */
struct sr_shown_instant sr_show_instant_exactly(int64_t ns);
/* "09:34:41.613 UTC" and "2025-03-01 09:34:41.613 UTC", with 0 to 9 decimals. */
struct sr_shown_instant sr_show_time_of_day(int64_t wall_ns, int decimals);
struct sr_shown_instant sr_show_date(int64_t wall_ns, int decimals);

#endif
