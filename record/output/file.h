/* The file that a trace goes to. A new one has mode 0600 and no name until it is published, so a
 * failure before then leaves the folder as it was. Use each from one thread at a time. */
#ifndef SR_RECORD_OUTPUT_FILE_H
#define SR_RECORD_OUTPUT_FILE_H

#include "base/error.h"

#include <stddef.h>
#include <sys/types.h>

struct sr_owner {
    uid_t uid;
    gid_t gid;
};

enum sr_publishing {
    SR_PUBLISH_KEEPING_OLD, /* What had the name becomes NAME.old. */
    SR_PUBLISH_IF_ABSENT,
};

struct sr_file;

/* Opens what the user named: a new file, or a stream ("-", /dev/fd/N, a FIFO or a character
 * device). Refuses a symbolic link, and a file that another recorder is writing.
 * `owner` is NULL for the user who runs this process. */
SR_MUST_CHECK bool sr_file_open(const char *path, const struct sr_owner *owner,
                                struct sr_file **out, struct sr_error *err);
/* Makes a new file for `path`, whatever is there now. */
SR_MUST_CHECK bool sr_file_create(const char *path, const struct sr_owner *owner,
                                  struct sr_file **out, struct sr_error *err);
/* Removes a file that was never published. */
void sr_file_free(struct sr_file *file);

bool sr_file_is_stream(const struct sr_file *file);
/* Whether what others write to this descriptor would land in the trace. */
bool sr_file_shares(const struct sr_file *file, int descriptor);

SR_MUST_CHECK bool sr_file_write(struct sr_file *file, const void *bytes, size_t size,
                                 struct sr_error *err);
SR_MUST_CHECK bool sr_file_sync(struct sr_file *file, struct sr_error *err);
/* Gives the file its name. Does nothing for a stream, or the second time. */
SR_MUST_CHECK bool sr_file_publish(struct sr_file *file, enum sr_publishing how,
                                   struct sr_error *err);

/* The part of a path after its last slash. */
const char *sr_path_name(const char *path);
/* Opens the folder that holds `path`, with open's flags. Returns -1 and sets errno on failure. */
int sr_path_open_folder(const char *path, int flags);

#endif
