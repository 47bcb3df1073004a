/* A thread's pace, from its wakeups, and how late it may be at that pace. docs/real-time.md lists
 * these thresholds for users. */
#ifndef SR_REPORT_TIMING_PERIOD_H
#define SR_REPORT_TIMING_PERIOD_H

#include "base/units.h"

#include <stdbool.h>
#include <stddef.h>

/* A timer's interrupt and a switch take a few microseconds, and a tick a few more. */
#define SR_LATE_NS (20 * SR_US)
#define SR_DISTURBED_NS (50 * SR_US)
/* With no period to judge by, a shorter wait for a higher priority is taken as meant. */
#define SR_OUTRANKED_NS SR_MS
/* Four times the default, and so somebody's setting. */
#define SR_SLACK_NS (200 * SR_US)
#define SR_SLACK_REPEATS 8

struct sr_beat {
    int64_t time_ns, delay_ns;
    bool timed;
};

/* Zeroed, it is not known. */
struct sr_pace {
    int64_t gap_ns;    /* The median time from one beat to the next. */
    int64_t usual_ns;  /* The median delay. */
    int64_t period_ns; /* 0 if the beats are not regular. */
    bool exact;        /* Its timers are set to multiples of the period. */
};

#define SR_MAX_BEATS 32

/* Too few beats leave the pace as it was. */
void sr_pace_update(struct sr_pace *pace, const struct sr_beat *beats, size_t count);
/* The least delay that is worth a word. */
int64_t sr_pace_limit_ns(struct sr_pace pace);

#endif
