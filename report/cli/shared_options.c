/* The options that commands share. */
#include "base/units.h"
#include "format/limits.h"
#include "report/cli/arguments.h"

#include <strings.h>

static bool set_format(struct sr_call *call, enum sr_format format, struct sr_error *err)
{
    if (call->out.format != SR_FORMAT_TEXT && call->out.format != format)
        return sr_fail(err, SR_USAGE, "choose one of --json and --csv");
    call->out.format = format;
    return true;
}

static bool apply_json(struct sr_call *call, const char *value, struct sr_error *err)
{
    (void)value;
    return set_format(call, SR_FORMAT_JSON, err);
}

static bool apply_csv(struct sr_call *call, const char *value, struct sr_error *err)
{
    (void)value;
    return set_format(call, SR_FORMAT_CSV, err);
}

static bool apply_from(struct sr_call *call, const char *value, struct sr_error *err)
{
    return sr_instant_parse(value, &call->filter.from, err);
}

static bool apply_to(struct sr_call *call, const char *value, struct sr_error *err)
{
    return sr_instant_parse(value, &call->filter.to, err);
}

static bool apply_cpus(struct sr_call *call, const char *value, struct sr_error *err)
{
    return sr_id_set_parse(&call->filter.cpus, value, SR_MAX_CPUS - 1, err);
}

static bool apply_tgids(struct sr_call *call, const char *value, struct sr_error *err)
{
    return sr_id_set_parse(&call->filter.tgids, value, SR_MAX_TIDS - 1, err);
}

static bool apply_tids(struct sr_call *call, const char *value, struct sr_error *err)
{
    return sr_id_set_parse(&call->filter.tids, value, SR_MAX_TIDS - 1, err);
}

static bool apply_name(struct sr_call *call, const char *value, struct sr_error *err)
{
    return sr_array_push(&call->filter.names, value) || sr_fail_memory(err);
}

static bool apply_exclude(struct sr_call *call, const char *value, struct sr_error *err)
{
    return sr_array_push(&call->filter.excluded, value) || sr_fail_memory(err);
}

static bool apply_cgroup(struct sr_call *call, const char *value, struct sr_error *err)
{
    if (!*value)
        return sr_fail(err, SR_USAGE, "the path is empty; use one such as /system.slice");
    return sr_array_push(&call->filter.cgroups, value) || sr_fail_memory(err);
}

static bool apply_sort(struct sr_call *call, const char *value, struct sr_error *err)
{
    (void)err;
    call->out.sort = value;
    return true;
}

static bool apply_top(struct sr_call *call, const char *value, struct sr_error *err)
{
    uint64_t rows = SIZE_MAX;

    if (strcasecmp(value, "all") != 0 && !sr_parse_number(value, 1, UINT32_MAX, &rows, err))
        return sr_fail(err, SR_USAGE, "'%.100s' is not a count of rows; use 1 or more, or all",
                       value);
    call->out.top = (size_t)rows;
    return true;
}

static bool apply_output(struct sr_call *call, const char *value, struct sr_error *err)
{
    if (!*value)
        return sr_fail(err, SR_USAGE, "the file name is empty");
    call->output_path = value;
    return true;
}

#define VALUED(long_name, short_name, value_name, text)                      \
    {                                                                        \
        .name = (long_name), .letter = (short_name), .kind = SR_OPTION_TEXT, \
        .value = (value_name), .help = (text)                                \
    }

const struct sr_shared_option sr_shared_options[] = {
    {VALUED("output", 'o', "FILE", "Where to write; - is standard output"), SR_TAKES_OUTPUT,
     apply_output},
    {VALUED("from", 0, "TIME",
            "Start of the window: 1.5s into the trace, mono:8123.25, 09:34:41.613 (UTC), "
            "09:34:41+02:00, 2025-03-01T09:34:41Z or @1740821681.6"),
     SR_TAKES_WINDOW, apply_from},
    {VALUED("to", 0, "TIME", "End of the window, in the same forms; or +100ms after --from"),
     SR_TAKES_WINDOW, apply_to},
    {VALUED("cpu", 'C', "LIST", "Only these CPUs: 0-3,8"), SR_TAKES_CPUS, apply_cpus},
    {VALUED("pid", 'p', "LIST", "Only the threads of these processes"), SR_TAKES_THREADS,
     apply_tgids},
    {VALUED("tid", 't', "LIST", "Only these threads"), SR_TAKES_THREADS, apply_tids},
    {VALUED("name", 0, "GLOB", "Only threads that ever held such a name, or whose process has one"),
     SR_TAKES_THREADS, apply_name},
    {VALUED("exclude", 0, "GLOB", "Leave out threads and processes that have such a name"),
     SR_TAKES_THREADS, apply_exclude},
    {VALUED("cgroup", 0, "PATH", "Only threads in this cgroup or below it"), SR_TAKES_THREADS,
     apply_cgroup},
    {VALUED("sort", 0, "COLUMNS", "Order rows by these columns; each may end in :asc or :desc"),
     SR_TAKES_SORT, apply_sort},
    {VALUED("top", 0, "N", "Show this many rows, or all"), SR_TAKES_TOP, apply_top},
    {{.name = "json", .help = "Print JSON, with times in nanoseconds"}, SR_TAKES_JSON, apply_json},
    {{.name = "csv", .help = "Print CSV, with times in nanoseconds"}, SR_TAKES_CSV, apply_csv},
    {{0}, 0, NULL},
};
