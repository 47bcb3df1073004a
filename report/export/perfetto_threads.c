/* Makes Perfetto's threads, and the states that it works out from events, the same as the replay's.
 *
 * It knows a thread by its tid and the time: a word of one before its start or after its end makes
 * another. It has no snapshots, ignores early wakings, and may take the events of one instant on
 * different CPUs in any order. It does sort by time, so an event may be written late. */
#include "format/loss.h"
#include "report/export/perfetto.h"

static struct sr_perfetto_thread *marks_of(const struct sr_thread *thread)
{
    return thread->data;
}

/* Perfetto cannot follow a thread to another tid, so one that an exec moves keeps its first. A
 * later holder of that one then needs another. */
uint32_t sr_perfetto_tid(struct sr_perfetto *perfetto, const struct sr_thread *thread)
{
    struct sr_perfetto_thread *marks = marks_of(thread);

    if (!marks->tid)
        for (marks->tid = thread->first_tid; sr_map_find(&perfetto->kept_tids, &marks->tid) &&
                                             marks->tid < INT32_MAX - SR_MAX_TIDS;)
            marks->tid += SR_MAX_TIDS;
    if (thread->tid != thread->first_tid && !marks->keeps_tid) {
        marks->keeps_tid = true;
        perfetto->packet.failed |= !sr_map_put(&perfetto->kept_tids, &marks->tid);
    }
    return marks->tid;
}

/* The first answer stands, since another would make another thread. */
uint32_t sr_perfetto_process(struct sr_perfetto *perfetto, const struct sr_thread *thread)
{
    struct sr_perfetto_thread *marks = marks_of(thread);

    if (marks->process)
        return marks->process;
    if (thread->leader)
        marks->process = sr_perfetto_tid(perfetto, thread->leader);
    else
        marks->process =
            thread->tgid == SR_NO_TID ? sr_perfetto_tid(perfetto, thread) : thread->tgid;
    return marks->process;
}

int64_t sr_perfetto_known_from(const struct sr_perfetto *perfetto, const struct sr_thread *thread)
{
    int64_t from_ns = perfetto->input->from_ns;

    if (marks_of(thread)->was_forked)
        return marks_of(thread)->born_ns + 1;
    /* The tid's last holder may end where this one starts. */
    return thread->start_ns > from_ns ? thread->start_ns + 1 : SR_MAX(from_ns - 2, 0);
}

static const struct sr_thread *if_alive(const struct sr_thread *thread, int64_t time_ns)
{
    return thread && (!thread->exited || thread->end_ns > time_ns) ? thread : NULL;
}

static void note_place(const struct sr_thread *thread, const struct sr_event *event)
{
    if (thread && event->time_ns >= marks_of(thread)->last_ns) {
        marks_of(thread)->last_ns = event->time_ns;
        marks_of(thread)->cpu = event->cpu;
    }
}

static int64_t time_after(const struct sr_thread *thread, const struct sr_event *event)
{
    const struct sr_perfetto_thread *marks = thread ? marks_of(thread) : NULL;

    return marks && marks->last_ns
               ? SR_MAX(event->time_ns, marks->last_ns + (marks->cpu != event->cpu))
               : event->time_ns;
}

/* One of the trace's own events. It moves by a nanosecond if it must follow another CPU's. */
static void put_in_order(struct sr_perfetto *perfetto, struct sr_ftrace_event *ftrace)
{
    struct sr_event *event = &ftrace->event;
    struct sr_perfetto_cpu *cpu = sr_replay_find_cpu(perfetto->replay, event->cpu)->data;

    event->time_ns = SR_MAX(event->time_ns, cpu->last_ns);
    event->time_ns = time_after(ftrace->thread, event);
    event->time_ns = cpu->last_ns = time_after(ftrace->next, event);
    note_place(ftrace->thread, event);
    note_place(ftrace->next, event);
    sr_perfetto_put_event(perfetto, ftrace);
}

static bool takes_cpu(const struct sr_perfetto *perfetto, uint32_t cpu)
{
    return cpu < SR_PERFETTO_MAX_CPUS && sr_replay_find_cpu(perfetto->replay, cpu);
}

/* An event that the trace lacks. Each needs a CPU, and any will do if that one is not known. */
static void put_extra(struct sr_perfetto *perfetto, struct sr_ftrace_event ftrace)
{
    uint32_t *cpu = &ftrace.event.cpu;

    for (size_t i = 0; !takes_cpu(perfetto, *cpu); i++) {
        if (i == sr_replay_cpu_count(perfetto->replay))
            return;
        *cpu = sr_replay_cpu_at(perfetto->replay, i)->id;
    }
    ftrace.event.time_ns = SR_MAX(ftrace.event.time_ns, 0);
    note_place(ftrace.thread, &ftrace.event);
    note_place(ftrace.next, &ftrace.event);
    sr_perfetto_put_event(perfetto, &ftrace);
}

static struct sr_ftrace_event about(const struct sr_thread *thread, uint32_t type, int64_t time_ns,
                                    uint32_t cpu)
{
    return (struct sr_ftrace_event){.event = {.time_ns = time_ns, .cpu = cpu, .type = type},
                                    .thread = thread};
}

