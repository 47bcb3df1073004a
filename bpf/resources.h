/* The records of the classes block and memory, and of steal time. */
#ifndef SR_BPF_RESOURCES_RECORDS_H
#define SR_BPF_RESOURCES_RECORDS_H

#include "bpf/records.h"

#define SR_DISK_NAME_BYTES 32
#define SR_CGROUP_SLOTS 128
#define SR_CGROUP_PATH_BYTES 1024

/* Gives later records of this ring a key for a cgroup, which is the subject. It takes the slot of
 * that number modulo SR_CGROUP_SLOTS. The key 0 is no cgroup. */
struct sr_raw_cgroup_path {
    struct sr_raw_head head; /* With SR_DESCRIBE_TOO_DEEP. */
    uint32_t depth, padding;
    /* From the leaf up, each with its NUL. What follows them is not set. */
    char names[SR_CGROUP_PATH_BYTES + SR_CGROUP_NAME_BYTES];
};

struct sr_raw_block {
    struct sr_raw_head head;
    uint64_t queue_ns, device_ns;
    uint32_t cgroup, op, bytes, padding;
    char disk[SR_DISK_NAME_BYTES];
};

/* The flags are the op. */
struct sr_raw_io_limit {
    struct sr_raw_head head;
    uint64_t bytes_per_s;
    uint32_t ops_per_s, cgroup;
    char disk[SR_DISK_NAME_BYTES];
};

/* The flags are the kind. */
struct sr_raw_reclaim {
    struct sr_raw_head head;
    uint64_t duration_ns, limit_pages;
    uint32_t cgroup, pages;
};

struct sr_raw_steal {
    struct sr_raw_head head;
    uint64_t duration_ns;
};

#endif
