/* rep latency: how long threads waited for a CPU. */
#include "report/tables/commands.h"
#include "report/tables/lateness.h"
#include "report/tables/survey.h"

#include <string.h>

#define BAR_WIDTH 40
#define FIRST_POWER 10 /* The histogram's first row ends at about a microsecond. */
#define NAME_COLUMN 2
#define UNFINISHED_TEXT_ROWS 5
#define CACHED_THREADS 1024
#define QUEUED_DELAYS 16

/* A row has both. With --late, the first is lateness too. */
enum measure {
    MAIN,
    LATE,
    MEASURES
};

struct figures {
    struct sr_tally tally;
    struct sr_late_parts worst; /* With --late. */
};

struct row_key {
    struct sr_group group;
    uint32_t measure;
};

struct account {
    struct figures figures[MEASURES];
    struct sr_late_parts parts;
    bool waiting;
    uint32_t waiting_cpu;
    int64_t waiting_since_ns, waited_ns;
    uint64_t cells_offsets[MEASURES]; /* Once its thread is gone. */
};

struct unfinished {
    struct sr_group group;
    uint32_t cpu;
    int64_t start_ns, waited_ns;
    const char *file;
};

struct queued_delay {
    struct sr_tally *tally;
    int64_t delay_ns;
    struct sr_window when;
};

struct report {
    struct sr_survey survey;
    struct sr_store accounts, cells; /* Of threads that are gone; the first is by index. */
    struct sr_tallies rows;          /* By group, unless each is a thread. */
    struct sr_histogram all;
    SR_ARRAY(struct unfinished) unfinished;
    struct sr_json json;
    bool by_lateness;
    struct sr_cpu_log cpu_log;
    bool has_many_threads;
    size_t queued_count;
    struct queued_delay queued[QUEUED_DELAYS];
    struct sr_cell row[32]; /* Until its lateness comes. */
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
    {"index", NULL, SR_COLUMN_ID, SR_COLUMN_LEFT_OUT, 0},
    {"late_count", NULL, SR_COLUMN_COUNT, 0, 0},
    {"late_max_ns", "LATE MAX", SR_COLUMN_TIME, SR_COLUMN_IF_ANY | SR_COLUMN_OPTIONAL, 0},
    {"late_p99_ns", NULL, SR_COLUMN_TIME, 0, 0},
    {"slack_ns", "SLACK", SR_COLUMN_TIME, SR_COLUMN_IF_ANY, 0},
    {"timer_ns", "TIMER", SR_COLUMN_TIME, SR_COLUMN_IF_ANY, 0},
    {"interrupts_ns", "IRQS", SR_COLUMN_TIME, SR_COLUMN_IF_ANY, 0},
    {"unpreempted_ns", "NO PREEMPT", SR_COLUMN_TIME, SR_COLUMN_IF_ANY, 0},
    {"threads_ns", "THREADS", SR_COLUMN_TIME, SR_COLUMN_IF_ANY, 0},
    {"throttled_ns", "THROTTLED", SR_COLUMN_TIME, SR_COLUMN_IF_ANY, 0},
    {"other_ns", "OTHER", SR_COLUMN_TIME, SR_COLUMN_IF_ANY | SR_COLUMN_OPTIONAL, 0},
    {0},
};

#define FIRST_PART (SR_COUNT(columns) - 1 - SR_LATE_PARTS)
#define FIRST_LATE (FIRST_PART - 3)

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

static bool tally_queued(struct report *report)
{
    bool added = true;

    for (size_t i = 0; i < report->queued_count; i++) {
        const struct queued_delay *queued = &report->queued[i];

        added &= sr_tally_add(queued->tally, &report->survey, queued->delay_ns, queued->when);
    }
    report->queued_count = 0;
    return added;
}

/* Thousands of threads' histograms do not fit the cache, so a delay waits while its cell loads. */
__attribute__((noinline)) static bool queue_delay(struct report *report, struct sr_tally *tally,
                                                  const struct sr_delay *delay)
{
    report->has_many_threads = true;
    sr_histogram_prefetch(&tally->durations, delay->delay_ns);
    report->queued[report->queued_count++] =
        (struct queued_delay){tally, delay->delay_ns, {delay->start_ns, delay->end_ns}};
    return report->queued_count < QUEUED_DELAYS || tally_queued(report);
}

static inline bool tally_delay(struct report *report, const struct sr_delay *delay)
{
    struct account *account = sr_survey_thread_data(&report->survey, delay->thread);
    struct sr_tally *tally = &account->figures[MAIN].tally;

    if (report->has_many_threads || delay->thread->index >= CACHED_THREADS)
        return queue_delay(report, tally, delay);
    return sr_tally_add(tally, &report->survey, delay->delay_ns,
                        (struct sr_window){delay->start_ns, delay->end_ns});
}

