/* What a thread sleeps on, and what wakes its poll. It is read at switches and wakings, with no
 * hook on system calls, in two steps: identify_* find what tells the object from the thread's last,
 * and only if that differs do describe_* add the rest, for a record. */
#ifndef SR_BPF_OBJECTS_OBJECTS_H
#define SR_BPF_OBJECTS_OBJECTS_H

#include "bpf/objects/polls.bpf.h"
#include "bpf/stacks.bpf.h"
#include "bpf/task.bpf.h"

/* Threads that make no system calls of their own: exiting, io_uring's and the kernel's. */
#define PF_NO_CALLS (0x4 | 0x10 | PF_KTHREAD)

enum sleep_state {
    IS_INTERRUPTIBLE = 1 << 0,
    IS_IN_IOWAIT = 1 << 1,
    IS_CURRENT = 1 << 2,
};

/* By tid. Threads that share one only make each other repeat a record, or miss what woke them. */
struct waiter {
    uint64_t told[2]; /* Hashes of its last `wait` and `ready`. */
    uint64_t sleep;
    uint64_t lock; /* Its identity, if it may have a holder. */
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(uint32_t));
    __uint(value_size, sizeof(struct waiter));
} object_waiters SEC(".maps");

/* The iterator over waits learns these, so that hooks get addresses without calling a helper. */
uint64_t control_address = 0, registers_offset = 0;

static __always_inline struct waiter *waiter_of(uint32_t tid)
{
    uint32_t slot = tid % SR_WAITER_SLOTS;

    return bpf_map_lookup_elem(&object_waiters, &slot);
}

static __always_inline uint64_t quick_address_of(const void *object)
{
    return number_of(object) + control_address;
}

static __always_inline uint64_t registers_of(uint64_t task)
{
    return GET_INLINE(task, task_stack) + registers_offset;
}

static __always_inline uint64_t register_at(uint64_t registers, uint32_t index)
{
    return load_word(registers + 8 * index);
}

#ifdef __TARGET_ARCH_x86
/* This follows the instruction that made the call, which a 64-bit program can choose too. */
static __always_inline bool is_in_32_bit_call(uint64_t task)
{
    return GET_INLINE(task, task_status) & 2;
}

static __always_inline uint64_t argument_of(uint64_t registers, bool is_32_bit, int index)
{
    uint64_t value = register_at(registers, index == 2   ? 12
                                            : index == 1 ? (is_32_bit ? 11 : 13)
                                                         : (is_32_bit ? 5 : 14));

    return is_32_bit ? (uint32_t)value : value;
}

/* On the way out of a call a thread can sleep for other reasons. It has its result by then. */
static __always_inline uint32_t call_number(uint64_t registers)
{
    const int32_t no_result = -38;

    return (int32_t)register_at(registers, 10) == no_result ? register_at(registers, 15) : ~0U;
}
#else
static __always_inline bool is_in_32_bit_call(uint64_t task)
{
    return register_at(registers_of(task), 33) & 0x10;
}

static __always_inline uint64_t argument_of(uint64_t registers, bool is_32_bit, int index)
{
    return register_at(registers, index ? index : 34);
}

static __always_inline uint32_t call_number(uint64_t registers)
{
    return register_at(registers, 0) == register_at(registers, 34) ? register_at(registers, 35)
                                                                   : ~0U;
}
#endif

static __always_inline enum sr_call_kind call_of(uint64_t registers, bool is_32_bit)
{
    uint64_t number = call_number(registers);

    if (number >= SR_CALL_NUMBERS)
        return SR_CALL_OTHER;
    number += is_32_bit ? SR_CALL_NUMBERS : 0;
    barrier_var(number);
    return settings.objects.calls[number % (2 * SR_CALL_NUMBERS)];
}

static __always_inline void begin_record(struct object_scratch *scratch)
{
    __builtin_memset(&scratch->record, 0, sizeof(scratch->record));
    scratch->record.holder_tid = SR_NO_TID;
    scratch->text_bytes = 0;
}

