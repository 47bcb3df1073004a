/* Decides whether an event gets stacks, and makes room for them. */
#ifndef SR_BPF_CALLCHAINS_H
#define SR_BPF_CALLCHAINS_H

#include "bpf/focus.bpf.h"

#include "bpf/stacks.bpf.h"

static __always_inline struct sr_raw_stacks stacks_for(void *ctx, const struct sr_hook *hook,
                                                       enum sr_site site, uint32_t context)
{
    if (!settings.stacks)
        return (struct sr_raw_stacks){0};
    if (!is_current_in_focus())
        return skip_stacks(site, context, SR_REF_FILTERED);
    if (is_under(hook, SR_PRESSURE_SHED_STACKS))
        return skip_stacks(site, context, SR_REF_SHED);
    return take_stacks(ctx, site, context);
}

/* Like reserve_event, with the stacks in place after `size` bytes. */
static __always_inline void *reserve_with_stacks(const struct sr_hook *hook,
                                                 enum sr_raw_class class, uint8_t type,
                                                 uint64_t size, struct sr_raw_stacks stacks)
{
    char *record;

    if (!settings.stacks)
        return reserve_event(hook, class, type, size);
    record = reserve_event(hook, class, type, size + sizeof(stacks));
    if (record)
        *(struct sr_raw_stacks *)(record + size) = stacks;
    return record;
}

SEC("perf_event")
int on_sample(void *ctx)
{
    struct sr_raw_waking *sample;
    struct sr_raw_stacks stacks;
    struct sr_hook hook;
    uint32_t tid = current_tid();

    if (!tid || !begin_hook(&hook))
        return 0;
    /* The sampling interrupt hides any other that it cut into, but not a softirq. */
    uint32_t context = is_serving_softirq(&hook) ? SR_CONTEXT_SOFTIRQ : SR_CONTEXT_TASK;

    stacks = stacks_for(ctx, &hook, SR_SITE_SAMPLE, context);
    sample =
        reserve_with_stacks(&hook, SR_RAW_CLASS_SAMPLE, SR_EVENT_SAMPLE, sizeof(*sample), stacks);
    if (sample) {
        stamp(&hook, &sample->head, SR_EVENT_SAMPLE, tid, 0);
        sample->waker_tid = sample->target_cpu = sample->padding = 0;
        sample->context = context;
        submit(sample);
    }
    return end_hook(&hook);
}

#endif
