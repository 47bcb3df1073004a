#include "format/write/checkpoint.h"

#define LOOK_AHEAD ((size_t)6)
#define MAX_UNUSED_CGROUPS 8192
#define MAX_OF_MANY 8192
/* A cancelled work item never starts. */
#define MAX_QUEUED_NS INT64_C(60000000000)

struct kept {
    struct sr_event event;
    /* These order one CPU's events of equal time: by update, then by place in its queue. */
    uint64_t update;
    uintptr_t place;
    bool stale;
};

void sr_checkpoint_init(struct sr_checkpoint *checkpoint)
{
    *checkpoint = (struct sr_checkpoint){.kept = SR_MAP(uint64_t, struct kept)};
}

void sr_checkpoint_free(struct sr_checkpoint *checkpoint)
{
    sr_map_free(&checkpoint->kept);
}

/* In the order of the merged stream. An absent event precedes all. */
static bool precedes(const struct kept *a, const struct kept *b)
{
    if (!a || !b)
        return b != NULL;
    if (a->event.time_ns != b->event.time_ns)
        return a->event.time_ns < b->event.time_ns;
    if (a->event.cpu != b->event.cpu)
        return a->event.cpu < b->event.cpu;
    return a->update != b->update ? a->update < b->update : a->place < b->place;
}

static uint64_t end_of_loss(const struct kept *kept)
{
    return (uint64_t)kept->event.time_ns + kept->event.lost.duration_ns;
}

static bool keep(struct sr_checkpoint *checkpoint, uint64_t key, const struct sr_event *event)
{
    struct kept fresh = {.event = *event, .update = checkpoint->updates};
    struct kept *old = sr_map_put(&checkpoint->kept, &key);
    struct sr_switch *half = &fresh.event.switched;

    if (!old)
        return false;
    fresh.place = (uintptr_t)event + (slot_of(key) != SLOT_SWITCH);
    /* The other thread has its own latest switch, or is dead. */
    if (slot_of(key) == SLOT_SWITCH) {
        half->next_tid = SR_NO_TID;
        half->flags &= ~(uint32_t)SR_SWITCH_NEXT_THROTTLED;
    } else if (event->type == SR_EVENT_SWITCH) {
        *half = (struct sr_switch){.prev_tid = SR_NO_TID,
                                   .next_tid = half->next_tid,
                                   .flags = half->flags & SR_SWITCH_NEXT_THROTTLED};
    }
    if (slot_of(key) == SLOT_RELEASE)
        fresh.event.waking = (struct sr_waking){.tid = SR_NO_TID,
                                                .waker_tid = SR_NO_TID,
                                                .flags = SR_WAKING_RELEASED,
                                                .object = event->waking.object};
    if (slot_of(key) == SLOT_LOST ? end_of_loss(old) <= end_of_loss(&fresh)
                                  : !old->update || precedes(old, &fresh))
        *old = fresh;
    return true;
}

static struct kept *find(const struct sr_checkpoint *checkpoint, enum slot slot, uint32_t subject,
                         uint32_t detail)
{
    uint64_t key = key_of(slot, subject, detail);

    return sr_map_find(&checkpoint->kept, &key);
}

static bool is_final(const struct kept *kept)
{
    const struct sr_event *event = &kept->event;
    bool is_switch = event->type == SR_EVENT_SWITCH;
    uint32_t state = is_switch ? event->switched.state : event->snapshot.state;

    return (state == SR_TASK_DEAD || state == SR_TASK_ZOMBIE) &&
           !(is_switch ? event->switched.flags & SR_SWITCH_PREEMPT
                       : event->snapshot.flags & SR_SNAPSHOT_ON_CPU);
}

/* An exec by a thread that is not the leader matters until the new tid has switched out. */
static bool exec_is_settled(const struct sr_checkpoint *checkpoint, const struct kept *exec)
{
    const struct kept *out = find(checkpoint, SLOT_SWITCH, exec->event.exec.tid, 0);

    return precedes(exec, out);
}

/* The last event of a tid's past owners; nothing up to it matters any more. */
static const struct kept *end_of_past(const struct sr_checkpoint *checkpoint, uint32_t tid)
{
    const struct kept *out = find(checkpoint, SLOT_SWITCH, tid, 0);
    const struct kept *found = find(checkpoint, SLOT_SNAPSHOT, tid, 0);
    const struct kept *moved = find(checkpoint, SLOT_OLD_TID, tid, 0), *end = NULL;

    if (out && is_final(out))
        end = out;
    if (found && is_final(found) && precedes(end, found))
        end = found;
    if (moved && exec_is_settled(checkpoint, moved) && precedes(end, moved))
        end = moved;
    return end;
}

