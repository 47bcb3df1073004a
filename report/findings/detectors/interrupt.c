/* One run of an interrupt or a softirq holds a CPU. The ledger keeps only long ones, and none that
 * the hypervisor's steal could cover. */
#include "report/findings/detector.h"

static enum sr_trouble judge(const struct sr_suspect *suspect)
{
    return suspect->hold->key.kind == SR_HOLD_INTERRUPT ? SR_EPISODE : SR_HEALTHY;
}

const struct sr_detector sr_interrupt_detector = {.judge = judge};
