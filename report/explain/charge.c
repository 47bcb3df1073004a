#include "report/explain/charge.h"

#include "base/units.h"
#include "report/timing/barrier.h"

#include <string.h>

/* Looking at every other CPU is not worth it for a shorter wait. */
#define MIN_WAIT_BESIDE_IDLE_NS (100 * SR_US)
/* Looking at so many costs as much as visiting a node. */
#define CPUS_A_VISIT 8

static struct sr_node_key thread_key(const struct sr_charge *charge, uint32_t parent,
                                     const struct sr_thread *thread, enum sr_step_kind kind,
                                     enum sr_cause_kind cause)
{
    return (struct sr_node_key){.parent = parent,
                                .kind = kind,
                                .cause = cause,
                                .tid = thread ? thread->tid : SR_NO_TID,
                                .name = thread ? thread->name : 0,
                                .recorder = thread && thread->flags & SR_THREAD_RECORDER,
                                .brief =
                                    thread && thread->forked && thread->exited &&
                                    thread->end_ns - thread->start_ns < charge->tree->brief_ns};
}

struct sr_node_key sr_charge_key(const struct sr_charge *charge, enum sr_step_kind kind,
                                 enum sr_cause_kind cause)
{
    struct sr_node_key key = thread_key(charge, charge->parent, charge->thread, kind, cause);

    key.name = charge->stay ? charge->stay->name : key.name;
    key.inferred = charge->inferred;
    key.in_convoy = charge->in_convoy;
    return key;
}

struct sr_node_key sr_charge_lock_key(const struct sr_charge *charge,
                                      const struct sr_lock_stay *lock)
{
    struct sr_node_key key = sr_charge_key(charge, SR_STEP_LOCK, SR_CAUSE_LOCK);

    key.detail = lock->flags;
    key.label = lock->name;
    key.kernel_stack = lock->kernel_stack;
    key.user_stack = lock->user_stack;
    return key;
}

static bool spend(const struct sr_charge *charge, uint32_t node, struct sr_time_span span)
{
    if (node == SR_NO_NODE)
        return false;
    sr_tree_node(charge->tree, node)->own_ns += span.end_ns - span.start_ns;
    return true;
}

uint32_t sr_charge_visit_work(const struct sr_charge *charge, struct sr_node_key key,
                              const struct sr_interruption *work)
{
    const struct sr_kernel_work named = {
        .work_class = work->work_class, .number = work->number, .name = work->name};
    struct sr_node *node;
    uint32_t id;

    key.detail = work->work_class;
    key.number = work->work_class == SR_WORK_ITEM ? 0 : work->number;
    key.label = work->name;
    key.recorder = work->for_recorder;
    id = sr_tree_visit(charge->tree, &key, work->span);
    if (id == SR_NO_NODE || work->work_class == SR_WORK_NONE)
        return id;
    node = sr_tree_node(charge->tree, id);
    if (!node->work_name)
        node->sender = work->sender;
    else if (node->sender.tid != work->sender.tid)
        node->sender = (struct sr_who){0};
    if (!node->work_name)
        node->work_name = strdup(sr_replay_work_name(charge->history->replay, &named));
    return node->work_name ? id : SR_NO_NODE;
}

static bool spend_interrupted(const struct sr_charge *charge, struct sr_node_key key,
                              const struct sr_interruption *work, struct sr_time_span span)
{
    bool hard = work->work_class == SR_WORK_IRQ;

    key.kind = hard ? SR_STEP_IRQ : SR_STEP_SOFTIRQ;
    key.cause = hard ? SR_CAUSE_IRQ : SR_CAUSE_SOFTIRQ;
    return spend(charge, sr_charge_visit_work(charge, key, work), span);
}

static bool saw(const struct sr_charge *charge, uint32_t node, enum sr_evidence evidence,
                uint32_t kernel_stack, uint32_t user_stack, int64_t ns)
{
    return sr_tree_add_evidence(
        charge->tree, (struct sr_evidence_key){node, evidence, kernel_stack, user_stack}, ns);
}

static bool touch(struct sr_time_span a, struct sr_time_span b)
{
    return a.end_ns == b.start_ns || b.end_ns == a.start_ns;
}

/* A sample is taken inside a timer interrupt, just after the stretch of running that it shows. */
#define SAMPLE_LAG_NS 100000

