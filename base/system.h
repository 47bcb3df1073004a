/* The few uses of the system that Windows does otherwise than POSIX. */
#ifndef SR_BASE_SYSTEM_H
#define SR_BASE_SYSTEM_H

#include "base/error.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>

#ifdef _WIN32
#define flockfile _lock_file
#define funlockfile _unlock_file
#define getc_unlocked getc
#define putc_unlocked putc
#endif

/* So that no line ending is translated. */
void sr_make_standard_streams_binary(void);

/* Always false on Windows, which does not tell, but will not replace a file that is open. */
bool sr_is_same_file(const struct stat *one, const struct stat *other);
/* With links resolved, for the caller to free; or NULL, with errno set. */
char *sr_real_path(const char *path);
/* Likewise, for a file that need not exist yet: a link to nothing is followed too. */
char *sr_real_path_to_write(const char *path);
/* Whether another process holds the lock that rec keeps on its output. */
bool sr_is_locked(FILE *file);
/* Like rename, even if `to` exists. */
SR_MUST_CHECK bool sr_replace_file(const char *from, const char *to);
/* A private one. True if it was there already; false sets errno. */
SR_MUST_CHECK bool sr_make_folder(const char *path);
/* The length of a path up to and with its last separator; 0 if it has none. */
size_t sr_folder_length(const char *path);

/* A file in that folder that vanishes however the process ends, unless it is given a name first.
 * -1 where the system or the file system has no such thing. */
int sr_open_unnamed(const char *folder);
SR_MUST_CHECK bool sr_name_file(int descriptor, const char *path);

/* Makes each signal that would end the process from outside call `clean_up` first. */
void sr_clean_up_on_signals(void (*clean_up)(void));

/* Whether the process may run on more than one. */
bool sr_has_several_cpus(void);
/* The new thread takes no signal. */
SR_MUST_CHECK bool sr_start_thread(pthread_t *thread, void *(*run)(void *), void *context);

const char *sr_temporary_folder(void);
/* A file there that vanishes when it is closed; or NULL, with errno set. */
FILE *sr_open_spool(void);

/* `text` has room for twice `size`. Units that are no character are left out. False, with errno
 * set, if the system cannot. */
SR_MUST_CHECK bool sr_utf16_to_utf8(const void *units, size_t size, bool is_big_endian, char *text,
                                    size_t *text_size);

/* Collects what is printed to `file`. It must stay in place while open. */
struct sr_text_stream {
    FILE *file;
    char *text; /* Once closed. The caller frees it, after a failure too. */
    size_t size;
};

SR_MUST_CHECK bool sr_text_stream_open(struct sr_text_stream *stream);
SR_MUST_CHECK bool sr_text_stream_close(struct sr_text_stream *stream);

#endif
