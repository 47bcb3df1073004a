/* A file that a command writes. It has mode 0600 and appears only when whole. It never replaces
 * one of the call's inputs, nor any trace that the same command did not make from the same input.
 * "-" is standard output; a device or a pipe is written in place. */
#ifndef SR_REPORT_FILES_OUTPUT_H
#define SR_REPORT_FILES_OUTPUT_H

#include "report/cli/command.h"

enum sr_output_kind {
    SR_OUTPUT_TEXT,
    SR_OUTPUT_BINARY, /* Refused on a terminal. */
    SR_OUTPUT_TRACE,  /* Likewise. A trace that is in its place becomes FILE.old. */
};

/* A zeroed output may be closed. */
struct sr_output {
    FILE *file;       /* Seekable unless it is standard output, a device or a pipe. */
    const char *path; /* For messages. */
    uint64_t size;    /* Once committed; 0 if it cannot be told. */
    /* Private. */
    const struct sr_call *call;
    enum sr_output_kind kind;
    char *target;    /* With links resolved; NULL if it is written in place. */
    char *temporary; /* NULL for as long as the file has no name. */
    bool borrowed;
};

/* `path` is usually call->output_path, or the command's default. NULL fails with SR_USAGE. */
SR_MUST_CHECK bool sr_output_open(const struct sr_call *call, const char *path,
                                  enum sr_output_kind kind, struct sr_output *output,
                                  struct sr_error *err);
/* Reports any earlier failed write, and puts the file in place. */
SR_MUST_CHECK bool sr_output_commit(struct sr_output *output, struct sr_error *err);
/* After the commit: says on the log what was written, followed by `remark`. */
void sr_output_note_written(const struct sr_output *output, const char *remark);
/* Always call it. Without a commit, what was at the path stays as it was. */
void sr_output_close(struct sr_output *output);

/* Whether nobody sees what is written before the commit. Then the file is also seekable. */
static inline bool sr_output_is_hidden(const struct sr_output *output)
{
    return output->target != NULL;
}

/* For main: makes the signals that end the process remove unfinished outputs first. */
void sr_output_handle_signals(void);

#endif
