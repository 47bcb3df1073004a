/* Reads a task in ways that differ between kernels. The pointers here are typed ones. */
#ifndef SR_BPF_TASK_H
#define SR_BPF_TASK_H

#include "bpf/context.bpf.h"

static __always_inline uint32_t task_cpu(struct task_struct *task)
{
    if (HAS_FIELD(struct thread_info, cpu))
        return task->thread_info.cpu;
    return ((struct task_struct___old *)task)->cpu;
}

static __always_inline uint32_t task_raw_state(struct task_struct *task)
{
    if (bpf_core_field_exists(task->__state))
        return task->__state;
    return ((struct task_struct___old *)task)->state;
}

static __always_inline bool is_on_cpu(struct task_struct *task)
{
    return task->on_cpu;
}

/* Clang 14 miscompiles libbpf's macro for bit fields. This one lies in an unsigned int. */
static __always_inline bool is_in_iowait(struct task_struct *task)
{
    uint64_t bits = *(uint32_t *)((char *)task + FIELD_OFFSET(struct task_struct, in_iowait));

    return (bits << __builtin_preserve_field_info(task->in_iowait, BPF_FIELD_LSHIFT_U64)) >> 63;
}

/* Inlined, each result would be a path of its own for the verifier, to the end of the hook. */
__noinline int decode_state(uint32_t raw, uint32_t exit_state)
{
    if (raw & TASK_DEAD)
        return exit_state & EXIT_ZOMBIE ? SR_TASK_ZOMBIE : SR_TASK_DEAD;
    if (raw & TASK_FROZEN)
        return SR_TASK_FROZEN;
    if (raw & TASK_PARKED)
        return SR_TASK_PARKED;
    if (raw & TASK_TRACED)
        return SR_TASK_TRACED;
    if (raw & TASK_STOPPED)
        return SR_TASK_STOPPED;
    if (raw & (TASK_UNINTERRUPTIBLE | TASK_RTLOCK_WAIT))
        return raw & TASK_NOLOAD ? SR_TASK_IDLE : SR_TASK_BLOCKED;
    return raw & TASK_INTERRUPTIBLE ? SR_TASK_SLEEPING : SR_TASK_RUNNABLE;
}

static __always_inline enum sr_task_state task_state(struct task_struct *task, uint32_t raw)
{
    _Static_assert(SR_TASK_RUNNABLE == 0 && SR_TASK_SLEEPING == TASK_INTERRUPTIBLE, "see below");

    if (__builtin_expect(raw <= TASK_INTERRUPTIBLE, 1))
        return raw;
    return decode_state(raw, raw & TASK_DEAD ? task->exit_state : 0);
}

/* Whether the kernel thread at this address is a ksoftirqd or a ktimers. */
__noinline int is_softirq_thread(uint64_t address)
{
    const uint64_t ksoftirq = 0x71726974666f736b, ktimers = 0x2f7372656d69746b;
    uint64_t start = read_word((char *)address + FIELD_OFFSET(struct task_struct, comm));

    return start == ksoftirq || start == ktimers;
}

static __always_inline bool is_final(enum sr_task_state state)
{
    return state == SR_TASK_DEAD || state == SR_TASK_ZOMBIE;
}

/* A program's FIFO, RR or deadline thread, by its own right or by a boost. */
static __always_inline bool is_urgent(struct task_struct *task)
{
    return task->prio < FIRST_FAIR_PRIO && !(task->flags & PF_KTHREAD);
}

/* From 6.18 a task takes itself off the queue; before, its whole queue is taken off. */
static __always_inline bool is_throttled(struct task_struct *task)
{
    if (bpf_core_field_exists(task->throttled))
        return task->throttled;
    if (!HAS_FIELD(struct cfs_rq, throttle_count))
        return false;
    return task->se.cfs_rq->throttle_count > 0 && task->prio >= FIRST_FAIR_PRIO;
}

#endif
