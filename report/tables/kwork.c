/* rep kwork: interrupts, softirqs and work items. */
#include "report/tables/commands.h"
#include "report/tables/survey.h"

#define WORK_CLASSES (SR_CLASS_IRQ | SR_CLASS_SOFTIRQ | SR_CLASS_WORKQUEUE)

enum kwork_grouping {
    BY_CPU,
    BY_NAME,
};

/* While reading, `name` is a vector or an id of the file; in a row, it is merged text. */
struct kind {
    uint32_t work_class, name, cpu;
    uint32_t thread; /* An index, only while reading, and only if filters pick threads. */
};

struct report {
    struct sr_survey survey;
    struct sr_tallies kinds, rows;
    bool latency, by_cpu, picks_threads;
    enum sr_work_class only_class; /* SR_WORK_NONE for all. */
    const char *only_name;
};

static const char *const grouping_choices[] = {"cpu", "name", NULL};

static const struct sr_column columns[] = {
    {"class", "CLASS", SR_COLUMN_TEXT, 0, 0},
    {"name", "NAME", SR_COLUMN_TEXT, 0, 0},
    {"cpu", "CPU", SR_COLUMN_ID, 0, 0},
    {"count", "COUNT", SR_COLUMN_COUNT, 0, 0},
    {"total_ns", "TOTAL", SR_COLUMN_TIME, 0, 0},
    {"mean_ns", "MEAN", SR_COLUMN_TIME, 0, 0},
    {"p50_ns", NULL, SR_COLUMN_TIME, 0, 0},
    {"p99_ns", NULL, SR_COLUMN_TIME, 0, 0},
    {"max_ns", "MAX", SR_COLUMN_TIME, 0, 0},
    {"max_start_ns", "FROM", SR_COLUMN_INSTANT, SR_COLUMN_OPTIONAL, 0},
    {"max_end_ns", "TO", SR_COLUMN_INSTANT, SR_COLUMN_OPTIONAL, 0},
    {"max_file", "IN", SR_COLUMN_TEXT, SR_COLUMN_IF_ANY, 0},
    {"estimated_count", "ESTIMATED", SR_COLUMN_COUNT, SR_COLUMN_IF_ANY, 0},
    {0},
};

static const struct sr_column event_columns[] = {
    {"time_ns", "START", SR_COLUMN_INSTANT, 0, 0},
    {"end_ns", NULL, SR_COLUMN_INSTANT, 0, 0},
    {"cpu", "CPU", SR_COLUMN_ID, 0, 4},
    {"class", "CLASS", SR_COLUMN_TEXT, 0, 9},
    {"latency_ns", "LATENCY", SR_COLUMN_TIME, 0, 0},
    {"run_ns", "RUN", SR_COLUMN_TIME, 0, 0},
    {"tid", "ON TID", SR_COLUMN_ID, SR_COLUMN_OPTIONAL, 7},
    {"queuer_tid", NULL, SR_COLUMN_ID, 0, 0},
    {"name", "NAME", SR_COLUMN_TEXT, 0, 24},
    {0},
};

/* The stretch that the report measures: the run, or the wait for it. */
static struct sr_window span_of(const struct report *report, const struct sr_work_run *run)
{
    return report->latency ? (struct sr_window){run->work.queued_ns, run->work.start_ns}
                           : (struct sr_window){run->work.start_ns, run->end_ns};
}

static bool is_wanted(const struct report *report, const struct sr_work_run *run)
{
    return sr_window_holds(report->survey.window, span_of(report, run).from_ns) &&
           (report->only_class == SR_WORK_NONE || report->only_class == run->work.work_class) &&
           sr_survey_has_cpu(&report->survey, run->work.cpu);
}

static bool is_selected(const struct report *report, const char *name, bool thread_selected)
{
    const struct sr_filter *filter = &report->survey.call->filter;
    bool only_names = filter->names.count && !filter->tids.count && !filter->tgids.count &&
                      !filter->cgroups.count;

    if (report->only_name && !sr_glob_matches(report->only_name, name))
        return false;
    /* The table has a column called NAME, so --name is expected to match that too. */
    return thread_selected || (only_names && sr_filter_has_name(filter, name));
}