/* No event shows what a running thread does, but samples and preemptions give glimpses. */
static bool gather_evidence(const struct sr_charge *charge, uint32_t node,
                            const struct sr_thread *thread, struct sr_time_span span)
{
    struct sr_thread_past *past = thread->data;
    size_t first = sr_track_rank(&past->samples, span.start_ns);
    size_t end = sr_track_rank(&past->samples, span.end_ns + SAMPLE_LAG_NS);
    size_t rank = sr_track_rank(&past->stays, span.end_ns);
    int64_t ns = span.end_ns - span.start_ns;

    for (size_t i = first; i < end; i++) {
        const struct sr_stack_sample *sample = &past->samples.items[i];

        if (!saw(charge, node, SR_SEEN_SAMPLED, sample->kernel_stack, sample->user_stack,
                 ns / (int64_t)(end - first)))
            return false;
    }
    if (first < end)
        return true;
    /* The waits on either side of the run, which is at rank - 1. */
    for (size_t i = rank >= 2 ? rank - 2 : rank; i <= rank && i < past->stays.count; i += 2) {
        const struct sr_stay *wait = &past->stays.items[i];

        if ((wait->flags & SR_INTERVAL_PREEMPTED) && rank &&
            touch(wait->span, past->stays.items[rank - 1].span) &&
            !saw(charge, node, SR_SEEN_PREEMPTED, wait->kernel_stack, wait->user_stack, ns / 2))
            return false;
    }
    return true;
}

static bool spend_spinning(const struct sr_charge *charge, const struct sr_lock_stay *lock,
                           struct sr_time_span span)
{
    struct sr_node_key key = sr_charge_lock_key(charge, lock);
    uint32_t node = sr_tree_visit(charge->tree, &key, lock->span);

    if (node == SR_NO_NODE)
        return false;
    if (lock->owner)
        key = thread_key(charge, node, lock->owner, SR_STEP_HOLDER, SR_CAUSE_LOCK);
    else
        key = thread_key(charge, node, NULL, SR_STEP_UNWOKEN, SR_CAUSE_LOCK);
    node = sr_tree_visit(charge->tree, &key, lock->span);
    return spend(charge, node, span) &&
           (!lock->owner || gather_evidence(charge, node, lock->owner, span));
}

static bool spend_running(const struct sr_charge *charge, struct sr_time_span span)
{
    struct sr_node_key key = sr_charge_key(charge, SR_STEP_RUNNING,
                                           charge->holds_lock ? SR_CAUSE_LOCK : SR_CAUSE_RUNNING);
    uint32_t node = sr_tree_visit(charge->tree, &key, charge->stay->span);

    if (!spend(charge, node, span))
        return false;
    sr_tree_node(charge->tree, node)->rank = charge->stay->rank;
    if (charge->holds_lock && !saw(charge, node, SR_SEEN_RELEASING, charge->release_kernel_stack,
                                   charge->release_user_stack, span.end_ns - span.start_ns))
        return false;
    return gather_evidence(charge, node, charge->thread, span);
}

static bool spend_stolen(const struct sr_charge *charge, uint32_t parent,
                         const struct sr_thread *thread, const struct sr_time_span *steal,
                         struct sr_time_span span)
{
    struct sr_node_key key = thread_key(charge, parent, thread, SR_STEP_STEAL, SR_CAUSE_STEAL);

    return spend(charge, sr_tree_visit(charge->tree, &key, *steal), span);
}

static bool spend_reclaiming(const struct sr_charge *charge, const struct sr_reclaim_stay *reclaim,
                             struct sr_time_span span)
{
    struct sr_node_key key = sr_charge_key(charge, SR_STEP_RECLAIM, SR_CAUSE_MEMORY);

    key.detail = reclaim->kind == SR_RECLAIM_COMPACTION;
    return spend(charge, sr_tree_visit(charge->tree, &key, reclaim->span), span);
}

static struct sr_cpu_past *cpu_past(const struct sr_charge *charge, uint32_t id)
{
    const struct sr_cpu *cpu = sr_replay_find_cpu(charge->history->replay, id);

    return cpu ? cpu->data : NULL;
}

bool sr_charge_running(const struct sr_charge *charge)
{
    struct sr_thread_past *past = charge->thread->data;
    struct sr_cpu_past *cpu = cpu_past(charge, charge->stay->cpu);
    bool ok = true;

    for (int64_t to_ns = charge->span.end_ns; ok && to_ns > charge->span.start_ns;) {
        struct sr_time_span part = {charge->span.start_ns, to_ns};
        const struct sr_time_span *steal =
            cpu ? sr_track_look(&cpu->steals, &part.start_ns, to_ns) : NULL;
        const struct sr_interruption *work =
            cpu && !steal ? sr_track_look(&cpu->interruptions, &part.start_ns, to_ns) : NULL;
        const struct sr_lock_stay *lock =
            work || steal ? NULL : sr_track_look(&past->locks, &part.start_ns, to_ns);
        const struct sr_reclaim_stay *reclaim =
            work || steal || lock ? NULL : sr_track_look(&past->reclaims, &part.start_ns, to_ns);

        if (steal)
            ok = spend_stolen(charge, charge->parent, charge->thread, steal, part);
        else if (reclaim)
            ok = spend_reclaiming(charge, reclaim, part);
        else if (work)
            ok = spend_interrupted(charge, sr_charge_key(charge, SR_STEP_IRQ, SR_CAUSE_IRQ), work,
                                   part);
        else if (lock)
            ok = spend_spinning(charge, lock, part);
        else
            ok = spend_running(charge, part);
        to_ns = part.start_ns;
    }
    return ok;
}

