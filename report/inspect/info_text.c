/* rep info, for people. */
#include "base/units.h"
#include "format/schema.h"
#include "report/files/kind.h"
#include "report/input/clocks.h"
#include "report/inspect/faults.h"
#include "report/inspect/info.h"
#include "report/inspect/labelled.h"
#include "report/print/frames.h"

#include <inttypes.h>
#include <string.h>

#define LISTED_FAULTS 3

static void add_count(struct sr_phrases *phrases, uint64_t count, const char *noun)
{
    if (count)
        sr_phrases_add(phrases, "%s %s%s", sr_show_count(count).text, noun, count == 1 ? "" : "s");
}

static void add_property(struct sr_phrases *phrases, const struct sr_header *header,
                         const char *prefix, const char *key)
{
    if (sr_header_get(header, key))
        sr_phrases_add(phrases, "%s%s", prefix, sr_header_get(header, key));
}

static void put_unless_empty(const struct sr_census *census, const char *label,
                             const struct sr_phrases *phrases)
{
    if (*phrases->text)
        sr_census_put_row(census, label, "%s", phrases->text);
}

static void put_origin(const struct sr_census *census)
{
    const struct sr_input *input = census->input;
    const char *source = sr_header_get(input->header, "source");
    struct sr_phrases file = {""}, host = {""}, start = {""};
    int64_t wall_ns;

    sr_phrases_add(&file, "%s%s, format %" PRIu32 ", %s", sr_show_size(census->status->size).text,
                   input->is_converted ? " once converted" : "", census->status->format_version,
                   census->status->finished ? "complete" : "unfinished");
    add_property(&file, input->header, "written by ", "writer");
    if (source && strcmp(source, "rec") != 0)
        sr_phrases_add(&file, "imported from %s", sr_source_in_words(source));
    sr_census_put_row(census, "File", "%s: %s", input->name, file.text);
    add_property(&host, input->header, "", "host");
    add_property(&host, input->header, "Linux ", "kernel");
    add_property(&host, input->header, "", "machine");
    put_unless_empty(census, "Host", &host);
    if (sr_wall_time(input->reader, input->start_ns, &wall_ns))
        sr_phrases_add(&start, "%s", sr_show_date(wall_ns, 3).text);
    sr_phrases_add(&start, "mono:%s", sr_show_instant_exactly(input->start_ns).text);
    sr_census_put_row(census, "Time", "%s from %s",
                      sr_show_time(input->end_ns - input->start_ns).text, start.text);
}

static void put_cpus(const struct sr_census *census)
{
    const uint32_t *ids = census->cpus.items;
    struct sr_phrases ranges = {""};

    for (size_t first = 0, last = 0; first < census->cpus.count; first = ++last) {
        while (last + 1 < census->cpus.count && ids[last + 1] == ids[last] + 1)
            last++;
        if (last == first)
            sr_phrases_add(&ranges, "%" PRIu32, ids[first]);
        else
            sr_phrases_add(&ranges, "%" PRIu32 "-%" PRIu32, ids[first], ids[last]);
    }
    sr_census_put_row(census, "CPUs", "%zu (%s)", census->cpus.count,
                      *ranges.text ? ranges.text : "none seen");
}

static void put_events(const struct sr_census *census)
{
    const struct sr_replay_totals *totals = census->totals;
    struct sr_phrases types = {""}, skipped = {""};

    for (size_t type = 1; type < SR_EVENT_TYPES; type++)
        if (totals->events_by_type[type])
            sr_phrases_add(&types, "%s %s", sr_show_count(totals->events_by_type[type]).text,
                           sr_schema[type].name);
    sr_census_put_row(census, "Threads", "%s", sr_show_count(census->totals->threads).text);
    if (totals->events)
        sr_census_put_row(census, "Events", "%s, at %.1f bytes each",
                          sr_show_count(totals->events).text,
                          (double)census->status->size / (double)totals->events);
    else
        sr_census_put_row(census, "Events", "none");
    put_unless_empty(census, "", &types);
    add_count(&skipped, (uint64_t)sr_info_counter(census, SR_COUNTER_SKIPPED_LINES).number, "line");
    put_unless_empty(census, "Skipped", &skipped);
}

static void put_settings(const struct sr_census *census)
{
    const struct sr_header *header = census->input->header;
    struct sr_phrases recorded = sr_phrases_of_bits(sr_class_names, header->classes);
    struct sr_phrases absent = sr_phrases_of_bits(sr_fact_names, ~header->facts);

    add_property(&recorded, header, "samples a second: ", "sample_hz");
    add_property(&recorded, header, "only the work ", "work");
    add_property(&recorded, header, "focused on ", "focus");
    put_unless_empty(census, "Recorded", &recorded);
    put_unless_empty(census, "Without", &absent);
    if (sr_header_get(header, "missing"))
        sr_census_put_row(census, "Missing", "%s", sr_header_get(header, "missing"));
}

static double percent(int64_t part, int64_t whole)
{
    return 100 * (double)part / (double)whole;
}

