#include "record/capture/state.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

#define MIB (UINT64_C(1) << 20)
#define LARGEST_RING_BYTES (1024 * MIB)
#define BYTES_PER_MAP_ENTRY 96 /* With the kernel's element header and a bucket. */
#define BYTES_PER_WATCH UINT64_C(208)
#define CPUS_PER_LANE 16

static uint64_t round_ring_size(uint64_t bytes)
{
    uint64_t size = (uint64_t)sysconf(_SC_PAGESIZE);

    while (size < bytes)
        size *= 2;
    return size;
}

/* About 32 MiB in all, but from 1 to 8 MiB each; less under a tight memory limit. */
static uint64_t default_ring_size(uint32_t cpus, uint64_t memory_limit)
{
    uint64_t size = 8 * MIB;

    while (size > MIB && size * cpus > 32 * MIB)
        size /= 2;
    while (size > MIB / 16 && size * cpus > memory_limit / 8)
        size /= 2;
    return round_ring_size(size);
}

/* A virtual machine may have room for hundreds of CPUs that will never be plugged in, and a CPU
 * that is not recorded has few events. */
static uint64_t ring_size_for(const struct sr_capture *capture, uint32_t cpu)
{
    uint64_t size = capture->totals.ring_bytes;

    if (!sr_cpu_set_has(&capture->present, cpu))
        return SR_MIN(size, MIB / 4);
    return sr_cpu_set_has(&capture->recorded, cpu) ? size : SR_MIN(size, MIB);
}

/* Roughly what the rest takes while starting: BTF, the verifier, symbols and the stacks' tables. */
static uint64_t other_bytes(const struct sr_capture *capture)
{
    return capture->options.no_stacks ? 20 * MIB : 44 * MIB;
}

static uint64_t thread_map_bytes(const struct sr_settings *settings, uint32_t entries)
{
    const uint64_t *trigger_ns = settings->trigger_ns;
    uint64_t maps =
        settings->focus_threads + (trigger_ns[SR_TRIGGER_DELAY] || trigger_ns[SR_TRIGGER_BLOCKED] ||
                                   trigger_ns[SR_TRIGGER_LATE]);
    bool watches = trigger_ns[SR_TRIGGER_WAIT] || trigger_ns[SR_TRIGGER_LAG];

    return entries * (maps * BYTES_PER_MAP_ENTRY + watches * BYTES_PER_WATCH);
}

bool sr_sources_plan(struct sr_capture *capture, uint32_t map_entries, struct sr_error *err)
{
    uint64_t asked = capture->options.ring_bytes, limit = sr_machine_memory_limit();
    uint64_t physical = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    uint64_t map_bytes = thread_map_bytes(capture->bpf.settings, map_entries), needed;
    struct sr_capture_totals *totals = &capture->totals;

    if (asked > LARGEST_RING_BYTES)
        return sr_fail(err, SR_USAGE, "--ring-size: %s is above the largest ring, %s",
                       sr_show_size(asked).text, sr_show_size(LARGEST_RING_BYTES).text);
    totals->ring_bytes =
        asked ? round_ring_size(asked)
              : default_ring_size(sr_cpu_set_count(&capture->present), SR_MIN(limit, physical));
    for (uint32_t cpu = 0; cpu < capture->cpu_count; cpu++)
        if (sr_cpu_set_has(&capture->possible, cpu))
            totals->all_rings_bytes += ring_size_for(capture, cpu);

    /* Trying would bring on the out-of-memory killer, and perhaps on a neighbour. */
    needed = totals->all_rings_bytes + map_bytes + other_bytes(capture);
    if (needed <= SR_MIN(limit, physical))
        return true;
    return sr_fail(err, SR_NO_MEMORY,
                   "recording needs about %s, with %s in rings (%s for each CPU) and %s in maps, "
                   "but %s is %s: lower %s",
                   sr_show_size(needed).text, sr_show_size(totals->all_rings_bytes).text,
                   sr_show_size(totals->ring_bytes).text, sr_show_size(map_bytes).text,
                   limit < physical ? "this cgroup's memory limit" : "this machine's memory",
                   sr_show_size(SR_MIN(limit, physical)).text,
                   map_bytes > totals->all_rings_bytes ? "--map-entries"
                   : capture->options.no_stacks        ? "--ring-size"
                                                       : "--ring-size, or pass --no-stacks");
}

static bool open_ring(struct sr_capture *capture, struct sr_ring_source *source, uint64_t size,
                      struct sr_error *err)
{
    /* Edge-triggered: a ring is readable whenever it is not empty, and only its mark matters. */
    struct epoll_event mark = {.events = EPOLLIN | EPOLLET};

    if (!sr_ring_open(&source->ring, size, (uint32_t)capture->cpus[source->cpu].processor.node,
                      err))
        return sr_fail_within(err, "cannot have %s of rings, %s for each CPU (%s)",
                              sr_show_size(capture->totals.all_rings_bytes).text,
                              sr_show_size(capture->totals.ring_bytes).text,
                              err->system_error == EMFILE
                                  ? "raise `ulimit -n`"
                                  : "lower --ring-size, or raise the limit on memory");
    return epoll_ctl(capture->fill_marks, EPOLL_CTL_ADD, source->ring.fd, &mark) == 0 ||
           sr_fail_errno(err, "cannot watch a ring");
}

