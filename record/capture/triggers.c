#include "record/capture/state.h"

#include <bpf/bpf.h>
#include <errno.h>

#define SCAN_BATCH 1024

static bool store(struct sr_capture *capture, int64_t time_ns, struct sr_trigger trigger,
                  struct sr_error *err)
{
    return sr_capture_store(
        capture,
        (struct sr_event){.time_ns = time_ns, .type = SR_EVENT_TRIGGER, .trigger = trigger}, err);
}

bool sr_capture_mark_signal(struct sr_capture *capture, int64_t time_ns, struct sr_error *err)
{
    return store(capture, time_ns, (struct sr_trigger){.kind = SR_TRIGGER_SIGNAL, .tid = SR_NO_TID},
                 err);
}

/* The scan visits every thread, so it keeps to the pace of rounds, or less if limits are long.
 * 0 if there is nothing to look for. */
static int64_t scan_period_ns(const struct sr_capture *capture)
{
    /* A new stack can be asked for only so long after its sleep began. */
    int64_t period_ns = 0, longest_ns = capture->stalls ? 500 * SR_MS : SR_SECOND;

    for (int kind = 0; kind < SR_TRIGGER_KINDS; kind++)
        if (capture->options.trigger_ns[kind])
            period_ns = longest_ns =
                SR_MIN(SR_MAX(capture->options.trigger_ns[kind] / 4, 200 * SR_MS), longest_ns);
    return period_ns || !capture->probes ? period_ns : longest_ns;
}

static bool check_wait(struct sr_capture *capture, uint32_t tid, const struct sr_wait *wait,
                       int64_t now_ns)
{
    int64_t limit_ns = wait->kind < SR_TRIGGER_KINDS ? capture->options.trigger_ns[wait->kind] : 0;

    return !limit_ns || now_ns - (int64_t)wait->since_ns <= limit_ns ||
           sr_array_push(
               &capture->long_waits,
               (struct sr_tripped_wait){{(uint64_t)now_ns, *wait, tid}, .is_going = true});
}

/* Finds the waits that are too long already, and that no hook will see until they end. */
static bool scan_waits(struct sr_capture *capture, int64_t now_ns, struct sr_error *err)
{
    struct sr_wait waits[SCAN_BATCH];
    uint32_t tids[SCAN_BATCH], bucket = 0;

    for (bool has_more = true; has_more;) {
        uint32_t count = SCAN_BATCH;

        has_more = bpf_map_lookup_batch(sr_bpf_waits_fd(&capture->bpf), &bucket, &bucket, tids,
                                        waits, &count, NULL) == 0;
        if (!has_more && errno != ENOENT)
            return sr_fail_errno(err, "cannot read the waits that triggers watch");
        for (uint32_t i = 0; i < count; i++)
            if (!check_wait(capture, tids[i], &waits[i], now_ns))
                return sr_fail_memory(err);
    }
    return true;
}

static bool take_from_cpus(struct sr_capture *capture)
{
    for (uint32_t cpu = 0; cpu < capture->cpu_count; cpu++) {
        struct sr_raw_trigger *slot = &capture->bpf.slots[cpu].trigger;
        uint64_t time_ns;

        /* The hook may put a longer wait in its place meanwhile, which changes the time. */
        while ((time_ns = __atomic_load_n(&slot->time_ns, __ATOMIC_ACQUIRE))) {
            struct sr_tripped_wait ended = {.found = {time_ns, slot->wait, slot->tid}};

            if (!__atomic_compare_exchange_n(&slot->time_ns, &time_ns, 0, false, __ATOMIC_ACQ_REL,
                                             __ATOMIC_RELAXED))
                continue;
            if (!sr_array_push(&capture->long_waits, ended))
                return false;
            break;
        }
    }
    return true;
}

static int compare_triggers(const void *left, const void *right)
{
    const struct sr_raw_trigger *a = &((const struct sr_tripped_wait *)left)->found;
    const struct sr_raw_trigger *b = &((const struct sr_tripped_wait *)right)->found;

    if (a->time_ns != b->time_ns)
        return a->time_ns < b->time_ns ? -1 : 1;
    return (a->wait.since_ns > b->wait.since_ns) - (a->wait.since_ns < b->wait.since_ns);
}

bool sr_triggers_collect(struct sr_capture *capture, int64_t now_ns, struct sr_error *err)
{
    const struct sr_capture_options *options = &capture->options;
    int64_t period_ns = scan_period_ns(capture);
    bool scans = now_ns >= capture->next_scan_ns;

    if (!period_ns)
        return true;
    capture->long_waits.count = 0;
    if (scans)
        capture->next_scan_ns = now_ns + period_ns;
    if ((scans && !scan_waits(capture, now_ns, err)) ||
        (scans && capture->probes && !sr_requests_scan(capture, now_ns, err)) ||
        (capture->stalls && !sr_stalls_collect(capture, now_ns, scans, err)))
        return false;
    if (!take_from_cpus(capture))
        return sr_fail_memory(err);

    sr_array_sort(&capture->long_waits, compare_triggers);
    for (size_t i = 0; i < capture->long_waits.count; i++) {
        const struct sr_raw_trigger *found = &capture->long_waits.items[i].found;
        int64_t time_ns = (int64_t)found->time_ns;
        struct sr_trigger trigger = {.threshold_ns =
                                         (uint64_t)options->trigger_ns[found->wait.kind],
                                     .waited_ns = found->time_ns - found->wait.since_ns,
                                     .kind = (uint32_t)found->wait.kind,
                                     .tid = (uint32_t)found->tid};

        if (time_ns >= capture->drain.start_ns &&
            options->accept_trigger(options->trigger_context, time_ns, &trigger,
                                    capture->long_waits.items[i].is_going) &&
            !store(capture, time_ns, trigger, err))
            return false;
    }
    return true;
}
