/* Which thread a tid means, through forks, execs and reuse; and what is known about each. */
#include "report/replay/machine.h"

/* The observer's data follows the thread, so that a switch touches one run of memory. */
#define THREAD_BYTES \
    ((sizeof(struct sr_live_thread) / _Alignof(max_align_t) + 1) * _Alignof(max_align_t))

static bool is_thread(uint32_t tid)
{
    return tid != 0 && tid < SR_MAX_TIDS;
}

/* A NULL thread leaves the tid free. */
static bool bind_tid(struct sr_replay *replay, uint32_t tid, struct sr_live_thread *thread)
{
    struct sr_thread_page **page = &replay->thread_pages[tid / SR_TIDS_PER_PAGE];
    struct sr_live_thread **holder;

    if (!*page)
        *page = calloc(1, sizeof(**page));
    if (!sr_machine_check(replay, *page))
        return false;
    holder = &(*page)->threads[tid % SR_TIDS_PER_PAGE];
    (*page)->count = (*page)->count + (thread != NULL) - (*holder != NULL);
    *holder = thread;
    if (thread)
        thread->key_tid = tid;
    if (!(*page)->count) {
        free(*page);
        *page = NULL;
    }
    return true;
}

/* When the tid's last holder, which has exited, ended; -1 if it never had one. */
static int64_t last_holders_end(struct sr_replay *replay, uint32_t tid)
{
    const struct sr_live_thread *thread = sr_thread_find(replay, tid);
    int64_t stored;

    if (thread)
        return thread->seen.end_ns;
    sr_machine_check(replay, sr_store_read(&replay->tid_ends, (uint64_t)tid * sizeof(stored),
                                           &stored, sizeof(stored)));
    return stored - 1;
}

void sr_identity_retire(struct sr_replay *replay, struct sr_live_thread *thread)
{
    int64_t stored = thread->seen.end_ns + 1;

    if (sr_thread_find(replay, thread->key_tid) != thread)
        return;
    bind_tid(replay, thread->key_tid, NULL);
    sr_machine_check(replay,
                     sr_store_write(&replay->tid_ends, (uint64_t)thread->key_tid * sizeof(stored),
                                    &stored, sizeof(stored)));
}

static struct sr_live_thread *add_thread(struct sr_replay *replay, uint32_t tid, int64_t since_ns)
{
    struct sr_live_thread *thread = calloc(1, THREAD_BYTES + replay->callers.thread_data_bytes);

    if (!thread || replay->totals.threads == SR_NO_THREAD ||
        !sr_array_reserve(&replay->current_threads, 1) ||
        !sr_array_push(&replay->threads, thread)) {
        sr_machine_check(replay, false);
        free(thread);
        return NULL;
    }
    replay->current_threads.items[replay->current_threads.count++] = thread;
    thread->seen = (struct sr_thread){
        .index = replay->totals.threads++,
        .leader_index = SR_NO_THREAD,
        .parent_index = SR_NO_THREAD,
        .tid = tid,
        .first_tid = tid,
        .tgid = SR_NO_TID,
        .data = (char *)thread + THREAD_BYTES,
        .start_ns = SR_MAX(since_ns, replay->totals.start_ns),
    };
    thread->seen.parent_tid = thread->former_tid = SR_NO_TID;
    thread->last_out_ns = -1;
    thread->open.thread = &thread->seen;
    thread->open.cpu = SR_NO_CPU;
    sr_state_begin(replay, thread, SR_UNKNOWN, since_ns, SR_INTERVAL_CUT_START);
    return bind_tid(replay, tid, thread) ? thread : NULL;
}

struct sr_live_thread *sr_thread_live(struct sr_replay *replay, uint32_t tid)
{
    struct sr_live_thread *thread = sr_thread_find(replay, tid);

    if (thread && !thread->seen.exited)
        return thread;
    if (!is_thread(tid))
        return NULL;
    /* Its fork was not seen, so it may be as old as the pass, or as the tid's last holder's end. */
    if (!replay->in_pass)
        return add_thread(replay, tid, replay->now_ns);
    return add_thread(replay, tid, SR_MAX(last_holders_end(replay, tid), replay->totals.start_ns));
}

struct sr_live_thread *sr_thread_named(struct sr_replay *replay, uint32_t tid)
{
    struct sr_live_thread *thread = sr_thread_find(replay, tid);

    if ((thread && !thread->seen.exited) || !is_thread(tid) ||
        replay->gaps_anywhere.end_ns[SR_GAP_SCHED] <= last_holders_end(replay, tid))
        return thread;
    return sr_thread_live(replay, tid);
}

static uint64_t held_name_key(const struct sr_live_thread *thread, uint32_t name)
{
    return (uint64_t)thread->seen.index << 32 | name;
}

