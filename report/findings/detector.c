#include "report/findings/detector.h"

bool sr_process_is_batch(const struct sr_ledger *ledger, const struct sr_process *process)
{
    int64_t life_ns = sr_window_ns(process->life);
    bool transient =
        process->shared || ((process->forked || process->exited) && life_ns < SR_TRANSIENT_NS &&
                            life_ns < sr_window_ns(ledger->window) / 2);

    return !process->networked && !process->pauses &&
           (transient || process->pipes || process->running_ns > life_ns / 4);
}

bool sr_place_loses(const struct sr_place *place, unsigned percent)
{
    const struct sr_tally_of_waits *harm = &place->harm;

    /* Only some of the waits at a futex may be harm, and a thread's share counts them all. */
    return harm->total_ns >= SR_STEADY_NS &&
           (harm->total_ns / percent >= place->thread_ns / 100 ||
            (place->top_percent >= percent && harm->total_ns >= place->waited_ns / 2));
}

int64_t sr_usual_wait_ns(const struct sr_place *place, int64_t worst_ns)
{
    const struct sr_histogram *lengths = &place->lengths;
    int64_t median_ns = sr_histogram_percentile(lengths, 500);

    return lengths->count >= SR_OUTLIER_SAMPLE && median_ns <= worst_ns / SR_OUTLIER_RATIO &&
                   sr_histogram_percentile(lengths, 750) <= worst_ns / (SR_OUTLIER_RATIO / 4)
               ? median_ns
               : -1;
}
