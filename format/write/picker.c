#include "format/write/picker.h"

#include <stddef.h>
#include <string.h>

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

static size_t keys_of_switch(const struct sr_event *event, uint64_t *keys)
{
    size_t count = thread_key(keys, SLOT_SWITCH, event->switched.prev_tid);

    return count + thread_key(keys + count, SLOT_RUNS, event->switched.next_tid);
}

static size_t keys_of_waking(const struct sr_event *event, uint64_t *keys)
{
    size_t count = thread_key(keys, SLOT_WAKING, event->waking.tid);

    return count +
           (event->waking.object && other_key(keys + count, SLOT_RELEASE, event->waking.object, 0));
}

static size_t keys_of_exec(const struct sr_event *event, uint64_t *keys)
{
    if (event->exec.tid == event->exec.old_tid)
        return 0;
    other_key(keys, SLOT_OLD_TID, event->exec.old_tid, 0);
    return 1 + thread_key(keys + 1, SLOT_EXEC, event->exec.tid);
}

static size_t keys_of_snapshot(const struct sr_event *event, uint64_t *keys)
{
    return event->snapshot.tid ? thread_key(keys, SLOT_SNAPSHOT, event->snapshot.tid)
                               : other_key(keys, SLOT_CPU_IDLE, event->snapshot.task_cpu, 0);
}

static size_t keys_of_softirq(const struct sr_event *event, uint64_t *keys)
{
    return other_key(keys, event->type, event->cpu, event->softirq.vector);
}

static size_t keys_of_work_start(const struct sr_event *event, uint64_t *keys)
{
    other_key(keys, SLOT_ITEM_STARTED, event->work.work, 0);
    return 1 + thread_key(keys + 1, SLOT_WORK_START, event->work.tid);
}

static size_t keys_of_lock(const struct sr_event *event, uint64_t *keys)
{
    return event->lock.context == SR_CONTEXT_TASK && thread_key(keys, event->type, event->lock.tid);
}

static size_t keys_of_loss(const struct sr_event *event, uint64_t *keys)
{
    return other_key(keys, SLOT_LOST, event->cpu, event->lost.classes);
}

static size_t keys_of_counter(const struct sr_event *event, uint64_t *keys)
{
    return other_key(keys, SLOT_COUNTER, event->counter.of_cpu, event->counter.kind);
}

/* clang-format off */
#define NEVER {SCOPE_NONE, SLOT_ALWAYS, 0, NULL}
#define LATEST(scope, subject, until) \
    {SCOPE_##scope, SLOT_##until, offsetof(struct sr_event, subject), NULL}
#define LATEST_BY(scope, keys, until) {SCOPE_##scope, SLOT_##until, 0, keys}
/* NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is an initialiser. */
#define ROW(constant, number, name, class, translator, kept, fields) [number] = kept,

const struct sr_slot_rule sr_slot_rules[SLOTS] = {
    SR_EVENTS(ROW)
    [SLOT_RUNS] = LATEST_BY(THREAD, NULL, ALWAYS),
    [SLOT_CPU_RUNS] = LATEST_BY(FEW, NULL, ALWAYS),
    [SLOT_CPU_IDLE] = LATEST_BY(FEW, NULL, CPU_RUNS),
    [SLOT_OLD_TID] = LATEST_BY(THREAD, NULL, ALWAYS),
    [SLOT_ITEM_STARTED] = LATEST_BY(MANY, NULL, AT_ONCE),
    [SLOT_RELEASE] = LATEST_BY(MANY, NULL, AT_ONCE), /* But see checkpoint.c. */
};
/* clang-format on */

static size_t keys_of(const struct sr_event *event, uint64_t *keys)
{
    const struct sr_slot_rule *rule = &sr_slot_rules[event->type];
    uint32_t subject;

    if (rule->scope == SCOPE_NONE)
        return 0;
    if (rule->keys)
        return rule->keys(event, keys);
    memcpy(&subject, (const char *)event + rule->subject_offset, sizeof(subject));
    return rule->scope == SCOPE_THREAD ? thread_key(keys, event->type, subject)
                                       : other_key(keys, event->type, subject, 0);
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
static inline bool offer_busy(struct sr_picker *picker, size_t lane, enum slot slot, uint32_t tid,
                              const struct sr_event *event)
{
    return !tid || tid == SR_NO_TID ||
           offer(picker, (size_t)tid * 4 + lane, key_of(slot, tid, 0), event);
}

static bool offer_rare(struct sr_picker *picker, const struct sr_event *event)
{
    uint64_t keys[SR_MAX_SLOT_KEYS];
    size_t count = keys_of(event, keys);

    /* Of gaps, the one that ends last counts, which need not be the one that starts last. */
    if (count && event->type == SR_EVENT_LOST)
        return sr_array_push(&picker->picks, (struct sr_pick){keys[0], event});
    while (count--) {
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
            added = offer_busy(picker, 0, SLOT_SWITCH, event->switched.prev_tid, event) &&
                    offer_busy(picker, 1, SLOT_RUNS, event->switched.next_tid, event);
            last_in = event->switched.next_tid != SR_NO_TID ? event : last_in;
        } else if (event->type == SR_EVENT_WAKING && !event->waking.object) {
            added = offer_busy(picker, 2, SLOT_WAKING, event->waking.tid, event);
        } else if (event->type == SR_EVENT_MIGRATE) {
            added = offer_busy(picker, 3, SLOT_MIGRATE, event->migrate.tid, event);
        } else if (is_busy_softirq(event)) {
            last_softirqs[event->softirq.vector * 3 + event->type - SR_EVENT_SOFTIRQ_RAISE] = event;
        } else {
            added = offer_rare(picker, event);
        }
    }
    for (size_t i = 0; added && i < SR_COUNT(last_softirqs); i++)
        added = !last_softirqs[i] || offer_rare(picker, last_softirqs[i]);
    return added &&
           (!last_in ||
            sr_array_push(&picker->picks,
                          (struct sr_pick){key_of(SLOT_CPU_RUNS, last_in->cpu, 0), last_in}));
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
