/* What each CPU runs: switches, the snapshots that precede them, and the gaps that hide them. */
#include "report/replay/machine.h"

static void begin(struct sr_replay *replay, struct sr_live_cpu *cpu, enum sr_cpu_use use,
                  int64_t since_ns)
{
    cpu->since_ns = since_ns;
    cpu->open.start_ns = SR_MAX(since_ns, replay->totals.start_ns);
    cpu->open.use = use;
    cpu->open.thread = NULL;
    cpu->thread = NULL;
    cpu->tid = SR_NO_TID;
    cpu->found = cpu->fresh = false;
}

static void report(struct sr_replay *replay, struct sr_live_cpu *cpu, int64_t end_ns)
{
    cpu->open.end_ns = end_ns;
    if (end_ns > cpu->open.start_ns)
        SR_NOTIFY(replay, cpu_interval, &cpu->open);
}

static void list(struct sr_replay *replay, struct sr_live_cpu *cpu)
{
    if (!cpu->listed)
        cpu->listed = sr_machine_check(replay, sr_array_push(&replay->known_cpus, cpu));
}

static void begin_watching(struct sr_replay *replay, struct sr_live_cpu *cpu, int64_t since_ns)
{
    begin(replay, cpu, SR_USE_UNKNOWN, since_ns);
    cpu->fresh = true;
}

struct sr_live_cpu *sr_cpu_add(struct sr_replay *replay, uint32_t id)
{
    struct sr_live_cpu *cpu;
    void *data;

    if (id >= SR_MAX_CPUS)
        return NULL;
    if (replay->cpu_by_id[id])
        return replay->cpu_by_id[id];
    cpu = calloc(1, sizeof(*cpu));
    data = calloc(1, replay->callers.cpu_data_bytes + 1);
    if (!sr_machine_check(replay, cpu && data && sr_array_push(&replay->cpus, cpu))) {
        free(cpu);
        free(data);
        return NULL;
    }
    cpu->seen = (struct sr_cpu){.index = (uint32_t)replay->cpus.count - 1,
                                .id = id,
                                .core = -1,
                                .package = -1,
                                .node = -1,
                                .data = data};
    cpu->open.cpu = &cpu->seen;
    begin_watching(replay, cpu, SR_MIN(replay->now_ns, replay->totals.start_ns));
    return replay->cpu_by_id[id] = cpu;
}

/* `thread` is NULL for the idle task. */
static void run(struct sr_replay *replay, struct sr_live_cpu *cpu, struct sr_live_thread *thread,
                int64_t since_ns, uint32_t flags)
{
    begin(replay, cpu, thread ? SR_USE_BUSY : SR_USE_IDLE, since_ns);
    list(replay, cpu);
    cpu->tid = 0;
    if (!thread)
        return;
    cpu->thread = thread;
    cpu->tid = thread->key_tid;
    cpu->open.thread = &thread->seen;
    thread->open.cpu = cpu->seen.id;
    sr_state_begin(replay, thread, SR_RUNNING, since_ns, flags);
}

void sr_cpu_forget(struct sr_replay *replay, struct sr_live_cpu *cpu, int64_t until_ns,
                   uint32_t reason)
{
    if (cpu->tid == SR_NO_TID)
        return;
    until_ns = SR_MAX(until_ns, cpu->since_ns);
    if (cpu->thread)
        sr_state_forget(replay, cpu->thread, until_ns, reason);
    report(replay, cpu, until_ns);
    begin(replay, cpu, SR_USE_UNKNOWN, until_ns);
}

/* Takes a thread off the CPU that was thought to be running it. */
static void take_off_cpu(struct sr_replay *replay, struct sr_live_thread *thread, uint32_t new_cpu)
{
    struct sr_live_cpu *cpu = replay->cpu_by_id[thread->open.cpu];

    if (!cpu->found && new_cpu != SR_NO_CPU)
        sr_machine_anomaly(replay, SR_ANOMALY_RUNS_TWICE, new_cpu, thread->seen.tid);
    sr_cpu_forget(replay, cpu, 0, SR_INTERVAL_ANOMALY);
    cpu->departed = thread;
}

/* A CPU that has neither switched nor lost anything has run the same thread all along. */
static void deduce_run(struct sr_replay *replay, struct sr_live_cpu *cpu,
                       struct sr_live_thread *prev)
{
    int64_t since_ns = SR_MAX(cpu->open.start_ns, prev ? prev->open.start_ns : 0);

    if (since_ns > cpu->open.start_ns)
        report(replay, cpu, since_ns);
    if (prev)
        sr_state_end_unknown(replay, prev, since_ns);
    run(replay, cpu, prev, since_ns, SR_INTERVAL_CUT_START | SR_INTERVAL_FOUND);
}

/* The switch is from something other than what the CPU was known to be running.
 * Returns the outgoing thread, running on this CPU or else unknown; NULL if there is none. */
