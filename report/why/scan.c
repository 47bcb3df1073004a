#include "report/why/scan.h"

#include "report/explain/history.h"

#include <string.h>

/* Threads that share a busy CPU fairly wait a few time slices, and that is healthy. One that was
 * just woken has something to answer; one with a raised nice value has asked to wait. */
#define WOKEN_DELAY_NS (20 * SR_MS)
#define PREEMPTED_DELAY_NS (100 * SR_MS)
#define HUMBLE_DELAY_NS (2 * SR_SECOND)
#define THROTTLED_NS SR_MS
#define LOCK_WAIT_NS (10 * SR_MS)
#define IRQ_NS (5 * SR_MS)
#define SOFTIRQ_NS (10 * SR_MS)
/* Lets a stall that starts in the window finish. */
#define OVERRUN_NS SR_SECOND

/* Past this many places, the usual wait at a new one is known only to an eighth. */
#define MAX_FINE_PLACES 4096
#define COARSENESS 3
/* Past this many, a thread's shorter waits at new ones are counted together. */
#define MAX_PLACES 65536

void sr_stall_tally_merge(struct sr_stall_tally *into, const struct sr_stall_tally *from)
{
    into->count += from->count;
    into->total_ns = sr_add_ns(into->total_ns, from->total_ns);
    if (sr_stall_tally_worst_ns(from) > sr_stall_tally_worst_ns(into)) {
        into->worst = from->worst;
        into->tid = from->tid;
        into->cpu = from->cpu;
    }
}

static struct sr_stall_tally one(const struct sr_scan *scan, const struct sr_thread *thread,
                                 uint32_t cpu, int64_t start_ns, int64_t end_ns)
{
    start_ns = SR_MIN(SR_MAX(start_ns, scan->input->start_ns), end_ns);
    return (struct sr_stall_tally){
        1, end_ns - start_ns, {start_ns, end_ns}, thread ? thread->tid : SR_NO_TID, cpu};
}

static bool is_wanted(const struct sr_scan *scan, const struct sr_stall_tally *stall)
{
    return sr_window_overlap(scan->window, stall->worst.from_ns, stall->worst.to_ns) &&
           sr_filter_has_cpu(&scan->input->call->filter, stall->cpu);
}

static bool add_stall(struct sr_scan *scan, struct sr_stall_key key, struct sr_stall_tally stall,
                      const struct sr_kernel_work *work)
{
    struct sr_stalls *stalls;

    if (!is_wanted(scan, &stall))
        return true;
    stalls = sr_map_put(&scan->stalls, &key);
    if (!stalls)
        return false;
    if (work && sr_stall_tally_worst_ns(&stall) > sr_stall_tally_worst_ns(&stalls->tally))
        stalls->work = *work;
    sr_stall_tally_merge(&stalls->tally, &stall);
    return true;
}

static bool on_delay(void *context, const struct sr_delay *delay)
{
    const struct sr_thread *thread = delay->thread;
    int64_t limit_ns = delay->wake ? WOKEN_DELAY_NS : PREEMPTED_DELAY_NS;

    if (delay->delay_ns < limit_ns)
        return true;
    if (thread->has_attributes && delay->delay_ns < HUMBLE_DELAY_NS &&
        (thread->priority > SR_NICE_0_PRIORITY || thread->policy == SR_POLICY_IDLE))
        return true;
    /* Where a quota held it for most of the wait, that is the finding. */
    if (delay->delay_ns < (delay->end_ns - delay->start_ns) / 2)
        return true;
    return add_stall(context, (struct sr_stall_key){SR_SYMPTOM_DELAY, thread->index, 0, 0},
                     one(context, thread, delay->cpu, delay->start_ns, delay->end_ns), NULL);
}

static bool on_lock(void *context, const struct sr_lock_wait *wait)
{
    if (wait->end_ns - wait->start_ns < LOCK_WAIT_NS || !sr_lock_wait_is_threads(wait))
        return true;
    return add_stall(context, (struct sr_stall_key){SR_SYMPTOM_LOCK, wait->thread->index, 0, 0},
                     one(context, wait->thread, wait->cpu, wait->start_ns, wait->end_ns), NULL);
}

