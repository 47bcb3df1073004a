/* When to drain, and when to end a round. */
#include "record/capture/state.h"
#include "record/host/pace.h"

#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>
#include <time.h>

#define ROUND_NS (250 * SR_MS)
/* Much of what a round costs is waking up for it, with cold caches. */
#define LAZY_ROUND_NS (480 * SR_MS)
#define SHORTEST_ROUND_NS (100 * SR_US)
#define LONGEST_ROUND_NS (500 * SR_MS)
#define ROUND_EVENTS_PER_LANE 131072
#define MAX_QUEUED_PER_LANE (2 * ROUND_EVENTS_PER_LANE)
#define COUNTERS_NS SR_SECOND
#define SWEEP_NS (30 * SR_SECOND)
/* CPUs' clocks disagree a little, and a ring's has been seen to step back by 288 µs. */
#define CLOCK_SLACK_NS (2 * SR_MS)
/* How long a record that is half written may hold up the file. */
#define LONGEST_HOLD_NS (SR_STACKS_PATIENCE_NS + 50 * SR_MS)
/* While the output has no room, or a ring is not yet whole. */
#define RETRY_NS (20 * SR_MS)
#define ANSWERS_NS (5 * SR_MS) /* Between looks for the holders of objects. */
#define STANDSTILL_NS (LAZY_ROUND_NS + 50 * SR_MS)
#define WALL_JUMP_NS (10 * SR_MS)

void sr_rounds_start(struct sr_capture *capture)
{
    int64_t start_ns = capture->header.start_ns;

    capture->drain.start_ns = capture->drain.watermark_ns = start_ns;
    capture->drain.end_ns = SR_MAX_TIME_NS - 1;
    capture->totals.start_ns = capture->totals.written_ns = start_ns;
    capture->skips_read_ns = capture->next_counters_ns = start_ns;
    capture->next_round_ns = capture->next_hooking_ns = start_ns + ROUND_NS;
    capture->next_sweep_ns = start_ns + SWEEP_NS;
    sr_budget_start(capture);
    sr_pace_set(true);
    for (size_t i = 0; i < capture->bpf.hooks.count; i++)
        sr_bpf_take_skips(&capture->bpf.hooks.items[i]);
}

static void drain_lane(void *argument, unsigned lane)
{
    struct sr_capture *capture = argument;

    sr_lane_drain(&capture->lanes[lane], &capture->drain);
}

/* A hook would notice the room only at its next check, which on a quiet CPU is far off. */
static void relieve_rings(struct sr_capture *capture)
{
    for (uint32_t cpu = 0; cpu < capture->cpu_count; cpu++) {
        volatile struct sr_cpu_slot *slot = &capture->bpf.slots[cpu];

        if (slot->pressure == SR_PRESSURE_NONE)
            continue;
        capture->has_shed |= !capture->options.no_stacks;
        slot->pressure = SR_PRESSURE_NONE;
    }
}

/* Whatever stopped this thread has stopped the unwinder too, so its time to answer starts afresh;
 * though not over and over while events are waiting. */
static void begin_pass(struct sr_capture *capture)
{
    struct sr_drain *drain = &capture->drain;
    int64_t now_ns = sr_clock_now_ns();
    bool is_holding = false;

    for (unsigned lane = 0; lane < capture->lane_count; lane++)
        is_holding |= capture->lanes[lane].held.count != 0;
    if (now_ns - drain->now_ns > STANDSTILL_NS &&
        (!is_holding || now_ns - drain->resumed_ns > 4 * SR_STACKS_PATIENCE_NS))
        drain->resumed_ns = now_ns;
    drain->now_ns = now_ns;
}

static bool drain_rings(struct sr_capture *capture, struct sr_error *err)
{
    begin_pass(capture);
    sr_thread_pool_run(capture->pool, drain_lane, capture);
    for (unsigned lane = 0; lane < capture->lane_count; lane++) {
        if (capture->lanes[lane].failed) {
            *err = capture->lanes[lane].error;
            return false;
        }
    }
    relieve_rings(capture);
    if (sr_names_failed(&capture->names))
        return sr_fail_memory(err);
    /* With no room for output, gaps grow in place instead of queueing up. */
    return sr_cpus_follow_hotplug(capture, err) &&
           (capture->drain.discarding || sr_losses_store(capture, err));
}

