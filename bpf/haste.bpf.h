/* A real-time thread waits for the hooks of its own waking and switch-in. A stack that is not in
 * the cache takes several times as long as the rest of those, and so does waking rec to name it. So
 * there, a stack that only shows a bystander is left out, unless the thread is late already. */
#ifndef SR_BPF_HASTE_H
#define SR_BPF_HASTE_H

#include "bpf/callchains.bpf.h"

#define URGENT_THREADS 1024
#define LATE_ALREADY_NS 100000
/* For this long a thread is on its way back from its switch, and not yet at any work of its own. */
#define JUST_SWITCHED_NS 10000

enum haste {
    HASTE_NONE,
    HASTE_QUIET, /* Take the stacks, but do not wake rec. */
    HASTE_SKIP,
};

/* When each was last due or woken. Direct-mapped by tid: a collision costs only a stack. */
uint64_t urgent_since_ns[URGENT_THREADS] = {};

__noinline int haste_of_waking(uint32_t tid, uint64_t due_ns)
{
    const struct sr_cpu_slot *slot = slot_of(bpf_get_smp_processor_id());
    uint64_t index = tid, now_ns = bpf_ktime_get_ns();

    if (!settings.stacks || !slot)
        return HASTE_NONE;
    barrier_var(index);
    urgent_since_ns[index % URGENT_THREADS] = due_ns ? due_ns : now_ns;
    if (!due_ns || now_ns > due_ns + LATE_ALREADY_NS)
        return HASTE_QUIET;
    /* A timer's stack is worth having for what it cut into, which may not give way. */
    if (!current_tid() || bpf_get_current_pid_tgid() >> 32 == control.recorder_tgid ||
        now_ns < slot->switched_ns + JUST_SWITCHED_NS)
        return HASTE_SKIP;
    return HASTE_QUIET;
}

__noinline int haste_of_switch(uint32_t next_tid, uint32_t preempts)
{
    uint64_t index = next_tid;

    if (!settings.stacks)
        return HASTE_NONE;
    barrier_var(index);
    return preempts &&
                   bpf_ktime_get_ns() < urgent_since_ns[index % URGENT_THREADS] + LATE_ALREADY_NS
               ? HASTE_SKIP
               : HASTE_QUIET;
}

static __always_inline struct sr_raw_stacks stacks_in_haste(void *ctx, const struct sr_hook *hook,
                                                            enum sr_stack_site site,
                                                            uint32_t context, uint32_t haste)
{
    struct sr_raw_stacks stacks;

    /* Where a thread was preempted can be read later; a timer's own stack says nothing. */
    if (settings.stacks && haste == HASTE_SKIP && site != SR_SITE_SWITCH)
        return (struct sr_raw_stacks){0};
    if (settings.stacks && haste == HASTE_SKIP)
        return skip_stacks(site, context, SR_REF_RATE_LIMITED);
    hook->slot->is_hurried = haste;
    stacks = stacks_for(ctx, hook, site, context);
    hook->slot->is_hurried = false;
    return stacks;
}

#endif
