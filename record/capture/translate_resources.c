/* The records of bpf/resources.h. */
#include "record/capture/translate.h"

#include "base/array.h"

#include <string.h>
#include <unistd.h>

#define UNKNOWN_ANCESTORS "/..."

size_t sr_translate_cgroup_path(const struct sr_record *record, struct sr_event *events)
{
    const struct sr_raw_cgroup_path *raw = (const void *)record->head;
    char path[sizeof(UNKNOWN_ANCESTORS) + sizeof(raw->names)];
    char *end = path + sizeof(path), *start = end;
    const char *name = raw->names;

    (void)events;
    for (uint32_t level = 0; level < raw->depth; level++) {
        size_t length = strlen(name);

        start -= length;
        memcpy(start, name, length); /* NOLINT(bugprone-not-null-terminated-result) */
        *--start = '/';
        name += length + 1;
    }
    if (raw->head.flags & SR_DESCRIBE_TOO_DEEP) {
        start -= strlen(UNKNOWN_ANCESTORS);
        memcpy(start, UNKNOWN_ANCESTORS, sizeof(UNKNOWN_ANCESTORS) - 1);
    }
    if (start == end)
        *--start = '/';
    record->ring->cgroups[raw->head.subject % SR_CGROUP_SLOTS] = (struct sr_keyed_cgroup){
        raw->head.subject, sr_names_string(record->describer->names, SR_ACCOUNT_REFILLS, start,
                                           (size_t)(end - start))};
    return 0;
}

/* An interrupt can give the slot to another cgroup just before the record. */
static uint32_t cgroup_of(const struct sr_record *record, uint32_t key)
{
    const struct sr_keyed_cgroup *known = &record->ring->cgroups[key % SR_CGROUP_SLOTS];

    return known->key == key ? known->path : 0;
}

static uint32_t device_of(const struct sr_record *record, const char *disk)
{
    return *disk ? sr_names_string(record->describer->names, SR_ACCOUNT_KERNEL, disk,
                                   SR_DISK_NAME_BYTES)
                 : 0;
}

static uint32_t microseconds(uint64_t ns)
{
    return (uint32_t)SR_MIN((ns + 500) / 1000, UINT32_MAX);
}

size_t sr_translate_block(const struct sr_record *record, struct sr_event *events)
{
    const struct sr_raw_block *raw = (const void *)record->head;

    events->block = (struct sr_block){.tid = raw->head.subject ? raw->head.subject : SR_NO_TID,
                                      .device = device_of(record, raw->disk),
                                      .cgroup = cgroup_of(record, raw->cgroup),
                                      .op = raw->op,
                                      .flags = raw->head.flags,
                                      .bytes = raw->bytes,
                                      .queue_us = microseconds(raw->queue_ns),
                                      .device_us = microseconds(raw->device_ns)};
    return 1;
}

size_t sr_translate_io_limit(const struct sr_record *record, struct sr_event *events)
{
    const struct sr_raw_io_limit *raw = (const void *)record->head;

    events->io_limit = (struct sr_io_limit){.bytes_per_s = raw->bytes_per_s,
                                            .ops_per_s = raw->ops_per_s,
                                            .tid = raw->head.subject,
                                            .device = device_of(record, raw->disk),
                                            .cgroup = cgroup_of(record, raw->cgroup),
                                            .op = raw->head.flags};
    return 1;
}

size_t sr_translate_reclaim(const struct sr_record *record, struct sr_event *events)
{
    const struct sr_raw_reclaim *raw = (const void *)record->head;
    uint64_t page_bytes = (uint64_t)getpagesize();

    events->reclaim =
        (struct sr_reclaim){.duration_ns = raw->duration_ns,
                            .limit_bytes = raw->limit_pages * page_bytes,
                            .tid = raw->head.subject,
                            .kind = raw->head.flags,
                            .cgroup = cgroup_of(record, raw->cgroup),
                            .bytes = (uint32_t)SR_MIN(raw->pages * page_bytes, UINT32_MAX)};
    return 1;
}

size_t sr_translate_steal(const struct sr_record *record, struct sr_event *events)
{
    events->steal.duration_ns = ((const struct sr_raw_steal *)record->head)->duration_ns;
    return 1;
}
