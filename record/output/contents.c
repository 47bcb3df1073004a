#include "record/output/contents.h"

#include "base/array.h"
#include "record/host/clock.h"

#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

/* NFS changes a file's time whenever it flushes, so reading gets only this share of the time. */
#define READING_SHARE 20

void sr_contents_begin(struct sr_contents *contents, int writer)
{
    struct stat found = {0};
    bool appends = fcntl(writer, F_GETFL) & O_APPEND;

    fstat(writer, &found);
    contents->earlier_size = (uint64_t)found.st_size;
    contents->offset = (uint64_t)(appends ? found.st_size : lseek(writer, 0, SEEK_CUR));
}

void sr_contents_add(struct sr_contents *contents, int writer, const void *bytes, size_t size)
{
    struct stat found;

    contents->size += size;
    contents->checksum = (uint32_t)crc32_z(contents->checksum, bytes, size);
    if (fstat(writer, &found) == 0)
        contents->modified = found.st_mtim;
}

bool sr_contents_read(const struct sr_contents *contents, sr_bytes_taker *take, void *context,
                      struct sr_error *err)
{
    unsigned char bytes[32 << 10];
    uint32_t checksum = 0;

    for (uint64_t done = 0; done < contents->size;) {
        ssize_t got = pread(contents->reader, bytes, SR_MIN(sizeof(bytes), contents->size - done),
                            (off_t)(contents->offset + done));

        if (got <= 0)
            return sr_fail(err, SR_SYSTEM, "it cannot be read to its end");
        if (take && !take(context, bytes, (size_t)got, err))
            return false;
        checksum = (uint32_t)crc32_z(checksum, bytes, (size_t)got);
        done += (uint64_t)got;
    }
    return checksum == contents->checksum || sr_fail(err, SR_SYSTEM, "it has been overwritten");
}

const char *sr_contents_find_damage(struct sr_contents *contents, const struct stat *now,
                                    bool thorough)
{
    uint64_t expected_size = SR_MAX(contents->offset + contents->size, contents->earlier_size);
    int64_t begin_ns = sr_clock_now_ns();
    struct sr_error ignored;

    if ((uint64_t)now->st_size != expected_size)
        return (uint64_t)now->st_size < expected_size ? "truncated" : "written to";
    contents->is_suspect |= now->st_mtim.tv_sec != contents->modified.tv_sec ||
                            now->st_mtim.tv_nsec != contents->modified.tv_nsec;
    if (contents->reader < 0 ||
        !(thorough || (contents->is_suspect && begin_ns >= contents->next_read_ns)))
        return NULL;
    if (!sr_contents_read(contents, NULL, NULL, &ignored))
        return "overwritten";
    contents->is_suspect = false;
    contents->next_read_ns = begin_ns + READING_SHARE * (sr_clock_now_ns() - begin_ns);
    return NULL;
}
