/* Clocks, in nanoseconds. */
#ifndef SR_RECORD_HOST_CLOCK_H
#define SR_RECORD_HOST_CLOCK_H

#include "base/units.h"

#include <time.h>

static inline int64_t sr_clock_read_ns(clockid_t clock)
{
    struct timespec now = {0};

    clock_gettime(clock, &now);
    return now.tv_sec * SR_SECOND + now.tv_nsec;
}

/* The trace's clock. */
static inline int64_t sr_clock_now_ns(void)
{
    return sr_clock_read_ns(CLOCK_MONOTONIC);
}

static inline int64_t sr_clock_wall_ns(void)
{
    return sr_clock_read_ns(CLOCK_REALTIME);
}

#endif
