/* One event for each time that a thread has had to reclaim or compact memory, as it finishes. */
#ifndef SR_BPF_MEMORY_H
#define SR_BPF_MEMORY_H

#include "bpf/cgroup_keys.bpf.h"

/* What one charge can ask for: a huge page. */
#define LARGEST_CHARGE_PAGES 512

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct page_counter {
    atomic64_t usage;
    unsigned long high, max;
};

struct mem_cgroup {
    struct page_counter memory, memsw;
};

struct reclaim_state {
    int unread;
};

struct scan_control {
    struct mem_cgroup *target_mem_cgroup;
    struct reclaim_state reclaim_state;
};

struct task_struct___memory {
    struct reclaim_state *reclaim_state;
};

#pragma clang attribute pop

struct sr_reclaiming {
    uint64_t since_ns, memcg, limit_pages, kind;
};

/* By tid. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 1);
    __type(key, uint32_t);
    __type(value, struct sr_reclaiming);
} sr_reclaiming SEC(".maps");

static __always_inline int begin_reclaim(struct sr_reclaiming reclaiming)
{
    uint32_t tid = current_tid();

    reclaiming.since_ns = bpf_ktime_get_ns();
    if (control.enabled)
        bpf_map_update_elem(&sr_reclaiming, &tid, &reclaiming, BPF_ANY);
    return 0;
}

static __always_inline int end_reclaim(uint64_t pages)
{
    uint32_t tid = current_tid(), cgroup;
    const struct sr_reclaiming *found = bpf_map_lookup_elem(&sr_reclaiming, &tid);
    struct sr_reclaiming reclaiming;
    struct sr_raw_reclaim *record;
    struct sr_hook hook;

    if (!found)
        return 0;
    reclaiming = *found;
    bpf_map_delete_elem(&sr_reclaiming, &tid);
    if (!begin_hook(&hook) || !is_recorded_here(&hook))
        return 0;
    cgroup = reclaiming.memcg ? cgroup_key(reclaiming.memcg) : 0;
    record = reserve_event(&hook, SR_RAW_CLASS_MEMORY, SR_EVENT_RECLAIM, sizeof(*record));
    if (record) {
        stamp(&hook, &record->head, SR_EVENT_RECLAIM, tid, reclaiming.kind);
        record->duration_ns = record->head.time_ns - reclaiming.since_ns;
        record->limit_pages = reclaiming.limit_pages;
        record->cgroup = cgroup;
        record->pages = pages;
        submit(record);
    }
    return end_hook(&hook);
}

SEC("raw_tp/mm_vmscan_direct_reclaim_begin")
int BPF_PROG(on_reclaim_begin)
{
    return begin_reclaim((struct sr_reclaiming){.kind = SR_RECLAIM_HOST});
}

SEC("raw_tp/mm_vmscan_direct_reclaim_end")
int BPF_PROG(on_reclaim_end, unsigned long pages)
{
    return end_reclaim(pages);
}

/* Other threads may have freed some since the charge failed. */
static __always_inline bool is_near(uint64_t usage, uint64_t limit)
{
    return usage + LARGEST_CHARGE_PAGES >= limit - limit / 8;
}

/* The tracepoint has the cgroup only in the newest kernels, and never the reason. One that is near
 * no limit is reclaimed on request, which holds nobody up. */
SEC("raw_tp/mm_vmscan_memcg_reclaim_begin")
int BPF_PROG(on_memcg_reclaim_begin)
{
    struct task_struct___memory *task = (void *)current_task();
    struct scan_control *scan = (void *)((char *)BPF_CORE_READ(task, reclaim_state) -
                                         FIELD_OFFSET(struct scan_control, reclaim_state));
    struct mem_cgroup *memcg = BPF_CORE_READ(scan, target_mem_cgroup);
    uint64_t usage = BPF_CORE_READ(memcg, memory.usage.counter);
    uint64_t max = BPF_CORE_READ(memcg, memory.max), high = BPF_CORE_READ(memcg, memory.high);
    struct sr_reclaiming reclaiming = {0, (uint64_t)memcg, max, SR_RECLAIM_LIMIT};

    if (!memcg)
        return 0;
    if (high < max && is_near(usage, high) && usage + LARGEST_CHARGE_PAGES < max) {
        reclaiming.kind = SR_RECLAIM_HIGH;
        reclaiming.limit_pages = high;
    } else if (!is_near(usage, max)) {
        /* Version 1 can limit memory and swap together. */
        reclaiming.limit_pages = BPF_CORE_READ(memcg, memsw.max);
        if (reclaiming.limit_pages < max ||
            !is_near(BPF_CORE_READ(memcg, memsw.usage.counter), reclaiming.limit_pages))
            return 0;
    }
    return begin_reclaim(reclaiming);
}

SEC("raw_tp/mm_vmscan_memcg_reclaim_end")
int BPF_PROG(on_memcg_reclaim_end, unsigned long pages)
{
    return end_reclaim(pages);
}

/* Compacting is kcompactd's job, and holds up only a thread that does it instead. */
SEC("raw_tp/mm_compaction_begin")
int BPF_PROG(on_compaction_begin)
{
    struct task_struct *task = current_task();

    if (BPF_CORE_READ(task, flags) & PF_KTHREAD)
        return 0;
    return begin_reclaim((struct sr_reclaiming){.kind = SR_RECLAIM_COMPACTION});
}

SEC("raw_tp/mm_compaction_end")
int BPF_PROG(on_compaction_end)
{
    return end_reclaim(0);
}

#endif
