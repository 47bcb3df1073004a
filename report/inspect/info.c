/* rep info: what a file holds and what it lacks. Its JSON and CSV are here. */
#include "report/inspect/info.h"

#include "format/schema.h"
#include "report/input/clocks.h"
#include "report/inspect/faults.h"
#include "report/inspect/inspect.h"
#include "report/inspect/labelled.h"

struct sr_cell sr_info_counter(const struct sr_census *census, enum sr_counter_kind kind)
{
    uint64_t value = 0;
    bool known = sr_replay_counter(census->replay, kind, SR_NO_CPU, &value);

    return sr_cell_int_if(known, SR_MIN(value, (uint64_t)INT64_MAX));
}

static void put_counter(const struct sr_census *census, struct sr_json *json, const char *key,
                        enum sr_counter_kind kind)
{
    struct sr_cell counter = sr_info_counter(census, kind);

    sr_json_int_if(json, key, counter.known, counter.number);
}

double sr_info_budget_percent(const struct sr_census *census)
{
    const char *text = sr_header_get(census->input->header, "budget_percent");
    double percent = text ? strtod(text, NULL) : 0;

    return percent > 0 && percent <= 100 ? percent : -1;
}

double sr_info_cost_percent(const struct sr_census *census)
{
    struct sr_cell ppm = sr_info_counter(census, SR_COUNTER_COST_PPM);

    return ppm.known ? (double)ppm.number / 1e4 : -1;
}

static void put_percent(struct sr_json *json, const char *key, double percent)
{
    if (percent < 0)
        sr_json_null(json, key);
    else
        sr_json_real(json, key, percent);
}

static struct sr_cell wall_start(const struct sr_input *input)
{
    int64_t wall_ns = 0;
    bool known = sr_wall_time(input->reader, input->start_ns, &wall_ns);

    return sr_cell_int_if(known, wall_ns);
}

static void put_description(const struct sr_census *census, struct sr_json *json)
{
    const struct sr_input *input = census->input;
    const struct sr_header *header = input->header;

    sr_json_text(json, "file", input->path);
    sr_json_uint(json, "format_version", census->status->format_version);
    sr_json_uint(json, "size_bytes", census->status->size);
    sr_json_uint(json, "segments", census->status->segment_count);
    sr_json_text(json, "host", sr_header_get(header, "host"));
    sr_json_text(json, "kernel", sr_header_get(header, "kernel"));
    sr_json_object(json, "properties");
    for (size_t i = 0; i < header->property_count; i++)
        sr_json_text(json, header->properties[i].key, header->properties[i].value);
    sr_json_end(json);
    sr_json_int(json, "start_monotonic_ns", input->start_ns);
    sr_json_int_if(json, "start_wall_ns", wall_start(input).known, wall_start(input).number);
    sr_json_int(json, "duration_ns", input->end_ns - input->start_ns);
    sr_json_bits(json, "classes", sr_class_names, header->classes);
    sr_json_bits(json, "facts", sr_fact_names, header->facts);
}

static void put_contents(const struct sr_census *census, struct sr_json *json)
{
    sr_json_array(json, "cpus");
    for (size_t i = 0; i < census->cpus.count; i++)
        sr_json_uint(json, NULL, census->cpus.items[i]);
    sr_json_end(json);
    sr_json_uint(json, "threads", census->totals->threads);
    sr_json_uint(json, "events", census->totals->events);
    sr_json_object(json, "events_by_type");
    for (size_t type = 1; type < SR_EVENT_TYPES; type++) {
        uint32_t event_class = sr_schema[type].event_class;
        uint64_t count = census->totals->events_by_type[type];

        if (count || (event_class & census->input->header->classes) ||
            (!event_class && sr_is_event_type((uint32_t)type)))
            sr_json_uint(json, sr_schema[type].name, count);
    }
    sr_json_end(json);
    put_counter(census, json, "skipped_lines", SR_COUNTER_SKIPPED_LINES);
}

