/* The block layer's types, as in bpf/kernel.bpf.h. */
#ifndef SR_BPF_BLOCK_TYPES_H
#define SR_BPF_BLOCK_TYPES_H

#include "bpf/kernel.bpf.h"

#define REQ_OP_MASK 0xff
#define REQ_OP_READ 0
#define REQ_OP_WRITE 1

enum cgroup_subsys_id___block {
    io_cgrp_id___block
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct gendisk___block {
    char disk_name[32];
};

struct throtl_service_queue {
    struct throtl_service_queue *parent_sq;
    struct list_head queued[2];
};

struct throtl_data {
    unsigned int nr_queued[2];
};

struct kobject___block {
    const char *name;
    struct kobject___block *parent;
};

struct request_queue___block {
    struct gendisk___block *disk; /* From 5.15. */
    struct kobject___block kobj;  /* Before 6.2. Its parent is the disk's. */
    struct throtl_data *td;
};

struct hlist_node___block {
    struct hlist_node___block *next;
};

struct hlist_head___block {
    struct hlist_node___block *first;
};

struct blkcg {
    struct hlist_head___block blkg_list;
};

struct blkcg_gq {
    struct request_queue___block *q;
    struct hlist_node___block blkcg_node;
    struct blkcg *blkcg;
    struct blkg_policy_data *pd[1];
};

struct blkg_policy_data {
    struct blkcg_gq *blkg;
};

struct throtl_grp {
    struct blkg_policy_data pd;
    struct throtl_data *td;
    struct throtl_service_queue service_queue;
    uint64_t bps[2];
    unsigned int iops[2];
};

struct bvec_iter___block {
    uint64_t bi_sector;
};

struct bio___block {
    struct bvec_iter___block bi_iter;
    struct blkcg_gq *bi_blkg;
};

struct request {
    struct request_queue___block *q;
    unsigned int cmd_flags;
    unsigned int __data_len;
    struct bio___block *bio, *biotail;
    uint64_t start_time_ns;
    void *end_io;
};

struct inode___block {
    void *i_mapping;
    unsigned short i_mode;
};

struct address_space___block {
    struct inode___block *host;
};

#pragma clang attribute pop

static __always_inline const char *disk_name_of(struct request_queue___block *queue)
{
    if (HAS_FIELD(struct request_queue___block, disk))
        return (char *)BPF_CORE_READ(queue, disk) + FIELD_OFFSET(struct gendisk___block, disk_name);
    return BPF_CORE_READ(queue, kobj.parent, name);
}

#endif
