/* Deletes old saves, for --rotate. A list in the folder, .NAME.saves, has the number, size and time
 * of each that was made with that option. Only a file that still matches its line is deleted. */
#ifndef SR_RECORD_FLIGHT_ROTATION_H
#define SR_RECORD_FLIGHT_ROTATION_H

#include "base/error.h"

#include <limits.h>
#include <stdint.h>
#include <sys/stat.h>

/* What makes a save worth keeping, besides being new. */
struct sr_save_worth {
    uint64_t worst_ns; /* Its longest stall. */
    bool by_hand;
};

struct sr_deletions {
    unsigned count;
    char last[PATH_MAX];
};

struct sr_rotation;

/* Fails if a list is there that cannot be used. Changes no file. */
SR_MUST_CHECK bool sr_rotation_dry_run(const char *pattern, struct sr_error *err);

/* Waits for any other recorder that has the list open. The pattern must outlive the rotation. */
SR_MUST_CHECK bool sr_rotation_open(const char *pattern, struct sr_rotation **out,
                                    struct sr_error *err);
void sr_rotation_free(struct sr_rotation *rotation);

/* Call it before the file gets its name, so that a crash leaves none that is never deleted. */
SR_MUST_CHECK bool sr_rotation_add(struct sr_rotation *rotation, unsigned long number,
                                   const struct stat *file, struct sr_save_worth worth,
                                   struct sr_error *err);

/* Keeps `max_files`: half for the newest, a quarter for the worst, and the rest for those saved by
 * hand, or else for the next worst. */
SR_MUST_CHECK bool sr_rotation_prune(struct sr_rotation *rotation, uint64_t max_files,
                                     struct sr_deletions *deletions, struct sr_error *err);

#endif
