/* One event for each block request, as it completes. Neither that nor its issue need happen in the
 * thread that asked for it, so a table carries that thread along. */
#ifndef SR_BPF_BLOCK_H
#define SR_BPF_BLOCK_H

#include "bpf/block_types.bpf.h"
#include "bpf/cgroup_keys.bpf.h"

#define DIRTIER_SLOTS 4096
#define FLUSHER_SLOTS 256
#define FILE_TYPE_MASK 0170000
#define REGULAR_FILE 0100000

struct sr_in_flight {
    uint64_t sector; /* Tells a bio from an earlier one at its address. */
    uint64_t made_ns, issued_ns;
    uint32_t tid, bytes;
    uint32_t flags, padding;
};

/* By the address of a request's first bio and, once it is issued, by its own. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 1);
    __type(key, uint64_t);
    __type(value, struct sr_in_flight);
} sr_in_flight SEC(".maps");

struct sr_dirtier {
    uint64_t subject;
    uint64_t tgid;
};

/* Who last dirtied a page, by the file's mapping; then whose pages a kernel thread is writing back,
 * by its tid. Direct-mapped: a collision leaves the writing to that kernel thread. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, DIRTIER_SLOTS + FLUSHER_SLOTS);
    __type(key, uint32_t);
    __type(value, struct sr_dirtier);
} sr_dirtiers SEC(".maps");

static __always_inline struct sr_dirtier *dirtier_slot(uint64_t mapping)
{
    uint32_t slot = (mapping * 0x9e3779b97f4a7c15 >> 32) % DIRTIER_SLOTS;

    return bpf_map_lookup_elem(&sr_dirtiers, &slot);
}

static __always_inline struct sr_dirtier *flusher_slot(uint32_t tid)
{
    uint32_t slot = DIRTIER_SLOTS + tid % FLUSHER_SLOTS;

    return bpf_map_lookup_elem(&sr_dirtiers, &slot);
}

static __always_inline bool is_in_kernel_thread(void)
{
    struct task_struct *task = current_task();

    return BPF_CORE_READ(task, flags) & PF_KTHREAD;
}

/* The pages of a block device are everyone's metadata. */
static __always_inline int note_dirtier(struct address_space___block *mapping)
{
    struct sr_dirtier *dirtier = dirtier_slot((uint64_t)mapping);
    uint64_t tgid = bpf_get_current_pid_tgid() >> 32;

    if (dirtier && (dirtier->subject != (uint64_t)mapping || dirtier->tgid != tgid) &&
        (BPF_CORE_READ(mapping, host, i_mode) & FILE_TYPE_MASK) == REGULAR_FILE &&
        !is_in_kernel_thread())
        *dirtier = (struct sr_dirtier){(uint64_t)mapping, tgid};
    return 0;
}

SEC("raw_tp/writeback_dirty_folio")
int BPF_PROG(on_dirty_folio, void *folio, struct address_space___block *mapping)
{
    return note_dirtier(mapping);
}

/* Before 5.16. */
SEC("raw_tp/writeback_dirty_page")
int BPF_PROG(on_dirty_page, void *page, struct address_space___block *mapping)
{
    return note_dirtier(mapping);
}

SEC("raw_tp/writeback_single_inode_start")
int BPF_PROG(on_writeback_start, struct inode___block *inode)
{
    uint64_t mapping = (uint64_t)BPF_CORE_READ(inode, i_mapping);
    const struct sr_dirtier *dirtier = dirtier_slot(mapping);
    uint32_t tid = current_tid();
    struct sr_dirtier *flusher = flusher_slot(tid);

    if (dirtier && flusher && dirtier->subject == mapping && is_in_kernel_thread())
        *flusher = (struct sr_dirtier){tid, dirtier->tgid};
    return 0;
}

SEC("raw_tp/writeback_single_inode")
int BPF_PROG(on_writeback_end)
{
    uint32_t tid = current_tid();
    struct sr_dirtier *flusher = flusher_slot(tid);

    if (flusher && flusher->subject == tid)
        flusher->subject = 0;
    return 0;
}

/* Until 5.11, and in some backports for one of the two, a request's queue comes before it. */
#define BLOCK_ARGUMENT(ctx, has_queue)                  \
    ({                                                  \
        uint64_t argument = (ctx)[0];                   \
        barrier_var(argument);                          \
        if (has_queue)                                  \
            argument = *(volatile uint64_t *)&(ctx)[1]; \
        argument;                                       \
    })