static bool on_work(void *context, const struct sr_work_run *run)
{
    const struct sr_kernel_work *work = &run->work;
    struct sr_stall_key key = {SR_SYMPTOM_INTERRUPT, run->thread ? run->thread->index : UINT32_MAX,
                               work->work_class, work->number};

    if (work->work_class == SR_WORK_ITEM ||
        run->self_ns < (work->work_class == SR_WORK_IRQ ? IRQ_NS : SOFTIRQ_NS))
        return true;
    return add_stall(context, key,
                     one(context, run->thread, work->cpu, work->start_ns, run->end_ns), work);
}

static enum sr_wait_class class_of(const struct sr_scan *scan, const struct sr_interval *sleep)
{
    const struct sr_wake *wake = sleep->wake;

    if (sleep->flags & SR_INTERVAL_IOWAIT)
        return SR_WAIT_IO;
    /* Where timers were not recorded, any interrupt may be one. */
    if (wake && (wake->timer || (!(scan->input->header->facts & SR_FACT_TIMERS) && !wake->waker &&
                                 sleep->state == SR_SLEEPING)))
        return SR_WAIT_TIMER;
    return sleep->state == SR_BLOCKED ? SR_WAIT_BLOCKED : SR_WAIT_SLEEP;
}

static struct sr_waits *waits_at(struct sr_scan *scan, const struct sr_wait_key *key,
                                 struct sr_scanned *scanned)
{
    struct sr_waits *waits;

    if (scanned->last_waits &&
        memcmp(sr_map_key_at(&scan->waits, scanned->last_waits - 1), key, sizeof(*key)) == 0)
        return sr_map_value_at(&scan->waits, scanned->last_waits - 1);
    waits = sr_map_put(&scan->waits, key);
    if (!waits)
        return NULL;
    if (!waits->place) {
        waits->place = scan->waits.count;
        waits->lengths.coarseness = waits->place > MAX_FINE_PLACES ? COARSENESS : 0;
    }
    scanned->last_waits = waits->place;
    return waits;
}

static void note_waker(struct sr_waits *waits, const struct sr_thread *thread,
                       const struct sr_thread *waker)
{
    if (waker && ((const struct sr_scanned *)waker->data)->last_waker == thread)
        waits->replies++;
    if (!waits->lead)
        waits->usual_waker = waker;
    if (waits->usual_waker == waker)
        waits->lead++;
    else
        waits->lead--;
}

static bool add_sleep(struct sr_scan *scan, const struct sr_interval *sleep)
{
    const struct sr_thread *thread = sleep->thread, *waker = NULL;
    struct sr_scanned *scanned = thread->data;
    struct sr_wait_key key = {thread->index, class_of(scan, sleep), sleep->kernel_stack,
                              sleep->user_stack};
    struct sr_stall_tally wait = one(scan, thread, sleep->cpu, sleep->since_ns, sleep->end_ns);
    int64_t window_ns = scan->window.to_ns - scan->window.from_ns;
    bool cut = sleep->flags & (SR_INTERVAL_CUT_START | SR_INTERVAL_CUT_END);
    struct sr_waits *waits;

    if (sleep->wake)
        waker = sleep->wake->waker ? sleep->wake->waker : sr_wake_sender(sleep->wake);
    scanned->last_waker = waker;
    if (!is_wanted(scan, &wait) || (sleep->wake && sleep->wake->first))
        return true;
    if (scan->waits.count >= MAX_PLACES && wait.total_ns < SR_MIN_STUCK_NS &&
        !sr_map_find(&scan->waits, &key))
        key.kernel_stack = key.user_stack = 0;
    waits = waits_at(scan, &key, scanned);
    if (!waits)
        return false;
    if (cut && !sleep->wake && wait.worst.from_ns <= scan->window.from_ns + window_ns / 10 &&
        sleep->end_ns >= scan->window.to_ns)
        waits->throughout = true;
    sr_stall_tally_merge(&waits->all, &wait);
    if (key.wait_class == SR_WAIT_TIMER || cut)
        return true;
    note_waker(waits, thread, waker);
    if (wait.total_ns >= SR_LONG_WAIT_NS) {
        if (wait.total_ns > sr_stall_tally_worst_ns(&waits->slow))
            waits->worst_waker = waker;
        sr_stall_tally_merge(&waits->slow, &wait);
    }
    return sr_histogram_add(&waits->lengths, wait.total_ns);
}

