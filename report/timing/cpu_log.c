#include "report/timing/cpu_log.h"

#include <string.h>

#define USES 128
#define INTERRUPTS 256
#define FEW 16

/* Lengthens a ring that is not full. Past a few items it takes all its room, and no more. */
#define EXTEND(ring, most)                                                         \
    ((ring).count == (most) ||                                                     \
     (sr_array_reserve(&(ring), (ring).count < FEW ? 1 : (most) - (ring).count) && \
      ++(ring).count))

struct interrupt {
    struct sr_window span;
    struct sr_who sender;
    uint32_t tgid, number, name;
    bool hard, for_recorder;
};

/* Both arrays are rings, once they are full. */
struct sr_logged_cpu {
    SR_ARRAY(struct sr_use) uses;
    SR_ARRAY(struct interrupt) interrupts;
    uint64_t use_count, interrupt_count;
    int64_t queued_ns; /* Of the present use. */
    struct sr_rt_users rt_users;
    struct sr_reserved reserved; /* The latest. */
};

static bool is_same(const struct sr_hindrance *a, const struct sr_hindrance *b)
{
    return a->obstacle == b->obstacle && a->number == b->number &&
           a->actor.who.tid == b->actor.who.tid;
}

void sr_split_add(struct sr_split *split, const struct sr_hindrance *hindrance)
{
    struct sr_hindrance *least = split->hindrances;

    if (hindrance->ns <= 0)
        return;
    split->ns[hindrance->obstacle] = sr_add_ns(split->ns[hindrance->obstacle], hindrance->ns);
    for (struct sr_hindrance *known = least; known < split->hindrances + split->count; known++) {
        if (is_same(known, hindrance)) {
            known->ns = sr_add_ns(known->ns, hindrance->ns);
            if (!known->stacks.kernel && !known->stacks.user)
                known->stacks = hindrance->stacks;
            return;
        }
        least = known->ns < least->ns ? known : least;
    }
    if (split->count < SR_HINDRANCES)
        split->hindrances[split->count++] = *hindrance;
    else if (hindrance->ns > least->ns)
        *least = *hindrance;
}

void sr_split_merge(struct sr_split *split, const struct sr_split *more)
{
    int64_t ns[SR_OBSTACLES];

    for (size_t i = 0; i < SR_OBSTACLES; i++)
        ns[i] = sr_add_ns(split->ns[i], more->ns[i]);
    for (size_t i = 0; i < more->count; i++)
        sr_split_add(split, &more->hindrances[i]);
    memcpy(split->ns, ns, sizeof(ns));
}

void sr_split_clear(struct sr_split *split)
{
    memset(split->ns, 0, sizeof(split->ns));
    split->count = 0;
}

struct sr_hindrance sr_split_leader(const struct sr_split *split)
{
    struct sr_hindrance leader = {.cpu = SR_NO_CPU};

    for (const struct sr_hindrance *other = split->hindrances;
         other < split->hindrances + split->count; other++) {
        if (other->obstacle != SR_OBSTACLE_UNKNOWN &&
            (!leader.ns || split->ns[other->obstacle] > split->ns[leader.obstacle] ||
             (other->obstacle == leader.obstacle && other->ns > leader.ns)))
            leader = *other;
    }
    /* What little is known must not answer for the rest. */
    if (split->ns[leader.obstacle] < split->ns[SR_OBSTACLE_UNKNOWN] / 8)
        return (struct sr_hindrance){.cpu = leader.cpu};
    return leader;
}

void sr_cpu_log_free(struct sr_cpu_log *cpu_log)
{
    for (size_t i = 0; i < cpu_log->cpus.count; i++) {
        sr_array_free(&cpu_log->cpus.items[i]->uses);
        sr_array_free(&cpu_log->cpus.items[i]->interrupts);
        free(cpu_log->cpus.items[i]);
    }
    sr_array_free(&cpu_log->cpus);
}

/* NULL if memory ran out. */
static struct sr_logged_cpu *logged_of(struct sr_cpu_log *cpu_log, const struct sr_cpu *cpu)
{
    while (cpu_log->cpus.count <= cpu->index) {
        struct sr_logged_cpu *logged = calloc(1, sizeof(*logged));

        if (!logged || !sr_array_push(&cpu_log->cpus, logged)) {
            free(logged);
            cpu_log->failed = true;
            return NULL;
        }
    }
    return cpu_log->cpus.items[cpu->index];
}

static const struct sr_logged_cpu *find_logged(const struct sr_cpu_log *cpu_log,
                                               const struct sr_cpu *cpu)
{
    static const struct sr_logged_cpu empty;

    return cpu && cpu->index < cpu_log->cpus.count ? cpu_log->cpus.items[cpu->index] : &empty;
}

