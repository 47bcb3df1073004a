/* Hooks run with interrupts off, and a stack that is not in the cache takes tens of microseconds.
 * So none is taken just before a real-time thread's timer is due on that CPU. */
#ifndef SR_BPF_URGENT_H
#define SR_BPF_URGENT_H

#include "bpf/context.bpf.h"

/* What taking a new stack may cost on a slow CPU. */
#define URGENT_STACK_NS 40000
#define URGENT_PAGE_NS 25000

static __always_inline void note_urgent_timer(struct sr_cpu_slot *slot, uint64_t tid,
                                              struct hrtimer *timer, int64_t asked_ns,
                                              int64_t due_ns)
{
    struct sr_urgent_timer *known;

    barrier_var(tid);
    known = &slot->urgent_timers[tid % SR_URGENT_TIMERS];
    *known = (struct sr_urgent_timer){(uint64_t)timer, asked_ns - due_ns, due_ns,
                                      due_ns - known->due_ns};
}

/* Whether one is due within that time. A timer that is gone reads as some number, which is all but
 * never so near. Many kernels shift the stack, and a sleep's timer with it, at each system call;
 * then only the thread's period tells. */
__noinline int is_urgent_timer_near(uint64_t within_ns)
{
    const struct sr_cpu_slot *slot = slot_of(bpf_get_smp_processor_id());

#pragma unroll
    for (int i = 0; slot && i < SR_URGENT_TIMERS; i++) {
        const struct sr_urgent_timer *known = &slot->urgent_timers[i];
        struct hrtimer *timer = (struct hrtimer *)known->address;
        /* A fast loop must leave time for stacks too. */
        uint64_t guard_ns = within_ns < known->period_ns / 2 ? within_ns : known->period_ns / 2;
        uint64_t from_ns;
        int64_t due_ns;

        if (!timer)
            continue;
        from_ns = bpf_ktime_get_ns() - guard_ns;
        due_ns = BPF_CORE_READ(timer, _softexpires) - known->clock_offset_ns;
        if ((due_ns != known->due_ns && due_ns - from_ns < 2 * guard_ns) ||
            known->due_ns + known->period_ns - from_ns < 2 * guard_ns)
            return true;
    }
    return false;
}

#endif
