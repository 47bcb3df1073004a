/* Waiting for a CPU: once for long, or briefly so often that it adds up. */
#include "report/findings/detector.h"

static bool is_behind_priority(const struct sr_suspect *suspect, uint32_t above)
{
    uint32_t priority = suspect->hold->held.worst.trail.detail;

    return suspect->hold->key.path.end == SR_END_RIVAL && priority && priority < above + 2;
}

static enum sr_trouble judge(const struct sr_suspect *suspect)
{
    const struct sr_tally_of_waits *tally = &suspect->edge->tally;
    enum sr_urgency urgency = (enum sr_urgency)suspect->edge->key.from;
    bool beside_idle = sr_suspect_has(suspect, SR_HOLD_BESIDE_IDLE) ||
                       suspect->hold->key.path.end == SR_END_IDLE_CPU;
    /* The kernel's child_events are meant to give way to real-time work, for a while. */
    bool gives_way =
        suspect->process->kernel && is_behind_priority(suspect, SR_FIRST_FAIR_PRIORITY);
    bool answers = urgency == SR_URGENCY_ANSWERING && !gives_way &&
                   !sr_process_is_batch(suspect->ledger, suspect->process);
    int64_t limit_ns = SR_BATCH_DELAY_NS;
    unsigned verdict = SR_HEALTHY;

    if (suspect->hold->key.kind != SR_HOLD_WAIT || suspect->site->mechanism != SR_BY_RUN_QUEUE ||
        urgency == SR_URGENCY_REAL_TIME)
        return SR_HEALTHY;
    if (answers && !sr_suspect_has(suspect, SR_HOLD_PREEMPTED))
        limit_ns = SR_WOKEN_DELAY_NS;
    else if (answers || (urgency != SR_URGENCY_LOW &&
                         (beside_idle || is_behind_priority(suspect, SR_NICE_0_PRIORITY))))
        limit_ns = SR_PREEMPTED_DELAY_NS;
    if (suspect->worst_ns >= limit_ns)
        verdict |= SR_EPISODE;
    /* Even a batch should not queue while a CPU is idle, unless that CPU was set aside. */
    if ((answers || (urgency != SR_URGENCY_LOW &&
                     suspect->hold->key.flags & (SR_HOLD_BESIDE_IDLE | SR_HOLD_CONFINED))) &&
        sr_place_loses(suspect->place, SR_STEADY_PERCENT) &&
        tally->total_ns >= sr_window_ns(suspect->ledger->window) / 10 &&
        (uint64_t)(tally->total_ns / SR_STEADY_DELAY_NS) >= tally->count)
        verdict |= SR_STEADY;
    return (enum sr_trouble)verdict;
}

const struct sr_detector sr_cpu_detector = {.judge = judge};
