/* The hypervisor takes a CPU from under a running thread: for long, or for much of its time. */
#include "report/findings/detector.h"

static enum sr_trouble judge(const struct sr_suspect *suspect)
{
    bool stalls =
        sr_suspect_stalls(suspect) && !sr_process_is_batch(suspect->ledger, suspect->process);

    if (suspect->site->mechanism != SR_BY_STEAL || suspect->process->kernel)
        return SR_HEALTHY;
    return (stalls ? SR_EPISODE : SR_HEALTHY) |
           (sr_place_loses(suspect->place, SR_STEADY_PERCENT) ? SR_STEADY : SR_HEALTHY);
}

const struct sr_detector sr_steal_detector = {.judge = judge};
