#include "report/explain/history.h"

/* What a thread takes that has exited, with its few records. They have a budget of their own. */
#define EXITED_THREAD_BYTES 700
#define LEAST_EXITED_THREADS 4096

static size_t bytes_of(const struct sr_thread_past *past)
{
    return past->stays.count * sizeof(*past->stays.items) +
           past->locks.count * sizeof(*past->locks.items) +
           past->reclaims.count * sizeof(*past->reclaims.items) +
           past->samples.count * sizeof(*past->samples.items);
}

static void free_records(struct sr_thread_past *past)
{
    sr_array_free(&past->stays);
    sr_array_free(&past->locks);
    sr_array_free(&past->samples);
    sr_array_free(&past->reclaims);
}

static bool on_gone(void *context, const struct sr_thread *thread)
{
    struct sr_history *history = context;
    struct sr_thread_past *past = thread->data;

    if (!past->needed_until_ns) {
        history->bytes -= SR_MIN(history->bytes, bytes_of(past));
        free_records(past);
    }
    return true;
}

static void need(struct sr_history *history, const struct sr_thread *thread,
                 struct sr_time_span span)
{
    struct sr_thread_past *past = thread ? thread->data : NULL;

    if (past && !past->needed_until_ns) {
        sr_thread_hold(thread);
        history->held_threads++;
    }
    if (past)
        past->needed_until_ns = SR_MAX(past->needed_until_ns, span.end_ns);
}

/* 0 unless the thread has exited and is held. */
static int64_t exited_need(const struct sr_history *history, size_t position)
{
    const struct sr_thread *thread = sr_replay_thread_at(history->replay, position);

    return thread->exited ? ((const struct sr_thread_past *)thread->data)->needed_until_ns : 0;
}

static void forget_before(struct sr_history *history, int64_t time_ns)
{
    history->held.from_ns = SR_MAX(history->held.from_ns, time_ns);
    sr_history_spill_forget(&history->spill, time_ns, history->held.from_ns);
    for (size_t i = 0; i < sr_replay_thread_count(history->replay); i++) {
        const struct sr_thread *thread = sr_replay_thread_at(history->replay, i);
        int64_t needed_ns = exited_need(history, i);

        if (needed_ns && needed_ns <= time_ns) {
            ((struct sr_thread_past *)thread->data)->needed_until_ns = 0;
            sr_thread_drop(thread);
            history->held_threads--;
        }
    }
}

static int compare_times(const void *a, const void *b)
{
    int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;

    return (left > right) - (left < right);
}

/* Threads cannot be spilled, so where too many have exited, their time is left for another load. */
static bool limit_exited_threads(struct sr_history *history)
{
    size_t most = SR_MAX(history->budget_bytes / EXITED_THREAD_BYTES, LEAST_EXITED_THREADS);
    size_t count = sr_replay_thread_count(history->replay);
    SR_ARRAY(int64_t) ends = {0};

    if (history->held_threads < SR_MAX(history->next_thread_check, most))
        return true;
    if (!sr_array_reserve(&ends, count))
        return false;
    for (size_t i = 0; i < count; i++)
        if (exited_need(history, i))
            ends.items[ends.count++] = exited_need(history, i);
    if (ends.count > most) {
        sr_array_sort(&ends, compare_times);
        forget_before(history, SR_MIN(ends.items[ends.count - most], history->held.to_ns - 1));
    }
    sr_array_free(&ends);
    history->next_thread_check = history->held_threads + count / 4;
    return true;
}

static void spill_before(struct sr_history *history, int64_t time_ns)
{
    history->bytes = sr_history_spill_put(&history->spill, history->replay,
                                          (struct sr_window){history->held.from_ns, time_ns});
    history->held.from_ns = time_ns;
}

bool sr_history_go_back(struct sr_history *history)
{
    return sr_history_spill_take(&history->spill, history->replay, &history->held);
}

/* However short the stretch, it has a record or two of each thread and CPU. */
static size_t allowance(const struct sr_history *history)
{
    size_t tracks = sr_replay_thread_count(history->replay) + sr_replay_cpu_count(history->replay);

    return history->budget_bytes + tracks * 2 * sizeof(struct sr_stay);
}