static void set_name(struct sr_replay *replay, struct sr_live_thread *thread, uint32_t name)
{
    uint64_t key = held_name_key(thread, name);
    bool *held;

    thread->seen.former_name = thread->seen.name;
    if (!name || name == thread->seen.name)
        return;
    thread->seen.name = name;
    /* Most threads hold a name or two, and need no entry in the map. */
    for (size_t i = 0; i < SR_MIN(thread->seen.names.count, 4); i++)
        if (thread->seen.names.items[i] == name)
            return;
    if (thread->seen.names.count >= 4) {
        held = sr_map_put(&replay->held_names, &key);
        if (!sr_machine_check(replay, held) || *held)
            return;
        *held = true;
    }
    sr_machine_check(replay, sr_array_push(&thread->seen.names, name));
}

static struct sr_live_thread *oldest_ancestor(struct sr_live_thread *thread)
{
    for (; thread->ancestor; thread = thread->ancestor)
        if (thread->ancestor->ancestor)
            thread->ancestor = thread->ancestor->ancestor;
    return thread;
}

static void set_parent(struct sr_live_thread *thread, struct sr_live_thread *parent)
{
    if (parent && thread->seen.parent_index == SR_NO_THREAD && oldest_ancestor(parent) != thread) {
        thread->seen.parent = &parent->seen;
        thread->seen.parent_index = parent->seen.index;
        thread->ancestor = parent;
    }
}

/* A process whose other threads appear before their leader gets it at the next search. */
static void find_leader(const struct sr_replay *replay, struct sr_live_thread *thread)
{
    const struct sr_live_thread *leader = sr_thread_find(replay, thread->seen.tgid);

    if (thread->seen.leader_index != SR_NO_THREAD || !leader ||
        leader->seen.tgid != thread->seen.tgid)
        return;
    thread->seen.leader = leader->seen.leader ? leader->seen.leader : &leader->seen;
    thread->seen.leader_index = thread->seen.leader->index;
}

void sr_identity_find_parents(struct sr_replay *replay)
{
    for (size_t i = 0; i < replay->current_threads.count; i++) {
        struct sr_live_thread *thread = replay->current_threads.items[i];
        struct sr_live_thread *parent = sr_thread_find(replay, thread->seen.parent_tid);

        if (parent && !parent->seen.forked)
            set_parent(thread, parent);
        find_leader(replay, thread);
    }
}

static void describe(struct sr_replay *replay, struct sr_live_thread *thread,
                     const struct sr_thread_facts *facts)
{
    if (!thread)
        return;
    if (facts->tgid != SR_NO_TID)
        thread->seen.tgid = facts->tgid;
    thread->seen.flags = facts->flags;
    thread->seen.parent_tid = facts->parent_tid;
    set_parent(thread, sr_thread_find(replay, facts->parent_tid));
    find_leader(replay, thread);
    set_name(replay, thread, facts->name);
}

/* Ends a thread whose final switch was not seen. */
static void bury(struct sr_replay *replay, struct sr_live_thread *thread, int64_t trusted_until_ns)
{
    if (thread->open.state == SR_RUNNING)
        sr_cpu_forget(replay, replay->cpu_by_id[thread->open.cpu], trusted_until_ns,
                      SR_INTERVAL_ANOMALY);
    sr_state_forget(replay, thread, trusted_until_ns, SR_INTERVAL_ANOMALY);
    sr_state_end_life(replay, thread);
}

static void apply_fork(struct sr_replay *replay, const struct sr_event *event)
{
    struct sr_live_thread *thread = sr_thread_find(replay, event->thread.tid);

    if (!is_thread(event->thread.tid))
        return;
    if (thread && !thread->seen.exited) {
        if (thread->open.state != SR_UNKNOWN && !thread->found && !replay->partial)
            sr_machine_anomaly(replay, SR_ANOMALY_MISSING_EXIT, event->cpu, event->thread.tid);
        bury(replay, thread, 0);
    }
    thread = add_thread(replay, event->thread.tid, replay->now_ns);
    if (!thread)
        return;
    thread->seen.forked = replay->in_pass;
    describe(replay, thread, &event->thread);
    sr_state_begin_off_cpu(replay, thread, SR_SLEEPING, 0);
    thread->open.task_state = SR_TASK_SLEEPING;
}

static void rekey(struct sr_replay *replay, struct sr_live_thread *thread, uint32_t tid)
{
    if (bind_tid(replay, tid, thread) && thread && thread->open.state == SR_RUNNING)
        replay->cpu_by_id[thread->open.cpu]->tid = tid;
}

/* The kernel exchanges the two tids. Reports go on calling the old leader by the one it had. */
static void take_leaders_tid(struct sr_replay *replay, struct sr_live_thread *thread, uint32_t tid)
{
    struct sr_live_thread *leader = sr_thread_find(replay, tid);

    thread->former_tid = thread->key_tid;
    thread->seen.tid = tid;
    rekey(replay, leader, thread->former_tid);
    rekey(replay, thread, tid);
}

static bool is_leaving(const struct sr_live_thread *thread)
{
    return thread->exiting || thread->seen.exited;
}

