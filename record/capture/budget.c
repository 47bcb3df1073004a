#include "record/capture/state.h"
#include "record/host/pace.h"

#include <stdio.h>

#define LOOK_NS (200 * SR_MS)
#define REMEMBERED_NS (60.0 * SR_SECOND)
#define WARNING_NS SR_SECOND

#define URGENT_NS (10 * SR_SECOND) /* A real-time thread counts as about for this long. */

#define SOFTIRQ_HOOKS 3
#define PREEMPTION_NS 100000 /* Roughly, to copy and unwind a new stack. */
/* Fast softirqs and stacks at preemptions each get this part of the budget. */
#define SAMPLED_PARTS 8

/* A woken thread is nearly always back on a CPU by then, and a long softirq is found. */
#define RESUME_NS (50 * SR_MS)

static double share_of(const struct sr_capture *capture)
{
    return capture->budget.ppm / 1e6;
}

void sr_budget_plan(struct sr_capture *capture, const struct sr_kernel *kernel)
{
    const struct sr_capture_options *options = &capture->options;
    struct sr_settings *settings = capture->bpf.settings;
    uint32_t ppm = options->budget_ppm == SR_BUDGET_OFF ? 0 : options->budget_ppm;
    bool samples_stacks =
        ppm && settings->stacks && !options->verify_stacks && !(options->classes & SR_CLASS_SCHED);
    char percent[16];

    capture->budget.ppm = ppm;
    settings->samples_softirqs &= ppm && !options->classes && !options->work;
    if (!settings->samples_softirqs || !settings->stacks)
        settings->softirq_counts_offset = 0;
    settings->tick_is_unseen = !(capture->header.facts & SR_FACT_VECTORS);
    settings->samples_preemptions = settings->presumes_wakings = samples_stacks;
    settings->thins_samples = samples_stacks && !options->sample_hz;
    /* These triggers judge a sleep by its stacks, and cannot wait for the true ones. */
    settings->presumes_sleeps = samples_stacks && !options->trigger_ns[SR_TRIGGER_WAIT] &&
                                !options->trigger_ns[SR_TRIGGER_LAG] &&
                                sr_kernel_has_tracepoint(kernel, "sched_exit_tp");
    if (!ppm)
        return;
    snprintf(percent, sizeof(percent), "%g", ppm / 1e4);
    sr_header_set(&capture->header, "budget_percent", percent);
}

/* Nothing gives way on a CPU that was set aside. */
static bool is_exempt(const struct sr_capture *capture, uint32_t id)
{
    return !capture->budget.ppm ||
           capture->cpus[id].processor.flags & (SR_CPU_ISOLATED | SR_CPU_TICKLESS);
}

void sr_budget_start(struct sr_capture *capture)
{
    struct sr_budget *budget = &capture->budget;

    budget->looked_ns = budget->scanned_ns = capture->header.start_ns;
    budget->own_ns = sr_clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
    capture->bpf.control->resting_offset = sr_pace_resting_offset();
    for (uint32_t id = 0; id < capture->cpu_count; id++)
        if (!is_exempt(capture, id))
            capture->bpf.slots[id].detail.preemption_gap_ns =
                (uint32_t)SR_MIN(PREEMPTION_NS * SAMPLED_PARTS / share_of(capture), SR_SECOND);
}

static uint32_t take_flag(volatile uint8_t *flag, uint32_t meaning)
{
    return *flag && __atomic_exchange_n(flag, false, __ATOMIC_RELAXED) ? meaning : 0;
}

static void read_hooks(struct sr_capture *capture, uint32_t id, double allowed_ns)
{
    volatile struct sr_cpu_slot *slot = &capture->bpf.slots[id];
    struct sr_cpu_cost *cost = &capture->cpus[id].cost;
    uint64_t timed_ns = slot->timed_ns - cost->timed_ns, checks = slot->checks - cost->checks;
    struct sr_softirq_runs softirqs =
        sr_softirqs_watch(capture, id, is_exempt(capture, id) ? 0 : allowed_ns / SAMPLED_PARTS);
    double call_ns = (double)capture->bpf.call_ns, untimed_ns;

    cost->timed_ns += timed_ns;
    cost->checks += checks;
    cost->runs = (double)checks * SR_CHECK_PERIOD;
    cost->softirq_ns = softirqs.all * SOFTIRQ_HOOKS * call_ns;
    untimed_ns = (cost->runs + softirqs.seen * SOFTIRQ_HOOKS) * call_ns;
    cost->hook_ns = (double)(timed_ns * SR_CHECK_PERIOD) + untimed_ns;
    capture->budget.untimed_ns += (uint64_t)untimed_ns;
    if (take_flag(&slot->has_run_urgent, 1) || is_exempt(capture, id))
        capture->budget.urgent_ns = capture->budget.looked_ns;
}

