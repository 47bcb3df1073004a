/* The few uses of the system that Windows does otherwise than POSIX. */
#ifndef SR_BASE_SYSTEM_H
#define SR_BASE_SYSTEM_H

#include "base/error.h"

#include <stdio.h>
#include <sys/stat.h>

#ifdef _WIN32
#define getc_unlocked getc
#define putc_unlocked putc
#endif

/* So that no line ending is translated. */
void sr_make_standard_streams_binary(void);

/* Always false on Windows, which does not tell, but will not replace a file that is open. */
bool sr_is_same_file(const struct stat *one, const struct stat *other);
/* With links resolved, for the caller to free; or NULL, with errno set. */
char *sr_real_path(const char *path);
/* Like rename, even if `to` exists. */
SR_MUST_CHECK bool sr_replace_file(const char *from, const char *to);
/* The length of a path up to and with its last separator; 0 if it has none. */
size_t sr_folder_length(const char *path);

const char *sr_temporary_folder(void);
/* A file there that vanishes when it is closed; or NULL, with errno set. */
FILE *sr_open_spool(void);

/* Collects what is printed to `file`. It must stay in place while open. */
struct sr_text_stream {
    FILE *file;
    char *text; /* Once closed. The caller frees it, after a failure too. */
    size_t size;
};

SR_MUST_CHECK bool sr_text_stream_open(struct sr_text_stream *stream);
SR_MUST_CHECK bool sr_text_stream_close(struct sr_text_stream *stream);

#endif
