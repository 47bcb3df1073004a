/* The pass that fills a ledger: hands each fact of a replay to the file that uses it. */
#include "report/waits/tracker.h"

/* A shorter interrupt cannot be most of a wait that is followed. */
#define MIN_INTERRUPT_NS (SR_FOLLOWED_NS / 2)

static void see_running(struct sr_tracker *tracker, const struct sr_interval *run)
{
    struct sr_tracked *tracked = run->thread->data;
    struct sr_window span = {run->start_ns, run->end_ns};
    int64_t ns = sr_window_ns(span);

    tracked->running_ns += ns;
    tracked->computed_ns += ns;
    if (!tracker->filter->cpus.count || sr_filter_has_cpu(tracker->filter, run->cpu))
        tracked->selected_running_ns +=
            sr_window_overlap(tracker->ledger->window, span.from_ns, span.to_ns);
    sr_wait_add_run(tracker, run);
    /* Steal or reclaim may have cut the run, and its start is then remembered already. */
    span.from_ns = SR_MIN(SR_MAX(span.from_ns, tracked->seen_until_ns), span.to_ns);
    ns = sr_window_ns(span);
    if (ns >= SR_MIN_STRETCH_NS) {
        struct sr_trail trail = sr_trail_running(run->thread);

        sr_thread_remember(tracker, run->thread, span, &trail);
        /* Preemptions do not end a computation. */
        span.from_ns =
            SR_MIN(span.from_ns, SR_MAX(tracked->wait.span.to_ns, run->thread->start_ns));
        if (tracked->computed_ns >= SR_LONG_WAIT_NS && sr_window_ns(span) >= SR_LONG_WAIT_NS)
            sr_note_notable(tracker, tracked->process, span, &trail);
    }
}

static void see_birth(struct sr_tracker *tracker, const struct sr_interval *interval)
{
    const struct sr_wake *wake = interval->wake;
    struct sr_tracked *child = interval->thread->data, *parent;

    if (!wake->waker)
        return;
    parent = sr_track(tracker, wake->waker);
    sr_birth_see(tracker, interval->thread, wake->waker);
    child->errand = parent->errand;
    child->in_batch = !parent->errand.since_ns;
    if (child->process != parent->process) {
        parent->forked_ns = wake->time_ns;
        parent->in_batch = !parent->errand.origin;
        parent->fork = (struct sr_stacks){wake->kernel_stack, wake->user_stack};
    }
}

static void see_preemption(struct sr_tracker *tracker, const struct sr_interval *interval)
{
    const struct sr_tracked *tracked = interval->thread->data;

    if (tracked->computed_ns >= SR_FOLLOWED_NS &&
        interval->start_ns - tracked->last_glimpse_ns >= SR_LONG_WAIT_NS &&
        sr_is_glimpse(tracker, interval))
        sr_thread_glimpse(tracker, interval->thread, interval->start_ns,
                          (struct sr_stacks){interval->kernel_stack, interval->user_stack});
}

/* What came before a gap may have ended in it. But where no event was lost and nothing woke the
 * thread, it had only shared its CPU with one that the kernel hides. */
static void see_unknown(struct sr_tracker *tracker, const struct sr_interval *interval)
{
    struct sr_tracked *tracked = interval->thread->data;
    int64_t ns = interval->end_ns - interval->start_ns;
    bool was_awake =
        (interval->flags & (SR_INTERVAL_ANOMALY | SR_INTERVAL_LOST)) == SR_INTERVAL_ANOMALY &&
        !interval->wake && !(tracked->wait.place && tracked->wait.cut);

    tracked->unknown_ns +=
        sr_window_overlap(tracker->ledger->window, interval->start_ns, interval->end_ns);
    if (!was_awake || ns >= SR_LONG_WAIT_NS / 2)
        sr_wait_finish(tracker, interval->thread);
    if (was_awake && ns < SR_MAX(interval->start_ns - tracked->turn_from_ns, SR_FOLLOWED_NS))
        return;
    tracked->turn_from_ns = was_awake && tracked->turn_from_ns ? interval->end_ns : 0;
    tracked->errand = (struct sr_errand){0};
}

