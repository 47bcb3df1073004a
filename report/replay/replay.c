/* The pass: reads events, hands each to the part that knows it, and closes what is open. */
#include "format/loss.h"
#include "report/replay/machine.h"
#include "report/replay/routine.h"

#include <string.h>

#define CACHED_THREADS 1024
#define PREFETCHED_EVENTS 256
#define LINE_BYTES 64
/* With the start of the observer's data. */
#define THREAD_PREFETCH_BYTES (sizeof(struct sr_live_thread) + 2 * LINE_BYTES)
#define NEXT_TID_WORD (offsetof(struct sr_switch, next_tid) / sizeof(uint32_t))
#define WOKEN_TID_WORD (offsetof(struct sr_waking, tid) / sizeof(uint32_t))

struct counter_key {
    uint32_t kind, of_cpu;
};

struct sr_replay *sr_replay_new(struct sr_reader *reader, const struct sr_observer *observer)
{
    struct sr_replay *replay = calloc(1, sizeof(*replay));

    if (!replay)
        return NULL;
    replay->reader = reader;
    replay->callers = *observer;
    replay->counters = SR_MAP(struct counter_key, uint64_t);
    replay->held_names = SR_MAP(uint64_t, bool);
    sr_quota_init(replay);
    sr_work_init(replay);
    sr_objects_init(replay);
    sr_release_init(replay);
    return replay;
}

void sr_replay_free(struct sr_replay *replay)
{
    if (!replay)
        return;
    sr_identity_free(replay);
    sr_quota_free(replay);
    for (size_t i = 0; i < replay->cpus.count; i++) {
        free(replay->cpus.items[i]->idle_locks);
        free(replay->cpus.items[i]->seen.data);
        free(replay->cpus.items[i]);
    }
    sr_array_free(&replay->cpus);
    sr_array_free(&replay->known_cpus);
    sr_array_free(&replay->interrupted_cpus);
    sr_array_free(&replay->postponed);
    sr_map_free(&replay->queued_work);
    sr_map_free(&replay->softirq_stacks);
    sr_map_free(&replay->tenures);
    sr_map_free(&replay->earlier_releases);
    sr_map_free(&replay->counters);
    free(replay);
}

void sr_machine_anomaly(struct sr_replay *replay, enum sr_anomaly_kind kind, uint32_t cpu,
                        uint32_t tid)
{
    struct sr_anomaly anomaly = {.kind = kind, .time_ns = replay->now_ns, .cpu = cpu, .tid = tid};

    if (!replay->in_pass)
        return;
    replay->totals.anomalies++;
    replay->totals.anomalies_by_kind[kind]++;
    SR_NOTIFY(replay, anomaly, &anomaly);
}

static void add_saturating(uint64_t *total, uint64_t count)
{
    *total += SR_MIN(count, INT64_MAX - *total);
}

static void apply_loss(struct sr_replay *replay, struct sr_live_cpu *cpu,
                       const struct sr_event *event)
{
    const struct sr_observer *callers = &replay->callers;

    sr_cpu_gap(replay, cpu, &event->lost);
    /* A gap of the checkpoint counts if it reaches into the pass. */
    if (!replay->in_pass &&
        event->time_ns + (int64_t)event->lost.duration_ns <= replay->totals.start_ns)
        return;
    replay->totals.gaps++;
    add_saturating(&replay->totals.lost, event->lost.count);
    add_saturating(&replay->totals.lost_by_cause[event->lost.cause], event->lost.count);
    if (callers->loss)
        sr_machine_check(replay, callers->loss(callers->context, event));
}

static void apply_counter(struct sr_replay *replay, const struct sr_event *event)
{
    struct counter_key key = {event->counter.kind, event->counter.of_cpu};
    uint64_t *value = sr_map_put(&replay->counters, &key), before;

    if (!sr_machine_check(replay, value))
        return;
    before = SR_MIN(*value, event->counter.value);
    *value = event->counter.value;
    SR_NOTIFY(replay, counter, event, *value - before);
}