static struct sr_tally *tally_of(struct report *report, const struct sr_work_run *run)
{
    const struct sr_kernel_work *work = &run->work;
    struct kind kind = {work->work_class,
                        work->work_class == SR_WORK_SOFTIRQ ? work->number : work->name, work->cpu,
                        report->picks_threads ? sr_index_of(run->thread) : SR_NO_THREAD};

    return sr_tallies_put(&report->kinds, &kind);
}

static bool count_run(void *context, const struct sr_work_run *run)
{
    struct report *report = context;
    struct sr_window span = span_of(report, run);
    struct sr_tally *tally;

    if (!is_wanted(report, run))
        return true;
    tally = tally_of(report, run);
    return tally && sr_tally_add(tally, &report->survey,
                                 report->latency ? span.to_ns - span.from_ns : run->self_ns, span);
}

static bool count_skipped(void *context, const struct sr_skipped_runs *runs)
{
    struct report *report = context;
    const struct sr_work_run run = {.work = runs->work, .thread = runs->thread};
    struct sr_tally *tally;

    if (!is_wanted(report, &run))
        return true;
    tally = tally_of(report, &run);
    if (tally)
        sr_tally_add_untimed(tally, runs->count, runs->self_ns);
    return tally;
}

static bool collect_kind(void *context, const void *key, const void *tally, struct sr_error *err)
{
    struct report *report = context;
    struct sr_survey *survey = &report->survey;
    const struct kind *kind = key;
    const struct sr_kernel_work work = {.work_class = (enum sr_work_class)kind->work_class,
                                        .number = kind->name,
                                        .name = kind->name};
    const char *name = sr_replay_work_name(survey->replay, &work);
    struct kind row = {kind->work_class, sr_survey_text(survey, name),
                       report->by_cpu ? kind->cpu : SR_NO_CPU, SR_NO_THREAD};

    return !is_selected(report, name, sr_survey_selects_index(survey, kind->thread)) ||
           sr_tallies_add(&report->rows, &row, tally, err);
}

static bool collect(void *context, struct sr_error *err)
{
    struct report *report = context;

    return sr_tallies_drain(&report->kinds, collect_kind, report, err);
}

static bool add_row(void *context, const void *key, const void *tally, struct sr_error *err)
{
    const struct sr_survey *survey = context;
    const struct kind *kind = key;
    const struct sr_tally *row = tally;
    const struct sr_cell cells[] = {
        sr_cell_text(sr_work_class_names[kind->work_class]),
        sr_survey_cell(survey, kind->name),
        sr_cell_id(kind->cpu),
        sr_cell_int(sr_tally_count(row)),
        sr_cell_int(sr_tally_total_ns(row)),
        sr_cell_int(sr_tally_mean_ns(row)),
        sr_cell_int(sr_histogram_percentile(&row->durations, 500)),
        sr_cell_int(sr_histogram_percentile(&row->durations, 990)),
        sr_cell_int(row->durations.max_ns),
        sr_cell_int(row->max_start_ns),
        sr_cell_int(row->max_end_ns),
        sr_cell_text(sr_survey_merges(survey) ? row->max_file : NULL),
        sr_cell_int(row->untimed),
    };

    return sr_table_add(survey->table, cells, err);
}

static bool list_run(void *context, const struct sr_work_run *run)
{
    struct report *report = context;
    struct sr_survey *survey = &report->survey;
    const struct sr_kernel_work *work = &run->work;
    const char *name = sr_replay_work_name(survey->replay, work);
    const struct sr_cell cells[] = {
        sr_cell_int(work->start_ns - survey->input->start_ns),
        sr_cell_int(run->end_ns - survey->input->start_ns),
        sr_cell_int(work->cpu),
        sr_cell_text(sr_work_class_names[work->work_class]),
        sr_cell_int_if(work->queued_ns >= 0, work->start_ns - work->queued_ns),
        sr_cell_int(run->self_ns),
        sr_cell_tid(run->thread),
        sr_cell_tid(work->queuer),
        sr_cell_text(name),
    };

    return !is_wanted(report, run) ||
           !is_selected(report, name, sr_survey_selects(survey, run->thread)) ||
           sr_survey_emit(survey, cells);
}

