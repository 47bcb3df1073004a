/* Short-lived processes, rolled up to the ancestor that outlives them. */
#include "report/waits/tracker.h"

#define SHORT_LIFE_NS (100 * SR_MS)
/* A parent of this many is their ancestor, however young it is. */
#define MANY_CHILDREN 8

void sr_birth_see(struct sr_tracker *tracker, const struct sr_thread *child,
                  const struct sr_thread *parent)
{
    struct sr_tracked *elder = sr_track(tracker, parent), *tracked = sr_track(tracker, child);
    bool is_young = elder->ancestor_process && child->start_ns - parent->start_ns < SHORT_LIFE_NS &&
                    ++elder->children < MANY_CHILDREN;

    tracked->ancestor = is_young ? elder->ancestor : sr_who_is(parent);
    tracked->ancestor_process = is_young ? elder->ancestor_process : elder->process;
}

static void add_birth(struct sr_births *births, const struct sr_thread *child)
{
    const struct sr_tracked *tracked = child->data;

    if (!births->count++)
        births->span = (struct sr_window){child->start_ns, child->end_ns};
    births->span.from_ns = SR_MIN(births->span.from_ns, child->start_ns);
    births->span.to_ns = SR_MAX(births->span.to_ns, child->end_ns);
    births->running_ns = sr_add_ns(births->running_ns, tracked->running_ns);
    births->parent = tracked->ancestor;
    if (child->start_ns - births->burst_start_ns > SR_BURST_NS)
        births->burst = 0;
    if (!births->burst++)
        births->burst_start_ns = child->start_ns;
    births->largest_burst = SR_MAX(births->largest_burst, births->burst);
    if (!births->lead)
        births->child = sr_who_is(child);
    if (births->child.name == child->name)
        births->lead++;
    else
        births->lead--;
}

void sr_birth_count(struct sr_tracker *tracker, const struct sr_thread *child)
{
    const struct sr_tracked *tracked = child->data;
    struct sr_process *ancestor = sr_process_at(tracker->ledger, tracked->ancestor_process);

    if (!tracked->ancestor_process || !child->exited ||
        child->end_ns - child->start_ns >= SHORT_LIFE_NS ||
        (child->tgid != child->tid && child->tgid != SR_NO_TID) ||
        (child->flags & SR_THREAD_KERNEL) ||
        !sr_window_holds(tracker->ledger->window, child->start_ns))
        return;
    if (!ancestor->births)
        ancestor->births = calloc(1, sizeof(*ancestor->births));
    if (!sr_checked(tracker, ancestor->births != NULL))
        return;
    add_birth(ancestor->births, child);
    ancestor->births->selected |= sr_thread_is_selected(tracker, child);
}