static void apply_sample(struct sr_replay *replay, const struct sr_event *event)
{
    const struct sr_thread *thread = sr_thread_seen(sr_thread_named(replay, event->sample.tid));

    SR_NOTIFY(replay, sample, thread, event);
}

/* `cpu` is NULL for an event of no CPU. */
static void apply(struct sr_replay *replay, struct sr_live_cpu *cpu, const struct sr_event *event)
{
    if (replay->exits_until_sweep <= 0)
        sr_release_sweep(replay);
    switch (event->type) {
    case SR_EVENT_SWITCH:
        if (cpu)
            sr_cpu_switch(replay, cpu, event);
        break;
    case SR_EVENT_WAKING:
    case SR_EVENT_WAKEUP_NEW:
        sr_state_waking(replay, cpu, event);
        break;
    case SR_EVENT_WAKEUP:
        sr_state_wakeup(replay, event);
        break;
    case SR_EVENT_MIGRATE:
        sr_state_migrate(replay, event);
        break;
    case SR_EVENT_FORK:
    case SR_EVENT_EXEC:
    case SR_EVENT_EXIT:
    case SR_EVENT_RENAME:
    case SR_EVENT_WHOLE_NAME:
    case SR_EVENT_THREAD:
    case SR_EVENT_ATTRIBUTES:
        sr_identity_apply(replay, cpu, event);
        break;
    case SR_EVENT_SNAPSHOT:
        sr_cpu_snapshot(replay, &event->snapshot);
        break;
    case SR_EVENT_STACK:
        sr_state_late_stack(replay, &event->stack);
        break;
    case SR_EVENT_SAMPLE:
        apply_sample(replay, event);
        break;
    case SR_EVENT_IRQ_ENTRY:
    case SR_EVENT_IRQ_EXIT:
    case SR_EVENT_SOFTIRQ_RAISE:
    case SR_EVENT_SOFTIRQ_ENTRY:
    case SR_EVENT_SOFTIRQ_EXIT:
    case SR_EVENT_SOFTIRQ_SKIPPED:
    case SR_EVENT_WORK_QUEUE:
    case SR_EVENT_WORK_START:
    case SR_EVENT_WORK_END:
        if (cpu)
            sr_work_apply(replay, cpu, event);
        break;
    case SR_EVENT_LOCK_BEGIN:
    case SR_EVENT_LOCK_END:
        if (cpu)
            sr_locks_apply(replay, cpu, event);
        break;
    case SR_EVENT_WAIT:
    case SR_EVENT_READY:
    case SR_EVENT_OBJECT:
        sr_objects_apply(replay, event);
        break;
    case SR_EVENT_LOST:
        if (!sr_lost_is_sampling(&event->lost))
            apply_loss(replay, cpu, event);
        break;
    case SR_EVENT_SAMPLED:
        if (event->time_ns + (int64_t)event->sampled.duration_ns > replay->totals.start_ns)
            replay->totals.sampled |= event->sampled.flags;
        break;
    case SR_EVENT_CPU:
        sr_cpu_describe(replay, &event->processor);
        break;
    case SR_EVENT_CGROUP:
    case SR_EVENT_REFILL:
        sr_quota_apply(replay, event);
        break;
    case SR_EVENT_TIMER:
    case SR_EVENT_DEPLETED:
    case SR_EVENT_RESERVED:
    case SR_EVENT_SCHEDULER:
        sr_class_apply(replay, cpu, event);
        break;
    case SR_EVENT_COUNTER:
        apply_counter(replay, event);
        break;
    default:
        break;
    }
}

/* Equal times are ordered by CPU, which can put a switch-in before the waking, migration or
 * switch-out that allowed it. That is common in imported text, which counts microseconds. */
static bool is_premature(const struct sr_replay *replay, const struct sr_event *event)
{
    const struct sr_live_thread *next;

    if (event->type != SR_EVENT_SWITCH)
        return false;
    next = sr_thread_find(replay, event->switched.next_tid);
    return next && (next->open.state != SR_RUNNABLE || next->open.cpu != event->cpu);
}

