/* Tells whether a regular file still holds the bytes that we wrote to it, and no others. */
#ifndef SR_RECORD_OUTPUT_CONTENTS_H
#define SR_RECORD_OUTPUT_CONTENTS_H

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

/* Set `reader`, and zero the rest. */
struct sr_contents {
    int reader; /* A descriptor, or -1 if only the size can be checked. */
    uint64_t offset, size;
    uint64_t earlier_size; /* Of a file that we were handed with bytes in it. */
    uint32_t checksum;
    struct timespec modified;
    bool is_suspect; /* Its time was changed by someone else, and it has not been read since. */
    int64_t next_read_ns;
};

/* Call the first before the first write, and the second after each. */
void sr_contents_begin(struct sr_contents *contents, int writer);
void sr_contents_add(struct sr_contents *contents, int writer, const void *bytes, size_t size);

/* Judges by the size and time in `now`, and reads the file only if they leave a doubt or
 * `thorough` is set. Returns what was done to it, such as "truncated", or NULL. */
const char *sr_contents_find_damage(struct sr_contents *contents, const struct stat *now,
                                    bool thorough);

typedef bool sr_bytes_taker(void *context, const void *bytes, size_t size, struct sr_error *err);

/* Reads our bytes back, into `take` unless that is NULL. Fails if they are not as written. */
SR_MUST_CHECK bool sr_contents_read(const struct sr_contents *contents, sr_bytes_taker *take,
                                    void *context, struct sr_error *err);

#endif
