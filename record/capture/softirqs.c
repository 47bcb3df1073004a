/* Rec's side of bpf/softirq.bpf.h: which vectors are sampled, and when the hooks are off. */
#include "record/capture/state.h"
#include "sites/known.h"

#include <stdio.h>
#include <string.h>

#define RUN_NS 400 /* Roughly, to record one. */
/* Hooks that are off come back this often, for this long, to time some runs. */
#define SAMPLING_PERIOD_NS (2 * SR_SECOND)
#define SAMPLING_NS (50 * SR_MS)
#define REMEMBERED_RUNS 400

/* All the runs since the last look count alike. A mean of only the latest would often be of a few
 * milliseconds, and one pause in those would be multiplied over seconds. */
static void update_mean(struct sr_capture *capture, uint32_t id, int vector)
{
    volatile struct sr_softirq_sampler *sampler = &capture->bpf.slots[id].softirqs[vector];
    struct sr_softirq_cost *known = &capture->cpus[id].cost.softirqs[vector];
    uint32_t runs = sampler->timed_runs - known->timed_runs;
    uint64_t run_ns = sampler->timed_ns - known->timed_ns;
    uint64_t all_runs = (uint64_t)known->mean_runs + runs;

    if (!runs)
        return;
    known->timed_runs += runs;
    known->timed_ns += run_ns;
    /* A timed run holds the return from one hook and the call of the next. */
    run_ns -= SR_MIN(runs * (uint64_t)capture->bpf.call_ns, run_ns / 2);
    sampler->mean_ns = (sampler->mean_ns * known->mean_runs + run_ns + all_runs / 2) / all_runs;
    known->mean_runs = (uint32_t)SR_MIN(all_runs, REMEMBERED_RUNS);
}

/* A vector stays sampled down to half the rate. */
struct sr_softirq_runs sr_softirqs_watch(struct sr_capture *capture, uint32_t id, double allowed_ns)
{
    volatile struct sr_cpu_slot *slot = &capture->bpf.slots[id];
    struct sr_cpu_cost *cost = &capture->cpus[id].cost;
    unsigned before = slot->detail.sampled_softirqs, sampled = 0;
    struct sr_softirq_runs total = {0};

    for (int vector = 0; vector < SR_COUNTED_SOFTIRQS; vector++) {
        uint32_t seen = slot->softirqs[vector].runs - cost->softirqs[vector].runs;
        uint32_t unseen = slot->softirqs[vector].unseen - cost->softirqs[vector].unseen;
        double runs = seen + (capture->bpf.control->unhooks ? (double)unseen : 0);

        cost->softirqs[vector].runs += seen;
        cost->softirqs[vector].unseen += unseen;
        update_mean(capture, id, vector);
        total.seen += seen;
        total.all += runs;
        if (runs * RUN_NS * (1 + (before >> vector & 1)) > allowed_ns)
            sampled |= 1U << vector;
    }
    if (sampled != before && allowed_ns > 0)
        slot->detail.sampled_softirqs = (uint16_t)sampled;
    return total;
}

int64_t sr_softirqs_tend(struct sr_capture *capture, int64_t now_ns)
{
    struct sr_budget *budget = &capture->budget;
    bool is_hooked = capture->bpf.softirq_link_count != 0;
    struct sr_error err;

    if (budget->unhooks ? now_ns < budget->softirqs_due_ns
                        : is_hooked || !capture->bpf.control->unhooks)
        return budget->unhooks ? budget->softirqs_due_ns : INT64_MAX;
    if (is_hooked) {
        capture->bpf.control->unhooks = true;
        sr_bpf_unhook_softirqs(&capture->bpf);
    } else if (!sr_bpf_hook_softirqs(&capture->bpf, &err) && !budget->has_warned_of_hooks) {
        budget->has_warned_of_hooks = true;
        sr_capture_warn(capture, "softirqs are only counted: %s", err.message);
    }
    return budget->softirqs_due_ns =
               sr_clock_now_ns() + (is_hooked ? SAMPLING_PERIOD_NS : SAMPLING_NS);
}

static uint32_t less_found(uint32_t count, uint32_t *found)
{
    uint32_t recorded = SR_MIN(count, *found);

    *found -= recorded;
    return count - recorded;
}

