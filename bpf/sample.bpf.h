/* Samples what a CPU is running. */
#ifndef SR_BPF_SAMPLE_H
#define SR_BPF_SAMPLE_H

#include "bpf/presume.bpf.h"

/* A thread that slept a moment ago holds nobody up. Over the budget, one of its samples stands for
 * several. */
#define SHORT_RUN_NS 2000000
#define SHORT_RUN_WEIGHT 4

static __always_inline bool is_in_short_run(const struct sr_cpu_slot *slot, uint32_t tid)
{
    return settings.thins_samples && slot->detail.presumes && !slot->is_urgent &&
           !is_last_sleep_older(tid, bpf_ktime_get_ns(), SHORT_RUN_NS);
}

SEC("perf_event")
int on_sample(void *ctx)
{
    struct sr_raw_waking sample = {0};
    struct sr_hook hook;
    uint32_t tid = current_tid(), weight = 0;

    if (!tid || !begin_hook(&hook))
        return 0;
    if (is_in_short_run(hook.slot, tid)) {
        hook.slot->has_skipped_sample = true;
        if (++hook.slot->short_run_samples % SHORT_RUN_WEIGHT)
            return end_hook(&hook);
        weight = SHORT_RUN_WEIGHT;
    }
    sample.head = head_of(&hook, SR_EVENT_SAMPLE, tid, weight);
    /* The sampling interrupt hides any other that it cut into, but not a softirq. */
    sample.context = is_serving_softirq(&hook) ? SR_CONTEXT_SOFTIRQ : SR_CONTEXT_TASK;
    sample.stacks = stacks_for(ctx, &hook, SR_SITE_SAMPLE, sample.context);
    emit(&hook, SR_RAW_CLASS_SAMPLE, &sample.head, sizeof(sample));
    return end_hook(&hook);
}

#endif
