/* The file that a trace goes to. A new one has mode 0600 and no name until it is published, so a
 * failure before then leaves the folder as it was. While open it has an exclusive flock, which
 * tells other programs to leave it alone. Use each from one thread at a time. */
#ifndef SR_RECORD_OUTPUT_FILE_H
#define SR_RECORD_OUTPUT_FILE_H

#include "base/error.h"
#include "record/host/user.h"
#include "record/output/path.h"

#include <stddef.h>
#include <sys/stat.h>

enum sr_publishing {
    SR_PUBLISH_KEEPING_OLD, /* What had the name becomes NAME.old. */
    SR_PUBLISH_IF_ABSENT,
};

struct sr_file;

/* Opens what the user named: a new file, or a stream ("-", /dev/fd/N, a FIFO or a character
 * device). Refuses a symbolic link, and a file that another recorder is writing.
 * `owner` is NULL for the user who runs this process. */
SR_MUST_CHECK bool sr_file_open(const char *path, const struct sr_user *owner, struct sr_file **out,
                                struct sr_error *err);
/* Makes a new file for `path`, whatever is there now. */
SR_MUST_CHECK bool sr_file_create(const char *path, const struct sr_user *owner,
                                  struct sr_file **out, struct sr_error *err);
/* Removes a file that was never published. */
void sr_file_free(struct sr_file *file);

const char *sr_file_path(const struct sr_file *file);
bool sr_file_is_stream(const struct sr_file *file);
/* Whether what others write to this descriptor would land in the trace. */
bool sr_file_shares(const struct sr_file *file, int descriptor);

SR_MUST_CHECK bool sr_file_write(struct sr_file *file, const void *bytes, size_t size,
                                 struct sr_error *err);
SR_MUST_CHECK bool sr_file_sync(struct sr_file *file, struct sr_error *err);
SR_MUST_CHECK bool sr_file_stat(const struct sr_file *file, struct stat *status,
                                struct sr_error *err);
/* Gives the file its name. Does nothing for a stream, or the second time. */
SR_MUST_CHECK bool sr_file_publish(struct sr_file *file, enum sr_publishing how,
                                   struct sr_error *err);

struct sr_mishap {
    const char *what; /* Such as "removed" or "truncated"; NULL if all is well. */
    bool is_followed; /* It was only renamed, and its path is the new one from now on. */
};

/* Whether the file's path still leads to what was written. `thorough` reads all of that back. */
struct sr_mishap sr_file_inspect(struct sr_file *file, bool thorough);
/* Fails if what was written is no longer all there. With a NULL `to` it only checks that. */
SR_MUST_CHECK bool sr_file_copy(const struct sr_file *from, struct sr_file *to,
                                struct sr_error *err);

#endif
