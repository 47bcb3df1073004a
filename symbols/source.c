#include "symbols/source.h"

#include "base/array.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct sr_source sr_source_of_fd(int fd)
{
    return (struct sr_source){.fd = fd};
}

struct sr_source sr_source_of_buffer(const void *bytes, size_t size)
{
    return (struct sr_source){.fd = -1, .bytes = bytes, .size = size};
}

size_t sr_source_read(const struct sr_source *source, uint64_t offset, void *bytes, size_t size)
{
    ssize_t got;

    if (source->fd < 0) {
        if (offset >= source->size)
            return 0;
        size = SR_MIN(size, source->size - (size_t)offset);
        memcpy(bytes, (const char *)source->bytes + offset, size);
        return size;
    }
    if (offset > INT64_MAX)
        return 0;
    do
        got = pread(source->fd, bytes, size, (off_t)offset);
    while (got < 0 && errno == EINTR);
    return got < 0 ? 0 : (size_t)got;
}

char *sr_source_text(const struct sr_source *source, uint64_t offset, char end, size_t max_bytes)
{
    for (size_t size = 256;; size *= 16) {
        size_t wanted = SR_MIN(size, max_bytes + 1);
        char *text = malloc(wanted);
        size_t got = text ? sr_source_read(source, offset, text, wanted) : 0;
        char *found = got ? memchr(text, end, got) : NULL;

        if (found) {
            *found = '\0';
            return text;
        }
        free(text);
        if (got < size)
            return NULL;
    }
}

static bool is_regular(int fd)
{
    struct stat status;

    return fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
}

int sr_open_regular(const char *path, int flags)
{
    const int reading = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
    struct stat status;
    int fd;

#ifdef O_PATH
    /* Going through a handle leaves no moment in which the path could be swapped. */
    if (access("/proc/self/fd", F_OK) == 0) {
        int handle = open(path, O_PATH | O_CLOEXEC | flags);
        char again[32];

        if (handle < 0)
            return -1;
        snprintf(again, sizeof(again), "/proc/self/fd/%d", handle);
        fd = is_regular(handle) ? open(again, reading) : -1;
        close(handle);
        return fd;
    }
#endif
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return -1;
    fd = open(path, reading | flags);
    if (fd >= 0 && !is_regular(fd)) {
        close(fd);
        return -1;
    }
    return fd;
}