/* A wait on one CPU. */
struct queue {
    const struct sr_charge *charge;
    uint32_t node, cpu;
    struct sr_cpu_past *past; /* May be NULL. */
    bool awaits_interrupt;
};

static enum sr_obstacle obstacle_of(const struct queue *queue, const struct sr_occupancy *occupant)
{
    const struct sr_charge *charge = queue->charge;
    enum sr_obstacle obstacle;

    /* Contradictory events can leave a thread waiting for the CPU that it holds. */
    if (!occupant || occupant->thread == charge->thread)
        return SR_OBSTACLE_UNKNOWN;
    /* A soft timer waits for a softirq, whatever its thread's priority. */
    obstacle = sr_obstacle_of(sr_stay_is_asleep(charge->stay) ? sr_rank_of_run(NULL, 0)
                                                              : charge->stay->rank,
                              occupant->hold, occupant->rank,
                              sr_reader_header(sr_replay_reader(charge->history->replay))->facts);
    return queue->awaits_interrupt && obstacle != SR_OBSTACLE_UNKNOWN ? SR_OBSTACLE_LATE_INTERRUPT
                                                                      : obstacle;
}

static bool spend_reserved(const struct queue *queue, enum sr_obstacle obstacle,
                           const struct sr_occupancy *occupant, struct sr_time_span span)
{
    const struct sr_actor *user = &queue->past->top_rt_user;
    const struct sr_node_key key = {.parent = queue->node,
                                    .kind = SR_STEP_RIVAL,
                                    .cause = SR_CAUSE_THROTTLED,
                                    .tid = user->who.tid ? user->who.tid : SR_NO_TID,
                                    .name = user->who.name,
                                    .obstacle = obstacle};
    uint32_t id = sr_tree_visit(queue->charge->tree, &key, occupant->span);
    struct sr_node *node;

    if (!spend(queue->charge, id, span))
        return false;
    node = sr_tree_node(queue->charge->tree, id);
    node->rank = user->who.tid ? user->rank : node->rank;
    node->quota_ns = queue->past->reserved.runtime_ns;
    node->period_ns = queue->past->reserved.period_ns;
    return true;
}

static struct sr_node_key rival_key(const struct queue *queue, enum sr_obstacle obstacle,
                                    const struct sr_occupancy *occupant)
{
    const struct sr_stay *stay = queue->charge->stay;
    struct sr_node_key key =
        thread_key(queue->charge, queue->node, occupant->thread, SR_STEP_RIVAL, SR_CAUSE_CPU_TAKEN);
    int64_t woken_ns = queue->awaits_interrupt ? stay->span.end_ns : stay->span.start_ns;

    key.name = occupant->name;
    key.detail = (uint32_t)occupant->rank.priority;
    key.number = (uint32_t)occupant->rank.own_priority;
    key.label = occupant->cgroup;
    if (obstacle == SR_OBSTACLE_THREAD)
        return key;
    key.obstacle = obstacle;
    key.cause = queue->awaits_interrupt ? SR_CAUSE_LATE_INTERRUPT : SR_CAUSE_UNPREEMPTED;
    /* The interrupt that did the waking cut into the very section that would not give way. */
    if (occupant->span.start_ns <= woken_ns && woken_ns < occupant->span.end_ns && !stay->waker)
        key.kernel_stack = stay->waker_kernel_stack;
    return key;
}

static bool spend_behind(const struct queue *queue, const struct sr_occupancy *occupant,
                         struct sr_time_span span)
{
    const struct sr_charge *charge = queue->charge;
    struct sr_node_key key =
        thread_key(charge, queue->node, NULL, SR_STEP_UNKNOWN, SR_CAUSE_UNKNOWN);
    enum sr_obstacle obstacle = obstacle_of(queue, occupant);
    bool rival = obstacle != SR_OBSTACLE_UNKNOWN && occupant->thread;
    uint32_t node;