/* Whether to keep a record; if so, makes room for it. */
static bool admit(struct sr_history *history, struct sr_time_span span, size_t bytes)
{
    struct sr_window *held = &history->held;
    int64_t from_ns = history->spill.count ? history->spill.slices->from_ns : held->from_ns;

    if (span.start_ns >= held->to_ns || span.end_ns <= SR_MAX(from_ns, span.start_ns))
        return false;
    if (history->wanted_count > 1) {
        size_t rank =
            sr_spans_rank(history->wanted, history->wanted_count, sizeof(span), span.end_ns);

        if (history->wanted[rank - 1].end_ns <= span.start_ns)
            return false;
    }
    history->now_ns = SR_MAX(history->now_ns, SR_MIN(span.end_ns, held->to_ns));
    if (history->bytes > allowance(history) && history->now_ns - held->from_ns > 1)
        spill_before(history, history->now_ns - (history->now_ns - held->from_ns + 7) / 8);
    history->bytes += bytes;
    return true;
}

/* A preemption shows what the run before it was doing, even from beyond the stretch. */
static bool ends_last_run(const struct sr_thread_past *past, const struct sr_interval *interval)
{
    const struct sr_stay *last =
        past->stays.count ? &past->stays.items[past->stays.count - 1] : NULL;

    return (interval->flags & SR_INTERVAL_PREEMPTED) && last && last->state == SR_RUNNING &&
           last->span.end_ns == interval->start_ns && interval->end_ns > interval->start_ns;
}

static bool on_interval(void *context, const struct sr_interval *interval)
{
    struct sr_history *history = context;
    const struct sr_thread *thread = interval->thread;
    struct sr_thread_past *past = thread->data;
    struct sr_time_span span = {interval->start_ns, interval->end_ns};
    struct sr_time_span before_birth = {thread->start_ns - 1, thread->start_ns};
    struct sr_stay stay;

    if ((thread->tid == history->subject_tid || thread->first_tid == history->subject_tid) &&
        thread->start_ns < history->held.to_ns &&
        (!history->subject || history->subject->index < thread->index))
        sr_thread_assign(&history->subject, thread);
    /* A walk that has come to a thread's birth goes on with its parent. */
    if (thread->forked && span.start_ns == thread->start_ns && admit(history, before_birth, 0))
        need(history, thread, before_birth);
    if (!admit(history, span, sizeof(stay)) && !ends_last_run(past, interval))
        return true;
    stay = (struct sr_stay){
        .span = span,
        .cgroup = interval->state == SR_THROTTLED ? interval->cgroup : thread->cgroup,
        .cpu = interval->cpu,
        .flags = interval->flags,
        .affinity = thread->affinity,
        .cpuset = thread->cpuset,
        .name = thread->name,
        .rank = interval->state == SR_RUNNING
                    ? sr_rank_of_run(thread, interval->since_ns)
                    : sr_rank_of_wait(thread, sr_thread_open_interval(thread)->since_ns),
        .kernel_stack = interval->kernel_stack,
        .user_stack = interval->user_stack,
        .state = (uint8_t)interval->state,
        .task_state = (uint8_t)interval->task_state,
    };
    sr_stay_set_ending(&stay, sr_stay_is_asleep(&stay) ? interval->wake : NULL);
    if (interval->object) {
        stay.object = sr_object_key_of(interval->object, sr_object_is_mutex(interval->object));
        stay.holder = interval->object->holder;
        stay.released_ns = sr_object_released_ns(interval->object);
    }
    need(history, stay.holder, span);
    if (interval->wake && interval->wake->context == SR_CONTEXT_HARDIRQ &&
        (stay.due_ns || interval->wake->cpu == interval->cpu))
        stay.waker_kernel_stack = interval->wake->kernel_stack;
    need(history, thread, span);
    need(history, stay.waker, span);
    need(history, stay.queuer, span);
    return sr_array_push(&past->stays, stay) && limit_exited_threads(history);
}