static struct sr_live_thread *reconcile(struct sr_replay *replay, struct sr_live_cpu *cpu,
                                        uint32_t prev_tid)
{
    bool contradicted = cpu->tid != SR_NO_TID && !cpu->found;
    struct sr_live_thread *prev;

    if (cpu->thread && sr_thread_took_tid(replay, cpu->thread, prev_tid))
        return cpu->thread;
    if (contradicted)
        sr_machine_anomaly(replay, SR_ANOMALY_WRONG_PREV, cpu->seen.id, prev_tid);
    if (cpu->tid == SR_NO_TID && cpu->departed && cpu->departed->key_tid == prev_tid)
        return NULL;
    sr_cpu_forget(replay, cpu, 0, SR_INTERVAL_ANOMALY);
    prev = sr_thread_live(replay, prev_tid);
    if (prev && prev->open.state == SR_RUNNING)
        take_off_cpu(replay, prev, contradicted ? SR_NO_CPU : cpu->seen.id);
    else if (prev && prev->open.state != SR_UNKNOWN)
        sr_state_forget(replay, prev, cpu->since_ns, SR_INTERVAL_ANOMALY);
    else if (cpu->fresh && sr_cpu_intact(replay, cpu, SR_GAP_SCHED, cpu->since_ns))
        deduce_run(replay, cpu, prev);
    return prev;
}

static struct sr_live_thread *find_next(struct sr_replay *replay, const struct sr_live_cpu *cpu,
                                        uint32_t tid)
{
    struct sr_live_thread *next = sr_thread_find(replay, tid), *leader;

    if (!next || next->seen.exited)
        return sr_thread_live(replay, tid);
    if (next->open.state != SR_RUNNING)
        return next;
    /* A leader that was preempted while exiting comes back under the tid that an exec gave it. */
    leader = sr_thread_find(replay, next->seen.tgid);
    if (leader && leader->open.state == SR_RUNNABLE && sr_thread_took_tid(replay, leader, tid))
        return leader;
    take_off_cpu(replay, next, cpu->seen.id);
    return next;
}

static void switch_out(struct sr_replay *replay, struct sr_live_cpu *cpu,
                       struct sr_live_thread *prev, const struct sr_event *event)
{
    if (cpu->depth || cpu->worker)
        sr_work_switch_out(replay, cpu, prev);
    report(replay, cpu, replay->now_ns);
    if (prev)
        sr_state_switch_out(replay, prev, event);
}

static struct sr_live_thread *switch_in(struct sr_replay *replay, struct sr_live_cpu *cpu,
                                        const struct sr_switch *switched)
{
    struct sr_live_thread *next =
        switched->next_tid ? find_next(replay, cpu, switched->next_tid) : NULL;

    cpu->departed = NULL;
    if (switched->flags & SR_SWITCH_NEXT_THROTTLED)
        replay->throttling = true;
    if (next)
        sr_state_switch_in(replay, next, cpu->seen.id, switched->flags);
    if (next && next->work)
        sr_work_switch_in(replay, cpu, next);
    if (sr_cpu_intact(replay, cpu, SR_GAP_SCHED, replay->now_ns) && !cpu->seen.unrecorded &&
        switched->next_tid != SR_NO_TID) {
        run(replay, cpu, next, replay->now_ns, 0);
        return next;
    }
    begin(replay, cpu, SR_USE_UNKNOWN, replay->now_ns);
    if (next)
        sr_state_begin(replay, next, SR_UNKNOWN, replay->now_ns, SR_INTERVAL_LOST);
    return next;
}

/* A checkpoint keeps each thread's and each CPU's latest switches, so the two sides stand alone. */
static void restore_switch(struct sr_replay *replay, struct sr_live_cpu *cpu,
                           const struct sr_event *event)
{
    struct sr_live_thread *prev = sr_thread_live(replay, event->switched.prev_tid);

    if (prev) {
        struct sr_live_cpu *last =
            prev->open.state == SR_RUNNING ? replay->cpu_by_id[prev->open.cpu] : NULL;

        if (last)
            begin(replay, last, SR_USE_UNKNOWN, replay->now_ns);
        /* Its switch-in was not kept, so a waking since its last switch-out may be an early one. */
        prev->has_wake &= last || prev->last_out_ns < 0;
        sr_state_switch_out(replay, prev, event);
    }
    if (event->switched.next_tid != SR_NO_TID) {
        sr_cpu_forget(replay, cpu, replay->now_ns, SR_INTERVAL_ANOMALY);
        switch_in(replay, cpu, &event->switched);
    }
}

void sr_cpu_switch(struct sr_replay *replay, struct sr_live_cpu *cpu, const struct sr_event *event)
{
    const struct sr_switch *switched = &event->switched;
    struct sr_live_thread *prev = cpu->thread, *next;

    if (!replay->in_pass) {
        restore_switch(replay, cpu, event);
        return;
    }
    if (switched->prev_tid == SR_NO_TID) {
        sr_cpu_forget(replay, cpu, 0, SR_INTERVAL_ANOMALY);
        prev = NULL;
    } else if (switched->prev_tid != cpu->tid) {
        prev = reconcile(replay, cpu, switched->prev_tid);
    }
    switch_out(replay, cpu, prev, event);
    next = switch_in(replay, cpu, switched);
    sr_cpu_report_handover(replay, cpu, prev, next, event);
}