    if (obstacle == SR_OBSTACLE_RT_THROTTLING || obstacle == SR_OBSTACLE_FAIR_SERVER)
        return spend_reserved(queue, obstacle, occupant, span);
    if (rival) {
        key = rival_key(queue, obstacle, occupant);
    } else if (obstacle != SR_OBSTACLE_UNKNOWN) {
        key.kind = SR_STEP_IDLE;
        key.cause = queue->awaits_interrupt ? SR_CAUSE_LATE_INTERRUPT : SR_CAUSE_CPU_IDLE;
        key.detail = queue->cpu;
        key.label = queue->awaits_interrupt ? charge->stay->idle_state : 0;
        key.obstacle = obstacle;
    }
    node = sr_tree_visit(charge->tree, &key, occupant ? occupant->span : span);
    if (!spend(charge, node, span))
        return false;
    if (!rival)
        return true;
    sr_tree_node(charge->tree, node)->rank = occupant->rank;
    return key.obstacle || gather_evidence(charge, node, occupant->thread, span);
}

static bool spend_queued(const struct queue *queue, struct sr_time_span span)
{
    const struct sr_charge *charge = queue->charge;
    struct sr_cpu_past *cpu = queue->past;
    bool ok = queue->node != SR_NO_NODE;

    for (int64_t to_ns = span.end_ns; ok && to_ns > span.start_ns;) {
        struct sr_time_span part = {span.start_ns, to_ns};
        const struct sr_time_span *steal =
            cpu ? sr_track_look(&cpu->steals, &part.start_ns, to_ns) : NULL;
        const struct sr_interruption *work =
            cpu && !steal ? sr_track_look(&cpu->interruptions, &part.start_ns, to_ns) : NULL;
        const struct sr_occupancy *occupant =
            cpu && !work && !steal ? sr_track_look(&cpu->occupants, &part.start_ns, to_ns) : NULL;

        if (steal)
            ok = spend_stolen(charge, queue->node, NULL, steal, part);
        else if (work)
            ok = spend_interrupted(charge,
                                   thread_key(charge, queue->node, NULL, SR_STEP_IRQ, SR_CAUSE_IRQ),
                                   work, part);
        else
            ok = spend_behind(queue, occupant, part);
        to_ns = part.start_ns;
    }
    return ok;
}

static int64_t idle_time(struct sr_cpu_past *past, struct sr_time_span span)
{
    struct sr_window window = {span.start_ns, span.end_ns};
    int64_t idle_ns = 0;

    for (size_t i = sr_track_rank(&past->occupants, span.end_ns); i--;) {
        const struct sr_occupancy *occupant = &past->occupants.items[i];

        if (occupant->span.end_ns <= span.start_ns)
            break;
        if (occupant->hold.use == SR_USE_IDLE)
            idle_ns += sr_window_overlap(window, occupant->span.start_ns, occupant->span.end_ns);
    }
    return idle_ns;
}

static void add_idle(struct sr_idle_beside *total, struct sr_idle_beside best)
{
    int64_t ns = total->ns + best.ns;

    best.longest_ns = best.ns;
    if (best.ns > total->longest_ns)
        *total = best;
    total->ns = ns;
}

/* Notes the idlest CPU that the thread may use, and the idlest that it may not. */
static void look_for_idle_cpus(const struct sr_charge *charge, struct sr_node *wait)
{
    const struct sr_replay *replay = charge->history->replay;
    const struct sr_stay *stay = charge->stay;
    const struct sr_cpu *queue = sr_replay_find_cpu(replay, stay->cpu);
    struct sr_idle_beside allowed = {0}, barred = {0};

    for (size_t i = 0; i < sr_replay_cpu_count(replay); i++) {
        const struct sr_cpu *cpu = sr_replay_cpu_at(replay, i);
        int64_t ns = cpu == queue ? 0 : idle_time(cpu->data, charge->span);
        struct sr_idle_beside *best;
        enum sr_barrier barrier;

        if (ns <= SR_MIN(allowed.ns, barred.ns))
            continue;
        barrier =
            sr_barrier_to(charge->tree->classifier.dict, stay->affinity, stay->cpuset, queue, cpu);
        best = barrier <= SR_BARRIER_ISOLATED ? &allowed : &barred;
        if (ns > best->ns && barrier != SR_BARRIER_SET_ASIDE)
            *best = (struct sr_idle_beside){.ns = ns,
                                            .cpu = cpu->id,
                                            .barrier = barrier,
                                            .list = barrier == SR_BARRIER_CPUSET ? stay->cpuset
                                                                                 : stay->affinity};
    }
    charge->tree->effort += sr_replay_cpu_count(replay) / CPUS_A_VISIT;
    add_idle(&wait->allowed, allowed);
    add_idle(&wait->barred, barred);
}

