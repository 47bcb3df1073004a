/* A whole process stands still: at a safepoint, on a stop signal, under a tracer or frozen. */
#include "report/findings/detector.h"

static enum sr_trouble judge(const struct sr_suspect *suspect)
{
    const struct sr_pauses *stops = &suspect->process->stops;

    if (!sr_suspect_is_wait(suspect, SR_ROLE_STOPPED))
        return SR_HEALTHY;
    if (stops->total_ns >= SR_STEADY_NS &&
        stops->total_ns / SR_PAUSED_PERCENT >= sr_window_ns(suspect->ledger->window) / 100)
        return SR_STEADY;
    return suspect->worst_ns >= SR_STALL_NS ? SR_EPISODE : SR_HEALTHY;
}

const struct sr_detector sr_pause_detector = {.judge = judge};
