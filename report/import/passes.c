/* Both passes make the same events of the sorted records. */
#include "report/import/passes.h"

#include "format/schema.h"
#include "report/import/coverage.h"
#include "report/import/events.h"

#define PROGRESS_RECORDS 65536

struct sr_passes {
    struct sr_intake *intake;
    struct sr_import_totals *outcome;
    struct sr_progress *progress;
    struct sr_events *events;
    struct sr_coverage *coverage;
    struct sr_writer *writer; /* NULL during the survey. */
    uint64_t records, index;
    uint32_t classes, facts;
};

struct sr_passes *sr_passes_new(struct sr_intake *intake, struct sr_import_totals *outcome,
                                struct sr_progress *progress)
{
    struct sr_passes *passes = calloc(1, sizeof(*passes));

    if (passes)
        *passes = (struct sr_passes){.intake = intake, .outcome = outcome, .progress = progress};
    return passes;
}

void sr_passes_free(struct sr_passes *passes)
{
    if (!passes)
        return;
    sr_writer_free(passes->writer);
    sr_events_free(passes->events);
    sr_coverage_free(passes->coverage);
    free(passes);
}

static uint32_t stack_facts(uint32_t kernel_stack, uint32_t user_stack)
{
    return (kernel_stack ? SR_FACT_KERNEL_STACKS : 0) | (user_stack ? SR_FACT_USER_STACKS : 0);
}

static uint32_t facts_shown_by(const struct sr_event *event)
{
    const struct sr_waking *waking = &event->waking;

    switch (event->type) {
    case SR_EVENT_SWITCH:
        return stack_facts(event->switched.kernel_stack, event->switched.user_stack);
    case SR_EVENT_WAKING:
        return SR_FACT_WAKINGS | (waking->context != SR_CONTEXT_UNKNOWN ? SR_FACT_CONTEXT : 0) |
               (waking->kernel_stack ? SR_FACT_TIMERS : 0) |
               stack_facts(waking->kernel_stack, waking->user_stack);
    case SR_EVENT_MIGRATE:
        return SR_FACT_MIGRATIONS;
    case SR_EVENT_SAMPLE:
        return stack_facts(event->sample.kernel_stack, event->sample.user_stack);
    case SR_EVENT_IRQ_ENTRY:
        return event->irq.irq >= SR_IRQ_VECTOR_BASE ? SR_FACT_VECTORS : 0;
    case SR_EVENT_LOCK_BEGIN:
        return stack_facts(event->lock.kernel_stack, event->lock.user_stack);
    default:
        return 0;
    }
}

/* A tracer's own gap, whose classes are those of its buffer. */
static bool is_gap(const struct sr_event *event, const struct sr_tracer_record *record)
{
    return event->type == SR_EVENT_LOST && !record->is_verbatim && !record->lost.classes;
}

static uint32_t classes_of_gap(const struct sr_passes *passes,
                               const struct sr_tracer_record *record)
{
    const uint32_t *classes = passes->intake->classes;
    uint32_t own = classes[record->buffer], others = 0;

    for (size_t i = 0; i < SR_MAX_BUFFERS; i++)
        others |= i == record->buffer ? 0 : classes[i];
    /* sched_wakeup may stand in for sched_waking. */
    if (!own || own & SR_CLASS_WAKEUP || !((own | others) & SR_CLASS_SCHED))
        return (own ? own : others) | SR_CLASS_SCHED;
    return own;
}

static bool survey_event(void *context, struct sr_event *event,
                         const struct sr_tracer_record *record, struct sr_error *err)
{
    struct sr_passes *passes = context;
    struct sr_import_totals *outcome = passes->outcome;

    if (record && is_gap(event, record)) {
        event->lost.classes = classes_of_gap(passes, record);
    } else {
        if (outcome->events++ == 0)
            outcome->first_ns = event->time_ns;
        outcome->last_ns = event->time_ns;
        outcome->events_by_type[event->type]++;
        passes->classes |= sr_schema[event->type].event_class;
        passes->facts |= facts_shown_by(event);
    }
    return !record || passes->intake->origin.has_notes ||
           sr_coverage_see(passes->coverage, event, passes->index++, record->values[0], err);
}

static void clip_gap(const struct sr_passes *passes, struct sr_event *event)
{
    const struct sr_import_totals *outcome = passes->outcome;
    int64_t end_ns = SR_MIN(event->time_ns + (int64_t)event->lost.duration_ns, outcome->last_ns);

    event->time_ns = SR_MIN(SR_MAX(event->time_ns, outcome->first_ns), outcome->last_ns);
    event->lost.duration_ns = (uint64_t)SR_MAX(end_ns - event->time_ns, 0);
}

static bool write_event(void *context, struct sr_event *event,
                        const struct sr_tracer_record *record, struct sr_error *err)
{
    struct sr_passes *passes = context;

    if (record && is_gap(event, record)) {
        event->lost.classes = classes_of_gap(passes, record);
        clip_gap(passes, event);
    }
    if (record && !passes->intake->origin.has_notes &&
        !sr_coverage_judge(passes->coverage, event, passes->index++))
        return true;
    return sr_writer_append(passes->writer, event, 0, err);
}

/* Each pass is a quarter of the work. */
static void show_progress(const struct sr_passes *passes)
{
    double total = 1;

    for (size_t type = 1; type < SR_RECORD_TYPES; type++)
        total += (double)passes->intake->counts[type];

    double quarters = (passes->writer ? 3 : 2) + SR_MIN((double)passes->records / total, 1);

    sr_progress_update(passes->progress, (uint64_t)((double)passes->progress->size * quarters / 4));
}