static bool on_interval(void *context, const struct sr_interval *interval)
{
    struct sr_scan *scan = context;
    const struct sr_thread *thread = interval->thread;
    struct sr_window *stall = &scan->triggering_stall;

    sr_trust_interval(&scan->trust, interval);
    if (interval->state == SR_RUNNING) {
        ((struct sr_scanned *)thread->data)->running_ns += interval->end_ns - interval->start_ns;
        return true;
    }
    /* The trigger may have fired in the middle of the stall. */
    if (scan->trigger.type && thread->tid == scan->trigger.trigger.tid &&
        interval->state != SR_UNKNOWN && interval->start_ns <= stall->to_ns)
        stall->to_ns = SR_MAX(stall->to_ns, interval->end_ns);
    if (interval->state == SR_SLEEPING || interval->state == SR_BLOCKED)
        return add_sleep(scan, interval);
    if (interval->state != SR_THROTTLED || interval->end_ns - interval->start_ns < THROTTLED_NS)
        return true;
    return add_stall(scan,
                     (struct sr_stall_key){SR_SYMPTOM_THROTTLED, thread->index,
                                           interval->cgroup ? interval->cgroup->path : 0, 0},
                     one(scan, thread, interval->cpu, interval->since_ns, interval->end_ns), NULL);
}

static bool on_cpu_interval(void *context, const struct sr_cpu_interval *interval)
{
    sr_trust_cpu_interval(&((struct sr_scan *)context)->trust, interval);
    return true;
}

static bool on_loss(void *context, const struct sr_event *event)
{
    sr_trust_loss(&((struct sr_scan *)context)->trust, event);
    return true;
}

static bool on_anomaly(void *context, const struct sr_anomaly *anomaly)
{
    sr_trust_anomaly(&((struct sr_scan *)context)->trust, anomaly);
    return true;
}

/* A saved file can hold the triggers of earlier ones; its own is the last. */
static bool note_trigger(struct sr_scan *scan, const struct sr_event *event)
{
    uint64_t since_start_ns;

    if (!sr_input_covers(scan->input, event->time_ns))
        return true;
    if (event->trigger.kind == SR_TRIGGER_SIGNAL && scan->trigger.type &&
        scan->trigger.trigger.kind != SR_TRIGGER_SIGNAL)
        return true;
    since_start_ns = (uint64_t)(event->time_ns - scan->input->start_ns);
    scan->trigger = *event;
    scan->triggering_stall = (struct sr_window){
        event->time_ns - (int64_t)SR_MIN(event->trigger.waited_ns, since_start_ns), event->time_ns};
    return true;
}

static bool on_counter(void *context, const struct sr_event *event, uint64_t increase)
{
    sr_trust_counter(&((struct sr_scan *)context)->trust, event, increase);
    return true;
}

static bool on_event(void *context, const struct sr_event *event)
{
    sr_trust_event(&((struct sr_scan *)context)->trust, event);
    return event->type != SR_EVENT_TRIGGER || note_trigger(context, event);
}

bool sr_scan_run(const struct sr_input *input, struct sr_scan *out, struct sr_error *err)
{
    const struct sr_observer observer = {
        .context = out,
        .thread_data_bytes = sizeof(struct sr_scanned),
        .interval = on_interval,
        .delay = on_delay,
        .cpu_interval = on_cpu_interval,
        .work = on_work,
        .lock = on_lock,
        .loss = on_loss,
        .anomaly = on_anomaly,
        .counter = on_counter,
        .event = on_event,
    };

    *out = (struct sr_scan){
        .input = input,
        .window = {input->from_ns, input->to_ns},
        .stalls = SR_MAP(struct sr_stall_key, struct sr_stalls),
        .waits = SR_MAP(struct sr_wait_key, struct sr_waits),
        .replay = sr_replay_new(input->reader, &observer),
    };
    sr_trust_start(&out->trust, input);
    if (!out->replay)
        return sr_fail_memory(err);
    return sr_replay_run(out->replay, (struct sr_window){input->from_ns, input->to_ns + OVERRUN_NS},
                         err) &&
           sr_reader_read_names(input->reader, err);
}

void sr_scan_free_tallies(struct sr_scan *scan)
{
    for (size_t i = 0; i < scan->waits.count; i++)
        sr_histogram_free(&((struct sr_waits *)sr_map_value_at(&scan->waits, i))->lengths);
    sr_map_free(&scan->waits);
    sr_map_free(&scan->stalls);
}

void sr_scan_free(struct sr_scan *scan)
{
    sr_scan_free_tallies(scan);
    sr_replay_free(scan->replay);
    scan->replay = NULL;
}
