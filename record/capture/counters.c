#include "record/capture/state.h"

void sr_counters_start(struct sr_capture *capture)
{
    capture->paging = sr_resources_paging();
    if (!sr_machine_steal(capture->steal_ns, capture->cpu_count))
        return;
    capture->header.facts |= SR_FACT_STEAL;
    for (uint32_t cpu = 0; cpu < capture->cpu_count; cpu++)
        capture->cpus[cpu].first_steal_ns = capture->steal_ns[cpu];
}

uint64_t sr_counters_read_attempts(struct sr_capture *capture)
{
    uint64_t sum = 0;

    for (uint32_t cpu = 0; cpu < capture->cpu_count; cpu++) {
        const volatile struct sr_cpu_slot *slot = &capture->bpf.slots[cpu];

        capture->cpus[cpu].attempts =
            slot->attempted + slot->attempted_nestable + slot->open_batch.events;
        sum += capture->cpus[cpu].attempts;
    }
    return sum;
}

/* Stores a counter unless `stored`, its last stored value plus one, says that it is unchanged. */
static bool store(struct sr_capture *capture, int64_t time_ns, struct sr_counter counter,
                  uint64_t *stored, struct sr_error *err)
{
    if (*stored == counter.value + 1)
        return true;
    *stored = counter.value + 1;
    return sr_capture_store(
        capture,
        (struct sr_event){.time_ns = time_ns, .type = SR_EVENT_COUNTER, .counter = counter}, err);
}

static bool store_for_cpu(struct sr_capture *capture, uint32_t id, int64_t time_ns,
                          struct sr_error *err)
{
    const volatile struct sr_cpu_slot *slot = &capture->bpf.slots[id];
    const struct sr_ring_source *source = &capture->drain.sources[id];
    struct sr_capture_cpu *cpu = &capture->cpus[id];
    uint64_t attempts =
        cpu->attempts + (uint64_t)(source->attempts_correction + source->misplaced_correction);
    uint64_t steal_ns = SR_MAX(capture->steal_ns[id], cpu->first_steal_ns) - cpu->first_steal_ns;

    capture->totals.hook_ns += slot->timed_ns * SR_CHECK_PERIOD;
    if (!attempts && !sr_cpu_set_has(&capture->online, id))
        return true;
    return store(capture, time_ns, (struct sr_counter){attempts, SR_COUNTER_ATTEMPTED, id},
                 &cpu->stored_attempts, err) &&
           (!(capture->header.facts & SR_FACT_STEAL) ||
            store(capture, time_ns, (struct sr_counter){steal_ns, SR_COUNTER_STEAL_NS, id},
                  &cpu->stored_steal_ns, err));
}

static bool store_total(struct sr_capture *capture, int64_t time_ns, enum sr_counter_kind kind,
                        uint64_t value, struct sr_error *err)
{
    return store(capture, time_ns, (struct sr_counter){value, kind, SR_NO_CPU},
                 &capture->stored_counters[kind], err);
}

static bool store_own_cost(struct sr_capture *capture, int64_t time_ns, struct sr_error *err)
{
    int64_t cpu_ns = sr_clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);

    return store_total(capture, time_ns, SR_COUNTER_RECORDER_CPU_NS, (uint64_t)cpu_ns, err) &&
           store_total(capture, time_ns, SR_COUNTER_RECORDER_MAX_RSS_BYTES,
                       sr_machine_peak_memory(), err) &&
           store_total(capture, time_ns, SR_COUNTER_HOOK_NS, capture->totals.hook_ns, err) &&
           store_total(capture, time_ns, SR_COUNTER_COST_PPM, capture->totals.cost_ppm, err);
}

static bool store_probe_cost(struct sr_capture *capture, int64_t time_ns, struct sr_error *err)
{
    struct sr_probe_totals probes = capture->totals.probes = sr_probes_totals(capture->probes);

    capture->totals.hook_ns += probes.trap_ns;
    return store_total(capture, time_ns, SR_COUNTER_PROBE_HITS, probes.hits, err) &&
           store_total(capture, time_ns, SR_COUNTER_PROBE_NS, probes.trap_ns, err);
}

static bool store_stack_totals(struct sr_capture *capture, int64_t time_ns, struct sr_error *err)
{
    struct sr_stacks_totals totals = sr_stacks_totals(capture->stacks);

    return store_total(capture, time_ns, SR_COUNTER_STACK_HITS, totals.hits, err) &&
           store_total(capture, time_ns, SR_COUNTER_STACK_MISSES, totals.misses, err) &&
           (!capture->options.verify_stacks ||
            (store_total(capture, time_ns, SR_COUNTER_STACKS_VERIFIED, totals.verified, err) &&
             store_total(capture, time_ns, SR_COUNTER_STACKS_MISMATCHED, totals.mismatched, err)));
}

bool sr_counters_store(struct sr_capture *capture, int64_t time_ns, struct sr_error *err)
{
    sr_machine_steal(capture->steal_ns, capture->cpu_count);
    capture->totals.hook_ns = capture->budget.untimed_ns;
    for (uint32_t cpu = 0; cpu < capture->cpu_count; cpu++)
        if (!store_for_cpu(capture, cpu, time_ns, err))
            return false;
    return sr_cpus_store_scheduler(capture, time_ns, err) &&
           (!capture->probes || store_probe_cost(capture, time_ns, err)) &&
           store_own_cost(capture, time_ns, err) &&
           sr_resources_store_paging(capture, time_ns, err) &&
           (capture->options.no_stacks || store_stack_totals(capture, time_ns, err));
}
