#include "report/timing/barrier.h"

#include "report/replay/filter.h"

enum sr_barrier sr_barrier_to(const struct sr_dict *dict, uint32_t affinity, uint32_t cpuset,
                              const struct sr_cpu *queue, const struct sr_cpu *idle)
{
    if (sr_affinity_allows(sr_dict_string(dict, affinity), idle->id))
        return (idle->flags | (queue ? queue->flags : 0)) & SR_CPU_ISOLATED ? SR_BARRIER_ISOLATED
                                                                            : SR_BARRIER_NONE;
    if (idle->flags & (SR_CPU_ISOLATED | SR_CPU_TICKLESS))
        return SR_BARRIER_SET_ASIDE;
    return sr_affinity_allows(sr_dict_string(dict, cpuset), idle->id) ? SR_BARRIER_AFFINITY
                                                                      : SR_BARRIER_CPUSET;
}
