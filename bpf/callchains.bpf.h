/* Decides whether an event gets stacks. */
#ifndef SR_BPF_CALLCHAINS_H
#define SR_BPF_CALLCHAINS_H

#include "bpf/focus.bpf.h"

#include "bpf/stacks.bpf.h"

static __always_inline struct sr_raw_stacks stacks_for(void *ctx, const struct sr_hook *hook,
                                                       enum sr_stack_site site, uint32_t context)
{
    if (!settings.stacks)
        return (struct sr_raw_stacks){0};
    if (!is_current_in_focus())
        return skip_stacks(site, context, SR_REF_FILTERED);
    if (is_under(hook, SR_PRESSURE_SHED_STACKS))
        return skip_stacks(site, context, SR_REF_SHED);
    return take_stacks(ctx, site, context);
}

#endif