static void heed_backlog(struct sr_capture *capture)
{
    const struct sr_capture_options *options = &capture->options;
    unsigned percent =
        options->backlog_percent ? options->backlog_percent(options->sink.context) : 0;

    capture->bpf.control->pressure = percent >= 75   ? SR_PRESSURE_SHED_MINOR
                                     : percent >= 50 ? SR_PRESSURE_SHED_STACKS
                                                     : SR_PRESSURE_NONE;
    capture->drain.discarding = percent >= 100;
    capture->has_shed |= percent >= 75 || (percent >= 50 && !options->no_stacks);
    capture->totals.shedding |= capture->has_shed;
}

static int64_t choose_watermark(const struct sr_capture *capture)
{
    int64_t complete_ns = capture->drain.now_ns;

    for (unsigned lane = 0; lane < capture->lane_count; lane++)
        complete_ns = SR_MIN(complete_ns, sr_lane_complete_ns(&capture->lanes[lane]));
    if (capture->drain.now_ns - capture->drain.resumed_ns > LONGEST_HOLD_NS)
        complete_ns = SR_MAX(complete_ns, capture->drain.now_ns - LONGEST_HOLD_NS);
    if (capture->objects_asked_ns)
        complete_ns = SR_MIN(complete_ns, SR_MAX(capture->objects_asked_ns,
                                                 capture->drain.now_ns - LONGEST_HOLD_NS));
    return SR_MIN(complete_ns - CLOCK_SLACK_NS, capture->drain.now_ns - sr_budget_lag_ns(capture));
}

static void follow_wall_clock(struct sr_capture *capture)
{
    struct sr_header *header = sr_writer_header(capture->drain.writer);
    int64_t offset_ns = sr_wall_offset_ns();

    if (llabs(offset_ns - header->wall_offset_ns) < WALL_JUMP_NS)
        return;
    header->wall_offset_ns = offset_ns;
    sr_writer_break_segment(capture->drain.writer);
}

static bool store_late_stacks(struct sr_capture *capture, struct sr_error *err)
{
    struct sr_event events[64];
    size_t count;

    while ((count = sr_stacks_take_late(capture->stacks, events, SR_COUNT(events)))) {
        for (size_t i = 0; i < count; i++)
            sr_stalls_learn_stacks(capture, events[i].time_ns, events[i].stack);
        if (!sr_writer_add(capture->drain.writer, events, count, err))
            return false;
    }
    return true;
}

/* What rec itself has to add before a round can end. */
static bool store_findings(struct sr_capture *capture, struct sr_error *err)
{
    if (capture->snapshot_is_unstored && !sr_snapshot_store(capture, err))
        return false;
    return sr_losses_store_skips(capture, err) && store_late_stacks(capture, err) &&
           sr_waits_end_round(capture, err) && sr_budget_store(capture, err);
}

static void sweep(struct sr_capture *capture)
{
    struct sr_names *names = &capture->names;

    sr_names_keep(names);
    if (capture->drain.describer.objects)
        sr_objects_keep(capture->drain.describer.objects);
    for (unsigned lane = 0; lane < capture->lane_count; lane++)
        sr_lane_keep(&capture->lanes[lane], names->dict);
    sr_stacks_keep(capture->stacks, names->name_limit.refusals != 0);
    sr_writer_sweep(capture->drain.writer);
    names->name_limit.refusals = 0;
    /* There may be room for them now. */
    capture->needs_snapshot |= capture->lacks_names;
    capture->lacks_names = false;
}

/* Keeps memory from growing with the threads, locks and binaries that have come and gone. */
static void forget_unused(struct sr_capture *capture, int64_t now_ns)
{
    bool is_sweep_due = now_ns >= capture->next_sweep_ns;

    if (sr_names_age(&capture->names) || is_sweep_due)
        for (unsigned lane = 0; lane < capture->lane_count; lane++)
            sr_lane_empty_cache(&capture->lanes[lane]);
    pthread_mutex_lock(&capture->names.lock);
    sr_name_limit_fade(&capture->names.name_limit, now_ns);
    if (is_sweep_due) {
        capture->next_sweep_ns = now_ns + SWEEP_NS;
        sweep(capture);
    }
    pthread_mutex_unlock(&capture->names.lock);
}

/* After scheduling events were lost, a snapshot lets names and states recover. It keeps the rings
 * waiting, so it gets a twentieth of the time at most. */
