/* Futexes, file locks and children: the objects whose holder a hook can find by itself. */
#ifndef SR_BPF_OBJECTS_LOCKS_H
#define SR_BPF_OBJECTS_LOCKS_H

#include "bpf/objects/files.bpf.h"
#include "bpf/stacks_user.bpf.h"

#define FUTEX_IN_FILE 1
#define FUTEX_KEY_FLAGS 3
#define SMALLEST_PAGE_BYTES 4096
#define LOCK_IS_FLOCK 2
#define LOCK_IS_OFD 1024
#define LOCK_FOR_WRITING 1
#define BLOCKER_STEPS 16 /* Squared: each waiter queues behind the one before. */
#define GRANTED_STEPS 16
#define BY_PID 0

/* What a sleeper waits in, for its waker. An address has one of these in its low bits. */
enum sleep {
    SLEEP_IN_FUTEX = 1,
    SLEEP_IN_LOCK,
    SLEEP_IN_EPOLL,
    SLEEP_IN_POLL,
    SLEEP_MASK = 7
};

/* The thread that the sleeper's process calls by this number, or 0. */
static __always_inline uint64_t sibling_called(uint64_t task, uint32_t number, bool may_be_other)
{
    uint64_t found = find_task(upid_of(task, true), number);

    return may_be_other || GET(found, task_leader) == GET(task, task_leader) ? found : 0;
}

/* False unless the running task's futex is CPython's GIL, and some thread holds that. */
__noinline int read_gil_holder(uint32_t slot)
{
    struct object_scratch *scratch;
    const struct sr_heap_layouts *layouts;
    struct sr_stack_tables *tables;
    struct heap_scratch *heap;
    uint64_t pthread, holder;
    uint32_t number;

    if (!stack_settings.user || !READS(FUTEX) || !(tables = get_stack_tables()) ||
        !tables->has_runtimes || !(layouts = layouts_of(tables, process_of(stack_owner()))) ||
        !layouts->python.interpreters || !(heap = get_heap(SR_SITE_SWITCH)) ||
        !(scratch = scratch_at(slot)))
        return false;
    heap->walk.layouts = *layouts;
    number = sr_python_gil_holder(&heap->walk, scratch->record.futex.address, &pthread);
    if (!number || !(holder = sibling_called(scratch->task, number, false)) ||
        thread_pointer_of((struct task_struct *)holder) - pthread >= SR_PTHREAD_BYTES)
        return false;
    scratch->record.holder_tid = GET(holder, task_tid);
    return true;
}

/* Only for the running task, whose memory this is. */
__noinline int read_futex_owner(uint32_t slot)
{
    struct object_scratch *scratch = scratch_at(slot);
    const struct sr_raw_futex *futex;
    uint64_t words_at, owner;

    if (!scratch || !READS(FUTEX))
        return 0;
    futex = &scratch->record.futex;
    words_at = sr_lock_words_at(futex);
    if (!words_at ||
        bpf_probe_read_user(scratch->chunk, SR_LOCK_WORDS * sizeof(uint32_t), (void *)words_at))
        return 0;
    owner = sr_lock_owner(futex, (const uint32_t *)scratch->chunk);
    if (owner && (owner = sibling_called(scratch->task, owner, futex->form & SR_FUTEX_SHARED)))
        scratch->record.holder_tid = GET(owner, task_tid);
    return 0;
}

/* The kernel's own key is the identity, so processes that map a futex apart agree on it. */
__noinline int identify_futex(uint32_t slot, uint64_t argument, uint32_t value)
{
    struct object_scratch *scratch = scratch_at(slot);
    uint64_t waiter, page, address, identity, joined;
    uint32_t offset, form;

    if (!scratch || !READS(FUTEX) || !(waiter = find_on_stack(slot, SOUGHT_FUTEX)))
        return false;
    scratch->sleep = waiter | SLEEP_IN_FUTEX;
    page = GET_INLINE(waiter, futex_page);
    offset = GET_INLINE(waiter, futex_offset);
    form = (GET_INLINE(waiter, futex_pi) ? SR_FUTEX_PI : 0) |
           (scratch->is_32_bit ? SR_FUTEX_32_BIT : 0);
    address = page + (offset & ~FUTEX_KEY_FLAGS);
    if (offset & FUTEX_IN_FILE) {
        identity = sr_mix(hash_pair(GET(waiter, futex_space), page), offset);
        address = (address ^ argument) % SMALLEST_PAGE_BYTES ? 0 : argument;
        form |= SR_FUTEX_SHARED;
    } else {
        identity = sr_mix(run_of(scratch->task), address);
    }
    /* One that was moved to another futex expects nothing of that one. */
    scratch->record.futex = (struct sr_raw_futex){
        .address = address, .value = address == argument ? value : 0, .form = form};

    /* A join is never a private futex, since the kernel wakes it. */
    joined = offset & FUTEX_KEY_FLAGS && value ? sibling_called(scratch->task, value, false) : 0;
    if (joined && GET(joined, task_exit_word) == address) {
        scratch->record.holder_tid = GET(joined, task_tid);
        return found_object(scratch, SR_OBJECT_THREAD, sr_mix(identity, value), 0);
    }
    return found_object(scratch, SR_OBJECT_FUTEX, identity, 0);
}

