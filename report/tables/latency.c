/* rep latency: how long threads waited for a CPU. */
#include "report/tables/commands.h"
#include "report/tables/survey.h"

#include <string.h>

#define BAR_WIDTH 40
#define FIRST_POWER 10 /* The histogram's first row ends at about a microsecond. */
#define UNFINISHED_TEXT_ROWS 5

struct account {
    struct sr_tally delays;
    bool waiting;
    uint32_t waiting_cpu;
    int64_t waiting_since_ns, waited_ns;
    uint64_t cells_offset; /* Once its thread is gone. */
};

struct unfinished {
    struct sr_group group;
    uint32_t cpu;
    int64_t start_ns, waited_ns;
    const char *file;
};

struct report {
    struct sr_survey survey;
    struct sr_store accounts, cells; /* Of threads that are gone; the first is by index. */
    struct sr_tallies rows;          /* By group, unless each is a thread. */
    struct sr_histogram all;
    SR_ARRAY(struct unfinished) unfinished;
    struct sr_json json;
};

static const struct sr_column columns[] = {
    {"tid", "TID", SR_COLUMN_ID, SR_COLUMN_IF_ANY, 0},
    {"tgid", "TGID", SR_COLUMN_ID, SR_COLUMN_IF_ANY | SR_COLUMN_OPTIONAL, 0},
    {"name", "NAME", SR_COLUMN_TEXT, 0, 0},
    {"count", "COUNT", SR_COLUMN_COUNT, 0, 0},
    {"total_ns", "TOTAL", SR_COLUMN_TIME, 0, 0},
    {"mean_ns", "MEAN", SR_COLUMN_TIME, SR_COLUMN_OPTIONAL, 0},
    {"p50_ns", "P50", SR_COLUMN_TIME, 0, 0},
    {"p90_ns", NULL, SR_COLUMN_TIME, 0, 0},
    {"p99_ns", "P99", SR_COLUMN_TIME, 0, 0},
    {"p999_ns", NULL, SR_COLUMN_TIME, 0, 0},
    {"max_ns", "MAX", SR_COLUMN_TIME, 0, 0},
    {"max_start_ns", "AT", SR_COLUMN_INSTANT, 0, 0},
    {"max_end_ns", NULL, SR_COLUMN_INSTANT, 0, 0},
    {"max_file", "IN", SR_COLUMN_TEXT, SR_COLUMN_IF_ANY, 0},
    {0},
};

static const struct sr_column unfinished_columns[] = {
    {"tid", "TID", SR_COLUMN_ID, 0, 0},
    {"name", "NAME", SR_COLUMN_TEXT, 0, 0},
    {"cpu", "CPU", SR_COLUMN_ID, 0, 0},
    {"start_ns", "SINCE", SR_COLUMN_INSTANT, 0, 0},
    {"waited_ns", "WAITED", SR_COLUMN_TIME, 0, 0},
    {"file", "IN", SR_COLUMN_TEXT, SR_COLUMN_IF_ANY, 0},
    {0},
};

static const struct sr_column histogram_columns[] = {
    {"from_ns", "FROM", SR_COLUMN_TIME, 0, 0},
    {"below_ns", "BELOW", SR_COLUMN_TIME, 0, 0},
    {"count", "COUNT", SR_COLUMN_COUNT, 0, 0},
    {NULL, "", SR_COLUMN_TEXT, 0, 0},
    {0},
};

static bool on_delay(void *context, const struct sr_delay *delay)
{
    const struct sr_survey *survey = context;
    struct account *account = delay->thread->data;

    if (!sr_survey_has_cpu(survey, delay->cpu) || delay->start_ns >= survey->window.to_ns)
        return true;
    if (!delay->finished) {
        account->waiting = true;
        account->waiting_cpu = delay->cpu;
        account->waiting_since_ns = delay->start_ns - survey->input->start_ns;
        account->waited_ns = delay->delay_ns;
        return true;
    }
    return delay->found || delay->start_ns < survey->window.from_ns ||
           sr_tally_add(&account->delays, survey, delay->delay_ns,
                        (struct sr_window){delay->start_ns, delay->end_ns});
}

static bool on_gone(void *context, const struct sr_thread *thread)
{
    struct report *report = context;
    struct account *account = thread->data;

    if (account->delays.durations.count || account->waiting) {
        account->cells_offset = report->cells.size;
        sr_histogram_save(&account->delays.durations, &report->cells);
        sr_store_write(&report->accounts, (uint64_t)thread->index * sizeof(*account), account,
                       sizeof(*account));
    }
    sr_histogram_free(&account->delays.durations);
    return sr_survey_log_thread(&report->survey, thread);
}

