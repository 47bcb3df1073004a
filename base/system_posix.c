/* realpath, flock, O_TMPFILE and CPU affinity are beyond POSIX's base. */
#undef _POSIX_C_SOURCE
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

#include "base/system.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define OWN_DESCRIPTORS "/proc/self/fd"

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

char *sr_real_path_to_write(const char *path)
{
    char *real = realpath(path, NULL);
    struct stat status;
    int descriptor;

    if (real || errno != ENOENT)
        return real;
    if (lstat(path, &status) != 0)
        return strdup(path);
    /* The kernel follows the link, so its rules for links in shared folders hold. */
    descriptor = open(path, O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR);
    if (descriptor < 0)
        return NULL;
    real = realpath(path, NULL);
    if (real && fstat(descriptor, &status) == 0 && status.st_size == 0)
        unlink(real);
    close(descriptor);
    return real;
}

bool sr_is_locked(FILE *file)
{
    return flock(fileno(file), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

bool sr_replace_file(const char *from, const char *to)
{
    return rename(from, to) == 0;
}

bool sr_make_folder(const char *path)
{
    return mkdir(path, S_IRWXU) == 0 || errno == EEXIST;
}

size_t sr_folder_length(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? (size_t)(slash + 1 - path) : 0;
}

int sr_open_unnamed(const char *folder)
{
#ifdef O_TMPFILE
    if (access(OWN_DESCRIPTORS, X_OK) == 0)
        return open(folder, O_TMPFILE | O_RDWR, S_IRUSR | S_IWUSR);
#endif
    (void)folder;
    return -1;
}

bool sr_name_file(int descriptor, const char *path)
{
    char link[sizeof(OWN_DESCRIPTORS) + 16];

    snprintf(link, sizeof(link), OWN_DESCRIPTORS "/%d", descriptor);
    return linkat(AT_FDCWD, link, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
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
    static const int numbers[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGPIPE, SIGALRM,
                                  SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU};
    struct sigaction action = {.sa_handler = end_by_signal}, before;

    clean_up_now = clean_up;
    /* A second signal must wait for the handler, and timeout(1) sends two. */
    sigfillset(&action.sa_mask);
    for (size_t i = 0; i < sizeof(numbers) / sizeof(*numbers); i++)
        if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler == SIG_DFL)
            sigaction(numbers[i], &action, NULL);
    /* Past a file size limit, the write then fails and is reported. */
    signal(SIGXFSZ, SIG_IGN);
}

bool sr_has_several_cpus(void)
{
#ifdef CPU_COUNT
    cpu_set_t allowed;

    if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0)
        return CPU_COUNT(&allowed) > 1;
#endif
    return sysconf(_SC_NPROCESSORS_ONLN) > 1;
}

bool sr_start_thread(pthread_t *thread, void *(*run)(void *), void *context)
{
    sigset_t all, before;
    bool started;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    started = pthread_create(thread, NULL, run, context) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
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

bool sr_utf16_to_utf8(const void *units, size_t size, bool is_big_endian, char *text,
                      size_t *text_size)
{
    iconv_t converter = iconv_open("UTF-8", is_big_endian ? "UTF-16BE" : "UTF-16LE");
    char *from = (char *)units, *to = text;
    size_t room = 2 * size;

    if ((intptr_t)converter == -1)
        return false;
    while (iconv(converter, &from, &size, &to, &room) == (size_t)-1 && size >= 2) {
        from += 2;
        size -= 2;
    }
    iconv_close(converter);
    *text_size = (size_t)(to - text);
    return true;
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