static struct sr_use use_of(const struct sr_logged_cpu *logged,
                            const struct sr_cpu_interval *interval, int64_t end_ns)
{
    return (struct sr_use){
        .span = {interval->start_ns, end_ns},
        .actor =
            sr_actor_of(interval->thread, sr_rank_of_run(interval->thread, interval->start_ns)),
        .hold = sr_cpu_hold_of(interval),
        .queued_ns = logged->queued_ns ? logged->queued_ns : interval->start_ns};
}

void sr_cpu_log_see_use(struct sr_cpu_log *cpu_log, const struct sr_cpu_interval *interval)
{
    struct sr_logged_cpu *logged = logged_of(cpu_log, interval->cpu);
    struct sr_use *use;

    if (!logged || !EXTEND(logged->uses, USES)) {
        cpu_log->failed = true;
        return;
    }
    use = &logged->uses.items[logged->use_count++ % USES];
    *use = use_of(logged, interval, interval->end_ns);
    logged->queued_ns = 0;
    if (use->hold.reserved)
        logged->reserved = *sr_cpu_reserved(interval->cpu);
    else if (sr_rank_is_urgent(use->actor.rank))
        sr_rt_users_add(&logged->rt_users, &use->actor, use->span);
}

void sr_cpu_log_see_delay(struct sr_cpu_log *cpu_log, const struct sr_delay *delay)
{
    const struct sr_cpu *cpu = sr_replay_find_cpu(cpu_log->replay, delay->cpu);
    struct sr_logged_cpu *logged = cpu && delay->finished ? logged_of(cpu_log, cpu) : NULL;

    if (logged)
        logged->queued_ns = delay->end_ns - delay->delay_ns;
}

static struct interrupt interrupt_of(const struct sr_interrupt_slice *slice)
{
    const struct sr_kernel_work *work = slice->work;
    const struct sr_thread *sender = work->queuer;

    return (struct interrupt){
        .span = {slice->start_ns, slice->end_ns},
        .sender = sender ? (struct sr_who){sender->tid, sender->name} : (struct sr_who){0},
        .tgid = sender ? sender->tgid : 0,
        .number = work->number,
        .name = work->name,
        .hard = slice->hard,
        .for_recorder = work->for_recorder || (sender && sender->flags & SR_THREAD_RECORDER)};
}

void sr_cpu_log_see_interrupt(struct sr_cpu_log *cpu_log, const struct sr_interrupt_slice *slice)
{
    struct sr_logged_cpu *logged = logged_of(cpu_log, slice->cpu);

    if (slice->work->work_class == SR_WORK_ITEM)
        return;
    if (logged && EXTEND(logged->interrupts, INTERRUPTS))
        logged->interrupts.items[logged->interrupt_count++ % INTERRUPTS] = interrupt_of(slice);
    else
        cpu_log->failed = true;
}

static struct sr_hindrance hindrance_of(const struct interrupt *interrupt, uint32_t cpu, int64_t ns)
{
    return (struct sr_hindrance){.obstacle =
                                     interrupt->hard ? SR_OBSTACLE_IRQ : SR_OBSTACLE_SOFTIRQ,
                                 .cpu = cpu,
                                 .actor = {.who = interrupt->sender,
                                           .tgid = interrupt->tgid,
                                           .rank = sr_rank_of_run(NULL, 0),
                                           .recorder = interrupt->for_recorder},
                                 .number = interrupt->number,
                                 .name = interrupt->name,
                                 .ns = ns};
}

struct sr_hindrance sr_hindrance_of_interrupt(const struct sr_interrupt_slice *slice)
{
    struct interrupt interrupt = interrupt_of(slice);

    return hindrance_of(&interrupt, slice->cpu->id, sr_window_ns(interrupt.span));
}

bool sr_cpu_log_use(const struct sr_cpu_log *cpu_log, uint32_t cpu_id, size_t age,
                    struct sr_use *use)
{
    const struct sr_cpu *cpu = sr_replay_find_cpu(cpu_log->replay, cpu_id);
    const struct sr_logged_cpu *logged = find_logged(cpu_log, cpu);
    const struct sr_cpu_interval *open = cpu ? sr_cpu_open_interval(cpu) : NULL;

    if (!cpu || age > logged->uses.count)
        return false;
    if (age) {
        *use = logged->uses.items[(logged->use_count - age) % USES];
        return true;
    }
    *use = use_of(logged, open, INT64_MAX);
    /* In the midst of a switch, it has been reported and the next has not begun. */
    if (logged->use_count &&
        logged->uses.items[(logged->use_count - 1) % USES].span.to_ns > open->start_ns)
        use->span.from_ns = INT64_MAX;
    return true;
}

