/* Keeps memory to the threads that live. Some time after its exit a thread is retired: its tid no
 * longer finds it. That depends on the events alone, so that all passes agree on who is who. A
 * retired thread is released once nothing points to it. */
#include "report/replay/machine.h"

/* Late events still name a thread that has exited, so it stays for at least this many exits. */
#ifndef SR_EXITS_PER_SWEEP
#define SR_EXITS_PER_SWEEP 1024
#endif

static struct sr_live_thread *inside(const struct sr_thread *thread)
{
    return (struct sr_live_thread *)thread;
}

void sr_thread_hold(const struct sr_thread *thread)
{
    if (thread)
        inside(thread)->holds++;
}

void sr_thread_drop(const struct sr_thread *thread)
{
    if (thread)
        inside(thread)->holds--;
}

void sr_release_init(struct sr_replay *replay)
{
    replay->exits_until_sweep = SR_EXITS_PER_SWEEP;
}

/* A leader that has exited still stands for its process. */
static void spare_leaders(const struct sr_replay *replay)
{
    for (size_t i = 0; i < replay->current_threads.count; i++) {
        const struct sr_live_thread *thread = replay->current_threads.items[i];
        struct sr_live_thread *leader = sr_thread_find(replay, thread->seen.tgid);

        if (leader && !thread->seen.exited)
            leader->overdue = false;
    }
}

static void retire(struct sr_replay *replay, struct sr_live_thread *thread)
{
    sr_identity_retire(replay, thread);
    /* Contradictory events can leave it a CPU's worker, and no mark follows this pointer now. */
    if (thread->work)
        thread->work->item.work.queuer = NULL;
}

static void retire_overdue(struct sr_replay *replay)
{
    size_t kept = 0;

    for (size_t i = 0; i < replay->current_threads.count; i++) {
        struct sr_live_thread *thread = replay->current_threads.items[i];

        if (thread->overdue) {
            retire(replay, thread);
            continue;
        }
        thread->overdue = thread->seen.exited;
        replay->current_threads.items[kept++] = thread;
    }
    replay->current_threads.count = kept;
}

static void unlist_exited(struct sr_replay *replay)
{
    size_t kept = 0;

    for (size_t i = 0; i < replay->off_cpu_threads.count; i++) {
        struct sr_live_thread *thread = replay->off_cpu_threads.items[i];

        thread->listed = !thread->seen.exited;
        if (thread->listed)
            replay->off_cpu_threads.items[kept++] = thread;
    }
    replay->off_cpu_threads.count = kept;
}

static void mark_with_leader(const struct sr_thread *thread)
{
    if (thread)
        inside(thread)->marked = true;
    if (thread && thread->leader)
        inside(thread->leader)->marked = true;
}

/* No further than the parent: where each thread forks the next, that would keep them all. */
static void mark(const struct sr_thread *thread)
{
    mark_with_leader(thread);
    if (thread)
        mark_with_leader(thread->parent);
}

static void mark_from_locks(const struct sr_open_locks *locks)
{
    if (!locks)
        return;
    for (size_t i = 0; i < locks->count; i++)
        mark(locks->waits[i].owner);
    mark(locks->last_slept.owner);
}

static void mark_from_thread(const struct sr_live_thread *thread)
{
    mark(&thread->seen);
    mark(thread->wake.waker);
    mark(thread->wake.source.queuer);
    mark_from_locks(thread->locks);
    if (thread->objects)
        mark(thread->objects->current.holder);
    if (thread->work) {
        mark(thread->work->item.work.queuer);
        mark(thread->work->softirq.work.queuer);
    }
}

static void mark_from_cpu(const struct sr_live_cpu *cpu)
{
    mark(sr_thread_seen(cpu->thread));
    mark(sr_thread_seen(cpu->departed));
    mark(sr_thread_seen(cpu->worker));
    for (size_t i = 0; i < SR_MAX_NESTING; i++)
        mark(cpu->nest[i].work.queuer);
    for (size_t i = 0; i < SR_SOFTIRQ_VECTORS; i++)
        mark(cpu->raises[i].thread);
    mark_from_locks(cpu->idle_locks);
}

static void mark_all(const struct sr_replay *replay)
{
    for (size_t i = 0; i < replay->current_threads.count; i++)
        mark_from_thread(replay->current_threads.items[i]);
    for (size_t i = 0; i < replay->threads.count; i++)
        if (replay->threads.items[i]->holds)
            mark(&replay->threads.items[i]->seen);
    for (size_t i = 0; i < replay->cpus.count; i++)
        mark_from_cpu(replay->cpus.items[i]);
    for (size_t i = 0; i < replay->queued_work.count; i++)
        mark(((const struct sr_work_request *)sr_map_value_at(&replay->queued_work, i))->thread);
}

static void report_gone(struct sr_replay *replay, const struct sr_live_thread *thread)
{
    if (replay->callers.gone)
        sr_machine_check(replay, replay->callers.gone(replay->callers.context, &thread->seen));
}

static const struct sr_thread *if_marked(const struct sr_thread *thread)
{
    return thread && inside(thread)->marked ? thread : NULL;
}

static void release_unmarked(struct sr_replay *replay)
{
    struct sr_live_thread **threads = replay->threads.items;
    size_t count = replay->threads.count, kept = 0;

    for (size_t i = 0; i < count; i++) {
        struct sr_live_thread *thread = threads[i];

        if (!thread->marked) {
            report_gone(replay, thread);
            continue;
        }
        thread->seen.leader = if_marked(thread->seen.leader);
        thread->seen.parent = if_marked(thread->seen.parent);
        thread->ancestor = inside(thread->seen.parent);
    }
    for (size_t i = 0; i < count; i++) {
        if (!threads[i]->marked) {
            sr_identity_free_thread(replay, threads[i]);
            continue;
        }
        threads[i]->marked = false;
        threads[kept++] = threads[i];
    }
    replay->threads.count = kept;
}

/* Each step waits until the exits since the last one pay for it. */
void sr_release_sweep(struct sr_replay *replay)
{
    size_t retired;

    sr_identity_find_parents(replay);
    spare_leaders(replay);
    retire_overdue(replay);
    unlist_exited(replay);
    replay->exits_until_sweep =
        (int64_t)SR_MAX(replay->current_threads.count / 4, SR_EXITS_PER_SWEEP);
    retired = replay->threads.count - replay->current_threads.count;
    if (!replay->callers.releases_threads || retired < replay->retired_until_release)
        return;
    mark_all(replay);
    release_unmarked(replay);
    retired = replay->threads.count - replay->current_threads.count;
    replay->retired_until_release =
        retired + (retired + replay->queued_work.count) / 4 + replay->cpus.count;
}

void sr_release_end_pass(struct sr_replay *replay)
{
    for (size_t i = 0; i < replay->threads.count; i++)
        report_gone(replay, replay->threads.items[i]);
}