static bool add_row(void *context, const void *key, const void *tally, struct sr_error *err)
{
    const struct sr_survey *survey = context;
    const struct sr_group *group = key;
    const struct sr_tally *row = tally;
    const struct sr_cell cells[] = {
        sr_cell_id(group->tid),
        sr_cell_id(group->tgid),
        sr_cell_text(sr_group_name(survey, group)),
        sr_cell_int(row->durations.count),
        sr_cell_int(row->durations.total_ns),
        sr_cell_int(sr_tally_mean_ns(row)),
        sr_cell_int(sr_histogram_percentile(&row->durations, 500)),
        sr_cell_int(sr_histogram_percentile(&row->durations, 900)),
        sr_cell_int(sr_histogram_percentile(&row->durations, 990)),
        sr_cell_int(sr_histogram_percentile(&row->durations, 999)),
        sr_cell_int(row->durations.max_ns),
        sr_cell_int(row->max_start_ns),
        sr_cell_int(row->max_end_ns),
        sr_cell_text(sr_survey_merges(survey) ? row->max_file : NULL),
    };

    return sr_table_add(survey->table, cells, err);
}

static bool collect_delays(struct report *report, uint32_t index, const struct sr_tally *delays,
                           struct sr_error *err)
{
    struct sr_survey *survey = &report->survey;
    struct sr_group group = sr_survey_group(survey, index, survey->grouping);

    if (!sr_histogram_merge(&report->all, &delays->durations))
        return sr_fail_memory(err);
    return survey->grouping == SR_BY_THREAD ? add_row(survey, &group, delays, err)
                                            : sr_tallies_add(&report->rows, &group, delays, err);
}

static bool collect_thread(struct report *report, uint32_t index, struct sr_error *err)
{
    struct sr_survey *survey = &report->survey;
    struct account account;
    struct sr_histogram *durations = &account.delays.durations;
    bool done;

    sr_store_read(&report->accounts, (uint64_t)index * sizeof(account), &account, sizeof(account));
    if (!(durations->count || account.waiting) || !sr_survey_selects_index(survey, index))
        return true;
    if (account.waiting) {
        struct unfinished wait = {sr_survey_group(survey, index, SR_BY_THREAD), account.waiting_cpu,
                                  account.waiting_since_ns, account.waited_ns, survey->input->path};

        survey->out_of_memory |= !sr_array_push(&report->unfinished, wait);
    }
    done = sr_histogram_load(durations, &report->cells, account.cells_offset, err) &&
           (!durations->count || collect_delays(report, index, &account.delays, err));
    sr_histogram_free(durations);
    return done;
}

static bool collect(void *context, struct sr_error *err)
{
    struct report *report = context;
    bool done = true;

    for (uint32_t i = 0; done && i < sr_replay_totals(report->survey.replay)->threads; i++)
        done = collect_thread(report, i, err);
    done = done && sr_store_check(&report->accounts, err);
    sr_store_free(&report->accounts);
    sr_store_free(&report->cells);
    return done;
}

static bool add_unfinished(const struct report *report, struct sr_table *table,
                           struct sr_error *err)
{
    const struct sr_survey *survey = &report->survey;

    for (size_t i = 0; i < report->unfinished.count; i++) {
        const struct unfinished *wait = &report->unfinished.items[i];
        const struct sr_cell cells[] = {
            sr_cell_id(wait->group.tid),
            sr_cell_text(sr_group_name(survey, &wait->group)),
            sr_cell_id(wait->cpu),
            sr_cell_int(wait->start_ns),
            sr_cell_int(wait->waited_ns),
            sr_cell_text(sr_survey_merges(survey) ? wait->file : NULL),
        };

        if (!sr_table_add(table, cells, err))
            return false;
    }
    return true;
}

