#include "format/write/picker.h"

#define MAX_KEYS 2
#define LOOK_AHEAD 8
#define BUSY_VECTORS 16

static size_t thread_key(uint64_t *keys, enum slot slot, uint32_t tid)
{
    *keys = key_of(slot, tid, 0);
    return tid && tid != SR_NO_TID;
}

static size_t other_key(uint64_t *keys, enum slot slot, uint32_t subject, uint32_t detail)
{
    *keys = key_of(slot, subject, detail);
    return 1;
}

static size_t rare_keys(const struct sr_event *event, uint64_t *keys)
{
    static const uint8_t thread_slots[SR_EVENT_TYPES] = {
        [SR_EVENT_WAKEUP_NEW] = WAKING,
        [SR_EVENT_WAKEUP] = WAKEUP,
        [SR_EVENT_FORK] = BIRTH,
        [SR_EVENT_EXIT] = EXIT,
        [SR_EVENT_RENAME] = NAME,
        [SR_EVENT_THREAD] = DESCRIPTION,
        [SR_EVENT_ATTRIBUTES] = ATTRIBUTES,
        [SR_EVENT_STACK] = LATE_STACK,
        [SR_EVENT_WORK_END] = WORK_END,
    };
    bool entry = event->type == SR_EVENT_IRQ_ENTRY || event->type == SR_EVENT_LOCK_BEGIN;

    switch (event->type) {
    case SR_EVENT_EXEC:
        if (event->exec.tid == event->exec.old_tid)
            return 0;
        other_key(keys, OLD_TID, event->exec.old_tid, 0);
        return 1 + thread_key(keys + 1, EXEC, event->exec.tid);
    case SR_EVENT_SNAPSHOT:
        return event->snapshot.tid ? thread_key(keys, SNAPSHOT, event->snapshot.tid)
                                   : other_key(keys, CPU_IDLE, event->snapshot.task_cpu, 0);
    case SR_EVENT_IRQ_ENTRY:
    case SR_EVENT_IRQ_EXIT:
        return other_key(keys, entry ? IRQ_ENTRY : IRQ_EXIT, event->cpu, 0);
    case SR_EVENT_SOFTIRQ_RAISE:
    case SR_EVENT_SOFTIRQ_ENTRY:
    case SR_EVENT_SOFTIRQ_EXIT:
        return other_key(keys, SOFTIRQ_RAISE + (event->type - SR_EVENT_SOFTIRQ_RAISE), event->cpu,
                         event->softirq.vector);
    case SR_EVENT_WORK_QUEUE:
        return other_key(keys, ITEM_QUEUED, event->work.work, 0);
    case SR_EVENT_WORK_START:
        other_key(keys, ITEM_STARTED, event->work.work, 0);
        return 1 + thread_key(keys + 1, WORK_START, event->work.tid);
    case SR_EVENT_LOCK_BEGIN:
    case SR_EVENT_LOCK_END:
        if (event->lock.context != SR_CONTEXT_TASK)
            return 0;
        return thread_key(keys, entry ? LOCK_BEGIN : LOCK_END, event->lock.tid);
    case SR_EVENT_CPU:
        return other_key(keys, CPU_STATE, event->processor.id, 0);
    case SR_EVENT_CGROUP:
        return other_key(keys, QUOTA, event->cgroup.path, 0);
    case SR_EVENT_REFILL:
        return other_key(keys, REFILL, event->refill.cgroup, 0);
    case SR_EVENT_COUNTER:
        return other_key(keys, COUNTER, event->counter.of_cpu, event->counter.kind);
    default:
        /* Each of these has its tid first. */
        return thread_slots[event->type]
                   ? thread_key(keys, thread_slots[event->type], event->words[0])
                   : 0;
    }
}