static bool survives_exec(enum slot slot)
{
    return slot == SLOT_FORK || slot == SLOT_THREAD || slot == SLOT_RENAME ||
           slot == SLOT_ATTRIBUTES || slot == SLOT_OLD_TID;
}

static bool is_stale_of_thread(const struct sr_checkpoint *checkpoint, enum slot slot, uint32_t tid,
                               const struct kept *kept)
{
    const struct kept *end = end_of_past(checkpoint, tid);
    const struct kept *birth = find(checkpoint, SLOT_FORK, tid, 0);
    const struct kept *exec = find(checkpoint, SLOT_EXEC, tid, 0);

    if (precedes(kept, birth) && kept->event.time_ns < birth->event.time_ns)
        return true;
    /* What follows a death is of a new thread only if that was born, described or has run. */
    if (end && (!precedes(end, kept) || !(precedes(end, birth) || precedes(end, exec) ||
                                          precedes(end, find(checkpoint, SLOT_THREAD, tid, 0)) ||
                                          precedes(end, find(checkpoint, SLOT_RUNS, tid, 0)) ||
                                          precedes(end, find(checkpoint, SLOT_SWITCH, tid, 0)))))
        return true;
    if (!survives_exec(slot) && exec && exec_is_settled(checkpoint, exec) && !precedes(exec, kept))
        return true;
    return slot == SLOT_SNAPSHOT && precedes(kept, find(checkpoint, SLOT_SWITCH, tid, 0));
}

static bool is_stale(const struct sr_checkpoint *checkpoint, uint64_t key, const struct kept *kept,
                     int64_t now_ns)
{
    uint32_t subject = subject_of(key), detail = (uint32_t)key >> 8;
    enum slot slot = slot_of(key);
    const struct sr_slot_rule *rule = &sr_slot_rules[slot];

    if (rule->until == SLOT_AT_ONCE ||
        (rule->until && precedes(kept, find(checkpoint, rule->until, subject, detail))))
        return true;
    if (slot == SLOT_WORK_QUEUE)
        return now_ns - kept->event.time_ns > MAX_QUEUED_NS;
    return rule->scope == SCOPE_THREAD && is_stale_of_thread(checkpoint, slot, subject, kept);
}

static uint64_t key_at(const struct sr_checkpoint *checkpoint, size_t index)
{
    return *(const uint64_t *)sr_map_key_at(&checkpoint->kept, index);
}

/* No event says that a cgroup is gone, so under churn keep only those that hold a thread. */
static void spare_used_cgroups(struct sr_checkpoint *checkpoint)
{
    for (size_t i = 0; i < checkpoint->kept.count; i++) {
        const struct kept *kept = sr_map_value_at(&checkpoint->kept, i);

        if (slot_of(key_at(checkpoint, i)) != SLOT_ATTRIBUTES || kept->stale)
            continue;
        for (enum slot slot = 0; slot < SLOTS; slot++) {
            struct kept *used = sr_slot_rules[slot].scope == SCOPE_CGROUP
                                    ? find(checkpoint, slot, kept->event.attributes.cgroup, 0)
                                    : NULL;

            if (used)
                used->stale = false;
        }
    }
}

/* A request from before then may have lost its end, and would seem open for ever. */
static int64_t end_of_request_loss(const struct sr_checkpoint *checkpoint)
{
    int64_t end_ns = -1;

    for (size_t i = 0; i < checkpoint->kept.count; i++) {
        const struct kept *kept = sr_map_value_at(&checkpoint->kept, i);

        if (kept->event.type == SR_EVENT_LOST && kept->event.lost.classes & SR_CLASS_REQUEST)
            end_ns = SR_MAX(end_ns, (int64_t)end_of_loss(kept));
    }
    return end_ns;
}

/* A waiter saw its lock's holder when it went to sleep, and a release since then outdates that. */
static void spare_awaited_releases(struct sr_checkpoint *checkpoint)
{
    for (size_t i = 0; i < checkpoint->kept.count; i++) {
        const struct kept *kept = sr_map_value_at(&checkpoint->kept, i);
        struct kept *release = slot_of(key_at(checkpoint, i)) == SLOT_WAIT && !kept->stale
                                   ? find(checkpoint, SLOT_RELEASE, kept->event.waited.object, 0)
                                   : NULL;

        if (release)
            release->stale = false;
    }
}