static bool on_cpu_interval(void *context, const struct sr_cpu_interval *interval)
{
    struct sr_cpu_past *past = interval->cpu->data;
    const struct sr_thread *thread = interval->thread;
    struct sr_actor actor = sr_actor_of(thread, sr_rank_of_run(thread, interval->start_ns));
    struct sr_occupancy occupancy = {
        .span = {interval->start_ns, interval->end_ns},
        .thread = thread,
        .name = actor.who.name,
        .cgroup = actor.cgroup,
        .rank = actor.rank,
        .hold = sr_cpu_hold_of(interval),
    };

    if (sr_rank_is_urgent(actor.rank) && !occupancy.hold.reserved)
        sr_rt_users_add(&past->rt_users, &actor,
                        (struct sr_window){interval->start_ns, interval->end_ns});
    if (!admit(context, occupancy.span, sizeof(occupancy)))
        return true;
    need(context, thread, occupancy.span);
    if (occupancy.hold.reserved) {
        past->reserved = *sr_cpu_reserved(interval->cpu);
        past->top_rt_user = sr_rt_users_leader(&past->rt_users);
    }
    return sr_array_push(&past->occupants, occupancy);
}

static bool on_interrupt(void *context, const struct sr_interrupt_slice *slice)
{
    struct sr_cpu_past *past = slice->cpu->data;
    const struct sr_thread *sender = slice->work->queuer;
    struct sr_interruption interruption = {
        .span = {slice->start_ns, slice->end_ns},
        .work_class = slice->work->work_class,
        .number = slice->work->number,
        .name = slice->work->name,
        .sender = sender ? (struct sr_who){sender->tid, sender->name} : (struct sr_who){0},
        .for_recorder = slice->work->for_recorder || (sender && sender->flags & SR_THREAD_RECORDER),
    };

    return !admit(context, interruption.span, sizeof(interruption)) ||
           sr_array_push(&past->interruptions, interruption);
}

static bool on_lock(void *context, const struct sr_lock_wait *wait)
{
    struct sr_lock_stay stay = {
        .span = {wait->start_ns, wait->end_ns},
        .owner = wait->owner == wait->thread || wait->owner_inferred ? NULL : wait->owner,
        .lock = wait->lock,
        .name = wait->name,
        .flags = wait->flags,
        .kernel_stack = wait->kernel_stack,
        .user_stack = wait->user_stack,
    };
    struct sr_thread_past *past;

    if (!sr_lock_wait_is_threads(wait) || !admit(context, stay.span, sizeof(stay)))
        return true;
    need(context, wait->thread, stay.span);
    need(context, stay.owner, stay.span);
    past = wait->thread->data;
    /* The outer wait stands for those nested in it. */
    past->locks.count = sr_track_rank(&past->locks, stay.span.start_ns);
    if (past->locks.count)
        stay.span.start_ns =
            SR_MAX(stay.span.start_ns, past->locks.items[past->locks.count - 1].span.end_ns);
    return stay.span.start_ns >= stay.span.end_ns || sr_array_push(&past->locks, stay);
}

static bool on_sample(void *context, const struct sr_thread *thread, const struct sr_event *event)
{
    struct sr_stack_sample sample = {
        .span = {event->time_ns, event->time_ns + 1},
        .kernel_stack = event->sample.kernel_stack,
        .user_stack = event->sample.user_stack,
    };
    struct sr_thread_past *past;

    if (!thread || event->sample.context != SR_CONTEXT_TASK ||
        !admit(context, sample.span, sizeof(sample)))
        return true;
    need(context, thread, sample.span);
    past = thread->data;
    return sr_array_push(&past->samples, sample);
}

/* What ends with the event, and begins no earlier than the last record of its track ends. */
static struct sr_time_span span_up_to(const struct sr_event *event, uint64_t ns,
                                      const struct sr_time_span *last)
{
    int64_t start_ns = event->time_ns - (int64_t)SR_MIN(ns, (uint64_t)event->time_ns);

    return (struct sr_time_span){last ? SR_MAX(start_ns, last->end_ns) : start_ns, event->time_ns};
}