/* A key that another displaces becomes a pick at once, so a collision costs only time. */
static inline bool offer(struct sr_picker *picker, size_t place, uint64_t key,
                         const struct sr_event *event)
{
    struct sr_candidate *held = &picker->cache[place % SR_PICKER_CACHE];

    if (held->pick.key == key) {
        bool later = event->time_ns >= held->time_ns;

        held->pick.event = later ? event : held->pick.event;
        held->time_ns = later ? event->time_ns : held->time_ns;
        return true;
    }
    if (!held->pick.key)
        picker->used[picker->used_count++] = (uint16_t)(place % SR_PICKER_CACHE);
    else if (!sr_array_push(&picker->picks, held->pick))
        return false;
    *held = (struct sr_candidate){{key, event}, event->time_ns};
    return true;
}

/* A thread's four busiest slots lie side by side, and near those of its neighbours in tid. */
static inline bool offer_busy(struct sr_picker *picker, enum slot slot, uint32_t tid,
                              const struct sr_event *event)
{
    return !tid || tid == SR_NO_TID ||
           offer(picker, (size_t)tid * 4 + (slot - OUT), key_of(slot, tid, 0), event);
}

static bool offer_rare(struct sr_picker *picker, const struct sr_event *event)
{
    uint64_t keys[MAX_KEYS];

    /* Of gaps, the one that ends last counts, which need not be the one that starts last. */
    if (event->type == SR_EVENT_LOST)
        return sr_array_push(
            &picker->picks, (struct sr_pick){key_of(LOSS, event->cpu, event->lost.classes), event});
    for (size_t count = rare_keys(event, keys); count--;) {
        if (!offer(picker, (size_t)(keys[count] * 0x9e3779b97f4a7c15U >> 40), keys[count], event))
            return false;
    }
    return true;
}

static bool is_busy_softirq(const struct sr_event *event)
{
    return event->type >= SR_EVENT_SOFTIRQ_RAISE && event->type <= SR_EVENT_SOFTIRQ_EXIT &&
           event->softirq.vector < BUSY_VECTORS;
}

bool sr_picker_add(struct sr_picker *picker, struct sr_span span)
{
    const struct sr_event *last_in = NULL, *last_softirqs[3 * BUSY_VECTORS] = {0};
    bool added = true;

    for (const struct sr_event *event = span.events; added && span.count--; event++) {
        /* Each of the busy types has a tid first, and a switch's other one comes round next. */
        if (span.count > LOOK_AHEAD) {
            size_t place = (size_t)event[LOOK_AHEAD].words[0] * 4 % SR_PICKER_CACHE;

            __builtin_prefetch(&picker->cache[place]);
            __builtin_prefetch(&picker->cache[place + 2].time_ns);
        }
        if (event->type == SR_EVENT_SWITCH) {
            added = offer_busy(picker, OUT, event->switched.prev_tid, event) &&
                    offer_busy(picker, IN, event->switched.next_tid, event);
            last_in = event->switched.next_tid != SR_NO_TID ? event : last_in;
        } else if (event->type == SR_EVENT_WAKING) {
            added = offer_busy(picker, WAKING, event->waking.tid, event);
        } else if (event->type == SR_EVENT_MIGRATE) {
            added = offer_busy(picker, MIGRATION, event->migrate.tid, event);
        } else if (is_busy_softirq(event)) {
            last_softirqs[event->softirq.vector * 3 + event->type - SR_EVENT_SOFTIRQ_RAISE] = event;
        } else {
            added = offer_rare(picker, event);
        }
    }
    for (size_t i = 0; added && i < SR_COUNT(last_softirqs); i++)
        added = !last_softirqs[i] || offer_rare(picker, last_softirqs[i]);
    return added &&
           (!last_in || sr_array_push(&picker->picks,
                                      (struct sr_pick){key_of(CPU_IN, last_in->cpu, 0), last_in}));
}

bool sr_picker_flush(struct sr_picker *picker)
{
    if (!sr_array_reserve(&picker->picks, picker->used_count))
        return false;
    for (size_t i = 0; i < picker->used_count; i++) {
        struct sr_pick *pick = &picker->cache[picker->used[i]].pick;

        picker->picks.items[picker->picks.count++] = *pick;
        pick->key = 0;
    }
    picker->used_count = 0;
    return true;
}
