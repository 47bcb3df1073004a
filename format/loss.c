#include "format/loss.h"

#include "base/append.h"
#include "base/array.h"
#include "base/units.h"
#include "format/schema.h"

#include <stdio.h>
#include <string.h>

static const struct {
    const char *text, *remedy;
} causes[SR_LOSS_CAUSES] = {
    [SR_LOSS_RING_FULL] = {"a ring was full", "raise --ring-size"},
    [SR_LOSS_RECURSION] = {"the kernel skipped a hook that was already active", NULL},
    [SR_LOSS_MAP_FULL] = {"a map was full", "raise --map-entries"},
    [SR_LOSS_LATE] = {"arrived too late to be stored", NULL},
    [SR_LOSS_OWNERSHIP] = {"found in the wrong CPU's ring", "please report this"},
    [SR_LOSS_DAMAGE] = {"the file was damaged", NULL},
    [SR_LOSS_SHED] = {"shed under load", NULL},
    [SR_LOSS_SLOW_OUTPUT] = {"the output was too slow", "raise --queue-size"},
    [SR_LOSS_UNKNOWN] = {"the cause is from a newer version", NULL},
    [SR_LOSS_NAME_LIMIT] = {"a process made new ones too fast", NULL},
};

const char *sr_loss_cause_text(enum sr_loss_cause cause)
{
    return causes[cause].text;
}

/* A file can claim any count. The sum of two of these still fits. */
static void add_saturating(uint64_t *total, uint64_t count)
{
    *total += SR_MIN(count, INT64_MAX - *total);
}

static void add_events(struct sr_lost_events *sum, struct sr_lost_events part)
{
    add_saturating(&sum->count, part.count);
    sum->gaps += part.gaps;
    sum->classes |= part.classes;
    sum->causes |= part.causes;
    sum->uncounted |= part.uncounted;
}

static void count_gap(struct sr_loss *loss, const struct sr_lost *lost)
{
    if (sr_lost_is_sampling(lost))
        return;
    if (sr_lost_is_escape(lost))
        add_saturating(&loss->escapes, SR_MAX(lost->count, 1));
    else if (sr_lost_is_of_names(lost))
        add_saturating(&loss->names, SR_MAX(lost->count, 1));
    else
        add_events(lost->classes & SR_CLASS_SCHED ? &loss->scheduling : &loss->detail,
                   (struct sr_lost_events){lost->count, 1, lost->classes & SR_CLASS_ALL,
                                           1U << lost->cause % SR_LOSS_CAUSES, !lost->count});
}

static void count_stacks(struct sr_loss *loss, const struct sr_shed_stacks *shed,
                         uint32_t kernel_stack, uint32_t user_stack)
{
    bool is_shed = false;

    for (size_t i = 0; i < SR_COUNT(shed->ids) && shed->ids[i]; i++)
        is_shed |= kernel_stack == shed->ids[i] || user_stack == shed->ids[i];
    loss->stacks += (kernel_stack | user_stack) != 0;
    loss->shed_stacks += is_shed;
}

void sr_loss_count(struct sr_loss *loss, struct sr_loss_context *context,
                   const struct sr_event *events, size_t count)
{
    const struct sr_shed_stacks *shed = &context->shed;
    bool has_cpu = count && events->cpu < SR_MAX_CPUS;
    uint32_t running = has_cpu ? context->running[events->cpu] : 0;

    for (const struct sr_event *event = events; event < events + count; event++) {
        switch (event->type) {
        case SR_EVENT_SWITCH:
            loss->broken_switches += running && running != event->switched.prev_tid + 1;
            running = event->switched.next_tid + 1;
            if (!(event->switched.stack_flags & SR_STACKS_ARE_SAMPLED))
                count_stacks(loss, shed, event->switched.kernel_stack, event->switched.user_stack);
            break;
        case SR_EVENT_WAKING:
        case SR_EVENT_WAKEUP_NEW:
            count_stacks(loss, shed, event->waking.kernel_stack, event->waking.user_stack);
            break;
        case SR_EVENT_SAMPLE:
            count_stacks(loss, shed, event->sample.kernel_stack, event->sample.user_stack);
            break;
        case SR_EVENT_LOCK_BEGIN:
            count_stacks(loss, shed, event->lock.kernel_stack, event->lock.user_stack);
            break;
        case SR_EVENT_EXEC:
            loss->tid_changes += event->exec.tid != event->exec.old_tid;
            break;
        case SR_EVENT_SAMPLED:
            loss->sampled |= event->sampled.flags;
            break;
        case SR_EVENT_LOST:
            count_gap(loss, &event->lost);
            break;
        default:
            break;
        }
    }
    if (has_cpu)
        context->running[events->cpu] = running;
}

void sr_loss_add(struct sr_loss *sum, const struct sr_loss *part)
{
    add_events(&sum->scheduling, part->scheduling);
    add_events(&sum->detail, part->detail);
    add_saturating(&sum->escapes, part->escapes);
    add_saturating(&sum->names, part->names);
    sum->stacks += part->stacks;
    sum->shed_stacks += part->shed_stacks;
    sum->broken_switches += part->broken_switches;
    sum->sampled |= part->sampled;
    sum->tid_changes += part->tid_changes;
}