static void prune(struct sr_checkpoint *checkpoint, int64_t now_ns)
{
    size_t cgroups = 0, counts[SLOTS] = {0};
    int64_t doubtful_ns = end_of_request_loss(checkpoint);

    /* Marks first, since one event's fate depends on others that go too. */
    for (size_t i = 0; i < checkpoint->kept.count; i++) {
        struct kept *kept = sr_map_value_at(&checkpoint->kept, i);
        uint64_t key = key_at(checkpoint, i);
        enum scope scope = sr_slot_rules[slot_of(key)].scope;

        kept->stale = is_stale(checkpoint, key, kept, now_ns) ||
                      (sr_slot_rules[slot_of(key)].until == SLOT_REQUEST_END &&
                       kept->event.time_ns <= doubtful_ns) ||
                      (scope == SCOPE_CGROUP && ++cgroups > MAX_UNUSED_CGROUPS) ||
                      (scope == SCOPE_MANY && ++counts[slot_of(key)] > MAX_OF_MANY);
    }
    spare_awaited_releases(checkpoint);
    if (cgroups > MAX_UNUSED_CGROUPS)
        spare_used_cgroups(checkpoint);
    for (size_t i = checkpoint->kept.count; i--;) {
        uint64_t key = key_at(checkpoint, i);

        if (((struct kept *)sr_map_value_at(&checkpoint->kept, i))->stale)
            sr_map_remove(&checkpoint->kept, &key);
    }
    checkpoint->count_after_pruning = checkpoint->kept.count;
}

bool sr_checkpoint_update(struct sr_checkpoint *checkpoint, struct sr_picker *picker)
{
    const struct sr_pick *picks = picker->picks.items;

    checkpoint->updates++;
    for (size_t i = 0; i < picker->picks.count; i++) {
        /* With thousands of threads, nearly every step here would miss the cache. */
        if (i + 2 * LOOK_AHEAD < picker->picks.count) {
            sr_map_prefetch(&checkpoint->kept, &picks[i + LOOK_AHEAD].key,
                            &picks[i + 2 * LOOK_AHEAD].key);
            __builtin_prefetch(picks[i + LOOK_AHEAD].event);
            __builtin_prefetch(&picks[i + LOOK_AHEAD].event->words[7]);
        }
        if (!keep(checkpoint, picks[i].key, picks[i].event))
            return false;
    }
    picker->picks.count = 0;
    return true;
}

void sr_checkpoint_trim(struct sr_checkpoint *checkpoint, int64_t now_ns)
{
    if (checkpoint->kept.count > 4 * checkpoint->count_after_pruning + 8192)
        prune(checkpoint, now_ns);
}

static int by_cpu_then_time(const void *left, const void *right)
{
    const struct kept *a = *(const struct kept *const *)left,
                      *b = *(const struct kept *const *)right;

    if (a->event.cpu != b->event.cpu)
        return a->event.cpu < b->event.cpu ? -1 : 1;
    return precedes(b, a) - precedes(a, b);
}

bool sr_checkpoint_list(struct sr_checkpoint *checkpoint, int64_t now_ns, sr_event_list *events)
{
    SR_ARRAY(const struct kept *) sorted = {0};

    prune(checkpoint, now_ns);
    events->count = 0;
    if (!sr_array_reserve(events, checkpoint->kept.count) ||
        !sr_array_reserve(&sorted, checkpoint->kept.count))
        return false;
    for (size_t i = 0; i < checkpoint->kept.count; i++) {
        const struct kept *kept = sr_map_value_at(&checkpoint->kept, i);
        enum slot slot = slot_of(key_at(checkpoint, i));

        /* These two are second copies, but for the switch to idle. */
        if (slot != SLOT_OLD_TID && (slot != SLOT_CPU_RUNS || !kept->event.switched.next_tid))
            sorted.items[sorted.count++] = kept;
    }
    sr_array_sort(&sorted, by_cpu_then_time);
    for (size_t i = 0; i < sorted.count; i++)
        events->items[events->count++] = sorted.items[i]->event;
    sr_array_free(&sorted);
    return true;
}
