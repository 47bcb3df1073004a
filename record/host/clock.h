/* The trace's clock. */
#ifndef SR_RECORD_HOST_CLOCK_H
#define SR_RECORD_HOST_CLOCK_H

#include "base/units.h"

#include <time.h>

static inline int64_t sr_clock_now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SR_SECOND + now.tv_nsec;
}

#endif
