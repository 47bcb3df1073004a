/* The names of saves: for the pattern "a.sched" they are a.1.sched, a.2.sched and so on. */
#ifndef SR_RECORD_FLIGHT_NUMBERING_H
#define SR_RECORD_FLIGHT_NUMBERING_H

#include "base/error.h"

#include <limits.h>

/* Of the names in the pattern's folder that have a number, whoever made them. */
struct sr_numbered {
    unsigned long count, highest;
};

SR_MUST_CHECK bool sr_numbering_scan(const char *pattern, struct sr_numbered *found,
                                     struct sr_error *err);
/* False if it does not fit. */
bool sr_numbering_path(const char *pattern, unsigned long number, char path[PATH_MAX]);

#endif
