/* A file to read, made seekable: a pipe is spooled, and a .gz or .zip is unwrapped, each into a
 * temporary file that has no name. */
#ifndef SR_REPORT_FILES_FILE_H
#define SR_REPORT_FILES_FILE_H

#include "report/cli/command.h"
#include "report/files/kind.h"

#include <time.h>

/* Zeroed, it may be closed. */
struct sr_input_file {
    FILE *file;       /* At its start. */
    const char *name; /* For messages. */
    enum sr_file_kind kind;
    uint64_t size;
    time_t written_at; /* 0 for a temporary copy. */
    bool borrowed;
};

/* `wanted` is SR_FILE_TRACE, or any foreign kind for a command that wants only those.
 * Close the source even after a failure. */
SR_MUST_CHECK bool sr_input_file_open(const struct sr_call *call, const char *path,
                                      enum sr_file_kind wanted, struct sr_input_file *source,
                                      struct sr_error *err);
/* Takes over `file`, and closes the one before. */
void sr_input_file_replace(struct sr_input_file *source, FILE *file);
void sr_input_file_close(struct sr_input_file *source);

/* After a temporary file could not be made or written. Returns false. */
bool sr_fail_for_spool(struct sr_error *err);

#endif
