/* rep io: block requests, by device and process. */
#include "base/units.h"
#include "format/schema.h"
#include "report/tables/commands.h"
#include "report/tables/survey.h"

enum io_grouping {
    BY_PROCESS,
    BY_NAME,
    BY_CGROUP,
    BY_DEVICE,
};

static const char *const grouping_choices[] = {"process", "name", "cgroup", "device", NULL};

/* While reading: a thread by index, and ids of the file. */
struct origin {
    uint32_t thread, device, cgroup, op;
};

struct row_key {
    struct sr_group group;
    uint32_t device, cgroup, op;
};

struct figures {
    uint64_t count, failed;
    int64_t bytes, queue_ns, device_ns, max_ns;
};

struct report {
    struct sr_survey survey;
    enum io_grouping by;
    struct sr_totals origins, rows;
};

static const struct sr_column columns[] = {
    {"device", "DEVICE", SR_COLUMN_TEXT, 0, 0},
    {"op", "OP", SR_COLUMN_TEXT, 0, 0},
    {"tgid", "PID", SR_COLUMN_ID, SR_COLUMN_IF_ANY, 0},
    {"name", "NAME", SR_COLUMN_TEXT, SR_COLUMN_IF_ANY, 0},
    {"count", "COUNT", SR_COLUMN_COUNT, 0, 0},
    {"bytes", "BYTES", SR_COLUMN_SIZE, 0, 0},
    {"queue_ns", NULL, SR_COLUMN_TIME, 0, 0},
    {"device_ns", NULL, SR_COLUMN_TIME, 0, 0},
    {"mean_queue_ns", "IN QUEUE", SR_COLUMN_TIME, 0, 0},
    {"mean_device_ns", "ON DEVICE", SR_COLUMN_TIME, 0, 0},
    {"max_ns", "WORST", SR_COLUMN_TIME, 0, 0},
    {"failed", "FAILED", SR_COLUMN_COUNT, SR_COLUMN_IF_ANY, 0},
    {"cgroup", "CGROUP", SR_COLUMN_TEXT, SR_COLUMN_IF_ANY | SR_COLUMN_OPTIONAL, 0},
    {0},
};

static void add_figures(void *sum, const void *part)
{
    struct figures *figures = sum;
    const struct figures *more = part;

    figures->count += more->count;
    figures->failed += more->failed;
    figures->bytes = sr_add_ns(figures->bytes, more->bytes);
    figures->queue_ns = sr_add_ns(figures->queue_ns, more->queue_ns);
    figures->device_ns = sr_add_ns(figures->device_ns, more->device_ns);
    figures->max_ns = SR_MAX(figures->max_ns, more->max_ns);
}

static bool on_event(void *context, const struct sr_event *event)
{
    struct report *report = context;
    const struct sr_block *block = &event->block;
    struct figures *figures;
    int64_t queue_ns, device_ns;

    if (event->type != SR_EVENT_BLOCK || !sr_window_holds(report->survey.window, event->time_ns) ||
        !sr_survey_has_cpu(&report->survey, event->cpu))
        return true;
    figures = sr_totals_put(
        &report->origins,
        &(struct origin){sr_index_of(sr_replay_find_thread(report->survey.replay, block->tid)),
                         block->device, block->cgroup, block->op});
    queue_ns = block->queue_us * SR_US;
    device_ns = block->device_us * SR_US;
    if (figures)
        add_figures(figures,
                    &(struct figures){1, (block->flags & SR_BLOCK_FAILED) != 0, block->bytes,
                                      queue_ns, device_ns, queue_ns + device_ns});
    return figures != NULL;
}

/* Kernel threads make requests on a cgroup's behalf, and its I/O hierarchy may be its own. */
static bool is_selected(struct sr_survey *survey, const struct origin *origin)
{
    struct sr_filter others = survey->call->filter;

    others.cgroups.count = 0;
    return sr_survey_selects_index(survey, origin->thread) ||
           (!sr_filter_picks_threads(&others) &&
            sr_filter_has_cgroup(&survey->call->filter,
                                 sr_dict_string(survey->input->dict, origin->cgroup)));
}

