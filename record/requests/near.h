/* Keeps the few names that are most like one that was not found. */
#ifndef SR_RECORD_REQUESTS_NEAR_H
#define SR_RECORD_REQUESTS_NEAR_H

#include <stddef.h>

#define SR_NEAR_NAMES 6
#define SR_NEAR_NAME_BYTES 80

/* Set `wanted` and zero the rest. */
struct sr_near {
    const char *wanted;
    size_t count;
    struct sr_near_name {
        size_t distance;
        char text[SR_NEAR_NAME_BYTES];
    } names[SR_NEAR_NAMES];
    char list[SR_NEAR_NAMES * (SR_NEAR_NAME_BYTES + 2) + 32];
};

void sr_near_offer(struct sr_near *near, const char *name);
/* "; the nearest are a, b and c", or nothing if no name was offered. It lasts as long as `near`. */
const char *sr_near_list(struct sr_near *near);

#endif