/* The exchange comes some time before the exec event, and either thread can show it first. */
bool sr_thread_took_tid(struct sr_replay *replay, struct sr_live_thread *thread, uint32_t tid)
{
    struct sr_live_thread *other = sr_thread_find(replay, tid);
    uint32_t tgid = thread->seen.tgid;

    if (!is_thread(tid) || other == thread)
        return false;
    if (tid == tgid && !is_leaving(thread) && (!other || is_leaving(other))) {
        take_leaders_tid(replay, thread, tid);
        return true;
    }
    if (thread->key_tid == tgid && thread->exiting && other && other->seen.tgid == tgid &&
        !is_leaving(other)) {
        take_leaders_tid(replay, other, tgid);
        return true;
    }
    return false;
}

struct sr_live_thread *sr_thread_current(struct sr_replay *replay, const struct sr_live_cpu *cpu,
                                         uint32_t tid)
{
    if (cpu && cpu->thread && (cpu->tid == tid || sr_thread_took_tid(replay, cpu->thread, tid)))
        return cpu->thread;
    return sr_thread_named(replay, tid);
}

static void apply_exec(struct sr_replay *replay, const struct sr_event *event)
{
    struct sr_live_thread *thread = sr_thread_find(replay, event->exec.old_tid);
    struct sr_live_thread *leader = sr_thread_find(replay, event->exec.tid);

    if (!thread || thread == leader || thread->seen.exited || !is_thread(event->exec.tid) ||
        (leader && !is_leaving(leader) && leader->former_tid == event->exec.old_tid))
        return;
    take_leaders_tid(replay, thread, event->exec.tid);
    /* One that is on its way out, elsewhere, still has a final switch to come. */
    if (leader && !leader->seen.exited && !(leader->open.state == SR_RUNNABLE && leader->exiting) &&
        !(leader->open.state == SR_RUNNING && leader->open.cpu != event->cpu))
        bury(replay, leader, replay->now_ns);
}

static void apply_attributes(struct sr_replay *replay, const struct sr_attributes *attributes)
{
    struct sr_live_thread *thread = sr_thread_named(replay, attributes->tid);
    struct sr_live_cgroup *cgroup = sr_quota_cgroup(replay, attributes->cgroup);

    if (!thread)
        return;
    sr_class_set_rank(replay, thread, attributes);
    thread->seen.has_attributes = true;
    thread->seen.cpuset = attributes->cpuset;
    thread->seen.priority = attributes->priority;
    thread->seen.policy = attributes->policy;
    thread->seen.affinity = attributes->affinity;
    if (cgroup)
        thread->seen.cgroup = &cgroup->seen;
}

/* It is read afterwards, by when the thread may have gone, or been renamed. */
static void apply_whole_name(struct sr_replay *replay, const struct sr_whole_name *whole)
{
    struct sr_live_thread *thread = sr_thread_find(replay, whole->tid);

    if (thread && thread->seen.name == whole->comm)
        set_name(replay, thread, whole->name);
}

void sr_identity_apply(struct sr_replay *replay, struct sr_live_cpu *cpu,
                       const struct sr_event *event)
{
    struct sr_live_thread *thread;

    /* Each of these events names its thread first. An exec renames it under its new tid. */
    if (event->type != SR_EVENT_FORK && event->type != SR_EVENT_EXIT && replay->in_pass && cpu &&
        cpu->thread && event->words[0] == cpu->thread->seen.tgid)
        sr_thread_took_tid(replay, cpu->thread, event->words[0]);

    switch (event->type) {
    case SR_EVENT_FORK:
        apply_fork(replay, event);
        break;
    case SR_EVENT_EXEC:
        apply_exec(replay, event);
        break;
    case SR_EVENT_EXIT:
        thread = sr_thread_named(replay, event->exit.tid);
        if (thread)
            thread->exiting = true;
        break;
    case SR_EVENT_RENAME:
        thread = sr_thread_named(replay, event->rename.tid);
        if (thread)
            set_name(replay, thread, event->rename.name);
        break;
    case SR_EVENT_WHOLE_NAME:
        apply_whole_name(replay, &event->whole_name);
        break;
    case SR_EVENT_THREAD:
        describe(replay, sr_thread_named(replay, event->thread.tid), &event->thread);
        break;
    default:
        apply_attributes(replay, &event->attributes);
        break;
    }
}

void sr_identity_free_thread(struct sr_replay *replay, struct sr_live_thread *thread)
{
    for (size_t i = 0; replay->held_names.count && i < thread->seen.names.count; i++)
        sr_map_remove(&replay->held_names,
                      &(uint64_t){held_name_key(thread, thread->seen.names.items[i])});
    sr_array_free(&thread->seen.names);
    sr_array_free(&thread->moves);
    sr_objects_forget(replay, thread);
    free(thread->work);
    free(thread->locks);
    free(thread);
}

void sr_identity_free(struct sr_replay *replay)
{
    sr_map_free(&replay->held_names);
    for (size_t i = 0; i < replay->threads.count; i++)
        sr_identity_free_thread(replay, replay->threads.items[i]);
    for (size_t i = 0; i < SR_COUNT(replay->thread_pages); i++)
        free(replay->thread_pages[i]);
    sr_array_free(&replay->threads);
    sr_array_free(&replay->current_threads);
    sr_array_free(&replay->off_cpu_threads);
    sr_store_free(&replay->tid_ends);
}
