/* Writes a run of kept blocks as a whole trace, on a thread of its own. For "a.sched" the files
 * are a.1.sched, a.2.sched and so on, numbered on from those in the folder; each gets its name
 * only when it is complete and flushed. Call everything from the thread that holds the blocks. */
#ifndef SR_RECORD_FLIGHT_SAVE_H
#define SR_RECORD_FLIGHT_SAVE_H

#include "record/flight/rotation.h"
#include "record/output/block.h"
#include "record/output/file.h"

#include <limits.h>

struct sr_save_options {
    const char *pattern; /* As given to -o. It and the owner must outlive the save. */
    const struct sr_user *owner;
    /* Nothing is saved while the folder has this many, or twice as many by hand; unless it rotates.
     */
    uint64_t max_files;
    bool rotates;
    bool may_divert; /* To another folder, if this one has gone. */
    struct sr_save_worth worth;
};

enum sr_save_outcome {
    SR_SAVE_WRITTEN,
    SR_SAVE_FLAWED, /* Written, but not where it belongs, or an old one could not be deleted. */
    SR_SAVE_CAPPED,
    SR_SAVE_FAILED,
};

struct sr_save_result {
    enum sr_save_outcome outcome;
    unsigned long number;
    char path[PATH_MAX];
    struct sr_written extent;
    struct sr_deletions deletions;
    struct sr_error reason; /* Unless all went well. */
};

struct sr_save;

/* Finds out now, not at the first stall, whether saving can work, and names the next file. */
SR_MUST_CHECK bool sr_save_dry_run(const struct sr_save_options *options,
                                   struct sr_save_result *result, struct sr_error *err);

/* Holds the blocks from `first`, which opens a segment, to the one that reaches `until_ns`. */
SR_MUST_CHECK bool sr_save_start(const struct sr_save_options *options, struct sr_kept_block *first,
                                 int64_t until_ns, struct sr_save **out, struct sr_error *err);
/* NULL if it is still being written after `max_wait_ns`. */
const struct sr_save_result *sr_save_wait(struct sr_save *save, int64_t max_wait_ns);
/* If a write is still stuck, its thread and memory are left for the process's exit. */
void sr_save_free(struct sr_save *save);

#endif
