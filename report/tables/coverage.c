#include "report/tables/coverage.h"

#include "report/replay/histogram.h"

void sr_coverage_add(struct sr_coverage *coverage, const struct sr_dict *dict,
                     struct sr_window window, const struct sr_interval *interval)
{
    int64_t ns = sr_window_overlap(window, interval->start_ns, interval->end_ns), *part_ns;
    const struct sr_stack *stack;

    if (!ns || interval->state == SR_RUNNING || interval->state == SR_UNKNOWN ||
        interval->thread->flags & SR_THREAD_KERNEL || (interval->wake && interval->wake->first))
        return;
    stack = sr_dict_stack(dict, interval->user_stack);
    if (stack && stack->status < SR_STACK_STATUSES)
        part_ns = &coverage->by_status_ns[stack->status];
    else
        part_ns =
            interval->flags & SR_INTERVAL_CUT_START ? &coverage->found_ns : &coverage->absent_ns;
    *part_ns = sr_add_ns(*part_ns, ns);
    coverage->off_cpu_ns = sr_add_ns(coverage->off_cpu_ns, ns);
}
