/* realpath is XSI. */
#define _XOPEN_SOURCE 700 // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

#include "base/system.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void sr_make_standard_streams_binary(void)
{
}

bool sr_is_same_file(const struct stat *one, const struct stat *other)
{
    return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

char *sr_real_path(const char *path)
{
    return realpath(path, NULL);
}

bool sr_replace_file(const char *from, const char *to)
{
    return rename(from, to) == 0;
}

size_t sr_folder_length(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? (size_t)(slash + 1 - path) : 0;
}

const char *sr_temporary_folder(void)
{
    const char *folder = getenv("TMPDIR");

    return folder && *folder ? folder : "/tmp";
}

FILE *sr_open_spool(void)
{
    char path[4096];
    int descriptor;
    FILE *spool;

    snprintf(path, sizeof(path), "%s/schedrec-XXXXXX", sr_temporary_folder());
    descriptor = mkstemp(path);
    if (descriptor < 0)
        return NULL;
    unlink(path);
    spool = fdopen(descriptor, "w+b");
    if (!spool)
        close(descriptor);
    return spool;
}

bool sr_text_stream_open(struct sr_text_stream *stream)
{
    *stream = (struct sr_text_stream){0};
    stream->file = open_memstream(&stream->text, &stream->size);
    return stream->file != NULL;
}

bool sr_text_stream_close(struct sr_text_stream *stream)
{
    return fclose(stream->file) == 0 && stream->text;
}