static bool recover_states(struct sr_capture *capture, struct sr_error *err)
{
    int64_t begin_ns = sr_clock_now_ns(), end_ns;

    if (!capture->needs_snapshot || begin_ns < capture->next_snapshot_ns)
        return true;
    if (!sr_snapshot_take(capture, err) || !sr_snapshot_store(capture, err))
        return false;
    end_ns = sr_clock_now_ns();
    capture->next_snapshot_ns = end_ns + SR_MAX(2 * ROUND_NS, 20 * (end_ns - begin_ns));
    return true;
}

/* Where the next round on the way to `goal_ns` ends. After a standstill it takes several to
 * catch up, in long strides at first; and a caller's bound on events is kept as if they came
 * evenly. */
static int64_t next_watermark(const struct sr_capture *capture, int64_t goal_ns)
{
    uint64_t bound = capture->options.round_events;
    int64_t span_ns = goal_ns - capture->drain.watermark_ns;
    int64_t rounds = SR_MIN((span_ns - 1) / LONGEST_ROUND_NS + 1, 16);

    if (bound)
        rounds = SR_MAX(rounds, (int64_t)(sr_writer_queued_events(capture->drain.writer) / bound));
    return SR_MIN(capture->drain.watermark_ns + SR_MAX(span_ns / rounds, SHORTEST_ROUND_NS),
                  goal_ns);
}

/* After a long standstill, short rounds would be too many. */
static int64_t sink_limit_ns(const struct sr_capture *capture, int64_t goal_ns)
{
    const struct sr_capture_options *options = &capture->options;
    int64_t from_ns = capture->drain.watermark_ns;

    if (!options->round_limit_ns || goal_ns - from_ns > 4 * LONGEST_ROUND_NS)
        return goal_ns;
    return options->round_limit_ns(options->sink.context, from_ns);
}

static bool write_up_to(struct sr_capture *capture, int64_t goal_ns, struct sr_error *err)
{
    struct sr_drain *drain = &capture->drain;

    while (drain->watermark_ns < goal_ns) {
        drain->watermark_ns =
            SR_MIN(next_watermark(capture, goal_ns), sink_limit_ns(capture, goal_ns));
        if (!sr_writer_end_round(drain->writer, drain->watermark_ns, err))
            return false;
    }
    capture->totals.written_ns = drain->watermark_ns;
    sr_stacks_advance(capture->stacks, drain->watermark_ns);
    return true;
}

/* Triggers and a save by hand wait for a round, and so does a bound on size. */
static int64_t choose_round_ns(const struct sr_capture *capture)
{
    return capture->options.round_events || capture->options.accept_trigger ? ROUND_NS
                                                                            : LAZY_ROUND_NS;
}

static bool end_round(struct sr_capture *capture, struct sr_error *err)
{
    int64_t now_ns = capture->drain.now_ns, watermark_ns = choose_watermark(capture);

    capture->next_round_ns = now_ns + choose_round_ns(capture);
    if (watermark_ns <= capture->drain.watermark_ns) {
        capture->next_round_ns = now_ns + RETRY_NS;
        capture->objects_asked_ns = 0;
        return true;
    }
    if (now_ns >= capture->next_counters_ns) {
        capture->next_counters_ns = now_ns + COUNTERS_NS - ROUND_NS / 2;
        sr_counters_read_attempts(capture);
        if (!sr_counters_store(capture, watermark_ns - 1, err))
            return false;
    }
    if (!store_findings(capture, err) || !write_up_to(capture, watermark_ns, err))
        return false;
    capture->queued_after_round = sr_writer_queued_events(capture->drain.writer);
    capture->totals.shedding = capture->has_shed;
    capture->has_shed = false;
    follow_wall_clock(capture);
    sr_focus_follow_cgroup(capture);
    forget_unused(capture, now_ns);
    return recover_states(capture, err);
}

static bool is_round_full(const struct sr_capture *capture)
{
    uint64_t limit = capture->options.round_events
                         ? capture->options.round_events
                         : (uint64_t)ROUND_EVENTS_PER_LANE * capture->lane_count;

    return sr_writer_queued_events(capture->drain.writer) >= capture->queued_after_round + limit;
}

static bool end_round_if_due(struct sr_capture *capture, struct sr_error *err)
{
    bool is_full = is_round_full(capture);

    if (!is_full && capture->drain.now_ns < capture->next_round_ns)
        return true;
    if (!capture->objects_asked_ns && !sr_waits_ask(capture, err))
        return false;
    if (is_full || !sr_waits_are_awaited(capture))
        return end_round(capture, err);
    capture->next_round_ns = capture->drain.now_ns + ANSWERS_NS;
    return true;
}

