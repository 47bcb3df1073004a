/* Before 6.18 a quota takes a whole queue off the CPU, and the threads that wait in it get no
 * event. The queue's total of throttled time, noted as a wait begins, shows it afterwards. */
#ifndef SR_BPF_THROTTLE_H
#define SR_BPF_THROTTLE_H

#include "bpf/task.bpf.h"

#define QUEUE_MARKS 16384

struct sr_queue_mark {
    uint32_t tid;
    uint32_t queue; /* The low half of an address. */
    uint64_t throttled_ns;
};

/* Direct-mapped by tid: a collision costs only a hint. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, QUEUE_MARKS);
    __type(key, uint32_t);
    __type(value, struct sr_queue_mark);
} sr_queue_marks SEC(".maps");

static __always_inline bool throttles_whole_queues(void)
{
    return !HAS_FIELD(struct task_struct, throttled) && HAS_FIELD(struct cfs_rq, throttle_count);
}

static __always_inline struct sr_queue_mark current_mark(struct task_struct *task)
{
    struct cfs_rq *queue = task->se.cfs_rq;
    struct sr_queue_mark mark = {.tid = task->pid, .queue = number_of(queue)};

    if (HAS_FIELD(struct cfs_rq, throttled_clock_pelt_time))
        mark.throttled_ns = queue->throttled_clock_pelt_time;
    else if (HAS_FIELD(struct cfs_rq___old, throttled_clock_task_time))
        mark.throttled_ns = ((struct cfs_rq___old *)queue)->throttled_clock_task_time;
    return mark;
}

static __always_inline struct sr_queue_mark *stored_mark(struct task_struct *task)
{
    uint32_t index = (uint32_t)task->pid % QUEUE_MARKS;

    return throttles_whole_queues() ? bpf_map_lookup_elem(&sr_queue_marks, &index) : NULL;
}

static __always_inline void mark_queue(struct task_struct *task)
{
    struct sr_queue_mark *stored = stored_mark(task);

    if (stored)
        *stored = current_mark(task);
}

static __always_inline bool was_held_since_mark(struct task_struct *task)
{
    const struct sr_queue_mark *stored = stored_mark(task);
    struct sr_queue_mark now;

    if (!stored || task->prio < FIRST_FAIR_PRIO)
        return false;
    now = current_mark(task);
    return now.tid == stored->tid && now.queue == stored->queue &&
           now.throttled_ns != stored->throttled_ns;
}

#endif
