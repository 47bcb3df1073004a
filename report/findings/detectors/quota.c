/* A cgroup's CPU quota holds a thread back. */
#include "report/findings/detector.h"

static enum sr_trouble judge(const struct sr_suspect *suspect)
{
    return suspect->site->mechanism == SR_BY_QUOTA && suspect->place->harm.max_ns >= SR_THROTTLED_NS
               ? SR_EPISODE
               : SR_HEALTHY;
}

const struct sr_detector sr_quota_detector = {.judge = judge};
