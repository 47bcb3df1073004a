/* rep wakeups: what ended each thread's sleeps. */
#include "format/schema.h"
#include "report/tables/commands.h"
#include "report/tables/survey.h"

/* While reading: threads by index, and ids of the file. */
struct cause {
    uint32_t thread, waker;
    uint32_t source; /* A softirq's vector, or the name of an irq or a work item. */
    uint8_t context, timer, source_class, unused;
};

struct row_key {
    struct sr_group group, waker;
    uint32_t context, timer, source;
};

struct figures {
    uint64_t count;
    int64_t slept_ns;
};

struct report {
    struct sr_survey survey;
    bool filters_waker;
    struct sr_totals causes, rows;
};

static const struct sr_column columns[] = {
    {"tid", "TID", SR_COLUMN_ID, SR_COLUMN_IF_ANY, 0},
    {"tgid", NULL, SR_COLUMN_ID, 0, 0},
    {"name", "NAME", SR_COLUMN_TEXT, 0, 0},
    {"count", "COUNT", SR_COLUMN_COUNT, 0, 0},
    {"slept_ns", "SLEPT", SR_COLUMN_TIME, SR_COLUMN_OPTIONAL, 0},
    {"context", "CONTEXT", SR_COLUMN_TEXT, 0, 0},
    {"waker_tid", "BY TID", SR_COLUMN_ID, SR_COLUMN_IF_ANY, 0},
    {"waker_name", NULL, SR_COLUMN_TEXT, 0, 0},
    {"timer", NULL, SR_COLUMN_BOOL, 0, 0},
    {"source", NULL, SR_COLUMN_TEXT, 0, 0},
    {NULL, "WOKEN BY", SR_COLUMN_TEXT, 0, 0},
    {0},
};

static void add_figures(void *sum, const void *part)
{
    struct figures *figures = sum;
    const struct figures *more = part;

    figures->count += more->count;
    figures->slept_ns = sr_add_ns(figures->slept_ns, more->slept_ns);
}

static bool on_interval(void *context, const struct sr_interval *interval)
{
    struct report *report = context;
    const struct sr_wake *wake = interval->wake;
    struct figures *figures;
    struct cause cause;

    if (!wake || interval->state < SR_SLEEPING ||
        !sr_window_holds(report->survey.window, interval->end_ns) ||
        !sr_survey_has_cpu(&report->survey, wake->cpu))
        return true;
    cause = (struct cause){.thread = interval->thread->index,
                           .waker = sr_index_of(wake->waker),
                           .context = (uint8_t)wake->context,
                           .timer = wake->timer,
                           .source_class = (uint8_t)wake->source.work_class};
    if (cause.source_class != SR_WORK_NONE)
        cause.source =
            cause.source_class == SR_WORK_SOFTIRQ ? wake->source.number : wake->source.name;
    sr_totals_allow_for(&report->causes, sr_replay_thread_count(report->survey.replay));
    figures = sr_totals_put(&report->causes, &cause);
    if (!figures)
        return false;
    figures->count++;
    if (interval->state != SR_UNKNOWN)
        figures->slept_ns +=
            sr_window_overlap(report->survey.window, interval->start_ns, interval->end_ns);
    return true;
}

static bool collect_cause(void *context, const void *cause_key, const void *figures,
                          struct sr_error *err)
{
    struct report *report = context;
    const struct cause *cause = cause_key;
    struct sr_survey *survey = &report->survey;
    const struct sr_kernel_work source = {.work_class = (enum sr_work_class)cause->source_class,
                                          .number = cause->source,
                                          .name = cause->source};
    struct row_key key = {.context = cause->context, .timer = cause->timer};

    if (!sr_survey_selects_index(survey, report->filters_waker ? cause->waker : cause->thread))
        return true;
    key.group = sr_survey_group(survey, cause->thread, survey->grouping);
    key.waker = sr_survey_group(survey, cause->waker, survey->grouping);
    if (source.work_class != SR_WORK_NONE)
        key.source = sr_survey_text(survey, sr_replay_work_name(survey->replay, &source));
    return sr_totals_add(&report->rows, &key, figures, err);
}

static bool collect(void *context, struct sr_error *err)
{
    struct report *report = context;

    sr_totals_allow_for(&report->rows, sr_replay_thread_count(report->survey.replay));
    return sr_totals_drain(&report->causes, collect_cause, report, err);
}

static bool add_row(void *context, const void *row_key, const void *totals, struct sr_error *err)
{
    const struct sr_survey *survey = context;
    const struct row_key *key = row_key;
    const struct figures *figures = totals;
    const char *waker = sr_group_name(survey, &key->waker);
    const char *source = sr_dict_string(survey->names, key->source);
    const char *who = key->timer ? "a timer" : waker;
    char both[256];
    const struct sr_cell cells[] = {
        sr_cell_id(key->group.tid),
        sr_cell_id(key->group.tgid),
        sr_cell_text(sr_group_name(survey, &key->group)),
        sr_cell_int(figures->count),
        sr_cell_int(figures->slept_ns),
        sr_cell_text(sr_name_at(sr_context_names, key->context)),
        sr_cell_id(key->waker.tid),
        sr_cell_text(waker),
        sr_cell_int_if(survey->facts & SR_FACT_TIMERS, key->timer),
        sr_cell_text(source),
        sr_cell_text(who && source ? both
                     : who         ? who
                                   : source),
    };

    if (who && source)
        snprintf(both, sizeof(both), "%.100s, in %.100s", who, source);
    return sr_table_add(survey->table, cells, err);
}

static bool run(struct sr_call *call, struct sr_error *err)
{
    const struct sr_table_spec spec = {
        .key = "wakeups", .columns = columns, .sort = "count,tid,name", .empty = "No wakeups."};
    struct report report = {.filters_waker = sr_call_has(call, "waker"),
                            .causes = SR_TOTALS(struct cause, struct figures, add_figures),
                            .rows = SR_TOTALS(struct row_key, struct figures, add_figures)};
    const struct sr_observer observer = {
        .context = &report, .interval = on_interval, .gone = sr_survey_log_thread};
    bool done = sr_survey_open(&report.survey, call, &spec, err) &&
                sr_survey_choose_grouping(&report.survey, err) &&
                sr_survey_run(&report.survey, &observer, collect, err);

    if (done && !(report.survey.facts & SR_FACT_WAKINGS))
        sr_call_warn(call, "wakings were not recorded");
    done = done && sr_totals_drain(&report.rows, add_row, &report.survey, err) &&
           sr_table_finish(report.survey.table, err);
    sr_totals_free(&report.rows);
    sr_survey_close(&report.survey);
    return done;
}

static const struct sr_option options[] = {
    SR_GROUPING_OPTION,
    {.name = "waker", .help = "Apply thread filters to the waker, not to the woken thread"},
    {0},
};

const struct sr_command sr_wakeups_command = {
    .name = "wakeups",
    .summary = "Count who woke whom",
    .details = "Counts the wakings that ended a sleep. One from an interrupt is credited to the "
               "timer, handler or softirq, never to the thread that was interrupted. -C selects "
               "by the CPU that did the waking.",
    .example = "wakeups --name redis-server\nwakeups --waker -p 1234 --by name",
    .takes = SR_TAKES_REPORT | SR_TAKES_FILES,
    .options = options,
    .run = run,
};
