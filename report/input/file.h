/* A file to read, made seekable: a pipe is spooled, and a .gz or .zip is unwrapped, each into a
 * temporary file that has no name. */
#ifndef SR_REPORT_INPUT_FILE_H
#define SR_REPORT_INPUT_FILE_H

#include "report/cli/command.h"
#include "report/input/kind.h"

/* A zeroed source may be closed. */
struct sr_input_file {
    FILE *file;       /* At its start. */
    const char *name; /* For messages. */
    enum sr_file_kind kind;
    uint64_t size;
    bool borrowed;
};

/* `wanted` picks among the files of a zip archive. Close the source even after a failure. */
SR_MUST_CHECK bool sr_input_file_open(const struct sr_call *call, const char *path,
                                      enum sr_file_kind wanted, struct sr_input_file *source,
                                      struct sr_error *err);
void sr_input_file_close(struct sr_input_file *source);

#endif