static void warn_of_cost(struct sr_capture *capture, uint32_t id, double share)
{
    capture->budget.has_warned = true;
    sr_capture_warn(capture,
                    "recording costs %.1f%% of CPU %u, over the budget of %g%%, for what is always "
                    "kept%s; -p, --cgroup or --no-stacks would cost less",
                    100 * share, id, 100 * share_of(capture),
                    capture->options.classes ? " and all the detail of what -e names" : "");
}

/* Detail comes back only once all of it would cost half the budget, so that it does not come and
 * go. A cost that is nearly all in rec's threads, as of reading a new program, is not for hooks to
 * cure. */
static void set_detail(struct sr_capture *capture, uint32_t id, double spent_ns, int64_t span_ns)
{
    volatile struct sr_detail *detail = &capture->bpf.slots[id].detail;
    struct sr_cpu_cost *cost = &capture->cpus[id].cost;
    double allowed_ns = share_of(capture) * (double)span_ns;
    bool is_over = spent_ns > allowed_ns;
    bool can_give = capture->bpf.settings->presumes_wakings && !is_exempt(capture, id);

    cost->over_ns = is_over ? cost->over_ns + span_ns : 0;
    if (detail->presumes) {
        detail->presumes = is_over || cost->runs * cost->full_run_ns > allowed_ns / 2;
    } else if (is_over && can_give && cost->runs > 0 && cost->hook_ns > allowed_ns / 4) {
        cost->full_run_ns = SR_MIN(spent_ns, 2 * cost->hook_ns) / cost->runs;
        cost->over_ns = 0;
        capture->bpf.control->presumes = detail->presumes = true;
    }
    if (detail->presumes)
        capture->budget.presumed_ns = capture->drain.now_ns;
    if (cost->over_ns >= WARNING_NS && !capture->budget.has_warned)
        warn_of_cost(capture, id, spent_ns / (double)span_ns);
}

/* Hooks come off for all CPUs at once, so not while any has real-time work. Without them only a
 * kernel stack tells which softirq is running. */
static bool may_unhook(const struct sr_capture *capture)
{
    const struct sr_budget *budget = &capture->budget;

    return capture->bpf.settings->softirq_counts_offset &&
           capture->header.facts & SR_FACT_KERNEL_STACKS &&
           (!budget->urgent_ns || budget->looked_ns - budget->urgent_ns > URGENT_NS);
}

/* A sleep that goes on will not be back for its stacks. */
static void find_long_sleeps(struct sr_capture *capture, int64_t now_ns)
{
    int64_t from_ns = capture->budget.scanned_ns, to_ns = now_ns - RESUME_NS;

    for (size_t i = 0; i < SR_SLEEP_SLOTS; i++) {
        const volatile struct sr_last_sleep *sleep = &capture->bpf.last_sleeps[i];

        if (sleep->stacks == SR_SLEEP_IS_PRESUMED && (int64_t)sleep->time_ns >= from_ns &&
            (int64_t)sleep->time_ns < to_ns)
            sr_stacks_want_late(capture->stacks, sleep->tid);
    }
    capture->budget.scanned_ns = to_ns;
}

/* What rec's threads and request probes have cost since the last call. */
static double take_shared_cost(struct sr_capture *capture)
{
    struct sr_budget *budget = &capture->budget;
    int64_t own_ns = sr_clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - budget->own_ns;
    uint64_t trap_ns =
        capture->probes ? sr_probes_totals(capture->probes).trap_ns - budget->trap_ns : 0;

    budget->own_ns += own_ns;
    budget->trap_ns += trap_ns;
    return (double)own_ns + (double)trap_ns;
}

