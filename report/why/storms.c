/* Storms of short-lived processes, rolled up to the ancestor that outlives them. */
#include "report/replay/select.h"
#include "report/why/suspects.h"

#define SHORT_LIFE_NS (100 * SR_MS)
#define MIN_PROCESSES 50
#define MIN_PER_SECOND 30

struct storm {
    struct sr_stall_tally tally; /* Processes, their CPU time, and the span of their births. */
    const struct sr_thread *child;
    uint64_t lead;
    /* A burst counts, though the parent be quiet for the rest of a long trace. */
    int64_t burst_start_ns;
    uint64_t burst;
    bool raged, selected;
};

static bool is_short_lived(const struct sr_thread *thread)
{
    return thread->forked && thread->exited && thread->end_ns - thread->start_ns < SHORT_LIFE_NS;
}

static void add_birth(struct storm *storm, const struct sr_thread *child)
{
    const struct sr_scanned *scanned = child->data;

    if (!storm->tally.count++)
        storm->tally.worst.from_ns = child->start_ns;
    storm->tally.worst.to_ns = SR_MAX(storm->tally.worst.to_ns, child->end_ns);
    storm->tally.total_ns += scanned->running_ns;
    if (child->start_ns - storm->burst_start_ns > MIN_PROCESSES * SR_SECOND / MIN_PER_SECOND)
        storm->burst = 0;
    if (!storm->burst++)
        storm->burst_start_ns = child->start_ns;
    storm->raged |= storm->burst >= MIN_PROCESSES;
    if (!storm->lead)
        storm->child = child;
    if (storm->child->name == child->name)
        storm->lead++;
    else
        storm->lead--;
}

static bool count_births(const struct sr_scan *scan, struct sr_map *storms)
{
    for (size_t i = 0; i < sr_replay_thread_count(scan->replay); i++) {
        const struct sr_thread *child = sr_replay_thread_at(scan->replay, i);
        const struct sr_thread *parent = child->parent;
        struct sr_scanned *scanned = child->data;
        struct storm *storm;

        if (!parent || !is_short_lived(child))
            continue;
        /* A parent comes before its children. */
        if (((const struct sr_scanned *)parent->data)->ancestor)
            parent = ((const struct sr_scanned *)parent->data)->ancestor;
        scanned->ancestor = parent;
        if ((child->tgid != child->tid && child->tgid != SR_NO_TID) ||
            (child->flags & SR_THREAD_KERNEL) || !sr_window_holds(scan->window, child->start_ns))
            continue;
        storm = sr_map_put(storms, &parent->index);
        if (!storm)
            return false;
        add_birth(storm, child);
        storm->selected |= sr_filter_has_thread(&scan->input->call->filter, scan->replay, child);
    }
    return true;
}

bool sr_suspects_add_storms(const struct sr_scan *scan, struct sr_suspects *out)
{
    struct sr_map storms = SR_MAP(uint32_t, struct storm);
    bool ok = count_births(scan, &storms);

    for (size_t i = 0; ok && i < storms.count; i++) {
        const uint32_t *index = sr_map_key_at(&storms, i);
        const struct storm *storm = sr_map_value_at(&storms, i);
        const struct sr_thread *parent = sr_replay_thread_at(scan->replay, *index);
        struct sr_suspect suspect = {.symptom = SR_SYMPTOM_STORM,
                                     .thread = parent,
                                     .tally = storm->tally,
                                     .usual_ns = -1,
                                     .child = storm->child};

        suspect.tally.tid = parent->tid;
        suspect.tally.cpu = SR_NO_CPU;
        if (storm->raged && (storm->selected || sr_filter_has_thread(&scan->input->call->filter,
                                                                     scan->replay, parent)))
            ok = sr_suspects_add(out, *index, suspect);
    }
    sr_map_free(&storms);
    return ok;
}
