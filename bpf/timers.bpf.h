/* Notes when a timer is expiring, and when it was due, for the wakings that it causes, and spots
 * quota refills. */
#ifndef SR_BPF_TIMERS_H
#define SR_BPF_TIMERS_H

#include "bpf/describe.bpf.h"
#include "bpf/softirq.bpf.h"
#include "bpf/steal.bpf.h"
#include "bpf/urgent.bpf.h"

#define LEAST_KERNEL_STACK_BYTES 16384
#define LEAVING_IDLE 0xffffffff

/* The callback of every cgroup's period timer, the root's included. */
void *volatile period_timer_function = NULL;

static __always_inline struct sr_cpu_slot *this_slot(void)
{
    return slot_of(bpf_get_smp_processor_id());
}

/* On PREEMPT_RT a period timer is a soft one, which a switch can cut into, so it has a scratch
 * record of its own. */
static __always_inline void report_refill(struct hrtimer *timer)
{
    char *bandwidth = (char *)timer - FIELD_OFFSET(struct cfs_bandwidth, period_timer);
    char *throttled = bandwidth + FIELD_OFFSET(struct cfs_bandwidth, throttled_cfs_rq);
    struct task_group *group = (void *)(bandwidth - FIELD_OFFSET(struct task_group, cfs_bandwidth));
    struct sr_raw_description *out;
    struct sr_hook hook;
    uint32_t scratch, size;

    if (read_word(throttled) == (uint64_t)throttled || !begin_hook(&hook))
        return;
    scratch = settings.cpu_count + 1 + hook.cpu_id;
    out = bpf_map_lookup_elem(&sr_scratch, &scratch);
    if (!out)
        return;
    __builtin_memset(out, 0, sizeof(*out));
    out->account = SR_ACCOUNT_REFILLS;
    size = add_cgroup(scratch, (uint64_t)BPF_CORE_READ(group, css.cgroup), 0);
    count_attempt(&hook, SR_EVENT_REFILL);
    if (!send_scratch(scratch, SR_EVENT_REFILL, 0, size))
        count_loss(&hook, SR_RAW_RING_FULL, SR_RAW_CLASS_SCHED);
    end_hook(&hook);
}

static __always_inline bool is_period_timer(struct hrtimer *timer)
{
    if (!HAS_FIELD(struct cfs_bandwidth, period_timer))
        return false;
    if (!period_timer_function) {
        struct task_struct *task = current_task();

        period_timer_function =
            BPF_CORE_READ(task, sched_task_group, cfs_bandwidth.period_timer.function);
    }
    return LOAD_FIELD(timer, struct hrtimer, function) == (uint64_t)period_timer_function;
}

/* For a waking by the timer that is expiring. Returns when that was due, or 0 if it is one of the
 * coarse kind. */
__noinline uint64_t report_timer(uint32_t cpu, uint64_t address, uint32_t context,
                                 uint32_t is_urgent)
{
    struct sr_hook hook = {.slot = slot_of(cpu), .cpu_id = cpu};
    struct task_struct *task = (struct task_struct *)address;
    struct sr_raw_timer record;
    struct hrtimer *timer;
    int64_t asked_ns, due_ns;
    uint64_t slack_ns;
    uint32_t tid;
    uint8_t flags;

    if (!hook.slot)
        return 0;
    flags = context != SR_CONTEXT_SOFTIRQ && hook.slot->in_hard_timer ? 0 : SR_TIMER_SOFT;
    timer = (struct hrtimer *)(flags ? hook.slot->soft_timer : hook.slot->hard_timer);
    if (!timer)
        return 0;
    if ((uint64_t)timer - LOAD_FIELD(task, struct task_struct, stack) < LEAST_KERNEL_STACK_BYTES)
        flags |= SR_TIMER_OWN;
    tid = LOAD_FIELD(task, struct task_struct, pid);
    asked_ns = LOAD_FIELD(timer, struct hrtimer, _softexpires);
    due_ns = asked_ns -
             LOAD_FIELD(LOAD_FIELD(timer, struct hrtimer, base), struct hrtimer_clock_base, offset);
    slack_ns = LOAD_FIELD(timer, struct hrtimer, node.expires) - asked_ns;
    if (is_urgent)
        note_urgent_timer(hook.slot, tid, timer, asked_ns, due_ns);
    record = (struct sr_raw_timer){head_of(&hook, SR_EVENT_TIMER, tid, flags), due_ns,
                                   slack_ns >> 32 ? ~0U : slack_ns,
                                   current_tid() ? 0 : hook.slot->idle_state};
    emit(&hook, SR_RAW_CLASS_SCHED, &record.head, sizeof(record));
    return due_ns;
}

SEC("raw_tp/cpu_idle")
int BPF_PROG(on_idle, uint32_t state)
{
    struct sr_cpu_slot *slot = state == LEAVING_IDLE ? NULL : this_slot();

    if (slot)
        slot->idle_state = state + 1;
    return 0;
}

/* These four run whether or not recording is on, so that no flag is left set. */

SEC("raw_tp/hrtimer_expire_entry")
int BPF_PROG(on_hrtimer_entry, struct hrtimer *timer)
{
    struct sr_hook hook;

    if (!find_slot(&hook))
        return 0;
    if ((uint8_t)LOAD_FIELD(timer, struct hrtimer, is_soft)) {
        hook.slot->soft_timer_tid = current_tid() + 1;
        hook.slot->soft_timer = (uint64_t)timer;
    } else {
        hook.slot->in_hard_timer = true;
        hook.slot->hard_timer = (uint64_t)timer;
        if (settings.tick_is_unseen && control.enabled && is_recorded_here(&hook))
            find_long_softirq(ctx, &hook);
    }
    if (is_period_timer(timer))
        report_refill(timer);
    return 0;
}

/* The timer may have been freed. Hard timers nest in soft ones, never the other way. */
SEC("raw_tp/hrtimer_expire_exit")
int BPF_PROG(on_hrtimer_exit)
{
    struct sr_hook hook;

    if (!find_slot(&hook))
        return 0;
    if (hook.slot->in_hard_timer)
        hook.slot->in_hard_timer = false;
    else
        hook.slot->soft_timer_tid = 0;
    if (control.enabled && is_recorded_here(&hook))
        look_for_steal(&hook);
    return 0;
}

SEC("raw_tp/timer_expire_entry")
int BPF_PROG(on_timer_entry)
{
    struct sr_cpu_slot *slot = this_slot();

    if (slot) {
        slot->soft_timer_tid = current_tid() + 1;
        slot->soft_timer = 0;
    }
    return 0;
}

SEC("raw_tp/timer_expire_exit")
int BPF_PROG(on_timer_exit)
{
    struct sr_cpu_slot *slot = this_slot();

    if (slot)
        slot->soft_timer_tid = 0;
    return 0;
}

#endif