/* For the calls that have no descriptor first. */
__noinline int identify_by_call(uint32_t slot, uint32_t call, uint64_t first, uint32_t state)
{
    struct object_scratch *scratch = scratch_at(slot);

    if (!scratch)
        return false;
    if (call == SR_CALL_VFORK && !(state & IS_IN_IOWAIT))
        return identify_child(slot, true);
    if (!(state & IS_INTERRUPTIBLE))
        return state & IS_IN_IOWAIT && identify_page(slot, 0);
    if ((call == SR_CALL_FUTEX || call == SR_CALL_RESTART) &&
        identify_futex(slot, first, argument_of(scratch->registers, scratch->is_32_bit, 2))) {
        if (scratch->record.kind != SR_OBJECT_FUTEX ||
            (state & IS_CURRENT && read_gil_holder(slot)) ||
            !sr_lock_words_at(&scratch->record.futex))
            return true;
        if (state & IS_CURRENT)
            read_futex_owner(slot);
        else
            scratch->record.head.flags = SR_RAW_UNREAD;
        return true;
    }
    /* With no descriptors, these are only a way to sleep. */
    if (call == SR_CALL_POLL || call == SR_CALL_RESTART || call == SR_CALL_SELECT)
        return (call == SR_CALL_SELECT ? first
                                       : argument_of(scratch->registers, scratch->is_32_bit, 1)) &&
               identify_poll(slot, scratch, call == SR_CALL_SELECT ? SOUGHT_SELECT : SOUGHT_POLL);
    if (call == SR_CALL_LOCK)
        return identify_file_lock(slot);
    return call == SR_CALL_WAIT && identify_child(slot, false);
}

/* Which of its two files a call waits on is certain only where there is a queue. */
__noinline int identify_either(uint32_t slot, uint64_t from, uint64_t to)
{
    struct object_scratch *scratch = scratch_at(slot);

    if (!scratch)
        return false;
    if (identify_file(slot, to, SR_OBJECT_WRITE, PROOF_NEEDED) &&
        scratch->record.kind != SR_OBJECT_FILE && scratch->record.kind != SR_OBJECT_OTHER)
        return true;
    return identify_file(slot, from, SR_OBJECT_READ, PROOF_NEEDED) &&
           scratch->record.kind != SR_OBJECT_FILE && scratch->record.kind != SR_OBJECT_OTHER;
}

static __always_inline int identify_wait(uint32_t slot, struct object_scratch *scratch,
                                         uint64_t task, uint64_t bottom, uint32_t state)
{
    _Static_assert(SR_OBJECT_READ == 1 && SR_OBJECT_WRITE == 2 && SR_OBJECT_SYNC == 4, "see below");
    uint64_t registers = registers_of(task), first, file;
    bool is_32_bit = is_in_32_bit_call(task);
    enum sr_call_kind call = call_of(registers, is_32_bit);

    scratch->sleep = 0;
    if (call == SR_CALL_OTHER && !(state & IS_IN_IOWAIT))
        return false;
    scratch->task = task;
    scratch->bottom = bottom;
    scratch->registers = registers;
    scratch->is_32_bit = is_32_bit;
    first = argument_of(registers, is_32_bit, 0);
    begin_record(scratch);
    if (call == SR_CALL_OTHER || call > SR_CALL_EPOLL)
        return identify_by_call(slot, call, first, state);

    file = file_at(task, first);
    if (state & IS_IN_IOWAIT && identify_page(slot, file))
        return true;
    if (call == SR_CALL_EPOLL) {
        scratch->sleep = (GET_INLINE(file, file_private) & ~(uint64_t)SLEEP_MASK) | SLEEP_IN_EPOLL;
        return false;
    }
    if (call == SR_CALL_SPLICE)
        return identify_either(slot, file, file_at(task, argument_of(registers, false, 2)));
    if (call == SR_CALL_SENDFILE)
        return identify_either(slot, 0, file);
    return identify_file(slot, file, call == SR_CALL_CONNECT ? SR_OBJECT_CONNECT : 1 << (call - 1),
                         PROOF_NEEDED);
}