static void put_coverage(const struct sr_census *census)
{
    const struct sr_stack_census *stacks = &census->stacks;

    if (stacks->off_cpu_ns == 0)
        return;
    sr_census_put_row(census, "Coverage",
                      "%.2f%% of user threads' time off CPU has a whole user stack",
                      percent(stacks->by_kind_ns[SR_STACK_COMPLETE], stacks->off_cpu_ns));
    for (unsigned kind = SR_STACK_COMPLETE + 1; kind < SR_COVERAGE_KINDS; kind++) {
        const char *reason = kind == SR_COVERAGE_BEFORE_TRACE
                                 ? "waiting since before the trace, and not read afterwards"
                                 : sr_stack_status_text(kind);

        if (stacks->by_kind_ns[kind])
            sr_census_put_row(census, "", "%.2f%% (%s): %s",
                              percent(stacks->by_kind_ns[kind], stacks->off_cpu_ns),
                              sr_show_time(stacks->by_kind_ns[kind]).text, reason);
    }
}

static void put_stacks(const struct sr_census *census)
{
    int64_t verified = sr_info_counter(census, SR_COUNTER_STACKS_VERIFIED).number;
    int64_t mismatched = sr_info_counter(census, SR_COUNTER_STACKS_MISMATCHED).number;
    struct sr_phrases counts = {""};

    if (!census->stacks.recorded)
        return;
    sr_phrases_add(&counts, "%s captured, %s skipped, %s distinct",
                   sr_show_count(census->stacks.captured).text,
                   sr_show_count(census->stacks.skipped).text,
                   sr_show_count(sr_dict_count(census->input->dict, SR_DEFINE_STACK)).text);
    if (census->stacks.estimated)
        sr_phrases_add(&counts, "%s estimated", sr_show_count(census->stacks.estimated).text);
    if (verified || mismatched)
        sr_phrases_add(&counts, "%s verified, %s mismatched",
                       sr_show_count((uint64_t)verified).text,
                       sr_show_count((uint64_t)mismatched).text);
    put_unless_empty(census, "Stacks", &counts);
    put_coverage(census);
    for (size_t i = 0; i < census->unread_runtimes.count; i++) {
        const struct sr_unread_runtime *runtime = &census->unread_runtimes.items[i];
        const char *name = sr_dict_string(census->input->dict, runtime->name);
        const char *cause = sr_dict_string(census->input->dict, runtime->cause);

        if (name && cause)
            sr_census_put_row(census, i ? "" : "Runtimes", "%s has only native frames: %s", name,
                              cause);
    }
}

static void put_cost(const struct sr_census *census)
{
    struct sr_cell cpu = sr_info_counter(census, SR_COUNTER_RECORDER_CPU_NS);
    struct sr_cell memory = sr_info_counter(census, SR_COUNTER_RECORDER_MAX_RSS_BYTES);
    struct sr_cell hooks = sr_info_counter(census, SR_COUNTER_HOOK_NS);
    struct sr_cell probes = sr_info_counter(census, SR_COUNTER_PROBE_NS);
    struct sr_phrases cost = {""};

    if (sr_info_cost_percent(census) >= 0)
        sr_phrases_add(&cost, "%.2f%% of the busiest CPU", sr_info_cost_percent(census));
    if (sr_info_budget_percent(census) >= 0)
        sr_phrases_add(&cost, "a budget of %g%%", sr_info_budget_percent(census));
    if (cpu.known)
        sr_phrases_add(&cost, "%s of CPU", sr_show_time(cpu.number).text);
    if (hooks.known)
        sr_phrases_add(&cost, "%s in hooks", sr_show_time(hooks.number).text);
    if (probes.known)
        sr_phrases_add(&cost, "%s of that in request probes", sr_show_time(probes.number).text);
    if (memory.known)
        sr_phrases_add(&cost, "%s of memory at most", sr_show_size((uint64_t)memory.number).text);
    put_unless_empty(census, "Recorder", &cost);
    if (census->totals->sampled & SR_SAMPLED_ALL)
        sr_census_put_row(census, "Budget", "%s",
                          sr_sampling_describe(census->totals->sampled).text);
}

static void put_identifying_data(const struct sr_census *census)
{
    const struct sr_identifying_data *data = &census->identifying;
    const struct sr_header *header = census->input->header;
    struct sr_phrases held = {""};

    if (sr_header_get(header, "host"))
        sr_phrases_add(&held, "the host name");
    add_count(&held, data->thread_names, "thread name");
    add_count(&held, data->cgroups, "cgroup");
    add_count(&held, data->paths, "file path");
    add_count(&held, data->build_ids, "build id");
    add_count(&held, data->user_symbols, "user function name");
    add_count(&held, data->object_names[SR_WAITED_PATHS], "waited-on path");
    add_count(&held, data->object_names[SR_PEER_ADDRESSES], "called endpoint");
    add_count(&held, data->object_names[SR_VARIABLE_NAMES], "variable name");
    add_count(&held, data->object_names[SR_DEVICE_NAMES], "device name");
    add_count(&held, data->object_names[SR_REQUEST_NAMES], "request name");
    if (!*held.text)
        sr_census_put_row(census, "Identifying", "nothing");
    else if (sr_header_get(header, "redacted"))
        sr_census_put_row(census, "Identifying",
                          "redacted: %s; all are pseudonyms, but for any that --keep spared",
                          held.text);
    else
        sr_census_put_row(census, "Identifying", "%s. '" SR_REP_NAME " redact' replaces them",
                          held.text);
}

void sr_info_put_text(const struct sr_census *census)
{
    put_origin(census);
    put_cpus(census);
    put_events(census);
    put_settings(census);
    sr_faults_put_text(census, LISTED_FAULTS);
    put_stacks(census);
    put_cost(census);
    put_identifying_data(census);
}