static bool open_rings(struct sr_capture *capture, struct sr_error *err)
{
    struct sr_ring_source *sources;

    capture->fill_marks = epoll_create1(EPOLL_CLOEXEC);
    if (capture->fill_marks < 0)
        return sr_fail_errno(err, "cannot watch the rings");
    capture->drain.sources = sources = calloc(capture->cpu_count, sizeof(*sources));
    if (!sources)
        return sr_fail_memory(err);
    for (uint32_t cpu = 0; cpu < capture->cpu_count; cpu++)
        sources[cpu] = (struct sr_ring_source){.ring.fd = -1, .cpu = cpu};
    for (uint32_t cpu = 0; cpu < capture->cpu_count; cpu++)
        if (sr_cpu_set_has(&capture->possible, cpu) &&
            !open_ring(capture, &sources[cpu], ring_size_for(capture, cpu), err))
            return false;
    return true;
}

static int32_t highest_node(const struct sr_capture *capture)
{
    int32_t highest = -1;

    for (uint32_t cpu = 0; cpu < capture->cpu_count; cpu++)
        highest = SR_MAX(highest, capture->cpus[cpu].processor.node);
    return highest;
}

/* Deals out the online CPUs in equal runs, node by node, so that a lane seldom spans two nodes.
 * The others go round in turn. */
static bool share_rings(struct sr_capture *capture)
{
    uint64_t online = sr_cpu_set_count(&capture->online), dealt = 0;
    int32_t last_node = highest_node(capture);

    for (int32_t node = -1; node <= last_node; node++) {
        for (uint32_t cpu = 0; cpu < capture->cpu_count; cpu++) {
            uint64_t lane = cpu % capture->lane_count;

            if (!sr_cpu_set_has(&capture->possible, cpu) ||
                capture->cpus[cpu].processor.node != node)
                continue;
            if (sr_cpu_set_has(&capture->online, cpu))
                lane = dealt++ * capture->lane_count / online;
            if (!sr_array_push(&capture->lanes[lane].sources, &capture->drain.sources[cpu]))
                return false;
        }
    }
    return true;
}

static void place_lane(struct sr_capture *capture, unsigned index)
{
    const struct sr_lane *lane = &capture->lanes[index];
    struct sr_cpu_set near = {0};
    int32_t node;

    if (!lane->sources.count)
        return;
    node = capture->cpus[lane->sources.items[lane->sources.count / 2]->cpu].processor.node;
    for (uint32_t cpu = 0; cpu < capture->cpu_count; cpu++)
        if (capture->cpus[cpu].processor.node == node)
            sr_cpu_set_add(&near, cpu);
    sr_thread_pool_place(capture->pool, index, &near);
}

static bool open_lanes(struct sr_capture *capture, struct sr_error *err)
{
    uint32_t online = sr_cpu_set_count(&capture->online);
    unsigned nodes = (unsigned)SR_MAX(highest_node(capture) + 1, 1);
    unsigned count = (online + CPUS_PER_LANE - 1) / CPUS_PER_LANE;

    if (count > 1)
        count = (count + nodes - 1) / nodes * nodes;
    if (capture->options.lanes)
        count = capture->options.lanes;
    count = SR_MAX(SR_MIN(count, online), 1);

    capture->lanes = calloc(count, sizeof(*capture->lanes));
    if (!capture->lanes)
        return sr_fail_memory(err);
    capture->lane_count = count;
    if (!share_rings(capture))
        return sr_fail_memory(err);
    if (!sr_thread_pool_start(count, &capture->pool, err))
        return false;
    for (unsigned lane = 1; nodes > 1 && lane < count; lane++)
        place_lane(capture, lane);
    return true;
}

/* Each update of a map of maps waits for RCU, but a batch only once, where the kernel has them. */
static bool fill_ring_map(int map, const uint32_t *cpus, const int *rings, uint32_t count)
{
    uint32_t done = count;

    if (bpf_map_update_batch(map, cpus, rings, &done, NULL) == 0)
        return true;
    for (uint32_t i = 0; i < count; i++)
        if (bpf_map_update_elem(map, &cpus[i], &rings[i], BPF_ANY) != 0)
            return false;
    return true;
}

static bool connect_rings(struct sr_capture *capture, struct sr_error *err)
{
    uint32_t cpus[SR_MAX_CPUS], count = 0;
    int rings[SR_MAX_CPUS];

    for (uint32_t cpu = 0; cpu < capture->cpu_count; cpu++) {
        if (!sr_cpu_set_has(&capture->possible, cpu))
            continue;
        capture->bpf.slots[cpu].recorded = sr_cpu_set_has(&capture->recorded, cpu);
        if (capture->bpf.settings->batches)
            capture->drain.sources[cpu].open_batch = &capture->bpf.slots[cpu].open_batch;
        cpus[count] = cpu;
        rings[count++] = capture->drain.sources[cpu].ring.fd;
    }
    return fill_ring_map(sr_bpf_rings_fd(&capture->bpf), cpus, rings, count) ||
           sr_fail_errno(err, "cannot give the hooks their rings");
}

bool sr_sources_open(struct sr_capture *capture, struct sr_error *err)
{
    return open_rings(capture, err) && connect_rings(capture, err) && open_lanes(capture, err);
}

void sr_sources_close(struct sr_capture *capture)
{
    sr_thread_pool_stop(capture->pool);
    for (unsigned lane = 0; lane < capture->lane_count; lane++)
        sr_lane_free(&capture->lanes[lane]);
    free(capture->lanes);
    if (capture->fill_marks >= 0)
        close(capture->fill_marks);
    for (uint32_t cpu = 0; capture->drain.sources && cpu < capture->cpu_count; cpu++)
        sr_ring_close(&capture->drain.sources[cpu].ring);
    free(capture->drain.sources);
}