__attribute__((noinline)) static bool tally_any_delay(struct report *report,
                                                      const struct sr_delay *delay)
{
    const struct sr_survey *survey = &report->survey;
    struct account *account = sr_survey_thread_data(survey, delay->thread);
    struct figures *late = &account->figures[report->by_lateness ? MAIN : LATE];
    int64_t late_ns = sr_lateness_ns(delay);

    if (!sr_survey_has_cpu(survey, delay->cpu) || delay->start_ns >= survey->window.to_ns)
        return true;
    if (!delay->finished) {
        account->waiting = true;
        account->waiting_cpu = delay->cpu;
        account->waiting_since_ns = delay->start_ns - survey->input->start_ns;
        account->waited_ns = delay->delay_ns;
        return true;
    }
    if (delay->found || delay->start_ns < survey->window.from_ns)
        return true;
    if (late_ns >= 0 && sr_tally_would_lead(&late->tally, late_ns))
        late->worst = account->parts;
    return (late_ns < 0 ||
            sr_tally_add(&late->tally, survey, late_ns,
                         (struct sr_window){delay->end_ns - late_ns, delay->end_ns})) &&
           (report->by_lateness || tally_delay(report, delay));
}

/* The usual delay takes a path that saves no registers. */
static bool on_delay(void *context, const struct sr_delay *delay)
{
    struct report *report = context;
    bool is_usual = delay->finished && !delay->found && !report->by_lateness &&
                    sr_lateness_ns(delay) < 0 && !report->survey.call->filter.cpus.count &&
                    sr_window_holds(report->survey.window, delay->start_ns);

    return is_usual ? tally_delay(report, delay) : tally_any_delay(report, delay);
}

static bool on_interval(void *context, const struct sr_interval *interval)
{
    struct report *report = context;
    struct account *account = sr_survey_thread_data(&report->survey, interval->thread);

    report->cpu_log.replay = report->survey.replay;
    sr_late_parts_see(&account->parts, &report->cpu_log, interval);
    return true;
}

static bool on_cpu_interval(void *context, const struct sr_cpu_interval *interval)
{
    struct sr_cpu_log *cpu_log = &((struct report *)context)->cpu_log;

    sr_cpu_log_see_use(cpu_log, interval);
    return !cpu_log->failed;
}

static bool on_interrupt(void *context, const struct sr_interrupt_slice *slice)
{
    struct sr_cpu_log *cpu_log = &((struct report *)context)->cpu_log;

    sr_cpu_log_see_interrupt(cpu_log, slice);
    return !cpu_log->failed;
}

static bool on_gone(void *context, const struct sr_thread *thread)
{
    struct report *report = context;
    struct account *account = sr_survey_thread_data(&report->survey, thread);
    bool tallied = tally_queued(report);

    if (account->figures[MAIN].tally.durations.count || account->waiting) {
        for (size_t i = 0; i < MEASURES; i++) {
            account->cells_offsets[i] = report->cells.size;
            sr_histogram_save(&account->figures[i].tally.durations, &report->cells);
        }
        sr_store_write(&report->accounts, (uint64_t)thread->index * sizeof(*account), account,
                       sizeof(*account));
    }
    for (size_t i = 0; i < MEASURES; i++)
        sr_histogram_free(&account->figures[i].tally.durations);
    return sr_survey_log_thread(&report->survey, thread) && tallied;
}

static void fill_lateness(struct report *report, const struct sr_histogram *late)
{
    struct sr_cell *cells = &report->row[FIRST_LATE];

    cells[0] = sr_cell_int_if(report->survey.facts & SR_FACT_LATENESS, late->count);
    cells[1] = sr_cell_int_if(late->count, late->max_ns);
    cells[2] = sr_cell_int_if(late->count, sr_histogram_percentile(late, 990));
}

static void fill_row(struct report *report, const struct sr_group *group,
                     const struct figures *figures)
{
    const struct sr_survey *survey = &report->survey;
    const struct sr_tally *row = &figures->tally;
    const struct sr_cell cells[FIRST_LATE] = {
        sr_cell_id(group->tid),
        sr_cell_id(group->tgid),
        sr_cell_null(), /* The name may be in the key, which does not last. */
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
        sr_cell_int(group->serial),
    };

    memcpy(report->row, cells, sizeof(cells));
    for (size_t part = 0; part < SR_LATE_PARTS; part++)
        report->row[FIRST_PART + part] = sr_cell_int(figures->worst.ns[part]);
    if (report->by_lateness)
        fill_lateness(report, &row->durations);
}

/* A group's two measures come one after the other. */
static bool add_measure(void *context, const void *row_key, const void *figures,
                        struct sr_error *err)
{
    struct report *report = context;
    const struct row_key *key = row_key;

    if (key->measure == MAIN) {
        fill_row(report, &key->group, figures);
        return true;
    }
    if (!report->by_lateness)
        fill_lateness(report, &((const struct figures *)figures)->tally.durations);
    report->row[NAME_COLUMN] = sr_cell_text(sr_group_name(&report->survey, &key->group));
    return sr_table_add(report->survey.table, report->row, err);
}