static bool on_interval(void *context, const struct sr_interval *interval)
{
    struct sr_tracker *tracker = context;
    struct sr_tracked *tracked = sr_track(tracker, interval->thread);

    switch (interval->state) {
    case SR_RUNNING:
        see_running(tracker, interval);
        break;
    case SR_RUNNABLE:
        if (interval->flags & SR_INTERVAL_PREEMPTED)
            see_preemption(tracker, interval);
        break;
    case SR_THROTTLED:
        sr_cpu_see_throttling(tracker, interval);
        break;
    case SR_SLEEPING:
    case SR_BLOCKED:
        if (interval->wake && interval->wake->first)
            see_birth(tracker, interval);
        else if (!interval->wake || !interval->wake->early)
            sr_wait_add_sleep(tracker, interval);
        break;
    default:
        see_unknown(tracker, interval);
    }
    sr_cycles_see_interval(tracker->ledger->cycles, &tracked->rhythm, interval);
    tracked->seen_until_ns = interval->end_ns;
    if (interval->state != SR_RUNNING)
        sr_trust_interval(&tracker->ledger->trust, interval);
    return !tracker->failed;
}

static bool on_delay(void *context, const struct sr_delay *delay)
{
    struct sr_tracker *tracker = context;

    sr_cpu_see_delay(tracker, delay);
    sr_cycles_see_delay(tracker->ledger->cycles, sr_track(tracker, delay->thread)->rhythm, delay);
    return !tracker->failed;
}

static bool on_cpu_interval(void *context, const struct sr_cpu_interval *interval)
{
    struct sr_tracker *tracker = context;

    sr_trust_cpu_interval(&tracker->ledger->trust, interval);
    sr_cpu_see_use(tracker, interval);
    sr_cpu_log_see_use(&tracker->ledger->cycles->cpu_log, interval);
    return !tracker->failed;
}

static bool on_interrupt(void *context, const struct sr_interrupt_slice *slice)
{
    const struct sr_tracked *tracked = slice->thread ? slice->thread->data : NULL;

    sr_cycles_see_interrupt(((struct sr_tracker *)context)->ledger->cycles,
                            tracked ? tracked->rhythm : NULL, slice);
    return true;
}

static bool on_work(void *context, const struct sr_work_run *run)
{
    struct sr_tracker *tracker = context;
    const struct sr_thread *sender = sr_work_sender(&run->work);

    if (sender && sender == run->thread &&
        sr_track(tracker, sender)->last_send_ns < run->work.start_ns)
        sr_turn_see_send(tracker, sender, run->work.start_ns, SR_NOBODY, 0);
    if (run->self_ns >= MIN_INTERRUPT_NS && run->work.work_class != SR_WORK_ITEM)
        sr_cpu_see_interrupt(tracker, run);
    return !tracker->failed;
}

static bool on_lock(void *context, const struct sr_lock_wait *wait)
{
    struct sr_tracker *tracker = context;

    if (wait->end_ns - wait->start_ns >= SR_FOLLOWED_NS && sr_lock_wait_is_threads(wait))
        sr_wait_add_lock(tracker, wait);
    return !tracker->failed;
}

static bool on_sample(void *context, const struct sr_thread *thread, const struct sr_event *event)
{
    struct sr_tracker *tracker = context;
    struct sr_stacks stacks = {event->sample.kernel_stack, event->sample.user_stack};

    if (!thread || event->sample.context != SR_CONTEXT_TASK)
        return true;
    /* A loop that is seen in its poll, or on a socket, is busy but not stalled. */
    if (sr_track(tracker, thread)->turn_from_ns &&
        (sr_mechanisms[sr_kernel_mechanism(&tracker->ledger->classifier, stacks.kernel)].family &
         (SR_FAMILY_POLL | SR_FAMILY_SOCKET)))
        sr_turn_end(tracker, thread, event->time_ns, 0);
    sr_thread_glimpse(tracker, thread, event->time_ns, stacks);
    return !tracker->failed;
}

static bool on_loss(void *context, const struct sr_event *event)
{
    sr_trust_loss(&((struct sr_tracker *)context)->ledger->trust, event);
    return true;
}

static bool on_anomaly(void *context, const struct sr_anomaly *anomaly)
{
    struct sr_ledger *ledger = ((struct sr_tracker *)context)->ledger;
    const struct sr_cpu *cpu = sr_replay_find_cpu(ledger->replay, anomaly->cpu);

    if (cpu)
        ((struct sr_tracked_cpu *)cpu->data)->anomaly_ns = anomaly->time_ns;
    sr_trust_anomaly(&ledger->trust, anomaly);
    return true;
}

