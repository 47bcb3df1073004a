/* A large share of a process's time is lost at one place: a convoy, the GIL, back-pressure, a slow
 * disk. It may have begun before the recording, so there is no normal to compare it with. */
#include "report/findings/detector.h"

static enum sr_trouble judge(const struct sr_suspect *suspect)
{
    const struct sr_process *process = suspect->process;
    enum sr_doing doing = suspect->blame.cause.doing;
    bool harms;

    if (sr_suspect_is_wait(suspect, SR_ROLE_LOCK))
        /* A futex is a lock only by its behaviour, which a parallel computation shares. */
        harms = sr_place_loses(suspect->place, SR_STEADY_PERCENT) &&
                (sr_site_role(suspect->site) == SR_ROLE_LOCK ||
                 (doing != SR_DOING_IDLE && !sr_process_is_batch(suspect->ledger, process)));
    else if (sr_suspect_is_wait(suspect, SR_ROLE_WRITE))
        /* In a pipeline every stage waits for the slowest, which is fine if that is computing. */
        harms = sr_place_loses(suspect->place, SR_STEADY_PERCENT) &&
                (process->networked || process->pauses || doing == SR_DOING_SLEEPING);
    else
        harms = sr_suspect_is_wait(suspect, SR_ROLE_IO) &&
                sr_place_loses(suspect->place, SR_STEADY_IO_PERCENT) &&
                !(process->pipes && sr_process_is_batch(suspect->ledger, process));
    return harms && (suspect->place->harm.total_ns >= sr_window_ns(suspect->ledger->window) / 20)
               ? SR_STEADY
               : SR_HEALTHY;
}

const struct sr_detector sr_steady_detector = {.judge = judge};