enum postponement {
    WAIT_FOR_ANY_CAUSE,
    WAIT_IF_IMPOSSIBLE, /* An early waking or an unseen migration may be all the cause there is. */
    WAIT_NO_LONGER,
};

static bool must_wait(const struct sr_replay *replay, const struct sr_event *event,
                      enum postponement rule)
{
    const struct sr_live_thread *next;

    if (rule == WAIT_NO_LONGER || !is_premature(replay, event))
        return false;
    next = sr_thread_find(replay, event->switched.next_tid);
    return rule == WAIT_FOR_ANY_CAUSE || next->open.state == SR_RUNNING ||
           (sr_thread_is_asleep(next) && !next->has_wake);
}

/* Applies those that can go ahead, keeping each CPU's own order. False if none could. */
static bool apply_postponed(struct sr_replay *replay, enum postponement rule)
{
    struct sr_event *events = replay->postponed.items;
    size_t count = replay->postponed.count;

    for (size_t i = 0; i < count; i++)
        replay->cpu_by_id[events[i].cpu]->postponing = false;
    replay->postponed.count = 0;
    for (size_t i = 0; i < count; i++) {
        struct sr_live_cpu *cpu = replay->cpu_by_id[events[i].cpu];

        if (cpu->postponing || must_wait(replay, &events[i], rule)) {
            cpu->postponing = true;
            events[replay->postponed.count++] = events[i];
        } else {
            apply(replay, cpu, &events[i]);
        }
    }
    return replay->postponed.count < count;
}

__attribute__((cold, noinline)) static void finish_instant(struct sr_replay *replay)
{
    /* A fixed number of rounds, so that no file can make this quadratic. */
    for (int round = 0; round < 8 && replay->postponed.count > 1; round++)
        if (!apply_postponed(replay, WAIT_FOR_ANY_CAUSE) &&
            !apply_postponed(replay, WAIT_IF_IMPOSSIBLE))
            break;
    apply_postponed(replay, WAIT_NO_LONGER);
}

__attribute__((cold, noinline)) static void begin_pass(struct sr_replay *replay)
{
    finish_instant(replay);
    sr_identity_find_parents(replay);
    sr_objects_begin_pass(replay);
    replay->observer = replay->callers;
    replay->in_pass = true;
    memset(replay->totals.events_by_type, 0, sizeof(replay->totals.events_by_type));
    replay->totals.events = 0;
    replay->now_ns = replay->totals.start_ns;
}

__attribute__((noinline)) static void take_any_event(struct sr_replay *replay,
                                                     const struct sr_event *event)
{
    struct sr_live_cpu *cpu = sr_cpu_add(replay, event->cpu);

    if (cpu && (cpu->postponing || is_premature(replay, event)))
        cpu->postponing = sr_machine_check(replay, sr_array_push(&replay->postponed, *event));
    else
        apply(replay, cpu, event);
}

static void take_event(struct sr_replay *replay, const struct sr_event *event)
{
    struct sr_live_cpu *cpu = sr_cpu_find(replay, event->cpu);

    if (replay->postponed.count && event->time_ns > replay->now_ns)
        finish_instant(replay);
    replay->now_ns = SR_MAX(replay->now_ns, event->time_ns);
    if (event->type == SR_EVENT_SWITCH && cpu) {
        if (__builtin_expect(!sr_routine_switch(replay, cpu, event), 0))
            take_any_event(replay, event);
    } else if (cpu && !cpu->postponing) {
        if (event->type == SR_EVENT_WAKING)
            sr_state_waking(replay, cpu, event);
        else
            apply(replay, cpu, event);
    } else {
        take_any_event(replay, event);
    }
    replay->totals.events++;
    replay->totals.events_by_type[event->type]++;
    SR_NOTIFY(replay, event, event);
}

