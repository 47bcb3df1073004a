#include "report/explain/outcome.h"

struct probe {
    struct sr_replay *replay;
    uint32_t tid;
    int64_t time_ns;
    bool found, by_thread, was_no_sleep;
    struct sr_stay stay;
};

static bool on_interval(void *context, const struct sr_interval *interval)
{
    struct probe *probe = context;

    if (interval->thread->tid != probe->tid || interval->end_ns <= probe->time_ns || probe->found)
        return true;
    sr_replay_stop(probe->replay);
    probe->stay.state = (uint8_t)interval->state;
    probe->was_no_sleep |= interval->wake && interval->wake->early;
    if (interval->since_ns > probe->time_ns || !sr_stay_is_asleep(&probe->stay))
        return true;
    probe->found = true;
    probe->stay.span = (struct sr_time_span){interval->since_ns, interval->end_ns};
    sr_stay_set_ending(&probe->stay, interval->wake);
    probe->by_thread = probe->stay.waker || probe->stay.queuer;
    probe->stay.waker = probe->stay.queuer = NULL;
    return true;
}

static bool run_probe(struct sr_reader *reader, struct probe *probe, struct sr_window span,
                      struct sr_error *err)
{
    const struct sr_observer observer = {
        .context = probe, .releases_threads = true, .interval = on_interval};
    bool ok;

    *probe = (struct probe){.tid = probe->tid, .time_ns = probe->time_ns};
    sr_stay_set_ending(&probe->stay, NULL);
    probe->replay = sr_replay_new(reader, &observer);
    if (!probe->replay)
        return sr_fail_memory(err);
    ok = sr_replay_run(probe->replay, span, err);
    if (probe->was_no_sleep)
        probe->stay.span.end_ns = sr_replay_totals(probe->replay)->end_ns;
    sr_replay_free(probe->replay);
    return ok;
}

bool sr_sleep_outcome(struct sr_reader *reader, uint32_t tid, int64_t time_ns, struct sr_stay *stay,
                      bool *needs_history, struct sr_error *err)
{
    const struct sr_reader_status *status = sr_reader_status(reader);
    struct probe probe = {.tid = tid, .time_ns = time_ns};
    size_t low = 0, high = status->segment_count;
    int64_t from_ns = time_ns;

    /* The last segment that opens with the thread still in that sleep. */
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        int64_t start_ns = status->segments[middle].start_ns;

        if (start_ns > time_ns &&
            !run_probe(reader, &probe, (struct sr_window){start_ns, start_ns + 1}, err))
            return false;
        if (start_ns <= time_ns || probe.found) {
            from_ns = SR_MAX(from_ns, start_ns);
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    if (!run_probe(reader, &probe, (struct sr_window){from_ns, INT64_MAX}, err))
        return false;
    *stay = probe.stay;
    *needs_history = probe.by_thread || probe.was_no_sleep;
    return true;
}