static void put_waking(struct sr_perfetto *perfetto, const struct sr_interval *interval,
                       int64_t time_ns, uint32_t cpu)
{
    struct sr_ftrace_event waking = about(interval->thread, SR_EVENT_WAKING, time_ns, cpu);
    const struct sr_thread *waker = interval->wake ? interval->wake->waker : NULL;

    waking.current = if_alive(waker, time_ns);
    waking.event.waking.context = interval->wake ? interval->wake->context : SR_CONTEXT_UNKNOWN;
    waking.event.waking.target_cpu = interval->cpu;
    put_extra(perfetto, waking);
}

/* Only a switch-out tells Perfetto of a sleep, so a sleeper gets a turn of no length, just before
 * the window. */
static void put_opening_state(struct sr_perfetto *perfetto, const struct sr_interval *interval)
{
    int64_t from_ns = perfetto->input->from_ns;
    bool asleep = interval->state == SR_SLEEPING || interval->state == SR_BLOCKED;
    struct sr_ftrace_event in = about(NULL, SR_EVENT_SWITCH, from_ns - asleep, interval->cpu);
    struct sr_ftrace_event out =
        about(interval->thread, SR_EVENT_SWITCH, from_ns - 1, interval->cpu);

    in.next = out.current = interval->thread;
    out.event.switched.state = interval->task_state;
    out.event.switched.flags = interval->flags & SR_INTERVAL_IOWAIT ? SR_SWITCH_IOWAIT : 0;
    if (asleep || (interval->state == SR_RUNNING && interval->cpu < SR_PERFETTO_MAX_CPUS))
        put_extra(perfetto, in);
    if (asleep)
        put_extra(perfetto, out);
    else if (interval->state == SR_RUNNABLE || interval->state == SR_THROTTLED)
        put_waking(perfetto, interval, from_ns, interval->cpu);
}

/* Perfetto has a new thread runnable at once, so it starts with its first waking if it can. */
static void put_birth(struct sr_perfetto *perfetto, const struct sr_interval *first)
{
    const struct sr_thread *thread = first->thread;
    struct sr_perfetto_thread *marks = marks_of(thread);
    bool woken =
        first->state == SR_SLEEPING && first->wake && first->end_ns < perfetto->input->to_ns;
    struct sr_ftrace_event fork =
        about(thread, SR_EVENT_FORK, woken ? first->end_ns : thread->start_ns,
              woken ? first->wake->cpu : marks->cpu);

    fork.current = if_alive(thread->parent, fork.event.time_ns);
    if (!fork.current && thread->leader != thread)
        fork.current = thread->leader;
    put_extra(perfetto, fork);
    marks->born_ns = fork.event.time_ns;
    marks->was_forked = true;
    marks->doubtful = !woken;
    marks->lacks_waking = false;
}

static void introduce(struct sr_perfetto *perfetto, const struct sr_interval *first)
{
    const struct sr_thread *thread = first->thread;
    struct sr_perfetto_thread *marks = marks_of(thread);
    int64_t from_ns = perfetto->input->from_ns;

    marks->introduced = true;
    if (thread->forked && thread->start_ns >= from_ns) {
        put_birth(perfetto, first);
        return;
    }
    put_extra(perfetto, about(thread, SR_EVENT_RENAME, sr_perfetto_known_from(perfetto, thread) + 1,
                              first->cpu));
    if (first->start_ns <= from_ns && !marks->switched_at_start)
        put_opening_state(perfetto, first);
}

void sr_perfetto_follow(struct sr_perfetto *perfetto, const struct sr_interval *interval)
{
    const struct sr_thread *thread = interval->thread;
    struct sr_perfetto_thread *marks = marks_of(thread);
    const struct sr_wake *wake = interval->state >= SR_SLEEPING ? interval->wake : NULL;
    const struct sr_input *input = perfetto->input;

    if (thread->leader && thread->leader != thread)
        marks_of(thread->leader)->others_end_ns =
            SR_MAX(marks_of(thread->leader)->others_end_ns, interval->end_ns);
    if (interval->start_ns >= input->to_ns ||
        (interval->end_ns <= input->from_ns && interval->start_ns < input->from_ns))
        return;
    if (interval->state == SR_UNKNOWN ||
        (interval->flags & SR_INTERVAL_FOUND && interval->start_ns > input->from_ns))
        marks->doubtful = true;
    else if (interval->state == SR_RUNNING)
        marks->doubtful = false;
    marks->lacks_waking = wake && !wake->early;
    if (!marks->introduced)
        introduce(perfetto, interval);
    if (wake && wake->early)
        put_waking(perfetto, interval, SR_MAX(marks->out_ns, interval->start_ns), marks->out_cpu);
}

