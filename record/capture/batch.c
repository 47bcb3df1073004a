#include "record/capture/batch.h"

#include "record/host/clock.h"

#include <string.h>

#define CLOCK_READINGS 32

bool sr_batch_suits_host(void)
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

bool sr_batch_copy(const struct sr_open_batch *open, struct sr_raw_batch *copy)
{
    bool was_busy = __atomic_load_n(&open->is_busy, __ATOMIC_ACQUIRE);
    uint64_t end = __atomic_load_n(&open->count, __ATOMIC_ACQUIRE);
    uint64_t first = __atomic_load_n(&open->raw.first, __ATOMIC_ACQUIRE);
    uint32_t count = end > first ? (uint32_t)(end - first) : 0;

    memcpy(copy->records, open->raw.records, count * sizeof(*copy->records));
    /* If the batch has gone meanwhile, the next is being written over it. */
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    copy->head.subject = __atomic_load_n(&open->raw.first, __ATOMIC_ACQUIRE) == first ? count : 0;
    copy->first = first;
    return !was_busy;
}