static bool take_record(void *context, const struct sr_tracer_record *record, struct sr_error *err)
{
    struct sr_passes *passes = context;

    if (++passes->records % PROGRESS_RECORDS == 0)
        show_progress(passes);
    return sr_events_take(passes->events, record, err);
}

static bool run_pass(struct sr_passes *passes, struct sr_event_sink sink, struct sr_error *err)
{
    sr_events_free(passes->events);
    passes->records = passes->index = 0;
    if (!(passes->events = sr_events_new(passes->intake, sink)))
        return sr_fail_memory(err);
    return sr_merger_visit(passes->intake->records, take_record, passes, err);
}

static bool survey(struct sr_passes *passes, struct sr_error *err)
{
    sr_coverage_free(passes->coverage);
    if (!(passes->coverage = sr_coverage_new(passes->intake)))
        return sr_fail_memory(err);
    return run_pass(passes, (struct sr_event_sink){survey_event, passes}, err) &&
           sr_coverage_finish(passes->coverage, passes->outcome->last_ns, err);
}

static void settle_header(struct sr_passes *passes)
{
    struct sr_origin *origin = &passes->intake->origin;
    struct sr_header *header = &origin->header;
    struct sr_import_totals *outcome = passes->outcome;

    if (origin->has_notes) {
        outcome->first_ns = header->start_ns;
        outcome->last_ns = SR_MAX(header->start_ns, SR_MAX(outcome->last_ns, origin->noted_end_ns));
    } else {
        header->start_ns = outcome->first_ns;
        header->classes = passes->classes;
        header->facts |= passes->facts;
        header->facts |= passes->intake->counts[SR_RECORD_TIMER_ENTRY] ? SR_FACT_TIMERS : 0;
    }
    sr_header_set(header, "source", origin->source);
    sr_header_set(header, "writer", "schedrec " SR_VERSION);
    sr_header_set_made_by(header, "import", header->start_ns);
}

bool sr_passes_survey(struct sr_passes *passes, struct sr_error *err)
{
    struct sr_import_totals *outcome = passes->outcome, before = *outcome;
    struct sr_dialect *dialect = &passes->intake->dialect;

    if (!survey(passes, err))
        return false;
    if (!dialect->is_shifted && sr_coverage_finds_shift(passes->coverage)) {
        dialect->is_shifted = true;
        *outcome = before;
        if (!survey(passes, err))
            return false;
    }
    outcome->is_shifted = dialect->is_shifted;
    outcome->unchained_switches = sr_coverage_unchained_switches(passes->coverage);
    outcome->cpu_left_out = sr_coverage_example_left_out(passes->coverage);
    for (uint32_t cpu = 0; cpu < sr_coverage_cpu_count(passes->coverage); cpu++)
        outcome->gaps += sr_coverage_starts_late(passes->coverage, cpu);
    settle_header(passes);
    return true;
}

static bool write_coverage(const struct sr_passes *passes, struct sr_event opening, uint32_t cpu,
                           struct sr_error *err)
{
    struct sr_event gap = {.cpu = cpu, .type = SR_EVENT_LOST};

    opening.type = SR_EVENT_CPU;
    opening.processor = (struct sr_processor){
        .id = cpu, .state = SR_CPU_UNRECORDED, .core = -1, .package = -1, .node = -1};
    if (sr_coverage_is_left_out(passes->coverage, cpu))
        return sr_writer_add(passes->writer, &opening, 1, err);
    if (!sr_coverage_starts_late(passes->coverage, cpu))
        return true;
    gap.lost = (struct sr_lost){(uint64_t)passes->intake->first_ns[cpu], 0,
                                passes->classes | SR_CLASS_SCHED, SR_LOSS_RING_FULL};
    clip_gap(passes, &gap);
    return sr_writer_add(passes->writer, &gap, 1, err);
}

/* These go into the checkpoint, unless the trace starts at 0 and leaves no time before it. */
static bool write_opening(const struct sr_passes *passes, struct sr_error *err)
{
    struct sr_event event = {.time_ns = SR_MAX(passes->outcome->first_ns - 1, 0),
                             .cpu = SR_NO_CPU,
                             .type = SR_EVENT_THREAD};

    for (size_t i = 0; sr_events_first_holder(passes->events, i, &event.thread); i++)
        if (event.thread.tid != SR_NO_TID && !sr_writer_add(passes->writer, &event, 1, err))
            return false;
    for (uint32_t cpu = 0; cpu < sr_coverage_cpu_count(passes->coverage); cpu++)
        if (!write_coverage(passes, event, cpu, err))
            return false;
    event.type = SR_EVENT_COUNTER;
    event.counter = (struct sr_counter){passes->intake->origin.skipped_lines,
                                        SR_COUNTER_SKIPPED_LINES, SR_NO_CPU};
    return sr_writer_add(passes->writer, &event, 1, err);
}

bool sr_passes_write(struct sr_passes *passes, const struct sr_writer_options *options,
                     struct sr_error *err)
{
    return sr_writer_open(&passes->intake->origin.header, passes->intake->dict, options,
                          &passes->writer, err) &&
           write_opening(passes, err) &&
           run_pass(passes, (struct sr_event_sink){write_event, passes}, err) &&
           sr_coverage_check(passes->coverage, err) &&
           sr_writer_finish(passes->writer, passes->outcome->last_ns, err);
}