static void end_pass(struct sr_replay *replay, int64_t end_ns)
{
    if (!replay->in_pass)
        begin_pass(replay);
    finish_instant(replay);
    replay->totals.end_ns = replay->now_ns = SR_MAX(replay->now_ns, end_ns);
    sr_identity_find_parents(replay);
    for (size_t i = 0; i < replay->cpus.count; i++) {
        sr_cpu_end_pass(replay, replay->cpus.items[i]);
        sr_locks_end_pass(replay, replay->cpus.items[i]->idle_locks);
    }
    for (size_t i = 0; i < replay->current_threads.count; i++) {
        struct sr_live_thread *thread = replay->current_threads.items[i];

        if (!thread->seen.exited) {
            sr_state_end_pass(replay, thread);
            sr_locks_end_pass(replay, thread->locks);
        }
    }
}

/* With thousands of threads, most of a pass is waiting for their states to come from memory, so
 * those of a whole run are asked for at once. Unless it is inlined, gcc takes this for a function
 * with no effect. */
__attribute__((always_inline)) static inline void
prefetch_threads(const struct sr_replay *replay, const struct sr_event *events, size_t count)
{
    uint32_t tids[PREFETCHED_EVENTS];
    size_t found = 0;

    /* Without a branch: types are hard to predict. */
    for (size_t i = 0; i < SR_MIN(count, PREFETCHED_EVENTS); i++) {
        bool is_switch = events[i].type == SR_EVENT_SWITCH;

        tids[found] = events[i].words[is_switch ? NEXT_TID_WORD : WOKEN_TID_WORD];
        found += is_switch | (events[i].type == SR_EVENT_WAKING);
    }
    for (size_t i = 0; i < found; i++) {
        const char *thread = (const char *)sr_thread_find(replay, tids[i]);

        for (size_t at = 0; thread && at < THREAD_PREFETCH_BYTES; at += LINE_BYTES)
            __builtin_prefetch(thread + at);
    }
}

/* False once the span is over. */
static bool take_events(struct sr_replay *replay, const struct sr_event *events, size_t count,
                        int64_t to_ns)
{
    int64_t limit_ns = replay->in_pass ? to_ns : replay->totals.start_ns;

    if (replay->current_threads.count > CACHED_THREADS)
        prefetch_threads(replay, events, count);
    for (const struct sr_event *event = events; event < events + count; event++) {
        if (event->time_ns >= limit_ns) {
            if (event->time_ns >= to_ns)
                return false;
            begin_pass(replay);
            limit_ns = to_ns;
        }
        take_event(replay, event);
        if (replay->stopped)
            return false;
    }
    return true;
}

static bool run(struct sr_replay *replay, struct sr_window span, struct sr_error *err)
{
    const struct sr_event *events;
    size_t count;

    sr_reader_seek(replay->reader, span.from_ns);
    replay->totals.start_ns = sr_reader_position(replay->reader).start_ns;
    replay->routine_from_ns = replay->totals.start_ns;
    span.to_ns = SR_MAX(span.to_ns, replay->totals.start_ns);
    do {
        if (!sr_reader_read(replay->reader, &events, &count, err))
            return false;
    } while (count && take_events(replay, events, count, span.to_ns));
    if (replay->stopped)
        span.to_ns = replay->now_ns;
    if (!replay->failed)
        end_pass(replay, SR_MIN(span.to_ns, sr_reader_status(replay->reader)->end_ns));
    return true;
}

bool sr_replay_run(struct sr_replay *replay, struct sr_window span, struct sr_error *err)
{
    bool read = run(replay, span, err);

    sr_release_end_pass(replay);
    return read && sr_store_check(&replay->tid_ends, err) &&
           (!replay->failed || sr_fail_memory(err));
}

void sr_replay_stop(struct sr_replay *replay)
{
    replay->stopped = true;
}

bool sr_replay_counter(const struct sr_replay *replay, enum sr_counter_kind kind, uint32_t of_cpu,
                       uint64_t *value)
{
    struct counter_key key = {kind, of_cpu};
    const uint64_t *latest = sr_map_find(&replay->counters, &key);

    if (latest)
        *value = *latest;
    return latest != NULL;
}