uint64_t sr_loss_events(const struct sr_loss *loss)
{
    return SR_MIN(loss->scheduling.count + loss->detail.count, (uint64_t)INT64_MAX);
}

/* A lost event explains one break at most. An exec explains two: its thread swaps tids with the
 * leader, and either may be on a CPU. */
uint64_t sr_loss_withheld_switches(const struct sr_loss *loss)
{
    uint64_t explained = loss->scheduling.count + 2 * loss->tid_changes;

    if (loss->scheduling.uncounted || loss->broken_switches <= explained)
        return 0;
    return loss->broken_switches - explained;
}

static void begin_clause(struct sr_loss_text *out)
{
    if (*out->text)
        SR_APPEND(out->text, "; ");
}

static void say_classes(struct sr_loss_text *out, uint32_t classes)
{
    if (classes & SR_CLASS_SCHED) {
        SR_APPEND(out->text, classes == SR_CLASS_SCHED ? "scheduling " : "scheduling and other ");
        return;
    }
    for (unsigned bit = 0; classes >> bit; bit++) {
        uint32_t rest = classes >> bit >> 1;

        if (classes >> bit & 1)
            SR_APPEND(out->text, "%s%s", sr_class_names[bit],
                      !rest               ? " "
                      : rest & (rest - 1) ? ", "
                                          : " and ");
    }
}

static void say_causes(struct sr_loss_text *out, uint32_t bits, bool imported)
{
    const char *separator = " (";

    for (unsigned cause = 0; cause < SR_LOSS_CAUSES; cause++) {
        if (!(bits >> cause & 1))
            continue;
        SR_APPEND(out->text, "%s%s", separator, causes[cause].text);
        if (causes[cause].remedy && !imported)
            SR_APPEND(out->text, ": %s", causes[cause].remedy);
        separator = ", or ";
    }
    SR_APPEND(out->text, ")");
}

static void say_events(struct sr_loss_text *out, const struct sr_lost_events *lost, bool imported)
{
    if (!lost->gaps)
        return;
    begin_clause(out);
    if (lost->count)
        SR_APPEND(out->text, "%s%s ", lost->uncounted ? "more than " : "",
                  sr_show_count(lost->count).text);
    say_classes(out, lost->classes);
    SR_APPEND(out->text, "%s lost in %s gap%s", lost->count == 1 ? "event was" : "events were",
              sr_show_count(lost->gaps).text, lost->gaps == 1 ? "" : "s");
    say_causes(out, lost->causes, imported);
}

static void say_detail(struct sr_loss_text *out, const struct sr_loss *loss, bool imported)
{
    say_events(out, &loss->detail, imported);
    if (loss->shed_stacks) {
        begin_clause(out);
        SR_APPEND(out->text, "%s of %s stacks %s shed", sr_show_count(loss->shed_stacks).text,
                  sr_show_count(loss->stacks).text, loss->shed_stacks == 1 ? "was" : "were");
    }
    if (loss->names) {
        begin_clause(out);
        SR_APPEND(out->text, "%s %s not kept", sr_show_count(loss->names).text,
                  loss->names == 1 ? "name was" : "names were");
        say_causes(out, 1U << SR_LOSS_NAME_LIMIT, imported);
    }
    if (loss->escapes) {
        begin_clause(out);
        SR_APPEND(out->text, "a thread escaped the focus or the triggers %s time%s",
                  sr_show_count(loss->escapes).text, loss->escapes == 1 ? "" : "s");
        say_causes(out, 1U << SR_LOSS_MAP_FULL, imported);
    }
}

struct sr_loss_text sr_loss_describe(const struct sr_loss *loss, bool imported)
{
    uint64_t withheld = sr_loss_withheld_switches(loss);
    struct sr_loss_text out = {""}, detail = {""};

    say_events(&out, &loss->scheduling, imported);
    if (withheld) {
        begin_clause(&out);
        SR_APPEND(out.text, "%s at least %s switch%s",
                  imported ? "the file lacked" : "the kernel withheld",
                  sr_show_count(withheld).text, withheld == 1 ? "" : "es");
    }
    say_detail(&detail, loss, imported);
    if (*detail.text)
        SR_APPEND(out.text, "%s%s", *out.text ? "; " : "scheduling is complete, but ", detail.text);
    return out;
}

struct sr_loss_text sr_sampling_describe(uint32_t flags)
{
    static const char *const details[] = {"time in short softirqs", "stacks at preemptions",
                                          "stacks of waits under 1 ms",
                                          "stacks of runs under 2 ms"};
    struct sr_loss_text out = {""};

    flags &= SR_SAMPLED_ALL;
    for (unsigned bit = 0; flags >> bit; bit++)
        if (flags >> bit & 1)
            SR_APPEND(out.text, "%s%s%s",
                      *out.text ? ", " : "Estimated from samples: ", details[bit],
                      flags >> bit >> 1 ? "" : ".");
    return out;
}
