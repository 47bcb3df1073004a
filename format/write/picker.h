/* Finds the few events of a round that a checkpoint needs: the latest in each slot of each thread
 * or CPU. It is the costly half of keeping a checkpoint, and each lane does it by itself. */
#ifndef SR_FORMAT_WRITE_PICKER_H
#define SR_FORMAT_WRITE_PICKER_H

#include "format/write/queue.h"

#define SR_PICKER_CACHE 32768

/* For format/write alone, so the names are short. Each type has a slot with its own number. */
/* clang-format off */
enum slot {
    SLOT_ALWAYS, /* No slot: nothing ends the event. */
#define SLOT_OF_TYPE(constant, number, ...) SLOT_##constant = (number),
    SR_EVENTS(SLOT_OF_TYPE)
    /* A switch is in SLOT_SWITCH for the thread that leaves, and in these for the one that comes. */
    SLOT_RUNS,
    SLOT_CPU_RUNS,
    SLOT_CPU_IDLE,     /* A snapshot of tid 0. */
    SLOT_OLD_TID,      /* An exec, by the tid that it gave up. */
    SLOT_ITEM_STARTED, /* A work_start, by its item. */
    SLOT_RELEASE, /* A waking, by the lock that it released. */
    SLOTS,
    SLOT_AT_ONCE = SLOTS, /* No slot: the event only ends another. */
};
/* clang-format on */

enum scope {
    SCOPE_NONE,
    SCOPE_THREAD,
    SCOPE_CGROUP,
    SCOPE_FEW,
    SCOPE_MANY,
};

#define SR_MAX_SLOT_KEYS 2

/* The column `kept` of format/event_table.h. */
struct sr_slot_rule {
    enum scope scope;
    enum slot until;
    size_t subject_offset; /* In the event, unless there is a function. */
    size_t (*keys)(const struct sr_event *event, uint64_t *keys); /* Returns how many. */
};

extern const struct sr_slot_rule sr_slot_rules[SLOTS];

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
