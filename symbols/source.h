/* Untrusted bytes, in a file or a buffer. Files are read, never mapped, so that one which
 * shrinks while open gives a short read and no SIGBUS. */
#ifndef SR_SYMBOLS_SOURCE_H
#define SR_SYMBOLS_SOURCE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SR_CACHED_BLOCKS 512
#define SR_CACHED_BLOCK_BYTES 1024

/* Spares the system calls of many small reads, as in a binary search. It may serve many files,
 * but one thread at a time. Zeroed, it is empty. */
struct sr_source_cache {
    uint64_t files;
    struct sr_cached_block {
        uint64_t file, number;
        size_t size;
        uint8_t bytes[SR_CACHED_BLOCK_BYTES];
    } blocks[SR_CACHED_BLOCKS];
};

/* It owns neither the descriptor nor the buffer. */
struct sr_source {
    int fd; /* -1 for a buffer. */
    const void *bytes;
    size_t size;
    struct sr_source_cache *cache; /* Or NULL. */
    uint64_t file;                 /* Its number in the cache. */
};

struct sr_source sr_source_of_fd(int fd);
struct sr_source sr_source_of_buffer(const void *bytes, size_t size);
/* The same bytes, which must not change meanwhile. */
struct sr_source sr_source_cached(struct sr_source source, struct sr_source_cache *cache);

/* Returns how many bytes there were. */
size_t sr_source_read(const struct sr_source *source, uint64_t offset, void *bytes, size_t size);
/* The text before the first `end` byte, for the caller to free. NULL if there is none within
 * `max_bytes`. */
char *sr_source_text(const struct sr_source *source, uint64_t offset, char end, size_t max_bytes);

/* Opens a regular file for reading, and nothing else: opening a device or a FIFO can block or
 * have effects. `flags` may be O_NOFOLLOW. Returns -1 on failure. */
int sr_open_regular(const char *path, int flags);

#endif
