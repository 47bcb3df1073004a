#include "report/tables/lateness.h"

static enum sr_late_part part_of(enum sr_obstacle obstacle)
{
    switch (obstacle) {
    case SR_OBSTACLE_SLACK:
        return SR_LATE_SLACK;
    case SR_OBSTACLE_LATE_INTERRUPT:
        return SR_LATE_TIMER;
    case SR_OBSTACLE_IRQ:
    case SR_OBSTACLE_SOFTIRQ:
        return SR_LATE_INTERRUPTS;
    case SR_OBSTACLE_UNPREEMPTED:
        return SR_LATE_UNPREEMPTED;
    case SR_OBSTACLE_THREAD:
        return SR_LATE_THREADS;
    case SR_OBSTACLE_RT_THROTTLING:
    case SR_OBSTACLE_FAIR_SERVER:
    case SR_OBSTACLE_RUNTIME:
    case SR_OBSTACLE_QUOTA:
        return SR_LATE_THROTTLED;
    default:
        return SR_LATE_OTHER;
    }
}

void sr_late_parts_see(struct sr_late_parts *parts, const struct sr_cpu_log *cpu_log,
                       const struct sr_interval *interval)
{
    struct sr_split split;

    if (!interval->wake || !interval->wake->due.time_ns)
        return;
    sr_split_clear(&split);
    if (interval->state == SR_RUNNABLE || interval->state == SR_THROTTLED) {
        sr_cpu_log_split_wait(cpu_log, interval, &split);
    } else {
        *parts = (struct sr_late_parts){0};
        sr_cpu_log_split_timer(cpu_log, interval->wake, &split);
    }
    for (enum sr_obstacle obstacle = 0; obstacle < SR_OBSTACLES; obstacle++)
        parts->ns[part_of(obstacle)] += split.ns[obstacle];
}