static void keep_worst(void *into, const void *from, bool leads)
{
    if (leads)
        ((struct figures *)into)->worst = ((const struct figures *)from)->worst;
}

static bool collect_figures(struct report *report, uint32_t index, struct account *account,
                            struct sr_error *err)
{
    struct sr_survey *survey = &report->survey;
    struct row_key key = {.group = sr_survey_group(survey, index, survey->grouping)};
    bool done = true;

    for (; done && key.measure < MEASURES; key.measure++) {
        struct figures *figures = &account->figures[key.measure];
        struct sr_histogram *durations = &figures->tally.durations;

        done =
            sr_histogram_load(durations, &report->cells, account->cells_offsets[key.measure],
                              err) &&
            (key.measure != MAIN || sr_histogram_merge(&report->all, durations) ||
             sr_fail_memory(err)) &&
            (survey->grouping == SR_BY_THREAD ? add_measure(report, &key, figures, err)
                                              : sr_tallies_add(&report->rows, &key, figures, err));
        sr_histogram_free(durations);
    }
    return done;
}

static bool collect_thread(struct report *report, uint32_t index, struct sr_error *err)
{
    struct sr_survey *survey = &report->survey;
    struct account account;
    bool has_figures;

    sr_store_read(&report->accounts, (uint64_t)index * sizeof(account), &account, sizeof(account));
    has_figures = account.figures[MAIN].tally.durations.count;
    if (!(has_figures || account.waiting) || !sr_survey_selects_index(survey, index))
        return true;
    if (account.waiting) {
        struct unfinished wait = {sr_survey_group(survey, index, SR_BY_THREAD), account.waiting_cpu,
                                  account.waiting_since_ns, account.waited_ns, survey->input->path};

        survey->out_of_memory |= !sr_array_push(&report->unfinished, wait);
    }
    return !has_figures || collect_figures(report, index, &account, err);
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
    sr_cpu_log_free(&report->cpu_log);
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
    if (report->by_lateness && !(report->survey.facts & SR_FACT_LATENESS))
        sr_call_warn(call, "timers' due times were not recorded");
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

static void choose_columns(struct sr_column *chosen, bool by_lateness)
{
    memcpy(chosen, columns, sizeof(columns));
    for (size_t i = 0; i < SR_COUNT(columns) - 1; i++) {
        if (i >= FIRST_PART && !by_lateness)
            chosen[i].flags = SR_COLUMN_LEFT_OUT;
        if (by_lateness && i < FIRST_PART &&
            (chosen[i].flags & SR_COLUMN_OPTIONAL || strcmp(chosen[i].key, "total_ns") == 0))
            chosen[i].title = NULL;
    }
}

static bool run(struct sr_call *call, struct sr_error *err)
{
    bool late = sr_call_has(call, "late");
    struct sr_column chosen[SR_COUNT(columns)];
    struct report report = {.rows = SR_TALLIES(struct row_key, struct figures, keep_worst),
                            .by_lateness = late,
                            .json.file = call->out.file};
    const struct sr_table_spec spec = {.key = "threads",
                                       .columns = chosen,
                                       .sort = "max,tid,name",
                                       .empty = "No delays.",
                                       .json = &report.json};
    const struct sr_observer observer = {.context = &report,
                                         .thread_data_bytes = sizeof(struct account),
                                         .interval = late ? on_interval : NULL,
                                         .delay = on_delay,
                                         .cpu_interval = late ? on_cpu_interval : NULL,
                                         .interrupt = late ? on_interrupt : NULL,
                                         .gone = on_gone};
    bool done;

    choose_columns(chosen, late);
    done = sr_survey_open(&report.survey, call, &spec, err) &&
           sr_survey_choose_grouping(&report.survey, err) &&
           sr_survey_run(&report.survey, &observer, collect, err) &&
           sr_tallies_drain(&report.rows, add_measure, &report, err) && print(&report, err);

    sr_tallies_free(&report.rows);
    sr_histogram_free(&report.all);
    sr_array_free(&report.unfinished);
    sr_survey_close(&report.survey);
    return done;
}

static const struct sr_option options[] = {
    SR_GROUPING_OPTION,
    {.name = "late", .help = "Measure from when each thread's timer was due, and split the worst"},
    {.name = "histogram", .help = "Show the spread of all the selected delays instead"},
    {0},
};

const struct sr_command sr_latency_command = {
    .name = "latency",
    .summary = "Rank threads by how long they waited for a CPU",
    .details = "A delay lasts from a waking, or a preemption, to the switch-in, less any time "
               "throttled by a quota. It counts whole in the window where it starts, and under "
               "-C on the CPU where it ends. AT is the start of the longest. "
               "Lateness lasts from when a timer was asked to expire until its thread ran.",
    .example = "latency --sort p99\nlatency --late --name audio\nlatency --name 'nginx*' "
               "--histogram\nlatency hosts/*.sched",
    .takes = SR_TAKES_REPORT | SR_TAKES_FILES,
    .options = options,
    .run = run,
};