static bool store_skipped(struct sr_capture *capture, uint32_t id, uint32_t vector, int32_t count,
                          struct sr_error *err)
{
    struct sr_ring_source *source = &capture->drain.sources[id];
    struct sr_event event = {capture->drain.end_ns - 1, id, SR_EVENT_SOFTIRQ_SKIPPED, {{0}}};

    if (count <= 0)
        return true;
    event.skipped.vector = vector;
    event.skipped.count = less_found((uint32_t)count, &source->memory.found_runs[vector]);
    event.skipped.duration_ns =
        capture->bpf.slots[id].softirqs[vector].mean_ns * event.skipped.count;
    source->attempts_correction++;
    capture->bpf.slots[id].has_skipped_softirq = true;
    return sr_writer_add(capture->drain.writer, &event, 1, err);
}

/* /proc/softirqs has a row for each vector, and a column for each possible CPU. */
bool sr_softirqs_finish(struct sr_capture *capture, struct sr_error *err)
{
    FILE *file = capture->bpf.control->unhooks ? fopen("/proc/softirqs", "re") : NULL;
    bool is_stored = true;
    size_t capacity = 0;
    char *line = NULL;

    if (file)
        (void)!getline(&line, &capacity, file);
    for (uint32_t vector = 0; vector < SR_COUNTED_SOFTIRQS; vector++) {
        char *rest = file && getline(&line, &capacity, file) > 0 ? strchr(line, ':') : NULL;

        for (uint32_t id = 0; id < capture->cpu_count && is_stored; id++) {
            const struct sr_cpu_slot *slot = &capture->bpf.slots[id];
            const struct sr_softirq_sampler *sampler = &slot->softirqs[vector];
            uint32_t unseen = 0;

            if (rest && *rest && sr_cpu_set_has(&capture->possible, id))
                unseen = (uint32_t)strtoul(rest + 1, &rest, 10) - sampler->runs - sampler->unseen;
            is_stored = store_skipped(
                capture, id, vector,
                sampler->skipped + (slot->counted_jiffies ? (int32_t)unseen : 0), err);
        }
    }
    free(line);
    if (file)
        fclose(file);
    return is_stored;
}

size_t sr_translate_softirq(const struct sr_record *record, struct sr_event *events)
{
    uint32_t vector = record->head->subject;

    events->softirq.vector = vector == SR_FOUND_SOFTIRQ ? record->ring->found_softirq : vector;
    events->softirq.flags = record->head->flags;
    return 1;
}

size_t sr_translate_skipped(const struct sr_record *record, struct sr_event *events)
{
    const struct sr_raw_skipped *raw = (const void *)record->head;
    uint32_t vector = raw->head.subject % SR_COUNTED_SOFTIRQS;

    events->skipped =
        (struct sr_skipped){raw->duration_ns, vector,
                            less_found((uint32_t)raw->count, &record->ring->found_runs[vector])};
    return 1;
}

/* It starts just before the tick that first met it. A vector with no name is one past the last. */
size_t sr_translate_found_softirq(const struct sr_record *record, struct sr_event *events)
{
    const struct sr_raw_found_softirq *raw = (const void *)record->head;
    uint32_t vector = raw->head.flags ? SR_SOFTIRQ_NET_RX : SR_COUNTED_SOFTIRQS;
    char name[64];

    for (size_t i = 0; i < SR_FOUND_FRAMES && raw->frames[i]; i++) {
        int found = sr_stacks_kernel_name(record->describer->names->stacks, raw->frames[i] - 1,
                                          name, sizeof(name))
                        ? sr_softirq_run_by(name)
                        : -1;

        vector = found >= 0 ? (uint32_t)found : vector;
    }
    if (vector < SR_COUNTED_SOFTIRQS)
        record->ring->found_runs[vector]++;
    record->ring->found_softirq = vector;
    events->time_ns = SR_MAX((int64_t)raw->since_ns, record->watermark_ns);
    events->type = SR_EVENT_SOFTIRQ_ENTRY;
    events->softirq = (struct sr_softirq){.vector = vector, .flags = SR_SOFTIRQ_FOUND};
    return 1;
}