static bool add_steal(struct sr_history *history, const struct sr_event *event)
{
    const struct sr_cpu *cpu = sr_replay_find_cpu(history->replay, event->cpu);
    struct sr_cpu_past *past = cpu ? cpu->data : NULL;
    struct sr_time_span span;

    if (!past)
        return true;
    span = span_up_to(event, event->steal.duration_ns,
                      past->steals.count ? &past->steals.items[past->steals.count - 1] : NULL);
    return !admit(history, span, sizeof(span)) || sr_array_push(&past->steals, span);
}

static bool add_reclaim(struct sr_history *history, const struct sr_event *event)
{
    const struct sr_thread *thread = sr_replay_find_thread(history->replay, event->reclaim.tid);
    struct sr_thread_past *past = thread ? thread->data : NULL;
    struct sr_reclaim_stay stay = {.kind = (enum sr_reclaim_kind)event->reclaim.kind};

    if (!past)
        return true;
    stay.span = span_up_to(
        event, event->reclaim.duration_ns,
        past->reclaims.count ? &past->reclaims.items[past->reclaims.count - 1].span : NULL);
    if (!admit(history, stay.span, sizeof(stay)))
        return true;
    need(history, thread, stay.span);
    return sr_array_push(&past->reclaims, stay);
}

static bool on_event(void *context, const struct sr_event *event)
{
    if (event->type == SR_EVENT_STEAL)
        return add_steal(context, event);
    return event->type != SR_EVENT_RECLAIM || add_reclaim(context, event);
}

bool sr_history_load(struct sr_history *history, struct sr_reader *reader,
                     const struct sr_time_span *wanted, size_t wanted_count, int64_t until_ns,
                     size_t budget_bytes, struct sr_error *err)
{
    const struct sr_observer observer = {
        .context = history,
        .thread_data_bytes = sizeof(struct sr_thread_past),
        .cpu_data_bytes = sizeof(struct sr_cpu_past),
        .releases_threads = true,
        .interval = on_interval,
        .cpu_interval = on_cpu_interval,
        .interrupt = on_interrupt,
        .lock = on_lock,
        .sample = on_sample,
        .event = on_event,
        .gone = on_gone,
    };
    struct sr_window pass = {SR_MAX(wanted->start_ns - SR_HISTORY_MARGIN_NS, 0),
                             until_ns + SR_HISTORY_MARGIN_NS};

    sr_history_free(history);
    history->held = (struct sr_window){wanted->start_ns, wanted[wanted_count - 1].end_ns};
    history->wanted = wanted;
    history->wanted_count = wanted_count;
    history->budget_bytes = budget_bytes;
    history->replay = sr_replay_new(reader, &observer);
    if (!history->replay)
        return sr_fail_memory(err);
    return sr_replay_run(history->replay, pass, err) && sr_reader_read_names(reader, 0, err);
}

void sr_history_free(struct sr_history *history)
{
    struct sr_replay *replay = history->replay;

    for (size_t i = 0; replay && i < sr_replay_thread_count(replay); i++)
        free_records(sr_replay_thread_at(replay, i)->data);
    for (size_t i = 0; replay && i < sr_replay_cpu_count(replay); i++) {
        struct sr_cpu_past *past = sr_replay_cpu_at(replay, i)->data;

        sr_array_free(&past->occupants);
        sr_array_free(&past->interruptions);
        sr_array_free(&past->steals);
    }
    sr_replay_free(replay);
    sr_history_spill_clear(&history->spill);
    *history = (struct sr_history){.subject_tid = history->subject_tid};
}

const struct sr_thread *sr_history_thread(const struct sr_history *history, uint32_t tid,
                                          int64_t time_ns)
{
    const struct sr_thread *latest = sr_replay_find_thread(history->replay, tid);

    if (latest && latest->tid == tid && latest->start_ns < time_ns)
        return latest;
    for (size_t i = sr_replay_thread_count(history->replay); i--;) {
        const struct sr_thread *thread = sr_replay_thread_at(history->replay, i);

        if ((thread->tid == tid || thread->first_tid == tid) && thread->start_ns < time_ns)
            return thread;
    }
    return NULL;
}
