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

struct sr_source sr_source_cached(struct sr_source source, struct sr_source_cache *cache)
{
    source.cache = cache;
    source.file = ++cache->files;
    return source;
}

static size_t read_buffer(const void *buffer, size_t buffer_size, uint64_t offset, void *bytes,
                          size_t size)
{
    if (offset >= buffer_size)
        return 0;
    size = SR_MIN(size, buffer_size - (size_t)offset);
    memcpy(bytes, (const char *)buffer + offset, size);
    return size;
}

static size_t read_file(int fd, uint64_t offset, void *bytes, size_t size)
{
    ssize_t got;

    if (offset > INT64_MAX)
        return 0;
    do
        got = pread(fd, bytes, size, (off_t)offset);
    while (got < 0 && errno == EINTR);
    return got < 0 ? 0 : (size_t)got;
}

static const struct sr_cached_block *load_block(const struct sr_source *source, uint64_t number)
{
    uint64_t hash = (number + (source->file << 24)) * UINT64_C(0x9e3779b97f4a7c15);
    struct sr_cached_block *block = &source->cache->blocks[(hash >> 40) % SR_CACHED_BLOCKS];

    if (block->file != source->file || block->number != number || !block->size) {
        block->file = source->file;
        block->number = number;
        block->size = read_file(source->fd, number * SR_CACHED_BLOCK_BYTES, block->bytes,
                                SR_CACHED_BLOCK_BYTES);
    }
    return block;
}

static size_t read_cached(const struct sr_source *source, uint64_t offset, char *bytes, size_t size)
{
    size_t done = 0, got;

    do {
        const struct sr_cached_block *block = load_block(source, offset / SR_CACHED_BLOCK_BYTES);

        got = read_buffer(block->bytes, block->size, offset % SR_CACHED_BLOCK_BYTES, bytes + done,
                          size - done);
        done += got;
        offset += got;
    } while (got && done < size);
    return done;
}

size_t sr_source_read(const struct sr_source *source, uint64_t offset, void *bytes, size_t size)
{
    if (source->fd < 0)
        return read_buffer(source->bytes, source->size, offset, bytes, size);
    return source->cache ? read_cached(source, offset, bytes, size)
                         : read_file(source->fd, offset, bytes, size);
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
