/* What lies behind some threads' waits for I/O or memory: a disk and whoever filled it, a cgroup's
 * limit, or the host's shortage. Names are ids in the reader's dictionary. */
#ifndef SR_REPORT_RESOURCES_RESOURCE_H
#define SR_REPORT_RESOURCES_RESOURCE_H

#include "report/replay/replay.h"

#define SR_MAX_RESOURCE_QUESTIONS 32

enum sr_resource_kind {
    SR_RESOURCE_NONE,
    SR_RESOURCE_DEVICE,
    SR_RESOURCE_IO_LIMIT,
    SR_RESOURCE_MEMORY_LIMIT,
    SR_RESOURCE_MEMORY_HIGH,
    SR_RESOURCE_HOST_MEMORY,
    SR_RESOURCE_COMPACTION,
    SR_RESOURCE_SWAP, /* Pages that went out earlier, for a reason that the trace does not show. */
};

extern const char *const sr_resource_names[];

/* What the threads were in, as their kernel stacks show. */
enum sr_stage_of_io {
    SR_IN_REQUEST,
    SR_IN_JOURNAL,
    SR_IN_DIRTY_PAGES,
    SR_IN_SWAP,
    SR_IN_MEMORY_HIGH,
    SR_IN_RECLAIM, /* Asleep or running. */
    SR_IO_STAGES
};

/* Some block requests. */
struct sr_traffic {
    uint64_t count, read_bytes, written_bytes;
    int64_t queue_ns, device_ns;
    int64_t slowest_queue_ns, slowest_device_ns; /* Of one request. */
};

/* The processes of one name; or, with no name, all others that work for one cgroup.
 */
struct sr_disk_user {
    uint32_t tgid, name, cgroup;
    bool kernel; /* Those others are all the kernel's threads. */
    bool several;
    struct sr_traffic traffic;
};

struct sr_resource {
    enum sr_resource_kind kind;
    struct sr_window window;
    uint32_t device, cgroup;
    uint64_t limit_bytes;           /* Of memory; or of I/O, a second. Or 0. */
    uint32_t limit_ops, limited_op; /* Of I/O. */
    uint64_t host_bytes, available_bytes;
    bool reads, rereads; /* They waited for pages; for ones that the shortage had evicted. */
    int64_t ns, stage_ns[SR_IO_STAGES];
    struct sr_traffic own;     /* The requests that ended their waits, on the device. */
    struct sr_disk_user rival; /* It has no traffic unless it filled the device. */
    uint32_t flooding_tgid;    /* One of those asked about that dwarfs the rest there; or 0. */
};

struct sr_resource_question {
    struct sr_window window;
    const uint32_t *ids; /* Of processes, or else of threads. */
    size_t id_count;
    bool by_thread;
};

/* Answers up to SR_MAX_RESOURCE_QUESTIONS in one pass, and seeks the reader. */
SR_MUST_CHECK bool sr_find_resources(struct sr_reader *reader,
                                     const struct sr_resource_question *questions, size_t count,
                                     struct sr_resource *answers, struct sr_error *err);

#endif
