/* Finds the few events of a round that a checkpoint needs: the latest in each slot of each thread
 * or CPU. It is the costly half of keeping a checkpoint, and each lane does it by itself. */
#ifndef SR_FORMAT_WRITE_PICKER_H
#define SR_FORMAT_WRITE_PICKER_H

#include "format/write/queue.h"

#define SR_PICKER_CACHE 32768

/* For format/write alone, so the names are short. */
enum slot {
    /* Of a tid. */
    BIRTH = 1,
    DESCRIPTION,
    NAME,
    ATTRIBUTES,
    EXEC,
    OLD_TID,
    EXIT,
    OUT,
    IN,
    WAKING,
    MIGRATION,
    WAKEUP,
    SNAPSHOT,
    LATE_STACK,
    LOCK_BEGIN,
    LOCK_END,
    WORK_START,
    WORK_END,
    /* Of a CPU. */
    CPU_IN,
    CPU_IDLE,
    CPU_STATE,
    IRQ_ENTRY,
    IRQ_EXIT,
    SOFTIRQ_RAISE,
    SOFTIRQ_ENTRY,
    SOFTIRQ_EXIT,
    LOSS,
    COUNTER,
    /* Of a work item, or a cgroup. */
    ITEM_QUEUED,
    ITEM_STARTED,
    QUOTA,
    REFILL,
};

struct sr_pick {
    uint64_t key;
    const struct sr_event *event;
};

/* Zeroed, it is ready. */
struct sr_picker {
    SR_ARRAY(struct sr_pick) picks; /* In no order, and a key may repeat. */
    size_t used_count;
    uint16_t used[SR_PICKER_CACHE];
    struct sr_candidate {
        struct sr_pick pick;
        int64_t time_ns;
    } cache[SR_PICKER_CACHE];
};

/* Give it spans in order of CPU, then flush it. Both fail only when memory runs out. */
bool sr_picker_add(struct sr_picker *picker, struct sr_span span);
bool sr_picker_flush(struct sr_picker *picker);

/* `detail` tells apart vectors, counters and the classes of a loss. */
static inline uint64_t key_of(enum slot slot, uint32_t subject, uint32_t detail)
{
    return (uint64_t)subject << 32 | (detail & 0xffffff) << 8 | slot;
}

static inline enum slot slot_of(uint64_t key)
{
    return (enum slot)(key & 0xff);
}

static inline uint32_t subject_of(uint64_t key)
{
    return (uint32_t)(key >> 32);
}

#endif
