#include "base/system.h"

#include <direct.h>
#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

void sr_make_standard_streams_binary(void)
{
    _setmode(_fileno(stdin), _O_BINARY);
    _setmode(_fileno(stdout), _O_BINARY);
}

bool sr_is_same_file(const struct stat *one, const struct stat *other)
{
    (void)one, (void)other;
    return false;
}

char *sr_real_path(const char *path)
{
    return _fullpath(NULL, path, 0);
}

char *sr_real_path_to_write(const char *path)
{
    return sr_real_path(path);
}

bool sr_is_locked(FILE *file)
{
    (void)file;
    return false;
}

bool sr_replace_file(const char *from, const char *to)
{
    errno = EACCES;
    return MoveFileExA(from, to, MOVEFILE_REPLACE_EXISTING);
}

bool sr_make_folder(const char *path)
{
    return _mkdir(path) == 0 || errno == EEXIST;
}

size_t sr_folder_length(const char *path)
{
    size_t length = strlen(path);

    while (length && !strchr("/\\:", path[length - 1]))
        length--;
    return length;
}

int sr_open_unnamed(const char *folder)
{
    (void)folder;
    return -1;
}

bool sr_name_file(int descriptor, const char *path)
{
    (void)descriptor, (void)path;
    errno = ENOSYS;
    return false;
}

static void (*volatile clean_up_now)(void);

static void end_by_signal(int number)
{
    clean_up_now();
    signal(number, SIG_DFL);
    raise(number);
}

void sr_clean_up_on_signals(void (*clean_up)(void))
{
    clean_up_now = clean_up;
    signal(SIGINT, end_by_signal);
    signal(SIGTERM, end_by_signal);
}

bool sr_has_several_cpus(void)
{
    return pthread_num_processors_np() > 1;
}

bool sr_start_thread(pthread_t *thread, void *(*run)(void *), void *context)
{
    return pthread_create(thread, NULL, run, context) == 0;
}

const char *sr_temporary_folder(void)
{
    static char usual[MAX_PATH + 1];
    const char *folder = getenv("TMPDIR");

    if (folder && *folder)
        return folder;
    return GetTempPathA(sizeof(usual), usual) ? usual : ".";
}

FILE *sr_open_spool(void)
{
    char path[MAX_PATH];
    int descriptor = -1;

    errno = EACCES;
    if (GetTempFileNameA(sr_temporary_folder(), "rep", 0, path))
        descriptor = _open(path, _O_RDWR | _O_BINARY | _O_TEMPORARY);
    return descriptor < 0 ? NULL : _fdopen(descriptor, "w+b");
}

bool sr_utf16_to_utf8(const void *units, size_t size, bool is_big_endian, char *text,
                      size_t *text_size)
{
    wchar_t *wide = malloc(size + 1);

    if (!wide)
        return false;
    if (is_big_endian)
        _swab((char *)units, (char *)wide, (int)size);
    else
        memcpy(wide, units, size);
    *text_size = (size_t)WideCharToMultiByte(CP_UTF8, 0, wide, (int)size / 2, text, 2 * (int)size,
                                             NULL, NULL);
    free(wide);
    return true;
}

bool sr_text_stream_open(struct sr_text_stream *stream)
{
    *stream = (struct sr_text_stream){.file = sr_open_spool()};
    return stream->file != NULL;
}

bool sr_text_stream_close(struct sr_text_stream *stream)
{
    long size = ferror(stream->file) ? -1 : ftell(stream->file);
    bool is_whole = false;

    if (size >= 0 && fseek(stream->file, 0, SEEK_SET) == 0 &&
        (stream->text = calloc((size_t)size + 1, 1))) {
        stream->size = fread(stream->text, 1, (size_t)size, stream->file);
        is_whole = stream->size == (size_t)size;
    }
    fclose(stream->file);
    return is_whole;
}
