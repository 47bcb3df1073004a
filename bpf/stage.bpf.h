/* Softirq events come three to a network packet, and a ring's lock and barriers would be most of
 * their cost. So each is one word in its CPU's stage, which goes to the ring when it is full. Rec
 * reads the rest from the stage itself, so no event waits for a later one. */
#ifndef SR_BPF_STAGE_H
#define SR_BPF_STAGE_H

#include "bpf/emit.bpf.h"

/* If the ring has no room, rec finds the loss as a jump in the numbers. */
__noinline int send_stage(uint32_t cpu)
{
    struct sr_hook hook = {.slot = slot_of(cpu), .cpu_id = cpu};
    struct sr_raw_staged *record;

    if (!settings.stages_softirqs || !hook.slot || !(record = reserve(&hook, sizeof(*record))))
        return 0;
    stamp(&hook, &record->head, SR_RAW_STAGED, SR_STAGE_WORDS, 0);
    record->first = hook.slot->stage.count - (SR_STAGE_WORDS - 1);
    __builtin_memcpy(record->words, hook.slot->stage.words, sizeof(record->words));
    submit(record);
    return 0;
}

/* False if the event must go to the ring by itself. */
static __always_inline bool stage_softirq(const struct sr_hook *hook, uint8_t type, uint32_t vector,
                                          uint8_t context)
{
    volatile struct sr_stage *stage = &hook->slot->stage;
    uint64_t number;

    /* Whatever interrupts between the test and the store is done before this goes on. */
    if (!settings.stages_softirqs || vector >= SR_STAGED_VECTORS || stage->is_busy ||
        is_under(hook, SR_PRESSURE_SHED_MINOR))
        return false;
    stage->is_busy = true;
    number = stage->count;
    stage->words[number % SR_STAGE_WORDS] =
        SR_STAGED(bpf_ktime_get_ns(), number, type, vector, context);
    if (number % SR_STAGE_WORDS == SR_STAGE_WORDS - 1)
        send_stage(hook->cpu_id);
    stage->count = number + 1;
    stage->is_busy = false;
    return true;
}

#endif
