#include "record/capture/stage.h"

#include "record/host/clock.h"

#define CLOCK_READINGS 32

bool sr_stage_suits_clock(void)
{
    int64_t readings[CLOCK_READINGS];

    for (int i = 0; i < CLOCK_READINGS; i++)
        readings[i] = sr_clock_now_ns();
    for (int i = 1; i < CLOCK_READINGS; i++)
        if (readings[i] == readings[i - 1])
            return false;
    return true;
}

bool sr_stage_copy(const struct sr_stage *stage, uint32_t cpu, struct sr_raw_staged *copy)
{
    bool was_busy = __atomic_load_n(&stage->is_busy, __ATOMIC_ACQUIRE);
    uint64_t end = __atomic_load_n(&stage->count, __ATOMIC_ACQUIRE), now_at;
    uint32_t count = 0;

    copy->first = end - end % SR_STAGE_WORDS;
    /* Hooks have no barriers, so on arm64 the count may be ahead of a word. */
    for (; copy->first + count < end; count++) {
        copy->words[count] = __atomic_load_n(&stage->words[count], __ATOMIC_ACQUIRE);
        if (!SR_STAGED_IS_OF_LAP(copy->words[count], copy->first))
            break;
    }
    now_at = __atomic_load_n(&stage->count, __ATOMIC_ACQUIRE);
    if (now_at >= copy->first + SR_STAGE_WORDS) {
        copy->first = end = now_at - now_at % SR_STAGE_WORDS;
        count = 0;
    }
    copy->head =
        (struct sr_raw_head){(uint64_t)sr_clock_now_ns(), count, (uint16_t)cpu, SR_RAW_STAGED, 0};
    return !was_busy && copy->first + count == end;
}
