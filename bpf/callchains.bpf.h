/* Decides whether an event gets stacks; and takes samples. */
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

SEC("perf_event")
int on_sample(void *ctx)
{
    struct sr_raw_waking sample = {0};
    struct sr_hook hook;
    uint32_t tid = current_tid();

    if (!tid || !begin_hook(&hook))
        return 0;
    sample.head = head_of(&hook, SR_EVENT_SAMPLE, tid, 0);
    /* The sampling interrupt hides any other that it cut into, but not a softirq. */
    sample.context = is_serving_softirq(&hook) ? SR_CONTEXT_SOFTIRQ : SR_CONTEXT_TASK;
    sample.stacks = stacks_for(ctx, &hook, SR_SITE_SAMPLE, sample.context);
    emit(&hook, SR_RAW_CLASS_SAMPLE, &sample.head, sizeof(sample));
    return end_hook(&hook);
}

#endif