static bool on_counter(void *context, const struct sr_event *event, uint64_t increase)
{
    struct sr_tracker *tracker = context;

    sr_trust_counter(&tracker->ledger->trust, event, increase);
    if (event->counter.kind == SR_COUNTER_STEAL_NS)
        sr_holds_see_steal(tracker, event, increase);
    return !tracker->failed;
}

static bool on_event(void *context, const struct sr_event *event)
{
    struct sr_tracker *tracker = context;

    sr_trust_event(&tracker->ledger->trust, event);
    if (event->type == SR_EVENT_TRIGGER) {
        sr_holds_see_trigger(tracker, event);
        sr_cycles_see_trigger(tracker->ledger->cycles, event);
    } else if (event->type == SR_EVENT_RECLAIM) {
        sr_lost_time_see_reclaim(tracker, event);
    } else if (event->type == SR_EVENT_STEAL) {
        sr_lost_time_see_steal(tracker, event);
    }
    return true;
}

static bool on_gone(void *context, const struct sr_thread *thread)
{
    struct sr_tracker *tracker = context;

    sr_cycles_see_gone(tracker->ledger->cycles, sr_track(tracker, thread)->rhythm, thread);
    sr_wait_outlast(tracker, thread);
    if (!thread->exited)
        sr_turn_end(tracker, thread, thread->end_ns, SR_HOLD_UNFINISHED);
    sr_birth_count(tracker, thread);
    sr_thread_retire(tracker, thread);
    return !tracker->failed;
}

static bool run(struct sr_tracker *tracker, struct sr_window span, struct sr_error *err)
{
    struct sr_ledger *ledger = tracker->ledger;
    const struct sr_observer observer = {
        .context = tracker,
        .thread_data_bytes = sizeof(struct sr_tracked),
        .cpu_data_bytes = sizeof(struct sr_tracked_cpu),
        .releases_threads = true,
        .interval = on_interval,
        .delay = on_delay,
        .cpu_interval = on_cpu_interval,
        .work = on_work,
        .interrupt = on_interrupt,
        .lock = on_lock,
        .sample = on_sample,
        .loss = on_loss,
        .counter = on_counter,
        .anomaly = on_anomaly,
        .event = on_event,
        .gone = on_gone,
    };

    ledger->replay = sr_replay_new(ledger->input->reader, &observer);
    if (!ledger->replay || !sr_tables_start(ledger))
        return sr_fail_memory(err);
    ledger->cycles->tracker = tracker;
    /* A wait is classified as it ends, and its frames may be named only later in the file. */
    sr_reader_seek(ledger->input->reader, span.from_ns);
    return sr_reader_read_names(ledger->input->reader, span.to_ns, err) &&
           sr_replay_run(ledger->replay, span, err);
}

bool sr_ledger_read(struct sr_ledger *ledger, const struct sr_input *input, struct sr_window window,
                    int64_t reach_ns, struct sr_error *err)
{
    return sr_ledger_read_with_listener(ledger, input, window, reach_ns, NULL, err);
}

bool sr_ledger_read_with_listener(struct sr_ledger *ledger, const struct sr_input *input,
                                  struct sr_window window, int64_t reach_ns,
                                  const struct sr_ledger_listener *listener, struct sr_error *err)
{
    struct sr_tracker tracker = {.ledger = ledger,
                                 .filter = &input->call->filter,
                                 .filtered = sr_filter_picks_threads(&input->call->filter),
                                 .waking_traits = SR_MAP(uint32_t, uint32_t)};
    bool ok;

    *ledger = (struct sr_ledger){.listener = listener, .input = input, .window = window};
    sr_trust_start(&ledger->trust, input);
    ok =
        run(&tracker,
            (struct sr_window){SR_MAX(window.from_ns - reach_ns, 0), window.to_ns + reach_ns}, err);
    sr_holds_finish(&tracker);
    sr_tables_close(ledger);
    tracker.failed |= ok && (ledger->cycles->failed || ledger->cycles->cpu_log.failed);
    sr_map_free(&tracker.waking_traits);
    if (ledger->holds.error.kind) {
        *err = ledger->holds.error;
        return false;
    }
    if (ok && !tracker.failed)
        tracker.failed = !sr_assign_roles(ledger);
    return ok && (!tracker.failed || sr_fail_memory(err));
}
