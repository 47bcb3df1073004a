/* Lock contention. These hooks keep no state and update no hash map, since either could contend
 * in turn; rep pairs the events. */
#ifndef SR_BPF_LOCK_H
#define SR_BPF_LOCK_H

#include "bpf/callchains.bpf.h"

#define OWNER_FLAG_BITS 7
#define RWSEM_READER_OWNED 1

static __always_inline bool is_rwsem(uint32_t flags)
{
    return flags == SR_LOCK_READ || flags == SR_LOCK_WRITE;
}

static __always_inline struct task_struct *owner_of(char *lock, uint32_t flags)
{
    uint64_t owner = 0;

    if ((flags & SR_LOCK_MUTEX) && HAS_FIELD(struct mutex, owner)) {
        owner = read_word(lock + FIELD_OFFSET(struct mutex, owner));
    } else if (is_rwsem(flags) && HAS_FIELD(struct rw_semaphore, owner)) {
        owner = read_word(lock + FIELD_OFFSET(struct rw_semaphore, owner));
        if (owner & RWSEM_READER_OWNED)
            owner = 0;
    } else if (flags == SR_LOCK_RT && HAS_FIELD(struct rt_mutex_base, owner)) {
        owner = read_word(lock + FIELD_OFFSET(struct rt_mutex_base, owner));
    }
    return (struct task_struct *)(owner & ~(uint64_t)OWNER_FLAG_BITS);
}

static __always_inline bool is_mmap_lock_of(struct task_struct *task, char *lock)
{
    char *mm = (char *)BPF_CORE_READ(task, mm);

    return mm && lock == mm + FIELD_OFFSET(struct mm_struct, mmap_lock);
}

/* Reads the lock as if it were in a runqueue, and sees whether that CPU's runqueue is there. */
static __always_inline bool is_runqueue_lock(char *lock)
{
    struct rq *runqueue = (struct rq *)(lock - FIELD_OFFSET(struct rq, __lock));
    const struct sr_cpu_slot *slot = slot_of(BPF_CORE_READ(runqueue, cpu));

    return slot && slot->runqueue == (uint64_t)runqueue;
}

static __always_inline enum sr_known_lock identify_lock(char *lock, uint32_t flags,
                                                        struct task_struct *owner)
{
    struct task_struct *task = current_task();

    if (flags & (SR_LOCK_READ | SR_LOCK_WRITE))
        return is_mmap_lock_of(task, lock) || (owner && is_mmap_lock_of(owner, lock))
                   ? SR_LOCK_MMAP
                   : SR_LOCK_UNNAMED;
    if (flags & SR_LOCK_MUTEX)
        return SR_LOCK_UNNAMED;
    if (is_runqueue_lock(lock))
        return SR_LOCK_RUNQUEUE;
    if (lock == (char *)BPF_CORE_READ(task, sighand) + FIELD_OFFSET(struct sighand_struct, siglock))
        return SR_LOCK_SIGNALS;
    if (lock == (char *)BPF_CORE_READ(task, files) + FIELD_OFFSET(struct files_struct, file_lock))
        return SR_LOCK_FILES;
    if (lock == (char *)BPF_CORE_READ(task, mm) + FIELD_OFFSET(struct mm_struct, page_table_lock))
        return SR_LOCK_PAGE_TABLE;
    return SR_LOCK_UNNAMED;
}

SEC("raw_tp/contention_begin")
int BPF_PROG(on_lock_begin, char *lock, unsigned flags)
{
    struct sr_raw_lock_begin *record;
    struct sr_raw_stacks stacks;
    struct task_struct *owner;
    enum sr_context context;
    struct sr_hook hook;
    uint32_t owner_tid;
    uint8_t known_as;

    if (!begin_recorded_hook(&hook) || !is_current_in_focus())
        return 0;
    owner = owner_of(lock, flags);
    owner_tid = owner ? (uint32_t)BPF_CORE_READ(owner, pid) : SR_NO_TID;
    known_as = identify_lock(lock, flags, owner);
    context = find_context(&hook);
    stacks = stacks_for(ctx, &hook, SR_SITE_LOCK, context);
    record = reserve_event(&hook, SR_RAW_CLASS_LOCK, SR_EVENT_LOCK_BEGIN, sizeof(*record));
    if (record) {
        stamp(&hook, &record->head, SR_EVENT_LOCK_BEGIN, current_tid(), context);
        record->address = (uint64_t)lock;
        record->owner_tid = owner_tid;
        record->flags = flags;
        record->known_as = known_as;
        record->padding = 0;
        record->stacks = stacks;
        submit(record);
    }
    return end_hook(&hook);
}

SEC("raw_tp/contention_end")
int BPF_PROG(on_lock_end, char *lock)
{
    struct sr_raw_lock_end *record;
    struct sr_hook hook;

    if (!begin_recorded_hook(&hook) || !is_current_in_focus())
        return 0;
    record = reserve_event(&hook, SR_RAW_CLASS_LOCK, SR_EVENT_LOCK_END, sizeof(*record));
    if (record) {
        stamp(&hook, &record->head, SR_EVENT_LOCK_END, current_tid(), find_context(&hook));
        record->address = (uint64_t)lock;
        submit(record);
    }
    return end_hook(&hook);
}

#endif
