#include "record/capture/state.h"

#include <string.h>

static bool offer(struct sr_capture *capture, int64_t time_ns, struct sr_trigger trigger,
                  struct sr_error *err)
{
    const struct sr_capture_options *options = &capture->options;

    if (time_ns < capture->drain.start_ns ||
        (options->accept_trigger &&
         !options->accept_trigger(options->trigger_context, time_ns, &trigger)))
        return true;
    capture->totals.triggers++;
    capture->totals.trigger_ns = time_ns;
    capture->totals.trigger = trigger;
    return sr_capture_store(
        capture,
        (struct sr_event){.time_ns = time_ns, .type = SR_EVENT_TRIGGER, .trigger = trigger}, err);
}

bool sr_capture_mark_signal(struct sr_capture *capture, struct sr_error *err)
{
    return offer(capture, sr_monotonic_ns(),
                 (struct sr_trigger){.kind = SR_TRIGGER_SIGNAL, .tid = SR_NO_TID}, err);
}

/* Often enough to add at most a quarter to the shortest limit, but never more than ten times a
 * second: the scan visits every thread. */
static int64_t scan_period_ns(const struct sr_capture_options *options)
{
    int64_t delay_ns = options->delay_trigger_ns, blocked_ns = options->blocked_trigger_ns;
    int64_t shortest_ns =
        delay_ns && blocked_ns ? SR_MIN(delay_ns, blocked_ns) : SR_MAX(delay_ns, blocked_ns);

    return SR_MIN(SR_MAX(shortest_ns / 4, 100 * SR_MS), SR_SECOND);
}

static bool take_from_cpus(struct sr_capture *capture)
{
    struct sr_iterated *found = &capture->overdue_waits;

    for (uint32_t cpu = 0; cpu < capture->cpu_count; cpu++) {
        struct sr_raw_trigger *trigger = &capture->bpf.slots[cpu].trigger;

        if (!__atomic_load_n(&trigger->time_ns, __ATOMIC_ACQUIRE))
            continue;
        if (!sr_array_reserve(found, sizeof(*trigger)))
            return false;
        memcpy(found->items + found->count, trigger, sizeof(*trigger));
        found->count += sizeof(*trigger);
        __atomic_store_n(&trigger->time_ns, 0, __ATOMIC_RELEASE);
    }
    return true;
}

static int compare_times(const void *left, const void *right)
{
    const struct sr_raw_trigger *a = left, *b = right;

    return (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns);
}

bool sr_triggers_collect(struct sr_capture *capture, int64_t now_ns, struct sr_error *err)
{
    const struct sr_capture_options *options = &capture->options;
    struct sr_raw_trigger *found;
    size_t count;

    if (!options->delay_trigger_ns && !options->blocked_trigger_ns)
        return true;
    capture->overdue_waits.count = 0;
    if (now_ns >= capture->next_scan_ns) {
        capture->next_scan_ns = now_ns + scan_period_ns(options);
        if (!sr_bpf_scan_waits(&capture->bpf, &capture->overdue_waits, err))
            return false;
    }
    if (!take_from_cpus(capture))
        return sr_fail_memory(err);

    found = (void *)capture->overdue_waits.items;
    count = capture->overdue_waits.count / sizeof(*found);
    if (count)
        qsort(found, count, sizeof(*found), compare_times);
    for (size_t i = 0; i < count; i++) {
        int64_t limit_ns = found[i].kind == SR_TRIGGER_DELAY ? options->delay_trigger_ns
                                                             : options->blocked_trigger_ns;
        struct sr_trigger trigger = {(uint64_t)limit_ns, found[i].waited_ns, found[i].kind,
                                     found[i].tid};

        if (!offer(capture, (int64_t)found[i].time_ns, trigger, err))
            return false;
    }
    return true;
}