/* Completes the record, and returns its size. */
__noinline int describe_object(uint32_t slot, uint64_t task, uint32_t type)
{
    struct object_scratch *scratch = scratch_at(slot);
    struct sr_raw_object *record;

    if (!scratch)
        return 0;
    record = &scratch->record;
    if (record->kind == SR_OBJECT_TCP || record->kind == SR_OBJECT_UDP)
        describe_inet(slot);
    else if (record->kind == SR_OBJECT_FUTEX)
        describe_futex(slot);
    else if (record->kind == SR_OBJECT_UNIX)
        describe_unix(slot);
    else if (record->kind != SR_OBJECT_THREAD && record->kind != SR_OBJECT_CHILD)
        describe_file(slot);
    record->head.subject = GET_INLINE(task, task_tid);
    record->head.type = type;
    record->tgid = GET_INLINE(task, task_tgid);
    if (scratch->text_bytes || record->remote_port || record->head.flags)
        record->account = account_of(task);
    return sizeof(*record) + scratch->text_bytes;
}

static __always_inline uint64_t longest_record(void)
{
    return sizeof(struct sr_raw_object) + sizeof(((struct object_scratch *)0)->text);
}

/* False if the record was lost. */
__noinline int send_object(uint32_t slot, uint64_t task, uint32_t type)
{
    struct object_scratch *scratch = scratch_at(slot);
    struct sr_hook hook = {.cpu_id = slot / 2, .slot = slot_of(slot / 2)};
    void *ring = ring_of(&hook);
    uint64_t size;

    if (!scratch || !hook.slot)
        return false;
    increment(&hook.slot->attempted_nestable);
    if (is_under(&hook, SR_PRESSURE_SHED_MINOR)) {
        count_loss(&hook, SR_RAW_SHED, SR_RAW_CLASS_OBJECT);
        return false;
    }
    size = (uint32_t)describe_object(slot, task, type);
    scratch->record.head.cpu = hook.cpu_id;
    scratch->record.head.time_ns = bpf_ktime_get_ns();
    barrier_var(size);
    if (ring && size <= longest_record() &&
        !bpf_ringbuf_output(ring, &scratch->record, size, BPF_RB_NO_WAKEUP))
        return true;
    count_loss(&hook, SR_RAW_RING_FULL, SR_RAW_CLASS_OBJECT);
    return false;
}

/* Whether the thread's standing record is of this object now. Rec starts a new round of them now
 * and then, so that one which was lost on its way to the reader is not missed for long. */
static __always_inline bool tell(uint32_t slot, const struct object_scratch *scratch,
                                 uint64_t *told, uint64_t task, uint32_t type)
{
    const struct sr_raw_object *record = &scratch->record;
    uint64_t news = sr_mix(record->identity, (uint64_t)record->holder_tid << 32 | record->flags);

    news = sr_mix(news + control.object_round, task + GET_INLINE(task, task_start));
    news = sr_mix(news + GET_INLINE(task, task_execs), record->peers[SR_PEER_EXACT]);
    if (*told == news)
        return true;
    if (!send_object(slot, task, type))
        return false;
    *told = news;
    return true;
}

static __always_inline void note_sleep(struct waiter *waiter, const struct object_scratch *scratch)
{
    const struct sr_raw_object *record = &scratch->record;
    bool is_held = record->kind == SR_OBJECT_FUTEX ? sr_lock_words_at(&record->futex) != 0
                                                   : (scratch->sleep & SLEEP_MASK) == SLEEP_IN_LOCK;

    waiter->sleep = scratch->sleep;
    waiter->lock = is_held ? record->identity : 0;
}

/* Returns the switch's flag. */
__noinline int see_sleep(uint32_t cpu, uint32_t tid, uint64_t task, uint64_t bottom, uint32_t state)
{
    struct object_scratch *scratch = scratch_at(2 * cpu);
    struct waiter *waiter = waiter_of(tid);
    bool is_found;

    if (!scratch || !waiter)
        return 0;
    is_found = identify_wait(2 * cpu, scratch, task, bottom, state);
    note_sleep(waiter, scratch);
    return is_found && tell(2 * cpu, scratch, &waiter->told[0], task, SR_EVENT_WAIT)
               ? SR_SWITCH_OBJECT
               : 0;
}

/* Who wakes a futex takes its sleeper out of the queue first; a signal or a timer does not. The
 * sleeper on a priority-inheriting one does that itself. */
static __always_inline bool is_futex_released(uint64_t waiter, uint64_t task, bool by_task)
{
    uint64_t waker = bpf_get_current_task();

    if (!READS(FUTEX) || GET_INLINE(waiter, futex_task) != task)
        return false;
    return !GET_INLINE(waiter, futex_lock) ||
           (by_task && GET(waiter, futex_pi) &&
            call_of(registers_of(waker), is_in_32_bit_call(waker)) == SR_CALL_FUTEX);
}

