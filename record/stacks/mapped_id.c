#include "record/stacks/mapped_id.h"

#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

struct mapping_record {
    struct perf_event_header header;
    uint32_t tgid, tid;
    uint64_t start, size, offset;
    uint32_t major, minor;
    uint64_t inode, generation;
};

static bool is_same(struct sr_file_id found, const struct sr_file_id *id)
{
    return found.device == id->device && found.inode == id->inode &&
           (!found.generation || !id->generation || found.generation == id->generation);
}

static bool is_listed_as(const void *page, const struct sr_file_id *id)
{
    FILE *file = fopen("/proc/self/maps", "re");
    struct sr_new_mapping mapping;
    bool is_code, matches = false;
    char *line = NULL;
    size_t size = 0;

    while (file && !matches && getline(&line, &size, file) > 0)
        matches = sr_mapping_parse(line, &mapping, &is_code) && mapping.start == (uintptr_t)page &&
                  is_same(mapping.id, id);
    free(line);
    if (file)
        fclose(file);
    return matches;
}

/* The ring's own mapping may be reported first. */
static bool is_reported_as(const struct perf_event_mmap_page *ring, const void *page,
                           const struct sr_file_id *id)
{
    uint64_t end = __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE);

    for (uint64_t at = 0; at < end && end <= ring->data_size;) {
        const struct mapping_record *record =
            (const void *)((const char *)ring + ring->data_offset + at);

        if (record->header.type == PERF_RECORD_MMAP2 && record->start == (uintptr_t)page)
            return is_same((struct sr_file_id){makedev(record->major, record->minor), record->inode,
                                               record->generation},
                           id);
        at += record->header.size;
    }
    return false;
}

/* /proc and perf came to name the overlay's inode in different releases, so both are asked. */
bool sr_is_mapped_as(int fd, const struct sr_file_id *id)
{
    struct perf_event_attr attributes = {.size = sizeof(attributes),
                                         .type = PERF_TYPE_SOFTWARE,
                                         .config = PERF_COUNT_SW_DUMMY,
                                         .mmap2 = 1,
                                         .mmap_data = 1};
    size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    int event = (int)syscall(SYS_perf_event_open, &attributes, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
    void *ring = mmap(NULL, 3 * page_bytes, PROT_READ, MAP_SHARED, event, 0);
    void *page = mmap(NULL, page_bytes, PROT_READ, MAP_PRIVATE, fd, 0);
    bool matches = page != MAP_FAILED && ((ring != MAP_FAILED && is_reported_as(ring, page, id)) ||
                                          is_listed_as(page, id));

    if (page != MAP_FAILED)
        munmap(page, page_bytes);
    if (ring != MAP_FAILED)
        munmap(ring, 3 * page_bytes);
    if (event >= 0)
        close(event);
    return matches;
}
