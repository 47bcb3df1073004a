/* Takes events, through the backlog, to the survey's totals and to the writer. */
#include "format/schema.h"
#include "report/import/pass.h"

static uint32_t facts_shown_by(const struct sr_event *event)
{
    const struct sr_waking *waking = &event->waking;

    switch (event->type) {
    case SR_EVENT_SWITCH:
        return (event->switched.kernel_stack ? SR_FACT_KERNEL_STACKS : 0) |
               (event->switched.user_stack ? SR_FACT_USER_STACKS : 0);
    case SR_EVENT_WAKING:
        return SR_FACT_WAKINGS | (waking->context != SR_CONTEXT_UNKNOWN ? SR_FACT_CONTEXT : 0) |
               (waking->kernel_stack ? SR_FACT_KERNEL_STACKS | SR_FACT_TIMERS : 0) |
               (waking->user_stack ? SR_FACT_USER_STACKS : 0);
    case SR_EVENT_MIGRATE:
        return SR_FACT_MIGRATIONS;
    case SR_EVENT_IRQ_ENTRY:
        return event->irq.irq >= SR_IRQ_VECTOR_BASE ? SR_FACT_VECTORS : 0;
    case SR_EVENT_LOCK_BEGIN:
        return event->lock.kernel_stack ? SR_FACT_KERNEL_STACKS : 0;
    default:
        return 0;
    }
}

static void count(struct sr_text_survey *found, const struct sr_event *event)
{
    if (found->events++ == 0)
        found->first_ns = event->time_ns;
    found->first_ns = SR_MIN(found->first_ns, event->time_ns);
    found->last_ns = SR_MAX(found->last_ns, event->time_ns);
    found->events_by_type[event->type]++;
    if (!found->has_notes) {
        found->header.classes |= sr_schema[event->type].event_class;
        found->header.facts |= facts_shown_by(event);
    }
}

/* A gap starts at the time of the line before it, and so must follow every event of that time. */
static bool write_gaps_before(struct sr_import_pass *pass, int64_t time_ns)
{
    const struct sr_text_survey *survey = pass->survey;

    for (; pass->gaps_written < survey->gaps.count; pass->gaps_written++) {
        const struct sr_text_gap *gap = &survey->gaps.items[pass->gaps_written];
        int64_t start_ns = SR_MIN(SR_MAX(gap->start_ns, survey->first_ns), survey->last_ns);
        int64_t end_ns = gap->end_ns < 0 ? survey->last_ns : SR_MIN(gap->end_ns, survey->last_ns);
        const struct sr_event event = {
            .time_ns = start_ns,
            .cpu = gap->cpu,
            .type = SR_EVENT_LOST,
            .lost = {(uint64_t)SR_MAX(end_ns - start_ns, 0), gap->count, survey->header.classes,
                     SR_LOSS_RING_FULL},
        };

        if (gap->start_ns >= time_ns)
            break;
        if (!sr_writer_add(pass->writer, &event, 1, pass->err))
            return false;
    }
    return true;
}

static bool release(struct sr_import_pass *pass, const struct sr_event *event)
{
    return !pass->writer ||
           (write_gaps_before(pass, event->time_ns) &&
            sr_writer_append(pass->writer, event, pass->survey->slack_ns, pass->err));
}

static bool release_slot(struct sr_import_pass *pass, uint64_t index)
{
    const struct sr_event *event = &pass->backlog[index % SR_IMPORT_BACKLOG];
    struct sr_text_survey *found = &pass->found;

    count(found, event);
    found->slack_ns = SR_MAX(found->slack_ns, found->last_ns - event->time_ns);
    return release(pass, event);
}

bool sr_import_emit(struct sr_import_pass *pass, const struct sr_event *event)
{
    if (pass->queued >= SR_IMPORT_BACKLOG && !release_slot(pass, pass->queued))
        return false;
    pass->backlog[pass->queued++ % SR_IMPORT_BACKLOG] = *event;
    return true;
}

bool sr_import_flush(struct sr_import_pass *pass)
{
    for (uint64_t i = pass->queued - SR_MIN(pass->queued, SR_IMPORT_BACKLOG); i < pass->queued; i++)
        if (!release_slot(pass, i))
            return false;
    return !pass->writer || write_gaps_before(pass, INT64_MAX);
}

struct sr_event *sr_import_queued(struct sr_import_pass *pass, uint64_t count)
{
    if (count == 0 || pass->queued - count >= SR_IMPORT_BACKLOG)
        return NULL;
    return &pass->backlog[(count - 1) % SR_IMPORT_BACKLOG];
}

static bool add_gap(struct sr_import_pass *pass, struct sr_text_gap gap)
{
    gap.order = pass->found.gaps.count;
    return pass->writer || sr_array_push(&pass->found.gaps, gap) || sr_fail_memory(pass->err);
}

bool sr_import_gap(struct sr_import_pass *pass, struct sr_text_gap gap)
{
    if (gap.cpu == SR_NO_CPU)
        return add_gap(pass, gap);

    struct sr_text_cpu *cpu = &pass->cpus[gap.cpu];

    cpu->tid = SR_NO_TID;
    cpu->in_irq = cpu->in_softirq = cpu->in_timer = false;
    if (cpu->open_gap && gap.end_ns < 0) {
        uint64_t *total = &pass->found.gaps.items[cpu->open_gap - 1].count;

        *total += SR_MIN(gap.count, INT64_MAX - *total);
        return true;
    }
    if (!add_gap(pass, gap))
        return false;
    if (gap.end_ns < 0)
        cpu->open_gap = pass->found.gaps.count;
    return true;
}
