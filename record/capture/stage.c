#include "record/capture/stage.h"

#include "record/host/clock.h"

#include <string.h>

#define CLOCK_READINGS 32

bool sr_stage_suits_host(void)
{
#ifdef __x86_64__
    int64_t readings[CLOCK_READINGS];

    for (int i = 0; i < CLOCK_READINGS; i++)
        readings[i] = sr_clock_now_ns();
    for (int i = 1; i < CLOCK_READINGS; i++)
        if (readings[i] == readings[i - 1])
            return false;
    return true;
#else
    return false;
#endif
}

bool sr_stage_copy(const struct sr_stage *stage, struct sr_raw_staged *copy)
{
    bool was_busy = __atomic_load_n(&stage->is_busy, __ATOMIC_ACQUIRE);
    uint64_t end = __atomic_load_n(&stage->count, __ATOMIC_ACQUIRE);
    uint64_t first = __atomic_load_n(&stage->batch.first, __ATOMIC_ACQUIRE);
    uint32_t count = end > first ? (uint32_t)(end - first) : 0;

    memcpy(copy->records, stage->batch.records, count * sizeof(*copy->records));
    /* If the batch has gone meanwhile, the next is being written over it. */
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    copy->head.subject =
        __atomic_load_n(&stage->batch.first, __ATOMIC_ACQUIRE) == first ? count : 0;
    copy->first = first;
    return !was_busy;
}