static void put_coverage(const struct sr_stack_census *stacks, struct sr_json *json)
{
    sr_json_object(json, "coverage");
    sr_json_int(json, "off_cpu_ns", stacks->off_cpu_ns);
    sr_json_int(json, "complete_ns", stacks->by_kind_ns[SR_STACK_COMPLETE]);
    sr_json_object(json, "missing_ns");
    for (size_t status = SR_STACK_COMPLETE + 1; status < SR_STACK_STATUSES; status++)
        sr_json_int(json, sr_stack_status_names[status], stacks->by_kind_ns[status]);
    sr_json_int(json, "before_trace", stacks->by_kind_ns[SR_COVERAGE_BEFORE_TRACE]);
    sr_json_int(json, "none", stacks->by_kind_ns[SR_COVERAGE_NONE]);
    sr_json_end(json);
    sr_json_end(json);
}

static void put_stacks(const struct sr_census *census, struct sr_json *json)
{
    sr_json_object(json, "stacks");
    sr_json_uint(json, "captured", census->stacks.captured);
    sr_json_uint(json, "skipped", census->stacks.skipped);
    sr_json_uint(json, "estimated", census->stacks.estimated);
    sr_json_int(json, "verified", sr_info_counter(census, SR_COUNTER_STACKS_VERIFIED).number);
    sr_json_int(json, "mismatched", sr_info_counter(census, SR_COUNTER_STACKS_MISMATCHED).number);
    sr_json_uint(json, "distinct", sr_dict_count(census->input->dict, SR_DEFINE_STACK));
    sr_json_array(json, "unread_runtimes");
    for (size_t i = 0; i < census->unread_runtimes.count; i++)
        sr_json_text(json, NULL,
                     sr_dict_string(census->input->dict, census->unread_runtimes.items[i].name));
    sr_json_end(json);
    put_counter(census, json, "cache_hits", SR_COUNTER_STACK_HITS);
    put_counter(census, json, "cache_misses", SR_COUNTER_STACK_MISSES);
    if (census->input->header->facts & SR_FACT_USER_STACKS)
        put_coverage(&census->stacks, json);
    else
        sr_json_null(json, "coverage");
    sr_json_end(json);
}

static void put_identifying_data(const struct sr_census *census, struct sr_json *json)
{
    const struct sr_header *header = census->input->header;

    sr_json_object(json, "identifying");
    sr_json_bool(json, "redacted", sr_header_get(header, "redacted") != NULL);
    sr_json_bool(json, "host", sr_header_get(header, "host") != NULL);
    sr_json_uint(json, "thread_names", census->identifying.thread_names);
    sr_json_uint(json, "cgroups", census->identifying.cgroups);
    sr_json_uint(json, "paths", census->identifying.paths);
    sr_json_uint(json, "build_ids", census->identifying.build_ids);
    sr_json_uint(json, "user_symbols", census->identifying.user_symbols);
    sr_json_uint(json, "waited_paths", census->identifying.object_names[SR_WAITED_PATHS]);
    sr_json_uint(json, "peer_addresses", census->identifying.object_names[SR_PEER_ADDRESSES]);
    sr_json_uint(json, "variable_names", census->identifying.object_names[SR_VARIABLE_NAMES]);
    sr_json_uint(json, "device_names", census->identifying.object_names[SR_DEVICE_NAMES]);
    sr_json_uint(json, "request_names", census->identifying.object_names[SR_REQUEST_NAMES]);
    sr_json_end(json);
}

static void put_json(const struct sr_census *census)
{
    struct sr_json json = {.file = census->input->call->out.file};

    sr_json_object(&json, NULL);
    put_description(census, &json);
    put_contents(census, &json);
    sr_faults_put_json(census, &json);
    put_stacks(census, &json);
    sr_json_object(&json, "recorder");
    put_counter(census, &json, "cpu_ns", SR_COUNTER_RECORDER_CPU_NS);
    put_counter(census, &json, "max_rss_bytes", SR_COUNTER_RECORDER_MAX_RSS_BYTES);
    put_counter(census, &json, "hook_ns", SR_COUNTER_HOOK_NS);
    put_counter(census, &json, "probe_hits", SR_COUNTER_PROBE_HITS);
    put_counter(census, &json, "probe_ns", SR_COUNTER_PROBE_NS);
    put_percent(&json, "budget_percent", sr_info_budget_percent(census));
    put_percent(&json, "cost_percent", sr_info_cost_percent(census));
    sr_json_end(&json);
    sr_json_bits(&json, "estimated", sr_sampled_names, census->totals->sampled);
    put_identifying_data(census, &json);
    sr_json_end(&json);
}

