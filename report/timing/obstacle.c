#include "report/timing/obstacle.h"

#include "report/replay/filter.h"
#include "report/replay/histogram.h"

/* The real-time budget is renewed each second, as a rule. */
#define HALF_LIFE_NS (500 * SR_MS)

const char *const sr_obstacle_names[] = {
    "unknown",       "timer_slack", "late_interrupt",   "irq",
    "softirq",       "unpreempted", "thread",           "idle_cpu",
    "rt_throttling", "fair_server", "deadline_runtime", "quota",
    "lock",          "inversion",   "blocked",          "overrun",
    "steal",         NULL,
};

struct sr_actor sr_actor_of(const struct sr_thread *thread, struct sr_rank rank)
{
    if (!thread)
        return (struct sr_actor){.rank = rank};
    return (struct sr_actor){.who = {thread->tid, thread->name},
                             .tgid = thread->tgid,
                             .cgroup = thread->cgroup ? thread->cgroup->path : 0,
                             .rank = rank,
                             .kernel = thread->flags & SR_THREAD_KERNEL,
                             .recorder = thread->flags & SR_THREAD_RECORDER};
}

void sr_rt_users_add(struct sr_rt_users *users, const struct sr_actor *actor, struct sr_window run)
{
    int64_t halvings = (run.to_ns - users->aged_ns) / HALF_LIFE_NS;
    struct sr_rt_user *place = users->users;

    users->aged_ns += halvings * HALF_LIFE_NS;
    for (struct sr_rt_user *user = users->users; user < users->users + SR_COUNT(users->users);
         user++) {
        user->ns >>= SR_MIN(halvings, 62);
        if (place->actor.who.tid != actor->who.tid &&
            (user->actor.who.tid == actor->who.tid || user->ns < place->ns))
            place = user;
    }
    if (place->actor.who.tid != actor->who.tid)
        place->ns = 0;
    place->actor = *actor;
    place->ns = sr_add_ns(place->ns, sr_window_ns(run));
}

struct sr_actor sr_rt_users_leader(const struct sr_rt_users *users)
{
    const struct sr_rt_user *leader = users->users;

    for (size_t i = 1; i < SR_COUNT(users->users); i++)
        leader = users->users[i].ns > leader->ns ? &users->users[i] : leader;
    return leader->actor;
}

struct sr_cpu_hold sr_cpu_hold_of(const struct sr_cpu_interval *interval)
{
    const struct sr_reserved *reserved = sr_cpu_reserved(interval->cpu);

    return (struct sr_cpu_hold){(uint8_t)interval->use,
                                reserved ? (uint8_t)(reserved->kind + 1) : 0};
}

enum sr_obstacle sr_obstacle_of(struct sr_rank waiter, struct sr_cpu_hold hold,
                                struct sr_rank occupant, uint32_t facts)
{
    bool outranks = sr_rank_is_urgent(waiter) && waiter.priority < occupant.priority;

    if (outranks && hold.reserved == SR_RESERVED_BY_THROTTLING + 1 && waiter.priority >= 0)
        return SR_OBSTACLE_RT_THROTTLING;
    if (outranks && hold.reserved == SR_RESERVED_BY_SERVER + 1)
        return SR_OBSTACLE_FAIR_SERVER;
    if (hold.use != SR_USE_BUSY)
        return hold.use == SR_USE_IDLE ? SR_OBSTACLE_IDLE : SR_OBSTACLE_UNKNOWN;
    /* A CPU's stopper thread has priority 0, and is above the deadline class too. */
    return outranks && occupant.priority != SR_NO_PRIORITY && occupant.priority != 0 &&
                   facts & SR_FACT_LATENESS
               ? SR_OBSTACLE_UNPREEMPTED
               : SR_OBSTACLE_THREAD;
}

static bool matches_any(const char *const *globs, const char *name)
{
    while (name && *globs && !sr_glob_matches(*globs, name))
        globs++;
    return name && *globs;
}

static const char *name_at(const struct sr_dict *dict, const struct sr_stack *stack, size_t depth)
{
    const struct sr_frame *frame = sr_dict_frame(dict, stack->frames[depth]);

    return frame ? sr_dict_string(dict, frame->name) : NULL;
}

bool sr_waits_for_rt_lock(const struct sr_dict *dict, uint32_t kernel_stack)
{
    static const char *const waits[] = {"*rtlock*", "*rt_mutex*", "*rwbase_*", NULL};
    const struct sr_stack *stack = sr_dict_stack(dict, kernel_stack);

    for (size_t i = 0; stack && i < stack->depth; i++)
        if (matches_any(waits, name_at(dict, stack, i)))
            return true;
    return false;
}

size_t sr_interrupted_frames(const struct sr_dict *dict, uint32_t kernel_stack,
                             uint32_t frames[SR_SECTION_FRAMES])
{
    static const char *const entries[] = {"asm_sysvec_*", "asm_common_interrupt", "el[01]*_irq",
                                          NULL};
    static const char *const calls[] = {"__*_sys_*", NULL};
    static const char *const plumbing[] = {"*schedule*",      "*cond_resched*", "*preempt*",
                                           "_raw_*",          "*spin_*lock*",   "*local_bh_*",
                                           "*exit_to_user*",  "irqentry_*",     "*bpf_*",
                                           "*traceiter*",     "do_syscall_*",   "entry_*",
                                           "*_sys_call",      "el[01]*",        "do_el0_*",
                                           "invoke_syscall*", "ret_from_*",     "*rcu_read_*lock",
                                           "*might_*",        "kthread",        NULL};
    const struct sr_stack *stack = sr_dict_stack(dict, kernel_stack);
    size_t count = 0;

    for (size_t i = 0; stack && i < stack->depth; i++) {
        const char *name = name_at(dict, stack, i);

        if (matches_any(entries, name))
            count = 0;
        else if (!name || matches_any(plumbing, name) || (count && matches_any(calls, name)))
            continue;
        else if (count < SR_SECTION_FRAMES)
            frames[count++] = stack->frames[i];
        else
            frames[1] = frames[2], frames[2] = stack->frames[i];
    }
    return count;
}
