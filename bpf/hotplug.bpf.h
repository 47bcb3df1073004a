/* A CPU's own tracepoints are silent while it is marked offline, so these two hooks, on the CPU
 * that directs the change, bracket that time. The kernel makes one change at a time. */
#ifndef SR_BPF_HOTPLUG_H
#define SR_BPF_HOTPLUG_H

#include "bpf/context.bpf.h"

static __always_inline void note_change(uint32_t cpu, uint64_t came_online)
{
    struct sr_cpu_slot *slot = slot_of(cpu);

    if (!slot || !control.enabled)
        return;
    slot->changes[slot->change_count % SR_CPU_CHANGES] =
        (bpf_ktime_get_ns() & ~SR_CAME_ONLINE) | came_online;
    increment(&slot->change_count);
}

SEC("raw_tp/cpuhp_enter")
int BPF_PROG(on_hotplug_enter, unsigned cpu, int target, int step)
{
    if ((uint32_t)step == settings.bringup_step && target > step)
        note_change(cpu, SR_CAME_ONLINE);
    return 0;
}

SEC("raw_tp/cpuhp_exit")
int BPF_PROG(on_hotplug_exit, unsigned cpu, int state, int step, int failure)
{
    if ((uint32_t)step == (failure ? settings.bringup_step : settings.teardown_step))
        note_change(cpu, 0);
    return 0;
}

#endif