static const struct sr_column columns[] = {
    {.key = "file", .kind = SR_COLUMN_TEXT},
    {.key = "host", .kind = SR_COLUMN_TEXT},
    {.key = "kernel", .kind = SR_COLUMN_TEXT},
    {.key = "complete", .kind = SR_COLUMN_BOOL},
    {.key = "start_wall_ns", .kind = SR_COLUMN_INSTANT},
    {.key = "duration_ns", .kind = SR_COLUMN_TIME},
    {.key = "size_bytes", .kind = SR_COLUMN_SIZE},
    {.key = "cpu_count", .kind = SR_COLUMN_COUNT},
    {.key = "events", .kind = SR_COLUMN_COUNT},
    {.key = "lost", .kind = SR_COLUMN_COUNT},
    {.key = "anomalies", .kind = SR_COLUMN_COUNT},
    {.key = "ownership_violations", .kind = SR_COLUMN_COUNT},
    {.key = "damage_count", .kind = SR_COLUMN_COUNT},
    {0},
};

static bool add_csv_row(const struct sr_census *census, struct sr_table *table,
                        struct sr_error *err)
{
    const struct sr_input *input = census->input;
    const struct sr_cell cells[] = {
        sr_cell_text(input->path),
        sr_cell_text(sr_header_get(input->header, "host")),
        sr_cell_text(sr_header_get(input->header, "kernel")),
        sr_cell_int(census->status->finished),
        wall_start(input),
        sr_cell_int(input->end_ns - input->start_ns),
        sr_cell_int(census->status->size),
        sr_cell_int(census->cpus.count),
        sr_cell_int(census->totals->events),
        sr_cell_int(sr_loss_events(&census->trust.loss)),
        sr_cell_int(census->totals->anomalies),
        sr_cell_int(sr_census_ownership_violations(census)),
        sr_cell_int(census->status->damage_count),
    };

    return sr_table_add(table, cells, err);
}

static bool describe_file(const struct sr_call *call, size_t index, struct sr_table *table,
                          struct sr_error *err)
{
    struct sr_census census = {0};
    bool ok = sr_census_take(call, index, &census, err);

    if (ok && call->out.format == SR_FORMAT_CSV) {
        ok = add_csv_row(&census, table, err);
    } else if (ok && call->out.format == SR_FORMAT_JSON) {
        put_json(&census);
    } else if (ok) {
        fputs(index ? "\n" : "", call->out.file);
        sr_info_put_text(&census);
    }
    /* The result shows loss already. A broken file still deserves a word on the log. */
    if (ok)
        census.input->quiet = census.status->finished && census.status->damage_count == 0;
    sr_census_free(&census);
    return ok;
}

static bool run_info(struct sr_call *call, struct sr_error *err)
{
    static const struct sr_table_spec spec = {.columns = columns, .streams = true};
    struct sr_table *table = NULL;
    bool ok = sr_table_open(&call->out, &spec, &table, err);

    for (size_t i = 0; ok && i < call->files.count; i++)
        if (!describe_file(call, i, table, err))
            sr_call_report_failure(call, err);
    sr_table_free(table);
    return ok;
}

const struct sr_command sr_info_command = {
    .name = "info",
    .summary = "Describe a file: what it holds, lacks and reveals",
    .details = "Shows the host and time, what was recorded and lost, how much time off CPU has "
               "a whole stack, what recording cost, and what identifying data the file holds. "
               "Several files give a JSON line or a CSV row each.",
    .example = "info incident.sched\ninfo *.sched --csv",
    .takes = SR_TAKES_JSON | SR_TAKES_CSV | SR_TAKES_FILES,
    .run = run_info,
};