static __always_inline bool is_lock_released(uint64_t request, uint64_t task)
{
    return search_queue(request + AT(lock_queue), task) &&
           GET(request, lock_queued) == request + AT(lock_queued);
}

__noinline int tell_release(uint32_t cpu, uint32_t tid, uint64_t lock)
{
    const struct sr_hook hook = {.slot = slot_of(cpu), .cpu_id = cpu};
    struct sr_raw_release record = {head_of(&hook, SR_RAW_RELEASE, tid, 0), lock};

    if (hook.slot)
        emit(&hook, SR_RAW_CLASS_SCHED, &record.head, sizeof(record));
    return 0;
}

/* Returns the waking's flags. */
__noinline int see_waking(uint32_t cpu, uint32_t tid, uint64_t task, uint64_t sleep,
                          uint32_t by_task)
{
    uint32_t slot = 2 * cpu + 1, kind = sleep & SLEEP_MASK;
    struct object_scratch *scratch = scratch_at(slot);
    struct waiter *waiter = waiter_of(tid);
    uint64_t place = sleep - kind;

    if (!scratch || !waiter)
        return 0;
    if (kind == SLEEP_IN_FUTEX || kind == SLEEP_IN_LOCK) {
        if (kind == SLEEP_IN_FUTEX ? !is_futex_released(place, task, by_task)
                                   : !is_lock_released(place, task))
            return 0;
        if (waiter->lock)
            tell_release(cpu, tid, waiter->lock);
        return SR_WAKING_RELEASED;
    }
    begin_record(scratch);
    if (kind == SLEEP_IN_EPOLL ? !identify_ready_in_epoll(slot, place, task)
                               : !identify_ready_in_poll(slot, place, task))
        return 0;
    return tell(slot, scratch, &waiter->told[1], task, SR_EVENT_READY) ? SR_WAKING_READY : 0;
}

static __always_inline bool has_objects(struct task_struct *task, enum sr_task_state state)
{
    return READS(ANY) && (state == SR_TASK_SLEEPING || state == SR_TASK_BLOCKED) &&
           !(task->flags & PF_NO_CALLS) && registers_offset &&
           (uint32_t)task->tgid != control.recorder_tgid && is_in_focus(task, task->pid);
}

static __always_inline uint32_t sleep_state_of(struct task_struct *task, enum sr_task_state state)
{
    return (state == SR_TASK_SLEEPING) * IS_INTERRUPTIBLE | is_in_iowait(task) * IS_IN_IOWAIT;
}

/* For a switch that is no preemption. Its arguments are at the bottom of the thread's stack. */
static __always_inline uint8_t object_flags_of_switch(void *ctx, const struct sr_hook *hook,
                                                      struct task_struct *task,
                                                      enum sr_task_state state)
{
    if (!has_objects(task, state))
        return 0;
    return see_sleep(hook->cpu_id, task->pid, quick_address_of(task), quick_address_of(ctx),
                     sleep_state_of(task, state) | IS_CURRENT);
}

/* Whether a waking of this thread would ask what is ready. */
static __always_inline bool is_polling(uint32_t tid)
{
    const struct waiter *waiter = READS(ANY) ? waiter_of(tid) : NULL;
    uint32_t kind = waiter ? waiter->sleep & SLEEP_MASK : 0;

    return waiter && waiter->sleep && kind != SLEEP_IN_FUTEX && kind != SLEEP_IN_LOCK;
}

static __always_inline uint8_t object_flags_of_waking(const struct sr_hook *hook,
                                                      struct task_struct *task, uint32_t waker_tid,
                                                      enum sr_context context)
{
    uint32_t tid = task->pid;
    struct waiter *waiter = READS(ANY) ? waiter_of(tid) : NULL;

    /* A task that wakes itself has interrupts on, and no sleep to end. */
    if (!waiter || !waiter->sleep || tid == waker_tid || !has_objects(task, SR_TASK_SLEEPING))
        return 0;
    return see_waking(hook->cpu_id, tid, quick_address_of(task), waiter->sleep,
                      context == SR_CONTEXT_TASK);
}

#endif
