/* The kernel asks the hypervisor for its steal time at each tick, and most do at each switch too.
 * These hooks come just after, and report what it has gained. */
#ifndef SR_BPF_STEAL_H
#define SR_BPF_STEAL_H

#include "bpf/emit.bpf.h"
#include "bpf/resources.h"

/* Less is left to add up. */
#define MIN_STEAL_NS 250000

struct rq___steal {
    uint64_t prev_steal_time, prev_steal_time_rq;
} __attribute__((preserve_access_index));

static __always_inline uint64_t read_runqueue(const struct sr_hook *hook, uint64_t offset)
{
    uint64_t address = hook->slot->runqueue + offset;

    return settings.word_type ? peek(address) : read_word((void *)address);
}

__noinline int report_steal(uint32_t cpu)
{
    struct sr_hook hook = {.slot = slot_of(cpu), .cpu_id = cpu};
    uint64_t total_ns = 0, before_ns;
    struct sr_raw_steal *record;

    if (!settings.steal || !hook.slot)
        return 0;
    if (!hook.slot->runqueue)
        hook.slot->runqueue = runqueue_of(current_task());
    if (HAS_FIELD(struct rq___steal, prev_steal_time_rq))
        total_ns = read_runqueue(&hook, FIELD_OFFSET(struct rq___steal, prev_steal_time_rq));
    if (!total_ns && HAS_FIELD(struct rq___steal, prev_steal_time))
        total_ns = read_runqueue(&hook, FIELD_OFFSET(struct rq___steal, prev_steal_time));
    before_ns = hook.slot->steal_ns;
    total_ns++;
    if (before_ns && total_ns - before_ns < MIN_STEAL_NS)
        return 0;
    hook.slot->steal_ns = total_ns;
    if (!before_ns || total_ns < before_ns)
        return 0;
    record = reserve_event(&hook, SR_RAW_CLASS_SCHED, SR_EVENT_STEAL, sizeof(*record));
    if (!record)
        return 0;
    stamp(&hook, &record->head, SR_EVENT_STEAL, 0, 0);
    record->duration_ns = total_ns - before_ns;
    submit(record);
    return 0;
}

SEC("raw_tp/hrtimer_expire_exit")
int BPF_PROG(on_tick)
{
    struct sr_hook hook;

    if (!settings.steal || !begin_hook(&hook))
        return 0;
    if (is_recorded_here(&hook))
        report_steal(hook.cpu_id);
    return end_hook(&hook);
}

#endif