static void explain_absences(const struct report *report)
{
    static const char *const classes[] = {"hard interrupts", "softirqs", "work items",
                                          "interrupts, softirqs and work items"};
    enum sr_work_class only = report->only_class;

    if (sr_survey_expect(&report->survey,
                         only == SR_WORK_NONE ? WORK_CLASSES : (uint32_t)SR_CLASS_IRQ << only,
                         classes[only]) &&
        report->latency && (only == SR_WORK_NONE || only == SR_WORK_IRQ))
        sr_call_note(report->survey.call,
                     "Hard interrupts have no latency here: the kernel cannot see when a device "
                     "raised one.");
}

static bool run(struct sr_call *call, struct sr_error *err)
{
    bool lists = sr_call_has(call, "events");
    const struct sr_table_spec spec = {.key = "work",
                                       .columns = lists ? event_columns : columns,
                                       .sort = lists ? NULL : "total,class,name,cpu",
                                       .text_rows = lists ? SIZE_MAX : 0,
                                       .empty = "No kernel work.",
                                       .streams = lists};
    struct report report = {
        .kinds = SR_TALLIES(struct kind, struct sr_tally, NULL),
        .rows = SR_TALLIES(struct kind, struct sr_tally, NULL),
        .by_cpu = sr_call_number(call, "by", call->files.count > 1 ? BY_NAME : BY_CPU) == BY_CPU,
        .latency = sr_call_has(call, "latency"),
        .picks_threads = sr_filter_picks_threads(&call->filter),
        .only_class = (enum sr_work_class)sr_call_number(call, "class", SR_WORK_NONE),
        .only_name = sr_call_text(call, "work", NULL),
    };
    struct sr_survey *survey = &report.survey;
    const struct sr_observer observer = {
        .context = &report,
        .work = lists ? list_run : count_run,
        .skipped = lists || report.latency ? NULL : count_skipped,
        .gone = !lists && report.picks_threads ? sr_survey_log_thread : NULL};
    bool done = sr_survey_open(survey, call, &spec, err);

    if (lists)
        done = done && sr_survey_prepare(survey, err) &&
               sr_survey_list(survey, &observer, INT64_MAX, err);
    else
        done = done && sr_survey_run(survey, &observer, collect, err) &&
               sr_tallies_drain(&report.rows, add_row, survey, err);
    done = done && sr_table_finish(survey->table, err);
    if (done)
        explain_absences(&report);
    sr_tallies_free(&report.rows);
    sr_survey_close(survey);
    return done;
}

static const struct sr_option options[] = {
    {.name = "latency", .help = "Measure the wait to start, from the first raise or the queueing"},
    {.name = "events", .help = "List each run as it ends; JSON is then one object a line"},
    {.name = "class",
     .kind = SR_OPTION_CHOICE,
     .choices = sr_work_class_names,
     .help = "Only this class"},
    {.name = "work",
     .kind = SR_OPTION_TEXT,
     .value = "GLOB",
     .help = "Only handlers, vectors and work functions of this name"},
    {.name = "by",
     .kind = SR_OPTION_CHOICE,
     .choices = grouping_choices,
     .help = "A row for each name and CPU (the default for one file), or for each name"},
    {0},
};

const struct sr_command sr_kwork_command = {
    .name = "kwork",
    .summary = "Rank interrupts, softirqs and work items",
    .details = "Run time leaves out nested interrupts, and the time that a work item spends off "
               "CPU, so each moment counts once. FROM and TO bound the longest. Thread filters "
               "select by the worker, or by the thread that was interrupted.",
    .example = "kwork --sort max\nkwork --latency --class workqueue\nkwork --events --work NET_RX",
    .takes = SR_TAKES_REPORT | SR_TAKES_FILES,
    .estimates = SR_SAMPLED_SOFTIRQS,
    .options = options,
    .run = run,
};
