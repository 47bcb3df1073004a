/* One replay, which rep's own commands share for their tables. */
#include "report/page/gather.h"

#include "report/page/heap.h"
#include "report/page/table_copy.h"
#include "report/requests/scan.h"
#include "report/tables/commands.h"
#include "report/tables/shared_pass.h"

#define ROW_BYTES 70 /* Roughly, in the page. */

enum table {
    THREADS,
    LATENCY,
    CPUS,
    KWORK,
    LOCKS,
    IO,
    TABLES
};

static const struct {
    const struct sr_command *command;
    const char *name, *keys;
} tables[TABLES] = {
    [THREADS] = {&sr_threads_command, "threads_table",
                 "index tgid name running_ns runnable_ns throttled_ns sleeping_ns blocked_ns "
                 "unknown_ns voluntary_switches involuntary_switches migrations irq_ns softirq_ns "
                 "iowait_ns priority policy cgroup"},
    [LATENCY] = {&sr_latency_command, "latency_table",
                 "index count total_ns p50_ns p99_ns max_ns max_start_ns max_end_ns"},
    [CPUS] = {&sr_cpus_command, "cpus_table",
              "cpu busy_share busy_ns idle_ns unknown_ns offline_ns irq_ns softirq_ns steal_ns "
              "queued_ns switches"},
    [KWORK] =
        {&sr_kwork_command, "work_table",
         "total_ns class name cpu count estimated_count p99_ns max_ns max_start_ns max_end_ns"},
    [LOCKS] = {&sr_locks_command, "locks_table",
               "total_ns count p99_ns max_ns unfinished type caller lock owner_tid owner_name "
               "owner_inferred max_start_ns"},
    [IO] = {&sr_io_command, "io_table",
            "count device op tgid name bytes mean_queue_ns mean_device_ns max_ns failed cgroup"},
};

static bool on_interval(void *context, const struct sr_interval *interval)
{
    return sr_spans_see_interval(context, interval) && sr_cases_see_interval(context, interval);
}

static bool on_work(void *context, const struct sr_work_run *run)
{
    return sr_spans_see_work(context, run) && sr_cases_see_work(context, run);
}

static bool on_event(void *context, const struct sr_event *event)
{
    return event->type == SR_EVENT_SAMPLED ? sr_gaps_see_sampling(context, event)
                                           : sr_cases_see_event(context, event);
}

/* The tables of threads keep only the rows that are chosen here. */
static bool on_replayed(void *context, struct sr_error *err)
{
    struct sr_gathering *gathering = context;

    sr_page_write_rows(gathering);
    sr_array_free(&gathering->rows);
    sr_heap_trim();
    return sr_request_tracker_finish(&gathering->requests, gathering->page->input->end_ns) ||
           sr_fail_memory(err);
}

static bool replay(struct sr_gathering *gathering, struct sr_table_copy *copies,
                   struct sr_error *err)
{
    const struct sr_input *input = gathering->page->input;
    struct sr_shared_table shared[TABLES];
    const struct sr_shared_pass_spec spec = {
        .tables = shared,
        .table_count = TABLES,
        .observer = {.context = gathering,
                     .thread_data_bytes = sizeof(struct sr_page_thread),
                     .cpu_data_bytes = sizeof(struct sr_page_cpu),
                     .interval = on_interval,
                     .delay = sr_cases_see_delay,
                     .cpu_interval = sr_spans_see_cpu_interval,
                     .work = on_work,
                     .skipped = sr_cases_see_skipped,
                     .lock = sr_cases_see_lock,
                     .sample = sr_cases_see_sample,
                     .loss = sr_gaps_see_loss,
                     .anomaly = sr_gaps_see_anomaly,
                     .event = on_event,
                     .gone = sr_page_see_gone},
        .replayed = on_replayed,
        .replay = &gathering->replay,
    };

    for (size_t i = 0; i < TABLES; i++)
        shared[i] = (struct sr_shared_table){tables[i].command, sr_table_copy_sink(&copies[i])};
    return sr_gaps_read_checkpoint(gathering, err) &&
           (!sr_input_has_requests(input) ||
            sr_request_read_checkpoint(input->reader, 0, &gathering->requests, err)) &&
           sr_shared_pass_run(input->call, &spec, err);
}

static void free_gathering(struct sr_gathering *gathering)
{
    sr_replay_free(gathering->replay);
    sr_array_free(&gathering->rows);
    sr_array_free(&gathering->spare_tracks);
    sr_array_free(&gathering->listed);
    sr_map_free(&gathering->work_names);
    sr_map_free(&gathering->object_names);
    for (size_t i = 0; i < SR_PAGE_SERIES; i++)
        sr_series_free(&gathering->series[i]);
    sr_request_tracker_free(&gathering->requests);
    sr_map_free(&gathering->gaps);
    sr_map_free(&gathering->last_sampled);
    free(gathering);
}

bool sr_page_gather(struct sr_page *page, struct sr_error *err)
{
    struct sr_gathering *gathering = calloc(1, sizeof(*gathering));
    size_t most_rows = (size_t)(sr_data_share(&page->data, SR_SHARE_TABLE) / ROW_BYTES);
    struct sr_table_copy copies[TABLES];
    bool ok;

    if (!gathering)
        return sr_fail_memory(err);
    gathering->page = page;
    sr_spans_start(gathering);
    sr_cases_start(gathering);
    sr_gaps_start(gathering);
    for (size_t i = 0; i < TABLES; i++)
        copies[i] = (struct sr_table_copy){.name = tables[i].name,
                                           .keys = tables[i].keys,
                                           .most_rows = i <= CPUS ? SIZE_MAX : most_rows,
                                           .threads = i <= LATENCY ? &gathering->listed : NULL};
    ok = replay(gathering, copies, err);
    for (size_t i = 0; i < TABLES; i++) {
        if (ok)
            sr_table_copy_write(&copies[i], &page->data);
        sr_table_copy_free(&copies[i]);
    }
    sr_heap_trim();
    if (ok) {
        sr_gaps_write(gathering);
        sr_places_write(gathering);
        sr_cases_write(gathering);
    }
    free_gathering(gathering);
    return ok;
}