static bool collect_origin(void *context, const void *origin_key, const void *figures,
                           struct sr_error *err)
{
    struct report *report = context;
    const struct origin *origin = origin_key;
    struct sr_survey *survey = &report->survey;
    bool by_name = report->by == BY_NAME || sr_survey_merges(survey);
    struct row_key key = {.op = origin->op};

    if (!is_selected(survey, origin))
        return true;
    key.group = sr_survey_group(survey, report->by <= BY_NAME ? origin->thread : SR_NO_THREAD,
                                SR_BY_PROCESS);
    if (by_name) {
        key.group.serial = 0;
        key.group.tid = key.group.tgid = SR_NO_TID;
    }
    key.device = sr_survey_string(survey, origin->device);
    if (report->by == BY_PROCESS || report->by == BY_CGROUP)
        key.cgroup = sr_survey_string(survey, origin->cgroup);
    return sr_totals_add(&report->rows, &key, figures, err);
}

static bool collect(void *context, struct sr_error *err)
{
    struct report *report = context;

    return sr_totals_drain(&report->origins, collect_origin, report, err);
}

static bool add_row(void *context, const void *row_key, const void *totals, struct sr_error *err)
{
    const struct sr_survey *survey = context;
    const struct row_key *key = row_key;
    const struct figures *figures = totals;
    const struct sr_cell cells[] = {
        sr_survey_cell(survey, key->device),
        sr_cell_text(sr_name_at(sr_block_op_names, key->op)),
        sr_cell_id(key->group.tgid),
        sr_cell_text(sr_group_name(survey, &key->group)),
        sr_cell_int(figures->count),
        sr_cell_int(figures->bytes),
        sr_cell_int(figures->queue_ns),
        sr_cell_int(figures->device_ns),
        sr_cell_int(figures->queue_ns / (int64_t)figures->count),
        sr_cell_int(figures->device_ns / (int64_t)figures->count),
        sr_cell_int(figures->max_ns),
        sr_cell_int(figures->failed),
        sr_survey_cell(survey, key->cgroup),
    };

    return sr_table_add(survey->table, cells, err);
}

static bool run(struct sr_call *call, struct sr_error *err)
{
    const struct sr_table_spec spec = {.key = "io",
                                       .columns = columns,
                                       .sort = "bytes,count,device,name",
                                       .empty = "No block requests."};
    struct report report = {.by = (enum io_grouping)sr_call_number(call, "by", BY_PROCESS),
                            .origins = SR_TOTALS(struct origin, struct figures, add_figures),
                            .rows = SR_TOTALS(struct row_key, struct figures, add_figures)};
    const struct sr_observer observer = {
        .context = &report, .event = on_event, .gone = sr_survey_log_thread};
    bool done = sr_survey_open(&report.survey, call, &spec, err) &&
                sr_survey_run(&report.survey, &observer, collect, err);

    if (done)
        sr_survey_expect(&report.survey, SR_CLASS_BLOCK, "block requests");
    done = done && sr_totals_drain(&report.rows, add_row, &report.survey, err) &&
           sr_table_finish(report.survey.table, err);
    sr_totals_free(&report.rows);
    sr_survey_close(&report.survey);
    return done;
}

static const struct sr_option options[] = {
    {.name = "by",
     .kind = SR_OPTION_CHOICE,
     .choices = grouping_choices,
     .help = "What a row stands for, on each device (default: process)"},
    {0},
};

const struct sr_command sr_io_command = {
    .name = "io",
    .summary = "Count disk requests, their bytes and their latency",
    .details =
        "Counts the requests that completed in the window. IN QUEUE and ON DEVICE are means: "
        "the time before a request went to the driver, and from then on. Pages that the "
        "kernel writes back count for the process that last dirtied their file.",
    .example = "io --by device\nio --sort max --from 1s --to +500ms",
    .takes = SR_TAKES_REPORT | SR_TAKES_FILES,
    .options = options,
    .run = run,
};