/* Rec looks for a name in the program's variables, and for a lock in its libraries' too. */
__noinline int describe_futex(uint32_t slot)
{
    struct object_scratch *scratch = scratch_at(slot);
    struct sr_raw_futex *futex;
    uint64_t memory, heap;

    if (!scratch || !READS(FUTEX))
        return 0;
    futex = &scratch->record.futex;
    memory = GET_INLINE(scratch->task, task_memory);
    heap = GET_INLINE(memory, memory_heap);
    futex->code = GET_INLINE(memory, memory_code);
    if (!(futex->form & SR_FUTEX_SHARED) && futex->address > futex->code &&
        (futex->address < heap ||
         (sr_lock_words_at(futex) && futex->address >= GET(memory, memory_heap_end))))
        scratch->record.head.flags |= SR_RAW_GLOBAL;
    if (!scratch->record.head.flags)
        return 0;
    futex->program = GET(GET(GET(memory, memory_program), file_inode), inode_number);
    futex->local_tgid = local_id_of((struct task_struct *)GET(scratch->task, task_leader));
    return 0;
}

static __always_inline uint64_t key_of_lock(uint64_t lock)
{
    uint64_t file = GET(lock, lock_file);

    return sr_mix(hash_pair(file, GET(file, file_inode)), (uint32_t)GET(lock, lock_tgid));
}

__noinline uint64_t follow_blockers(uint64_t lock)
{
#pragma nounroll
    for (int step = 0; step < BLOCKER_STEPS; step++) {
        uint64_t blocker = GET(lock, lock_blocker);

        if (!blocker)
            break;
        lock = blocker;
    }
    return lock;
}

/* A flock or an OFD lock belongs to an open file, which whoever took it may have passed on. */
__noinline int find_lock_holder(uint32_t slot, uint64_t request)
{
    struct object_scratch *scratch = scratch_at(slot);
    uint64_t lock = request, table, files;
    uint32_t tgid;

    if (!scratch || !READS(LOCKS))
        return 0;
#pragma nounroll
    for (int step = 0; step < BLOCKER_STEPS && GET(lock, lock_blocker); step++)
        lock = follow_blockers(lock);
    tgid = GET(lock, lock_tgid);
    /* A file server's clients have numbers below zero. */
    if (!is_linked(lock + AT(lock_granted)) || (int32_t)tgid <= 0)
        return 0;
    if (GET(lock, lock_flags) & (LOCK_IS_FLOCK | LOCK_IS_OFD)) {
        table = GET(GET(find_task(upid_of(scratch->task, false), tgid), task_files), files_table);
        files = GET(table, table_files);
        if (!search_chunk(slot, files, files + 8ULL * (uint32_t)GET(table, table_size),
                          GET(lock, lock_file), SOUGHT_VALUE)) {
            scratch->record.peers[SR_PEER_EXACT] = key_of_lock(lock);
            return 0;
        }
    }
    scratch->record.holder_tid = tgid;
    return 0;
}

/* The sleeper is alone in its request's queue. */
__noinline int identify_file_lock(uint32_t slot)
{
    struct object_scratch *scratch = scratch_at(slot);
    uint64_t entry, request, inode;
    uint32_t flags;

    if (!scratch || !READS(LOCKS) || !(entry = find_on_stack(slot, SOUGHT_ENTRY)))
        return false;
    request = GET(entry, entry_link) - AT(queue_head) - AT(lock_queue);
    scratch->subject = GET(request, lock_file);
    inode = GET(scratch->subject, file_inode);
    if ((uint32_t)(GET(request, lock_tgid) - GET(scratch->task, task_tgid)) ||
        !is_linked(request + AT(lock_queued)) || !GET(inode, inode_locks))
        return false;
    scratch->sleep = request | SLEEP_IN_LOCK;
    find_lock_holder(slot, request);
    flags = GET(request, lock_flags);
    return found_object(scratch,
                        flags & LOCK_IS_FLOCK ? SR_OBJECT_FLOCK
                        : flags & LOCK_IS_OFD ? SR_OBJECT_OFD_LOCK
                                              : SR_OBJECT_POSIX_LOCK,
                        identity_of_inode(inode),
                        (uint8_t)GET(request, lock_type) == LOCK_FOR_WRITING ? SR_OBJECT_WRITE
                                                                             : SR_OBJECT_READ);
}

/* The key of a lock in this list that was taken through that file, or 0. */
__noinline uint64_t key_of_granted(uint64_t list, uint64_t file)
{
    uint64_t node = list;

#pragma nounroll
    for (int step = 0; step < GRANTED_STEPS && (node = fetch_word(node)) != list; step++)
        if (GET(node - AT(lock_granted), lock_file) == file)
            return key_of_lock(node - AT(lock_granted));
    return 0;
}

static __always_inline int found_child(struct object_scratch *scratch, uint64_t child)
{
    if (!child)
        return found_object(scratch, SR_OBJECT_CHILD, run_of(scratch->task), 0);
    scratch->record.holder_tid = GET(child, task_tid);
    return found_object(scratch, SR_OBJECT_CHILD, hash_pair(child, GET(child, task_start)), 0);
}

/* A wait for any child is a wait for the only one. */
__noinline int identify_child(uint32_t slot, uint32_t is_vfork)
{
    struct object_scratch *scratch = scratch_at(slot);
    uint64_t task, children, last, signal, entry, child = 0;

    if (!scratch || !READS(CHILD))
        return false;
    task = scratch->task;
    children = task + AT(task_children);
    last = GET(children, list_prev);
    signal = GET(task, task_signal);
    if (is_vfork) {
        child = last - AT(task_sibling);
        if (last == children || !GET(child, task_vfork))
            return false;
    } else if (!(entry = search_queue(signal + AT(signal_queue), task))) {
        return false;
    } else if ((uint32_t)GET(entry - AT(wait_entry), wait_type) == BY_PID) {
        child = task_of_pid(GET(entry - AT(wait_entry), wait_pid));
    } else if (last != children && last == fetch_word(children) &&
               (uint32_t)GET(signal, signal_threads) == 1 &&
               GET(task, task_traced) == task + AT(task_traced)) {
        child = last - AT(task_sibling);
    }
    return found_child(scratch, child);
}

#endif
