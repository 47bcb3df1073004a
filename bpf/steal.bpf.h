/* The kernel asks the hypervisor for its steal time at each tick, and most do at each switch too.
 * These hooks come just after, and report what it has gained. */
#ifndef SR_BPF_STEAL_H
#define SR_BPF_STEAL_H

#include "bpf/batch.bpf.h"
#include "bpf/resources.h"

/* Less is left to add up. */
#define MIN_STEAL_NS 250000

struct rq___steal {
    uint64_t prev_steal_time, prev_steal_time_rq;
} __attribute__((preserve_access_index));

/* One more than the total. */
static __always_inline uint64_t read_steal(const struct sr_cpu_slot *slot)
{
    uint64_t total_ns = 0;

    if (HAS_FIELD(struct rq___steal, prev_steal_time_rq))
        total_ns = LOAD_FIELD(slot->runqueue, struct rq___steal, prev_steal_time_rq);
    if (!total_ns && HAS_FIELD(struct rq___steal, prev_steal_time))
        total_ns = LOAD_FIELD(slot->runqueue, struct rq___steal, prev_steal_time);
    return total_ns + 1;
}

__noinline int report_steal(uint32_t cpu)
{
    struct sr_hook hook = {.slot = slot_of(cpu), .cpu_id = cpu};
    struct sr_raw_steal record = {.head = head_of(&hook, SR_EVENT_STEAL, 0, 0)};
    uint64_t total_ns, before_ns;

    if (!settings.steal || !hook.slot)
        return 0;
    if (!hook.slot->runqueue)
        hook.slot->runqueue = runqueue_of(current_task());
    before_ns = hook.slot->steal_ns;
    hook.slot->steal_ns = total_ns = read_steal(hook.slot);
    record.duration_ns = total_ns - before_ns;
    if (before_ns && total_ns > before_ns)
        emit(&hook, SR_RAW_CLASS_SCHED, &record.head, sizeof(record));
    return 0;
}

static __always_inline void look_for_steal(const struct sr_hook *hook)
{
    if (settings.steal &&
        (!hook->slot->steal_ns || read_steal(hook->slot) - hook->slot->steal_ns >= MIN_STEAL_NS))
        report_steal(hook->cpu_id);
}

#endif