bool sr_charge_runnable(const struct sr_charge *charge)
{
    const struct sr_stay *stay = charge->stay;
    struct sr_node_key key = sr_charge_key(charge, SR_STEP_RUNNABLE, SR_CAUSE_UNKNOWN);
    struct queue queue = {.charge = charge, .cpu = stay->cpu, .past = cpu_past(charge, stay->cpu)};
    struct sr_node *wait;

    key.detail = stay->cpu;
    queue.node = sr_tree_visit(charge->tree, &key, stay->span);
    if (queue.node == SR_NO_NODE)
        return false;
    wait = sr_tree_node(charge->tree, queue.node);
    wait->rank = stay->rank;
    wait->cgroup = stay->cgroup ? stay->cgroup->path : 0;
    if (stay->span.end_ns - stay->span.start_ns >= MIN_WAIT_BESIDE_IDLE_NS)
        look_for_idle_cpus(charge, wait);
    return spend_queued(&queue, charge->span);
}

bool sr_charge_late(const struct sr_charge *charge)
{
    const struct sr_stay *stay = charge->stay;
    struct sr_node_key key = sr_charge_key(charge, SR_STEP_LATE, SR_CAUSE_UNKNOWN);
    struct sr_time_span slack = {charge->span.start_ns,
                                 SR_MIN(stay->expiry_ns, charge->span.end_ns)};
    struct queue queue = {.charge = charge,
                          .node = sr_tree_visit(charge->tree, &key, stay->span),
                          .cpu = stay->timer_cpu,
                          .past = cpu_past(charge, stay->timer_cpu),
                          .awaits_interrupt = !stay->soft_timer};

    if (!spend_queued(&queue, (struct sr_time_span){SR_MAX(slack.start_ns, slack.end_ns),
                                                    charge->span.end_ns}))
        return false;
    sr_tree_node(charge->tree, queue.node)->rank = stay->rank;
    key = thread_key(charge, queue.node, NULL, SR_STEP_TIMER, SR_CAUSE_SLACK);
    key.obstacle = SR_OBSTACLE_SLACK;
    return slack.end_ns <= slack.start_ns ||
           spend(charge, sr_tree_visit(charge->tree, &key, stay->span), slack);
}

bool sr_charge_throttled(const struct sr_charge *charge)
{
    const struct sr_stay *stay = charge->stay;
    struct sr_node_key key = sr_charge_key(charge, SR_STEP_THROTTLED, SR_CAUSE_THROTTLED);
    struct sr_node *node;
    uint32_t id;

    key.detail = stay->cgroup ? stay->cgroup->path : 0;
    key.obstacle = stay->flags & SR_INTERVAL_DEPLETED ? SR_OBSTACLE_RUNTIME : SR_OBSTACLE_UNKNOWN;
    key.inferred |= (stay->flags & SR_INTERVAL_INFERRED) != 0;
    key.kernel_stack = stay->kernel_stack;
    key.user_stack = stay->user_stack;
    id = sr_tree_visit(charge->tree, &key, stay->span);
    if (!spend(charge, id, charge->span))
        return false;
    node = sr_tree_node(charge->tree, id);
    if (stay->span.end_ns - stay->span.start_ns > node->longest.end_ns - node->longest.start_ns) {
        node->longest = stay->span;
        node->quota_ns = stay->cgroup ? stay->cgroup->quota_ns : 0;
        node->period_ns = stay->cgroup ? stay->cgroup->period_ns : 0;
    }
    if (key.obstacle) {
        node->rank = stay->rank;
        node->quota_ns = (uint64_t)charge->thread->runtime_ns;
        node->period_ns = (uint64_t)charge->thread->period_ns;
    }
    return true;
}

bool sr_charge_unknown(const struct sr_charge *charge)
{
    struct sr_node_key key = sr_charge_key(charge, SR_STEP_UNKNOWN, SR_CAUSE_UNKNOWN);
    struct sr_time_span visit = charge->span;

    if (charge->stay)
        key.detail = charge->stay->flags & (SR_INTERVAL_LOST | SR_INTERVAL_ANOMALY);
    if (charge->stay && charge->stay->holder && !charge->stay->waker) {
        key = sr_charge_key(charge, SR_STEP_CYCLE, SR_CAUSE_SLEEP);
        visit = charge->stay->span;
    }
    return spend(charge, sr_tree_visit(charge->tree, &key, visit), charge->span);
}
