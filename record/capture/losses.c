#include "record/capture/state.h"

static const enum sr_loss_cause causes[SR_RAW_CAUSES] = {
    [SR_RAW_RING_FULL] = SR_LOSS_RING_FULL,
    [SR_RAW_SHED] = SR_LOSS_SHED,
    [SR_RAW_MAP_FULL] = SR_LOSS_MAP_FULL,
    [SR_RAW_NAME_LIMIT] = SR_LOSS_NAME_LIMIT,
};

/* Stores a gap, if there is one, and empties it. */
static bool store_gap(struct sr_capture *capture, uint32_t cpu, enum sr_loss_cause cause,
                      struct sr_gap *gap, struct sr_error *err)
{
    const struct sr_drain *drain = &capture->drain;
    int64_t first_ns = SR_MIN(SR_MAX(gap->first_ns, drain->watermark_ns), drain->end_ns);
    int64_t last_ns = SR_MIN(SR_MAX(gap->last_ns, first_ns), drain->end_ns);
    struct sr_event event = {.time_ns = first_ns,
                             .cpu = cpu,
                             .type = SR_EVENT_LOST,
                             .lost = {.duration_ns = (uint64_t)(last_ns - first_ns) + 1,
                                      .count = gap->count,
                                      .classes = gap->classes,
                                      .cause = cause}};

    if (!gap->count)
        return true;
    if (cause == SR_LOSS_NAME_LIMIT)
        capture->lacks_names = true;
    else
        capture->totals.lost_by_cause[cause] += gap->count;
    capture->needs_snapshot |= (gap->classes & SR_CLASS_SCHED) != 0;
    capture->has_shed |= cause == SR_LOSS_SHED || cause == SR_LOSS_SLOW_OUTPUT;
    *gap = (struct sr_gap){0};
    return sr_writer_add(drain->writer, &event, 1, err);
}

/* A hook writes the times before the count, so they cover at least the losses counted. */
static bool store_counter(struct sr_capture *capture, uint32_t cpu, int cause, int class,
                          struct sr_error *err)
{
    volatile struct sr_loss_counter *counter = &capture->bpf.slots[cpu].losses[cause][class];
    uint64_t count = __atomic_load_n(&counter->count, __ATOMIC_ACQUIRE);
    struct sr_gap gap = {.count = count - counter->reported};

    if (!gap.count)
        return true;
    gap.first_ns = (int64_t)counter->first_ns;
    gap.last_ns = (int64_t)counter->last_ns;
    gap.classes = class == SR_RAW_CLASS_NONE ? 0 : 1U << class;
    __atomic_store_n(&counter->reported, count, __ATOMIC_RELEASE);
    return store_gap(capture, cpu, causes[cause], &gap, err);
}

bool sr_losses_store(struct sr_capture *capture, struct sr_error *err)
{
    for (uint32_t cpu = 0; cpu < capture->cpu_count; cpu++) {
        struct sr_ring_source *source = &capture->drain.sources[cpu];

        if (!store_gap(capture, cpu, SR_LOSS_SLOW_OUTPUT, &source->discarded, err) ||
            !store_gap(capture, cpu, SR_LOSS_OWNERSHIP, &source->misplaced, err))
            return false;
        for (int cause = 0; cause < SR_RAW_CAUSES; cause++)
            for (int class = 0; class < SR_RAW_CLASSES; class ++)
                if (!store_counter(capture, cpu, cause, class, err))
                    return false;
    }
    return true;
}

static bool store_refused_names(struct sr_capture *capture, int64_t since_ns, struct sr_error *err)
{
    struct sr_gap gap = {.count = sr_names_take_refused(&capture->names),
                         .first_ns = since_ns,
                         .last_ns = capture->skips_read_ns};

    return store_gap(capture, SR_NO_CPU, SR_LOSS_NAME_LIMIT, &gap, err);
}

/* The kernel tells neither the CPU nor the time. */
bool sr_losses_store_skips(struct sr_capture *capture, struct sr_error *err)
{
    int64_t since_ns = capture->skips_read_ns;

    capture->skips_read_ns = sr_clock_now_ns();
    for (size_t i = 0; i < capture->bpf.hooks.count; i++) {
        struct sr_loaded_hook *hook = &capture->bpf.hooks.items[i];
        struct sr_gap gap = {
            .count = sr_bpf_take_skips(hook), .first_ns = since_ns, .classes = hook->lost_class};

        gap.last_ns = sr_clock_now_ns();
        if (!store_gap(capture, SR_NO_CPU, SR_LOSS_RECURSION, &gap, err))
            return false;
    }
    return store_refused_names(capture, since_ns, err);
}
