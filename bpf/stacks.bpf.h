/* Takes the current task's stacks from a hook. Include it after the kernel's types. */
#ifndef SR_BPF_STACKS_BPF_H
#define SR_BPF_STACKS_BPF_H

#include "bpf/stacks_records.h"

/* Call it before reserving the event and reading the clock. `context` is an sr_context. */
static __always_inline struct sr_raw_stacks take_stacks(void *ctx, enum sr_site site,
                                                        uint32_t context)
{
    (void)ctx, (void)site, (void)context;
    return (struct sr_raw_stacks){0};
}

/* In place of take_stacks; `reason` is SR_REF_SHED or SR_REF_FILTERED. */
static __always_inline struct sr_raw_stacks skip_stacks(enum sr_site site, uint32_t context,
                                                        uint32_t reason)
{
    (void)site, (void)context;
    return (struct sr_raw_stacks){reason, reason};
}

#endif