/* The shared cost is charged to the CPUs whose hooks made the work. */
static void look(struct sr_capture *capture, int64_t now_ns)
{
    struct sr_budget *budget = &capture->budget;
    int64_t span_ns = now_ns - budget->looked_ns;
    double shared_ns = take_shared_cost(capture), runs = 0, most_ns = 0;
    double allowed_ns = share_of(capture) * (double)span_ns;
    bool unhooks = false;
    double fading = SR_MIN(REMEMBERED_NS / (budget->covered_ns + (double)span_ns), 1);

    budget->looked_ns = now_ns;
    budget->covered_ns = (budget->covered_ns + (double)span_ns) * fading;
    for (uint32_t id = 0; id < capture->cpu_count; id++) {
        read_hooks(capture, id, allowed_ns);
        runs += capture->cpus[id].cost.runs + 1;
    }
    for (uint32_t id = 0; id < capture->cpu_count; id++) {
        struct sr_cpu_cost *cost = &capture->cpus[id].cost;
        double spent_ns = cost->hook_ns + shared_ns * (cost->runs + 1) / runs;

        cost->spent_ns = (cost->spent_ns + spent_ns) * fading;
        most_ns = SR_MAX(most_ns, cost->spent_ns);
        unhooks |= budget->unhooks
                       ? cost->softirq_ns > allowed_ns / (2 * SAMPLED_PARTS)
                       : spent_ns > allowed_ns && cost->softirq_ns > allowed_ns / SAMPLED_PARTS;
        if (budget->ppm && span_ns >= LOOK_NS)
            set_detail(capture, id, spent_ns, span_ns);
    }
    budget->unhooks = unhooks && may_unhook(capture);
    capture->totals.cost_ppm = (uint32_t)SR_MIN(1e6 * most_ns / (budget->covered_ns + 1), 1e9);
}

void sr_budget_adjust(struct sr_capture *capture, int64_t now_ns)
{
    if (now_ns - capture->budget.looked_ns < LOOK_NS)
        return;
    look(capture, now_ns);
    if (!capture->bpf.control->presumes)
        return;
    find_long_sleeps(capture, now_ns);
    if (capture->budget.scanned_ns > capture->budget.presumed_ns + SR_SECOND)
        capture->bpf.control->presumes = false;
}

int64_t sr_budget_lag_ns(const struct sr_capture *capture)
{
    return capture->bpf.control->presumes || capture->budget.unhooks ? RESUME_NS : 0;
}

bool sr_budget_store(struct sr_capture *capture, struct sr_error *err)
{
    const struct sr_drain *drain = &capture->drain;
    int64_t from_ns = SR_MAX(drain->watermark_ns, capture->budget.stored_ns);
    int64_t now_ns = sr_clock_now_ns();

    capture->budget.stored_ns = SR_MIN(now_ns, drain->end_ns);
    for (uint32_t id = 0; id < capture->cpu_count; id++) {
        volatile struct sr_cpu_slot *slot = &capture->bpf.slots[id];
        uint64_t duration_ns = (uint64_t)SR_MAX(capture->budget.stored_ns - from_ns, 1);
        uint32_t flags = take_flag(&slot->has_skipped_softirq, SR_SAMPLED_SOFTIRQS) |
                         take_flag(&slot->has_skipped_preemption, SR_SAMPLED_PREEMPTIONS) |
                         take_flag(&slot->has_skipped_sample, SR_SAMPLED_SHORT_RUNS) |
                         take_flag(&slot->has_presumed, SR_SAMPLED_SHORT_WAITS);
        const struct sr_event events[] = {
            {from_ns, id, SR_EVENT_SAMPLED, .sampled = {duration_ns, flags}},
            {from_ns, id, SR_EVENT_LOST, .lost = {duration_ns, 0, SR_CLASS_SOFTIRQ, SR_LOSS_SHED}},
        };

        capture->drain.sources[id].attempts_correction += flags != 0;
        if (flags &&
            !sr_writer_add(drain->writer, events, flags & SR_SAMPLED_SOFTIRQS ? 2 : 1, err))
            return false;
    }
    return true;
}

void sr_budget_finish(struct sr_capture *capture)
{
    look(capture, capture->drain.end_ns);
}
