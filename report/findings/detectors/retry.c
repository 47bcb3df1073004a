/* A run of timeouts, in a thread that usually goes round without one: it polls, or backs off, for
 * something that it needs. */
#include "report/findings/detector.h"

static enum sr_trouble judge(const struct sr_suspect *suspect)
{
    return sr_suspect_has(suspect, SR_HOLD_RETRIED) && suspect->edge->role == SR_ROLE_PAUSE &&
                   suspect->worst_ns >= SR_STALL_NS && suspect->site->has_user_stack &&
                   sr_place_is_rare(suspect->ledger, suspect->place)
               ? SR_EPISODE
               : SR_HEALTHY;
}

const struct sr_detector sr_retry_detector = {.judge = judge};