SEC("raw_tp/block_getrq")
int BPF_PROG(on_block_start)
{
    uint64_t address = BLOCK_ARGUMENT(ctx, settings.getrq_has_queue);
    struct bio___block *bio = (void *)address;
    struct sr_in_flight request = {.tid = current_tid()};
    const struct sr_dirtier *flusher = flusher_slot(request.tid);

    if (!control.enabled)
        return 0;
    if (flusher && flusher->subject == request.tid) {
        request.tid = flusher->tgid;
        request.flags = SR_BLOCK_WRITEBACK;
    }
    request.sector = BPF_CORE_READ(bio, bi_iter.bi_sector);
    request.made_ns = bpf_ktime_get_ns();
    bpf_map_update_elem(&sr_in_flight, &address, &request, BPF_ANY);
    return 0;
}

/* Moves an entry out of the table, if there is one. */
static __always_inline bool take_by_bio(struct bio___block *bio, struct sr_in_flight *out)
{
    const struct sr_in_flight *found = bpf_map_lookup_elem(&sr_in_flight, &bio);

    if (!found || found->issued_ns || found->sector != BPF_CORE_READ(bio, bi_iter.bi_sector))
        return false;
    *out = *found;
    bpf_map_delete_elem(&sr_in_flight, &bio);
    return true;
}

/* A request that is issued again keeps its first time. */
SEC("raw_tp/block_rq_issue")
int BPF_PROG(on_block_issue)
{
    struct request *rq = (void *)BLOCK_ARGUMENT(ctx, settings.issue_has_queue);
    struct sr_in_flight request = {.tid = SR_NO_TID};
    bool is_new;

    if (!control.enabled)
        return 0;
    is_new = take_by_bio(BPF_CORE_READ(rq, bio), &request) ||
             take_by_bio(BPF_CORE_READ(rq, biotail), &request);
    if (!is_new && BPF_CORE_READ(rq, end_io))
        return 0;
    request.bytes = BPF_CORE_READ(rq, __data_len);
    request.issued_ns = bpf_ktime_get_ns();
    bpf_map_update_elem(&sr_in_flight, &rq, &request, is_new ? BPF_ANY : BPF_NOEXIST);
    return 0;
}

static __always_inline enum sr_block_op op_of(struct request *rq, uint32_t bytes)
{
    uint32_t op = BPF_CORE_READ(rq, cmd_flags) & REQ_OP_MASK;

    if (op == REQ_OP_WRITE)
        return bytes ? SR_BLOCK_WRITE : SR_BLOCK_FLUSH;
    return op == REQ_OP_READ ? SR_BLOCK_READ : SR_BLOCK_OTHER;
}

/* A request to flush is never issued itself: the kernel sends one flush for many. */
static __always_inline struct sr_in_flight take_request(struct request *rq, uint32_t bytes)
{
    const struct sr_in_flight *found = bpf_map_lookup_elem(&sr_in_flight, &rq);
    uint64_t start_ns = BPF_CORE_READ(rq, start_time_ns);
    struct sr_in_flight request = {.tid = SR_NO_TID, .bytes = bytes};

    if (found && found->issued_ns >= start_ns)
        request = *found;
    else
        take_by_bio(BPF_CORE_READ(rq, bio), &request);
    if (found)
        bpf_map_delete_elem(&sr_in_flight, &rq);
    /* The kernel keeps no time where a disk's statistics are off. */
    if (start_ns)
        request.made_ns = start_ns;
    if (!request.made_ns)
        request.made_ns = request.issued_ns;
    if (request.issued_ns < request.made_ns)
        request.issued_ns = request.made_ns;
    return request;
}

SEC("raw_tp/block_rq_complete")
int BPF_PROG(on_block_complete, struct request *rq, uint8_t error, uint32_t bytes)
{
    struct sr_in_flight request;
    struct sr_raw_block *record;
    struct sr_hook hook;
    uint32_t cgroup = 0;

    /* With a callback it is a step of a flush, a clone or a driver's own command. */
    if (BPF_CORE_READ(rq, end_io) || bytes < BPF_CORE_READ(rq, __data_len) || !begin_hook(&hook))
        return 0;
    request = take_request(rq, bytes);
    if (HAS_FIELD(struct bio___block, bi_blkg))
        cgroup = cgroup_key((uint64_t)BPF_CORE_READ(rq, bio, bi_blkg, blkcg));
    record = reserve_event(&hook, SR_RAW_CLASS_BLOCK, SR_EVENT_BLOCK, sizeof(*record));
    if (!record)
        return end_hook(&hook);
    stamp(&hook, &record->head, SR_EVENT_BLOCK, request.tid,
          request.flags | (error ? SR_BLOCK_FAILED : 0));
    record->queue_ns = request.issued_ns - request.made_ns;
    record->device_ns = request.issued_ns ? record->head.time_ns - request.issued_ns : 0;
    record->cgroup = cgroup;
    record->op = op_of(rq, request.bytes);
    record->bytes = request.bytes;
    record->padding = 0;
    bpf_probe_read_kernel_str(record->disk, sizeof(record->disk),
                              disk_name_of(BPF_CORE_READ(rq, q)));
    submit(record);
    return end_hook(&hook);
}

#endif
