/* Single waits that are too long for a lock, a write or I/O. */
#include "report/findings/detector.h"

static bool is_long_for_lock(const struct sr_suspect *suspect)
{
    enum sr_mechanism mechanism = suspect->site->mechanism;
    enum sr_doing doing = suspect->blame.cause.doing;

    /* The threads of a build's tools are preempted while they hold their locks. */
    if (sr_process_is_batch(suspect->ledger, suspect->process) && doing == SR_DOING_CPU)
        return false;
    if (sr_suspect_has(suspect, SR_HOLD_KERNEL_LOCK) || sr_site_is_kernel_lock(suspect->site))
        return suspect->worst_ns >= SR_KERNEL_LOCK_NS;
    if (sr_site_role(suspect->site) == SR_ROLE_LOCK)
        return suspect->worst_ns >= (mechanism == SR_BY_GIL ? SR_GIL_NS : SR_LONG_WAIT_NS);
    /* Where only behaviour shows a lock, the holder must be seen at something. */
    return sr_suspect_stalls(suspect) && doing != SR_DOING_IDLE &&
           (doing != SR_DOING_UNKNOWN || sr_suspect_has(suspect, SR_HOLD_UNFINISHED)) &&
           !sr_process_is_batch(suspect->ledger, suspect->process);
}

static enum sr_trouble judge(const struct sr_suspect *suspect)
{
    const struct sr_process *process = suspect->process;
    bool harms;

    if (sr_suspect_is_wait(suspect, SR_ROLE_LOCK) || sr_suspect_has(suspect, SR_HOLD_KERNEL_LOCK))
        harms = is_long_for_lock(suspect);
    else if (sr_suspect_is_wait(suspect, SR_ROLE_WRITE))
        harms = sr_suspect_stalls(suspect) && (process->networked || process->pauses ||
                                               suspect->blame.cause.doing == SR_DOING_SLEEPING);
    else
        harms =
            sr_suspect_is_wait(suspect, SR_ROLE_IO) &&
            suspect->worst_ns >=
                (sr_process_is_batch(suspect->ledger, process) ? SR_BATCH_DELAY_NS : SR_STALL_NS);
    return harms ? SR_EPISODE : SR_HEALTHY;
}

const struct sr_detector sr_outlier_detector = {.judge = judge};
