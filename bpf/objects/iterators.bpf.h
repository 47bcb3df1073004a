/* Lists what the threads that are asleep wait on, and which process has each end of each object. */
#ifndef SR_BPF_OBJECTS_ITERATORS_H
#define SR_BPF_OBJECTS_ITERATORS_H

#include "bpf/objects/objects.bpf.h"
#include "bpf/replies.bpf.h"
#include "bpf/snapshot.bpf.h"

struct bpf_iter__task_file {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
    struct file *file;
} __attribute__((preserve_access_index));

static __always_inline uint32_t slot_of_iterator(void)
{
    return SR_OBJECT_SCRATCH_SLOTS(settings.cpu_count) - 1;
}

/* Returns the record's size, or 0. */
__noinline int see_found_sleep(uint64_t task, uint32_t state)
{
    uint32_t slot = slot_of_iterator();
    struct object_scratch *scratch = scratch_at(slot);

    if (!scratch || !identify_wait(slot, scratch, task, GET(task, task_sp), state))
        return 0;
    scratch->record.flags |= SR_OBJECT_FOUND;
    return describe_object(slot, task, SR_EVENT_WAIT);
}

static __always_inline uint64_t switches_of(struct task_struct *task)
{
    return *(volatile unsigned long *)&task->nvcsw + *(volatile unsigned long *)&task->nivcsw;
}

SEC("iter/task")
int list_waits(struct bpf_iter__task *ctx)
{
    struct object_scratch *scratch = scratch_at(slot_of_iterator());
    struct seq_file *out = ctx->meta->seq;
    struct task_struct *task = ctx->task;
    struct sr_raw_found_wait found = {};
    uint64_t address, switches, now_ns;
    enum sr_task_state state;
    struct waiter *waiter;

    if (!task || !scratch || task->flags & PF_NO_CALLS)
        return 0;
    address = address_of(task);
    if (!registers_offset && GET(address, task_stack)) {
        control_address = address_of((const void *)&control);
        registers_offset = address_of(user_registers_of(task)) - GET(address, task_stack);
    }
    found.tid = task->pid;
    found.tgid = task->tgid;
    found.inner_tid = GET(upid_of(address, true), upid_number);
    switches = switches_of(task);
    state = task_state(task, task_raw_state(task));
    waiter = waiter_of(found.tid);
    if (waiter && !is_on_cpu(task) && has_objects(task, state)) {
        now_ns = bpf_ktime_get_ns();
        found.record_bytes = see_found_sleep(address, sleep_state_of(task, state));
        scratch->record.head.time_ns = now_ns;
        if (is_mmap_lock_contended(task) && scratch->record.kind == SR_OBJECT_FUTEX)
            scratch->record.head.flags = 0;
        /* A stack that was in use meanwhile may be anything. */
        if (is_on_cpu(task) || switches != switches_of(task))
            found.record_bytes = 0;
        else
            note_sleep(waiter, scratch);
        if (settings.trigger_ns[SR_TRIGGER_WAIT] && found.record_bytes)
            watch_reply(slot_of_iterator(), found.tid, true);
    }
    bpf_seq_write(out, &found, sizeof(found));
    write_bounded(out, &scratch->record, (found.record_bytes + 7ULL) & ~7ULL, longest_record());
    return 0;
}

/* One of the two keys by which a waiter at the other end would look for this file, or 0. */
__noinline uint64_t key_of_file(uint64_t file, uint32_t is_second)
{
    uint64_t inode = GET_INLINE(file, file_inode), private, sock, locks;
    uint32_t type = GET_INLINE(inode, inode_mode) & MODE_TYPE, kind;
    uint32_t way = is_second ? OPEN_FOR_WRITING : OPEN_FOR_READING;

    if (type == MODE_FIFO)
        return GET(file, file_mode) & way ? sr_mix(identity_of_endpoint(inode), way) : 0;
    if (type == MODE_SOCKET && READS(SOCKET)) {
        private = GET(file, file_private);
        sock = GET(private, socket_sock);
        kind = kind_of_socket(private, sock);
        if (kind == SR_OBJECT_UNIX)
            return unix_key(inode_of_sock(is_second ? GET(sock, unix_peer) : sock), is_second);
        return kind != SR_OBJECT_OTHER && !is_second ? key_of_inet(sock, kind) : 0;
    }
    if (READS(LOCKS) && (locks = GET_INLINE(inode, inode_locks)))
        return key_of_granted(locks + (is_second ? AT(locks_posix) : AT(locks_flock)), file);
    if (READS(EVENTFD) && !is_second && anonymous_name(file, inode) == EVENTFD_NAME)
        return identity_of_eventfd(GET(file, file_private));
    return 0;
}

SEC("iter/task_file")
int list_files(struct bpf_iter__task_file *ctx)
{
    struct task_struct *task = ctx->task;
    struct sr_raw_open_file open = {};
    struct file *file = ctx->file;
    uint64_t address;

    if (!task || !file)
        return 0;
    address = quick_address_of(file);
    open.keys[0] = key_of_file(address, false);
    open.keys[1] = key_of_file(address, true);
    open.tgid = task->tgid;
    open.started_ns = task->group_leader->start_time;
    if (open.keys[0] | open.keys[1])
        bpf_seq_write(ctx->meta->seq, &open, sizeof(open));
    return 0;
}

#endif
