/* Writes a trace's blocks to a file, and keeps the trace whatever others do to that file. One that
 * is renamed is followed. One that is removed, replaced or changed is left as it is, and the trace
 * goes on in NAME.rescued, with all that can still be had. Use each from one thread at a time. */
#ifndef SR_RECORD_OUTPUT_DESTINATION_H
#define SR_RECORD_OUTPUT_DESTINATION_H

#include "record/output/file.h"
#include "record/output/history.h"

#include <limits.h>

struct sr_whereabouts {
    char path[PATH_MAX]; /* Where the trace is now. */
    bool is_stream;
    struct sr_written written;
    unsigned mishaps;   /* How often the file was found moved or changed. */
    const char *mishap; /* The last of those, such as "removed". */
    bool lacks_start;
};

/* Set the first three, with sr_destination_take for the file, and zero the rest. */
struct sr_destination {
    const char *path; /* As the user gave it. */
    const struct sr_user *owner;
    /* This much of the latest segments stays in memory, in case the file's bytes are lost. */
    uint64_t recent_bytes;

    struct sr_file *file;
    struct sr_whereabouts whereabouts;
    unsigned rescues;
    struct sr_outline outline;
    struct sr_block_history recent;
};

/* The destination then owns the file. */
void sr_destination_take(struct sr_destination *to, struct sr_file *file);
void sr_destination_free(struct sr_destination *to);

/* Blocks before the first that starts a segment are left out. The closing index is made anew. */
SR_MUST_CHECK bool sr_destination_write(struct sr_destination *to,
                                        const struct sr_output_block *block, struct sr_error *err);
/* Gives the file its name, once it has a round. What had the name that the user gave becomes
 * NAME.old. */
SR_MUST_CHECK bool sr_destination_publish(struct sr_destination *to, struct sr_error *err);
/* Looks at the file, and moves the trace if need be. `thorough` reads all of it back. */
SR_MUST_CHECK bool sr_destination_check(struct sr_destination *to, bool thorough,
                                        struct sr_error *err);
/* Whether nothing more can be written until a segment starts. */
bool sr_destination_wants_segment(const struct sr_destination *to);

/* For a file that cannot be made, since its folder has gone: takes a new one elsewhere. */
SR_MUST_CHECK bool sr_destination_divert(struct sr_destination *to, struct sr_error *err);

#endif