bool sr_perfetto_on_handover(void *context, const struct sr_handover *handover)
{
    struct sr_perfetto *perfetto = context;
    struct sr_ftrace_event ftrace = {*handover->event, handover->prev, handover->prev,
                                     handover->next};

    if (!sr_input_covers(perfetto->input, ftrace.event.time_ns) ||
        !takes_cpu(perfetto, ftrace.event.cpu))
        return true;
    put_in_order(perfetto, &ftrace);
    if (handover->next)
        marks_of(handover->next)->switched_at_start |=
            handover->event->time_ns == perfetto->input->from_ns;
    if (handover->prev) {
        struct sr_perfetto_thread *marks = marks_of(handover->prev);

        marks->switched_at_start |= handover->event->time_ns == perfetto->input->from_ns;
        marks->out_ns = ftrace.event.time_ns;
        marks->out_cpu = ftrace.event.cpu;
    }
    return true;
}

static const struct sr_thread *find_alive(const struct sr_perfetto *perfetto, uint32_t tid)
{
    return if_alive(sr_replay_find_thread(perfetto->replay, tid), INT64_MAX);
}

static void put_thread_event(struct sr_perfetto *perfetto, struct sr_ftrace_event *ftrace)
{
    struct sr_perfetto_thread *marks = marks_of(ftrace->thread);
    struct sr_event *event = &ftrace->event;

    if (event->type == SR_EVENT_FORK) {
        marks->cpu = event->cpu;
        return;
    }
    if (event->type == SR_EVENT_THREAD)
        event->type = SR_EVENT_RENAME;
    /* Its birth will give the name. */
    if (event->type == SR_EVENT_RENAME && ftrace->thread->forked && !marks->introduced &&
        ftrace->thread->start_ns >= perfetto->input->from_ns)
        return;
    if (!takes_cpu(perfetto, event->cpu)) {
        if (event->type == SR_EVENT_RENAME)
            put_extra(perfetto, *ftrace);
        return;
    }
    put_in_order(perfetto, ftrace);
    /* Only a waking ends a sleep for Perfetto. */
    if (marks->lacks_waking &&
        (event->type == SR_EVENT_WAKEUP || event->type == SR_EVENT_WAKEUP_NEW)) {
        if (event->type == SR_EVENT_WAKEUP)
            event->waking = (struct sr_waking){.context = SR_CONTEXT_UNKNOWN,
                                               .target_cpu = event->wakeup.target_cpu};
        event->type = SR_EVENT_WAKING;
        put_in_order(perfetto, ftrace);
    }
    marks->lacks_waking &= event->type != SR_EVENT_WAKING;
}

void sr_perfetto_add_event(struct sr_perfetto *perfetto, const struct sr_event *event)
{
    struct sr_ftrace_event ftrace = {
        .event = *event,
        .current = find_alive(perfetto, sr_event_current_tid(perfetto->replay, event))};

    perfetto->dropped_cpus |= event->cpu != SR_NO_CPU && event->cpu >= SR_PERFETTO_MAX_CPUS;
    switch (event->type) {
    case SR_EVENT_SWITCH: /* It is written at its handover, which comes in the order of causes. */
        break;
    case SR_EVENT_LOST:
        if (!sr_lost_is_sampling(&event->lost))
            sr_perfetto_put_loss(perfetto, event);
        break;
    case SR_EVENT_WAKING:
    case SR_EVENT_WAKEUP_NEW:
    case SR_EVENT_WAKEUP:
    case SR_EVENT_MIGRATE:
    case SR_EVENT_FORK:
    case SR_EVENT_EXEC:
    case SR_EVENT_EXIT:
    case SR_EVENT_RENAME:
    case SR_EVENT_THREAD:
        if ((ftrace.thread = find_alive(perfetto, event->words[0])))
            put_thread_event(perfetto, &ftrace);
        break;
    default:
        if (takes_cpu(perfetto, event->cpu) && sr_perfetto_has_event(event->type))
            put_in_order(perfetto, &ftrace);
    }
}

/* A leader's end is its process's, so it comes after the other threads'. */
static void put_end(struct sr_perfetto *perfetto, const struct sr_thread *thread)
{
    const struct sr_perfetto_thread *marks = marks_of(thread);
    /* With no final switch, the fork that took its tid ended it. */
    int64_t end_ns = marks->out_ns >= thread->end_ns ? marks->out_ns : thread->end_ns - 1;

    if (marks->others_end_ns >= end_ns)
        end_ns = marks->others_end_ns + 1;
    if (SR_MAX(thread->end_ns, marks->others_end_ns) < perfetto->input->to_ns)
        put_extra(perfetto, about(thread, SR_PERFETTO_EVENT_FREE, end_ns, marks->out_cpu));
}

bool sr_perfetto_on_gone(void *context, const struct sr_thread *thread)
{
    struct sr_perfetto *perfetto = context;
    struct sr_perfetto_thread *marks = marks_of(thread);

    if (marks->introduced && !marks->was_forked)
        sr_perfetto_describe(
            perfetto, thread,
            if_alive(thread->parent, SR_MAX(thread->start_ns, perfetto->input->from_ns)));
    if (marks->tid && thread->exited)
        put_end(perfetto, thread);
    if (marks->keeps_tid)
        sr_map_remove(&perfetto->kept_tids, &marks->tid);
    return !perfetto->packet.failed;
}