/* One stretch to split, and what is known of the thread that waits. */
struct question {
    const struct sr_cpu_log *cpu_log;
    uint32_t cpu;
    struct sr_window span;
    struct sr_rank rank;
    const struct sr_wake *wake; /* May be NULL. */
    bool awaits_interrupt;
    struct sr_split *split;
};

/* Known only while the thread has not run since. */
static struct sr_stacks where_preempted(const struct sr_cpu_log *cpu_log, const struct sr_use *use)
{
    const struct sr_thread *thread = sr_replay_find_thread(cpu_log->replay, use->actor.who.tid);
    const struct sr_interval *wait = thread ? sr_thread_open_interval(thread) : NULL;

    if (wait && wait->flags & SR_INTERVAL_PREEMPTED && wait->since_ns == use->span.to_ns)
        return (struct sr_stacks){wait->kernel_stack, wait->user_stack};
    return (struct sr_stacks){0};
}

static struct sr_hindrance blame_use(const struct question *question,
                                     const struct sr_logged_cpu *logged, const struct sr_use *use)
{
    const struct sr_wake *wake = question->wake;
    struct sr_hindrance hindrance = {
        .obstacle =
            sr_obstacle_of(question->rank, use->hold, use->actor.rank,
                           sr_reader_header(sr_replay_reader(question->cpu_log->replay))->facts),
        .cpu = question->cpu,
        .actor = use->actor,
        .stacks = where_preempted(question->cpu_log, use)};

    if (question->awaits_interrupt && hindrance.obstacle != SR_OBSTACLE_UNKNOWN) {
        hindrance.obstacle = SR_OBSTACLE_LATE_INTERRUPT;
        hindrance.name = use->hold.use == SR_USE_IDLE ? wake->due.idle_state : 0;
        hindrance.stacks = (struct sr_stacks){0};
    }
    if (hindrance.obstacle == SR_OBSTACLE_RT_THROTTLING ||
        hindrance.obstacle == SR_OBSTACLE_FAIR_SERVER) {
        hindrance.actor = sr_rt_users_leader(&logged->rt_users);
        hindrance.stacks = (struct sr_stacks){0};
        hindrance.limit_ns = (int64_t)SR_MIN(logged->reserved.runtime_ns, INT64_MAX);
        hindrance.period_ns = (int64_t)SR_MIN(logged->reserved.period_ns, INT64_MAX);
    }
    /* The interrupt that did the waking cut into the very section that would not give way. */
    if ((hindrance.obstacle == SR_OBSTACLE_LATE_INTERRUPT ||
         hindrance.obstacle == SR_OBSTACLE_UNPREEMPTED) &&
        wake && wake->context == SR_CONTEXT_HARDIRQ && wake->cpu == question->cpu &&
        wake->kernel_stack && use->actor.who.tid && sr_window_holds(use->span, wake->time_ns))
        hindrance.stacks.kernel = wake->kernel_stack;
    return hindrance;
}

/* Goes back through the uses, and takes from each the interrupts that lie in it. */
static void split_on_cpu(const struct question *question)
{
    const struct sr_cpu_log *cpu_log = question->cpu_log;
    const struct sr_logged_cpu *logged =
        find_logged(cpu_log, sr_replay_find_cpu(cpu_log->replay, question->cpu));
    struct sr_window rest = question->span;
    size_t seen = 0;
    struct sr_use use;

    for (size_t age = 0;
         rest.to_ns > rest.from_ns && sr_cpu_log_use(cpu_log, question->cpu, age, &use); age++) {
        struct sr_window part = {SR_MAX(use.span.from_ns, rest.from_ns), rest.to_ns};
        struct sr_hindrance hindrance;

        if (part.from_ns >= part.to_ns)
            continue;
        hindrance = blame_use(question, logged, &use);
        hindrance.ns = sr_window_ns(part);
        for (; seen < logged->interrupts.count; seen++) {
            const struct interrupt *interrupt =
                &logged->interrupts.items[(logged->interrupt_count - seen - 1) % INTERRUPTS];
            int64_t ns = sr_window_overlap(part, interrupt->span.from_ns, interrupt->span.to_ns);
            struct sr_hindrance cut_in = hindrance_of(interrupt, question->cpu, ns);

            sr_split_add(question->split, &cut_in);
            hindrance.ns -= ns;
            if (interrupt->span.from_ns < part.from_ns)
                break;
        }
        sr_split_add(question->split, &hindrance);
        rest.to_ns = part.from_ns;
    }
    sr_split_add(question->split,
                 &(struct sr_hindrance){.cpu = question->cpu, .ns = sr_window_ns(rest)});
}

