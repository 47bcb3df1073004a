/* What rec itself does for disks, memory and steal: choosing hooks, and reading the host's totals.
 */
#include "record/capture/state.h"

#include <string.h>
#include <unistd.h>

static void need(struct sr_capture *capture, bool is_present, const char *what)
{
    if (!is_present)
        sr_capture_note_missing(capture, "%s", what);
}

/* A host that has never lost any time to a hypervisor is spared the hooks' work. */
static bool has_been_stolen_from(struct sr_capture *capture)
{
    bool is_read = sr_machine_steal(capture->steal_ns, capture->cpu_count);

    for (uint32_t cpu = 0; is_read && cpu < capture->cpu_count; cpu++)
        if (capture->steal_ns[cpu])
            return true;
    return false;
}

void sr_resources_plan(struct sr_capture *capture, const struct sr_kernel *kernel)
{
    struct sr_settings *settings = capture->bpf.settings;
    uint32_t classes = capture->header.classes;

    settings->getrq_has_queue = sr_kernel_count_arguments(kernel, "block_getrq") > 1;
    settings->issue_has_queue = sr_kernel_count_arguments(kernel, "block_rq_issue") > 1;
    settings->io_limits = (classes & SR_CLASS_BLOCK) != 0;
    settings->steal = classes & SR_CLASS_SCHED && has_been_stolen_from(capture);
    if (classes & SR_CLASS_BLOCK)
        need(capture,
             sr_kernel_has_tracepoint(kernel, "writeback_dirty_folio") ||
                 sr_kernel_has_tracepoint(kernel, "writeback_dirty_page"),
             "whose pages are written back (no tracepoint)");
    if (classes & SR_CLASS_MEMORY) {
        need(capture, sr_kernel_has_tracepoint(kernel, "mm_vmscan_memcg_reclaim_begin"),
             "cgroups' memory limits (no CONFIG_MEMCG)");
        need(capture, sr_kernel_has_tracepoint(kernel, "mm_compaction_begin"),
             "compaction (no CONFIG_COMPACTION)");
    }
}

struct total {
    const char *start; /* Of a line. */
    uint64_t *sum;
};

static void add_lines(const char *path, const struct total *totals, size_t count)
{
    FILE *file = fopen(path, "re");
    char line[128];

    while (file && fgets(line, sizeof(line), file))
        for (size_t i = 0; i < count; i++)
            if (strncmp(line, totals[i].start, strlen(totals[i].start)) == 0)
                *totals[i].sum += strtoull(line + strcspn(line, " "), NULL, 10);
    if (file)
        fclose(file);
}

struct sr_page_counts sr_resources_paging(void)
{
    struct sr_page_counts paging = {0};
    const struct total totals[] = {{"pgsteal_kswapd ", &paging.evicted},
                                   {"pgsteal_direct ", &paging.evicted},
                                   {"workingset_refault", &paging.reread}};

    add_lines("/proc/vmstat", totals, SR_COUNT(totals));
    return paging;
}

static uint64_t bytes_since(uint64_t pages, uint64_t before)
{
    return (SR_MAX(pages, before) - before) * (uint64_t)getpagesize();
}

bool sr_resources_store_paging(struct sr_capture *capture, int64_t time_ns, struct sr_error *err)
{
    struct sr_event event = {.time_ns = time_ns, .type = SR_EVENT_PAGING};
    struct sr_page_counts now, before = capture->paging;
    const struct total sizes[] = {{"MemTotal:", &event.paging.total_bytes},
                                  {"MemAvailable:", &event.paging.available_bytes}};

    if (!(capture->header.classes & SR_CLASS_MEMORY))
        return true;
    capture->paging = now = sr_resources_paging();
    event.paging.evicted_bytes = bytes_since(now.evicted, before.evicted);
    event.paging.reread_bytes = bytes_since(now.reread, before.reread);
    if (!event.paging.evicted_bytes && !event.paging.reread_bytes)
        return true;
    add_lines("/proc/meminfo", sizes, SR_COUNT(sizes));
    event.paging.total_bytes *= 1024;
    event.paging.available_bytes *= 1024;
    return sr_capture_store(capture, event, err);
}