void sr_cpu_describe(struct sr_replay *replay, const struct sr_processor *processor)
{
    bool is_new = !sr_cpu_find(replay, processor->id);
    struct sr_live_cpu *cpu = sr_cpu_add(replay, processor->id);

    if (!cpu)
        return;
    if (processor->state != SR_CPU_OFFLINE) {
        cpu->seen.core = processor->core;
        cpu->seen.package = processor->package;
        cpu->seen.node = processor->node;
        cpu->seen.cache = processor->cache;
        cpu->seen.flags = processor->flags;
    }
    cpu->seen.unrecorded = processor->state == SR_CPU_UNRECORDED;
    if (cpu->seen.unrecorded) {
        replay->partial = true;
        replay->routine_from_ns = INT64_MAX;
    }
    if (processor->state == SR_CPU_ONLINE && !is_new && cpu->open.use != SR_USE_OFFLINE)
        return;
    sr_cpu_forget(replay, cpu, replay->now_ns, 0);
    report(replay, cpu, replay->now_ns);
    if (processor->state == SR_CPU_ONLINE)
        begin_watching(replay, cpu, replay->now_ns);
    else
        begin(replay, cpu, cpu->seen.unrecorded ? SR_USE_UNKNOWN : SR_USE_OFFLINE, replay->now_ns);
}

static void found_running(struct sr_replay *replay, struct sr_live_thread *thread, uint32_t cpu_id)
{
    struct sr_live_cpu *cpu = sr_cpu_add(replay, cpu_id);

    if (!cpu || cpu->open.use != SR_USE_UNKNOWN || cpu->seen.unrecorded ||
        !sr_cpu_intact(replay, cpu, SR_GAP_SCHED, replay->now_ns))
        return;
    report(replay, cpu, replay->now_ns);
    if (thread) {
        sr_state_end_unknown(replay, thread, replay->now_ns);
        thread->unwoken = false;
    }
    run(replay, cpu, thread, replay->now_ns, SR_INTERVAL_CUT_START | SR_INTERVAL_FOUND);
    cpu->found = true;
    if (thread)
        thread->found = true;
}

void sr_cpu_snapshot(struct sr_replay *replay, const struct sr_snapshot *snapshot)
{
    struct sr_live_thread *thread = sr_thread_named(replay, snapshot->tid);

    if (snapshot->tid && (!thread || thread->seen.exited || thread->open.state != SR_UNKNOWN))
        return;
    if (snapshot->flags & SR_SNAPSHOT_ON_CPU)
        found_running(replay, thread, snapshot->task_cpu);
    else if (thread)
        sr_state_found(replay, thread, snapshot);
}

static void extend_gaps(struct sr_gaps *gaps, uint32_t classes, int64_t end_ns)
{
    for (unsigned i = 0; i < SR_GAP_CLASSES; i++)
        if (classes >> i & 1)
            gaps->end_ns[i] = SR_MAX(gaps->end_ns[i], end_ns);
}

/* `cpu` is NULL if any may have lost events. */
void sr_cpu_gap(struct sr_replay *replay, struct sr_live_cpu *cpu, const struct sr_lost *lost)
{
    int64_t end_ns =
        replay->now_ns + (int64_t)SR_MIN(lost->duration_ns, (uint64_t)(INT64_MAX - replay->now_ns));

    /* What is open will never be paired, but it did run until now. */
    if (cpu)
        sr_work_charge(replay, cpu);
    else if (lost->classes & (SR_CLASS_SCHED | SR_CLASS_IRQ | SR_CLASS_SOFTIRQ))
        sr_work_charge_everywhere(replay);
    extend_gaps(cpu ? &cpu->gaps : &replay->gaps_everywhere, lost->classes, end_ns);
    extend_gaps(&replay->gaps_anywhere, lost->classes, end_ns);
    if (lost->classes & (SR_CLASS_SCHED | SR_CLASS_OBJECT))
        replay->objects_from_ns = SR_MAX(replay->objects_from_ns, end_ns);
    if (!(lost->classes & SR_CLASS_SCHED))
        return;
    replay->routine_from_ns = SR_MAX(replay->routine_from_ns, end_ns);
    if (cpu)
        sr_cpu_forget(replay, cpu, replay->now_ns, SR_INTERVAL_LOST);
    while (!cpu && replay->known_cpus.count) {
        struct sr_live_cpu *known = replay->known_cpus.items[--replay->known_cpus.count];

        known->listed = false;
        sr_cpu_forget(replay, known, replay->now_ns, SR_INTERVAL_LOST);
    }
    for (size_t i = 0; i < replay->off_cpu_threads.count; i++) {
        struct sr_live_thread *thread = replay->off_cpu_threads.items[i];

        thread->listed = false;
        if (thread->open.state != SR_RUNNING)
            sr_state_forget(replay, thread, replay->now_ns, SR_INTERVAL_LOST);
    }
    replay->off_cpu_threads.count = 0;
}

void sr_cpu_end_pass(struct sr_replay *replay, struct sr_live_cpu *cpu)
{
    sr_work_charge(replay, cpu);
    report(replay, cpu, replay->now_ns);
}