void sr_cpu_log_split_timer(const struct sr_cpu_log *cpu_log, const struct sr_wake *wake,
                            struct sr_split *split)
{
    const struct sr_kernel_work *source = &wake->source;
    int64_t expiry_ns = SR_MIN(wake->due.time_ns + wake->due.slack_ns, wake->time_ns);
    int64_t handled_ns = source->work_class <= SR_WORK_SOFTIRQ ? source->start_ns : wake->time_ns;

    handled_ns = SR_MIN(SR_MAX(handled_ns, expiry_ns), wake->time_ns);
    sr_split_add(split, &(struct sr_hindrance){.obstacle = SR_OBSTACLE_SLACK,
                                               .cpu = wake->cpu,
                                               .limit_ns = wake->due.slack_ns,
                                               .ns = expiry_ns - wake->due.time_ns});
    /* A soft timer waits for a softirq, which may be a thread that others outrank. */
    split_on_cpu(&(struct question){.cpu_log = cpu_log,
                                    .cpu = wake->cpu,
                                    .span = {expiry_ns, handled_ns},
                                    .rank = sr_rank_of_run(NULL, 0),
                                    .wake = wake,
                                    .awaits_interrupt = !wake->due.soft,
                                    .split = split});
    /* The run that does the waking has not been reported yet. */
    sr_split_add(split, &(struct sr_hindrance){.obstacle = source->work_class == SR_WORK_IRQ
                                                               ? SR_OBSTACLE_IRQ
                                                               : SR_OBSTACLE_SOFTIRQ,
                                               .cpu = wake->cpu,
                                               .number = source->number,
                                               .name = source->name,
                                               .ns = wake->time_ns - handled_ns});
}

void sr_cpu_log_split_wait(const struct sr_cpu_log *cpu_log, const struct sr_interval *wait,
                           struct sr_split *split)
{
    const struct sr_thread *thread = wait->thread;
    struct sr_window span = {wait->start_ns, wait->end_ns};
    struct sr_hindrance held = {
        .obstacle = SR_OBSTACLE_QUOTA, .cpu = wait->cpu, .ns = sr_window_ns(span)};

    if (wait->state == SR_RUNNABLE) {
        split_on_cpu(&(struct question){
            .cpu_log = cpu_log,
            .cpu = wait->cpu,
            .span = span,
            .rank = sr_rank_of_wait(thread, sr_thread_open_interval(thread)->since_ns),
            .wake = wait->wake,
            .split = split});
        return;
    }
    if (wait->flags & SR_INTERVAL_DEPLETED) {
        held.obstacle = SR_OBSTACLE_RUNTIME;
        held.actor = sr_actor_of(thread, sr_rank_of_run(thread, wait->start_ns));
        held.stacks = (struct sr_stacks){wait->kernel_stack, wait->user_stack};
        held.limit_ns = thread->runtime_ns;
        held.period_ns = thread->period_ns;
    }
    sr_split_add(split, &held);
}

void sr_cpu_log_split_hold(const struct sr_cpu_log *cpu_log, const struct sr_interval *sleep,
                           struct sr_split *split)
{
    const struct sr_wake *wake = sleep->wake;
    struct sr_rank rank = sr_rank_of_wait(sleep->thread, sleep->start_ns);
    struct sr_hindrance holding = {
        .obstacle = SR_OBSTACLE_HOLDER,
        .cpu = wake->cpu,
        .actor = sr_actor_of(wake->waker, sr_rank_of_run(wake->waker, sleep->start_ns)),
        .stacks = {wake->kernel_stack, wake->user_stack},
        .ns = sleep->end_ns - sleep->start_ns};
    struct sr_split waits = {0};
    struct sr_use use;

    for (size_t age = 0;
         sr_cpu_log_use(cpu_log, wake->cpu, age, &use) && use.span.to_ns > sleep->start_ns; age++)
        if (use.actor.who.tid == wake->waker->tid && use.span.from_ns < sleep->end_ns)
            split_on_cpu(&(struct question){
                .cpu_log = cpu_log,
                .cpu = wake->cpu,
                .span = {SR_MAX(use.queued_ns, sleep->start_ns), use.span.from_ns},
                .rank = use.actor.rank,
                .split = &waits});
    for (struct sr_hindrance *wait = waits.hindrances; wait < waits.hindrances + waits.count;
         wait++) {
        if (wait->obstacle == SR_OBSTACLE_UNKNOWN || wait->actor.who.tid == sleep->thread->tid)
            continue;
        if (wait->obstacle == SR_OBSTACLE_THREAD && sr_rank_is_urgent(rank) &&
            wait->actor.rank.priority > rank.priority) {
            wait->obstacle = SR_OBSTACLE_INVERSION;
            wait->holder = holding.actor;
        }
        sr_split_add(split, wait);
        holding.ns -= wait->ns;
    }
    sr_split_add(split, &holding);
}