static bool add_histogram(const struct report *report, struct sr_table *table, struct sr_error *err)
{
    uint64_t counts[64] = {0}, below = 0, most = 0;
    unsigned first = 64, last = 0;

    for (unsigned power = FIRST_POWER; power < 64; power++) {
        counts[power] = sr_histogram_count_below(&report->all, power) - below;
        below += counts[power];
        most = SR_MAX(most, counts[power]);
        first = counts[power] ? SR_MIN(first, power) : first;
        last = counts[power] ? power : last;
    }
    for (unsigned power = first; most && power <= last; power++) {
        char bar[BAR_WIDTH + 1] = {0};
        const struct sr_cell cells[] = {
            sr_cell_int(power == FIRST_POWER ? 0 : INT64_C(1) << (power - 1)),
            sr_cell_int(SR_MIN(UINT64_C(1) << power, INT64_MAX)),
            sr_cell_int(counts[power]),
            sr_cell_text(bar),
        };

        /* Rounded up: the rare long delays are the ones that matter. */
        memset(bar, '#', (size_t)((counts[power] * BAR_WIDTH + most - 1) / most));
        if (!sr_table_add(table, cells, err))
            return false;
    }
    return true;
}

static bool print_other(struct report *report, struct sr_table_spec spec,
                        bool (*add)(const struct report *, struct sr_table *, struct sr_error *),
                        struct sr_error *err)
{
    struct sr_console console = report->survey.call->out;
    struct sr_table *table = NULL;
    bool done;

    console.top = spec.text_rows == SIZE_MAX ? 0 : console.top;
    spec.secondary = true;
    spec.json = &report->json;
    done = sr_table_open(&console, &spec, &table, err) && add(report, table, err) &&
           sr_table_finish(table, err);
    sr_table_free(table);
    return done;
}

static bool print(struct report *report, struct sr_error *err)
{
    const struct sr_call *call = report->survey.call;
    const struct sr_table_spec unfinished = {.key = "unfinished",
                                             .columns = unfinished_columns,
                                             .sort = "waited,tid",
                                             .text_rows = UNFINISHED_TEXT_ROWS};
    const struct sr_table_spec histogram = {.key = "histogram",
                                            .columns = histogram_columns,
                                            .text_rows = SIZE_MAX,
                                            .empty = "No delays."};

    if (!(report->survey.facts & SR_FACT_WAKINGS))
        sr_call_warn(call, "wakings were not recorded: only delays after a preemption are counted");
    if (call->out.format == SR_FORMAT_JSON) {
        sr_json_object(&report->json, NULL);
        if (!sr_table_finish(report->survey.table, err) ||
            !print_other(report, unfinished, add_unfinished, err) ||
            !print_other(report, histogram, add_histogram, err))
            return false;
        sr_json_end(&report->json);
        return true;
    }
    if (sr_call_has(call, "histogram"))
        return print_other(report, histogram, add_histogram, err);
    if (!sr_table_finish(report->survey.table, err))
        return false;
    if (call->out.format == SR_FORMAT_CSV || !report->unfinished.count)
        return true;
    fputs("\nStill waiting when the trace ended, and not counted above:\n", call->out.file);
    return print_other(report, unfinished, add_unfinished, err);
}

static bool run(struct sr_call *call, struct sr_error *err)
{
    struct report report = {.rows = SR_TALLIES(struct sr_group, struct sr_tally, NULL),
                            .json.file = call->out.file};
    const struct sr_table_spec spec = {.key = "threads",
                                       .columns = columns,
                                       .sort = "max,tid,name",
                                       .empty = "No delays.",
                                       .json = &report.json};
    const struct sr_observer observer = {.context = &report,
                                         .thread_data_bytes = sizeof(struct account),
                                         .delay = on_delay,
                                         .gone = on_gone};
    bool done = sr_survey_open(&report.survey, call, &spec, err) &&
                sr_survey_choose_grouping(&report.survey, err) &&
                sr_survey_run(&report.survey, &observer, collect, err) &&
                sr_tallies_drain(&report.rows, add_row, &report.survey, err) && print(&report, err);

    sr_tallies_free(&report.rows);
    sr_histogram_free(&report.all);
    sr_array_free(&report.unfinished);
    sr_survey_close(&report.survey);
    return done;
}

static const struct sr_option options[] = {
    SR_GROUPING_OPTION,
    {.name = "histogram", .help = "Show the spread of all the selected delays instead"},
    {0},
};

const struct sr_command sr_latency_command = {
    .name = "latency",
    .summary = "Rank threads by how long they waited for a CPU",
    .details = "A delay lasts from a waking, or a preemption, to the switch-in, less any time "
               "throttled by a quota. It counts whole in the window where it starts, and under "
               "-C on the CPU where it ends. AT is the start of the longest.",
    .example = "latency --sort p99\nlatency --name 'nginx*' --histogram\nlatency hosts/*.sched",
    .takes = SR_TAKES_REPORT | SR_TAKES_FILES,
    .options = options,
    .run = run,
};