static bool work(struct sr_capture *capture, struct sr_error *err)
{
    heed_backlog(capture);
    /* One event that waits for its stacks keeps all later ones in the queue. */
    capture->drain.out_of_patience = sr_writer_queued_events(capture->drain.writer) >
                                     (size_t)MAX_QUEUED_PER_LANE * capture->lane_count;
    if (!drain_rings(capture, err) || !sr_triggers_collect(capture, capture->drain.now_ns, err))
        return false;
    sr_budget_adjust(capture, capture->drain.now_ns);
    capture->next_hooking_ns = sr_softirqs_tend(capture, capture->drain.now_ns);
    if (capture->drain.discarding) {
        capture->next_round_ns = capture->drain.now_ns + RETRY_NS;
        return true;
    }
    return end_round_if_due(capture, err);
}

static bool wait_for_work(struct sr_capture *capture, int wake_fd, int64_t max_wait_ns,
                          struct sr_error *err)
{
    struct pollfd watched[] = {{capture->fill_marks, POLLIN, 0}, {wake_fd, POLLIN, 0}};
    int64_t until_round_ns =
        SR_MIN(capture->next_round_ns, capture->next_hooking_ns) - sr_clock_now_ns();
    int64_t wait_ns = SR_MAX(SR_MIN(until_round_ns, max_wait_ns), 0);
    struct timespec timeout = {wait_ns / SR_SECOND, wait_ns % SR_SECOND};
    struct epoll_event marks[256];

    if (ppoll(watched, SR_COUNT(watched), &timeout, NULL) < 0 && errno != EINTR)
        return sr_fail_errno(err, "cannot wait for the rings");
    /* A pass reads every ring, so it does not matter which passed its mark. */
    if (watched[0].revents)
        epoll_wait(capture->fill_marks, marks, SR_COUNT(marks), 0);
    return true;
}

/* Resting would then cost events. */
static bool is_behind(const struct sr_capture *capture)
{
    for (uint32_t cpu = 0; cpu < capture->cpu_count; cpu++) {
        const struct sr_ring *ring = &capture->drain.sources[cpu].ring;

        if (ring->produced &&
            __atomic_load_n(ring->produced, __ATOMIC_RELAXED) - *ring->consumed > ring->size / 3)
            return true;
    }
    return capture->drain.out_of_patience;
}

bool sr_capture_step(struct sr_capture *capture, int wake_fd, int64_t max_wait_ns,
                     struct sr_error *err)
{
    bool has_worked;

    if (!wait_for_work(capture, wake_fd, max_wait_ns, err))
        return false;
    sr_pace_set(!is_behind(capture));
    sr_pace_begin();
    has_worked = work(capture, err);
    sr_pace_end();
    return has_worked;
}

/* Hooks that began before they were turned off may still be running. */
static bool drain_to_the_end(struct sr_capture *capture, struct sr_error *err)
{
    int64_t give_up_ns = sr_clock_now_ns() + LONGEST_HOLD_NS;
    const struct timespec pause = {0, SR_MS};

    capture->drain.discarding = false;
    capture->drain.out_of_patience = true;
    for (;;) {
        uint64_t attempts = sr_counters_read_attempts(capture);
        uint64_t settled;

        if (!drain_rings(capture, err))
            return false;
        settled = capture->totals.lost_by_cause[SR_LOSS_RING_FULL] +
                  capture->totals.lost_by_cause[SR_LOSS_SHED];
        for (uint32_t cpu = 0; cpu < capture->cpu_count; cpu++)
            settled += capture->drain.sources[cpu].events_read;
        if (settled == attempts || capture->drain.now_ns >= give_up_ns)
            return true;
        nanosleep(&pause, NULL);
    }
}

bool sr_capture_finish(struct sr_capture *capture, struct sr_error *err)
{
    int64_t end_ns = sr_clock_now_ns();

    capture->bpf.control->enabled = false;
    sr_pace_set(false);
    capture->drain.end_ns = end_ns;
    capture->next_scan_ns = end_ns;
    sr_budget_finish(capture);
    if (!sr_softirqs_finish(capture, err) || !sr_triggers_collect(capture, end_ns, err))
        return false;
    sr_stacks_finish(capture->stacks);
    if (!drain_to_the_end(capture, err) || !sr_waits_ask(capture, err) ||
        !store_findings(capture, err) || !sr_counters_store(capture, end_ns, err) ||
        !write_up_to(capture, end_ns, err) || !sr_writer_finish(capture->drain.writer, end_ns, err))
        return false;
    capture->totals.written_ns = end_ns;
    return true;
}
