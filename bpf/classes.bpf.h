/* Why a real-time or deadline thread may not run although it is runnable. Each record follows the
 * switch or the waking that it explains. */
#ifndef SR_BPF_CLASSES_H
#define SR_BPF_CLASSES_H

#include "bpf/timers.bpf.h"

static __always_inline void emit_limit(const struct sr_hook *hook, uint8_t type, uint32_t tid,
                                       uint8_t flags, const struct sr_raw_limit *limit)
{
    struct sr_raw_limit *record = reserve_event(hook, SR_RAW_CLASS_SCHED, type, sizeof(*record));

    if (!record)
        return;
    *record = *limit;
    stamp(hook, &record->head, type, tid, flags);
    submit(record);
}

/* A deadline task that is out of runtime is off its queue until a timer gives it more. */
__noinline int report_depletion(uint32_t cpu, uint64_t address)
{
    struct task_struct *task = (struct task_struct *)address;
    struct sched_dl_entity *entity = (void *)((char *)task + FIELD_OFFSET(struct task_struct, dl));
    struct sr_hook hook = {.slot = slot_of(cpu), .cpu_id = cpu};
    struct sr_raw_limit limit = {0};

    if (!hook.slot || !BPF_CORE_READ_BITFIELD_PROBED(entity, dl_throttled))
        return 0;
    limit.until_ns = BPF_CORE_READ(entity, dl_timer._softexpires);
    limit.runtime_ns = BPF_CORE_READ(entity, dl_runtime);
    limit.period_ns = BPF_CORE_READ(entity, dl_period);
    emit_limit(&hook, SR_EVENT_DEPLETED, BPF_CORE_READ(task, pid),
               BPF_CORE_READ_BITFIELD_PROBED(entity, dl_yielded) ? SR_DEPLETED_YIELDED : 0, &limit);
    return 0;
}

/* Throttling begins by taking the CPU from a real-time task, and shows at each switch while it
 * lasts. Of a cgroup's own real-time budget nothing is said, since that holds only its members. */
__noinline int report_rt_throttling(uint32_t cpu)
{
    struct sr_hook hook = {.slot = slot_of(cpu), .cpu_id = cpu};
    struct sr_raw_limit limit = {0};
    struct rq *runqueue;

    if (!hook.slot || !HAS_FIELD(struct rt_rq, rt_throttled))
        return 0;
    runqueue = (struct rq *)hook.slot->runqueue;
    hook.slot->rt_throttled = BPF_CORE_READ(runqueue, rt.rt_throttled) != 0;
    if (!hook.slot->rt_throttled)
        return 0;
    limit.runtime_ns = BPF_CORE_READ(runqueue, rt.rt_runtime);
    emit_limit(&hook, SR_EVENT_RESERVED, 0, SR_RESERVED_BY_THROTTLING, &limit);
    return 0;
}

__noinline int report_fair_server(uint32_t cpu, uint64_t address)
{
    struct sr_hook hook = {.slot = slot_of(cpu), .cpu_id = cpu};
    struct sched_dl_entity *server = (struct sched_dl_entity *)address;
    struct sr_raw_limit limit = {.runtime_ns = BPF_CORE_READ(server, dl_runtime),
                                 .period_ns = BPF_CORE_READ(server, dl_period)};

    if (hook.slot)
        emit_limit(&hook, SR_EVENT_RESERVED, 0, SR_RESERVED_BY_SERVER, &limit);
    return 0;
}

static __always_inline void explain_switch(const struct sr_hook *hook, struct task_struct *prev,
                                           enum sr_task_state state, struct task_struct *next)
{
    if (prev->prio < 0 && state == SR_TASK_RUNNABLE)
        report_depletion(hook->cpu_id, address_of(prev));
    if (prev->prio < FIRST_FAIR_PRIO || hook->slot->rt_throttled)
        report_rt_throttling(hook->cpu_id);
    if (bpf_core_field_exists(next->dl_server) && next->dl_server)
        report_fair_server(hook->cpu_id, address_of(next->dl_server));
}

#endif
