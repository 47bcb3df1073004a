/* rep threads: where each thread's time went. */
#include "format/schema.h"
#include "report/tables/commands.h"
#include "report/tables/survey.h"

/* A thread's figures: first its time in each enum sr_state, then these. */
enum figure {
    LIFETIME = SR_STATES,
    INFERRED,
    IOWAIT,
    IRQ,
    SOFTIRQ,
    VOLUNTARY,
    INVOLUNTARY,
    MIGRATIONS,
    THREADS,
    FIGURES
};

struct account {
    int64_t figures[FIGURES];
    bool on_chosen_cpu;
};

struct row {
    int64_t figures[FIGURES];
    /* Only for a row of one thread. */
    bool has_attributes;
    int32_t priority;
    uint32_t policy, affinity, cgroup, parent_tid;
};

struct report {
    struct sr_survey survey;
    struct sr_map rows;
};

static const struct sr_column columns[] = {
    {"tid", "TID", SR_COLUMN_ID, SR_COLUMN_IF_ANY, 0},
    {"tgid", "TGID", SR_COLUMN_ID, SR_COLUMN_IF_ANY | SR_COLUMN_OPTIONAL, 0},
    {"name", "NAME", SR_COLUMN_TEXT, 0, 0},
    {"threads", "THREADS", SR_COLUMN_COUNT, SR_COLUMN_IF_ANY, 0},
    {"lifetime_ns", NULL, SR_COLUMN_TIME, 0, 0},
    {"running_ns", "RUNNING", SR_COLUMN_TIME, 0, 0},
    {"runnable_ns", "RUNNABLE", SR_COLUMN_TIME, 0, 0},
    {"throttled_ns", "THROTTLED", SR_COLUMN_TIME, SR_COLUMN_IF_ANY, 0},
    {"sleeping_ns", "SLEEPING", SR_COLUMN_TIME, 0, 0},
    {"blocked_ns", "BLOCKED", SR_COLUMN_TIME, SR_COLUMN_IF_ANY, 0},
    {"unknown_ns", "UNKNOWN", SR_COLUMN_TIME, SR_COLUMN_IF_ANY, 0},
    {"voluntary_switches", "VOL", SR_COLUMN_COUNT, SR_COLUMN_OPTIONAL, 0},
    {"involuntary_switches", "INVOL", SR_COLUMN_COUNT, SR_COLUMN_OPTIONAL, 0},
    {"migrations", "MIGR", SR_COLUMN_COUNT, SR_COLUMN_OPTIONAL, 0},
    {"irq_ns", "IRQ", SR_COLUMN_TIME, SR_COLUMN_OPTIONAL | SR_COLUMN_IF_ANY, 0},
    {"softirq_ns", "SOFTIRQ", SR_COLUMN_TIME, SR_COLUMN_OPTIONAL | SR_COLUMN_IF_ANY, 0},
    {"iowait_ns", "IOWAIT", SR_COLUMN_TIME, SR_COLUMN_OPTIONAL | SR_COLUMN_IF_ANY, 0},
    {"throttled_inferred_ns", "INFERRED", SR_COLUMN_TIME, SR_COLUMN_OPTIONAL | SR_COLUMN_IF_ANY, 0},
    {"parent_tid", NULL, SR_COLUMN_ID, 0, 0},
    {"priority", NULL, SR_COLUMN_ID, 0, 0},
    {"policy", NULL, SR_COLUMN_TEXT, 0, 0},
    {"affinity", NULL, SR_COLUMN_TEXT, 0, 0},
    {"cgroup", NULL, SR_COLUMN_TEXT, 0, 0},
    {0},
};

static int64_t *figures_of(const struct sr_thread *thread)
{
    return ((struct account *)thread->data)->figures;
}

static bool on_interval(void *context, const struct sr_interval *interval)
{
    const struct sr_survey *survey = context;
    struct account *account = interval->thread->data;
    int64_t ns = sr_window_overlap(survey->window, interval->start_ns, interval->end_ns);

    account->figures[interval->state] += ns;
    if (interval->flags & SR_INTERVAL_INFERRED)
        account->figures[INFERRED] += ns;
    if (interval->flags & SR_INTERVAL_IOWAIT)
        account->figures[IOWAIT] += ns;
    if (ns && interval->state <= SR_THROTTLED && !account->on_chosen_cpu)
        account->on_chosen_cpu = sr_survey_has_cpu(survey, interval->cpu);
    return true;
}

static bool on_handover(void *context, const struct sr_handover *handover)
{
    const struct sr_survey *survey = context;

    if (handover->prev && sr_window_holds(survey->window, handover->event->time_ns))
        figures_of(handover->prev)[handover->voluntary ? VOLUNTARY : INVOLUNTARY]++;
    return true;
}

static bool on_migration(void *context, const struct sr_thread *thread,
                         const struct sr_event *event)
{
    const struct sr_survey *survey = context;

    figures_of(thread)[MIGRATIONS] += sr_window_holds(survey->window, event->time_ns);
    return true;
}

static bool on_interrupt(void *context, const struct sr_interrupt_slice *slice)
{
    const struct sr_survey *survey = context;

    if (slice->thread)
        figures_of(slice->thread)[slice->hard ? IRQ : SOFTIRQ] +=
            sr_window_overlap(survey->window, slice->start_ns, slice->end_ns);
    return true;
}

static void describe(struct sr_survey *survey, const struct sr_thread *thread, struct row *row)
{
    row->parent_tid = thread->parent_tid;
    row->has_attributes = thread->has_attributes;
    row->priority = thread->priority;
    row->policy = thread->policy;
    row->affinity = sr_survey_string(survey, thread->affinity);
    row->cgroup = thread->cgroup ? sr_survey_string(survey, thread->cgroup->path) : 0;
}

static void collect_thread(struct report *report, const struct sr_thread *thread)
{
    struct sr_survey *survey = &report->survey;
    struct account *account = thread->data;
    int64_t *figures = account->figures;
    struct sr_group group;
    struct row *row;

    figures[LIFETIME] = sr_window_overlap(survey->window, thread->start_ns, thread->end_ns);
    figures[THREADS] = 1;
    if (!(figures[LIFETIME] || figures[VOLUNTARY] || figures[INVOLUNTARY]) ||
        (survey->call->filter.cpus.count && !account->on_chosen_cpu) ||
        !sr_survey_selects(survey, thread))
        return;
    group = sr_survey_group(survey, thread, survey->grouping);
    row = sr_survey_put(survey, &report->rows, &group);
    if (!row)
        return;
    for (size_t i = 0; i < FIGURES; i++)
        row->figures[i] = sr_add_ns(row->figures[i], figures[i]);
    if (survey->grouping == SR_BY_THREAD)
        describe(survey, thread, row);
}

static void collect(void *context)
{
    struct report *report = context;

    for (size_t i = 0; i < sr_replay_thread_count(report->survey.replay); i++)
        collect_thread(report, sr_replay_thread_at(report->survey.replay, i));
}

static const char *policy_name(uint32_t policy)
{
    static const char *const names[] = {"other", "fifo",     "rr",  "batch", "unknown",
                                        "idle",  "deadline", "ext", NULL};
    const char *name = sr_name_at(names, policy);

    return name ? name : "unknown";
}

/* Null if it was not recorded. */
static struct sr_cell fact(const struct row *row, size_t figure, uint32_t recorded)
{
    return sr_cell_int_if(recorded || row->figures[figure], row->figures[figure]);
}

static bool add_row(const struct sr_survey *survey, const struct sr_group *group,
                    const struct row *row, struct sr_error *err)
{
    const int64_t *figures = row->figures;
    bool single = survey->grouping == SR_BY_THREAD;
    const struct sr_cell cells[] = {
        sr_cell_id(group->tid),
        sr_cell_id(group->tgid),
        sr_survey_cell(survey, group->name),
        sr_cell_int_if(!single, figures[THREADS]),
        sr_cell_int(figures[LIFETIME]),
        sr_cell_int(figures[SR_RUNNING]),
        sr_cell_int(figures[SR_RUNNABLE]),
        fact(row, SR_THROTTLED, survey->facts & SR_FACT_THROTTLING),
        sr_cell_int(figures[SR_SLEEPING]),
        sr_cell_int(figures[SR_BLOCKED]),
        sr_cell_int(figures[SR_UNKNOWN]),
        fact(row, VOLUNTARY, survey->classes & SR_CLASS_SCHED),
        fact(row, INVOLUNTARY, survey->classes & SR_CLASS_SCHED),
        fact(row, MIGRATIONS, survey->facts & SR_FACT_MIGRATIONS),
        fact(row, IRQ, survey->classes & SR_CLASS_IRQ),
        fact(row, SOFTIRQ, survey->classes & SR_CLASS_SOFTIRQ),
        fact(row, IOWAIT, survey->facts & SR_FACT_IOWAIT),
        fact(row, INFERRED, survey->facts & SR_FACT_THROTTLING),
        sr_cell_id(single ? row->parent_tid : SR_NO_TID),
        sr_cell_int_if(row->has_attributes, row->priority),
        sr_cell_text(row->has_attributes ? policy_name(row->policy) : NULL),
        sr_survey_cell(survey, row->affinity),
        sr_survey_cell(survey, row->cgroup),
    };

    return sr_table_add(survey->table, cells, err);
}

static bool print(const struct report *report, struct sr_error *err)
{
    for (size_t i = 0; i < report->rows.count; i++)
        if (!add_row(&report->survey, sr_map_key_at(&report->rows, i),
                     sr_map_value_at(&report->rows, i), err))
            return false;
    return sr_table_finish(report->survey.table, err);
}

static bool run(struct sr_call *call, struct sr_error *err)
{
    const struct sr_table_spec spec = {
        .key = "threads", .columns = columns, .sort = "running,tid,name", .empty = "No threads."};
    struct report report = {.rows = SR_MAP(struct sr_group, struct row)};
    const struct sr_observer observer = {
        .context = &report,
        .thread_data_bytes = sizeof(struct account),
        .interval = on_interval,
        .handover = on_handover,
        .migration = on_migration,
        .interrupt = on_interrupt,
    };
    bool done = sr_survey_open(&report.survey, call, &spec, err) &&
                sr_survey_choose_grouping(&report.survey, err) &&
                sr_survey_run(&report.survey, &observer, collect, err) && print(&report, err);

    sr_map_free(&report.rows);
    sr_survey_close(&report.survey);
    return done;
}

const struct sr_command sr_threads_command = {
    .name = "threads",
    .summary = "Split each thread's time into states",
    .details = "Running, runnable, throttled, sleeping, blocked and unknown time sum to the "
               "thread's lifetime. IRQ and SOFTIRQ are what interrupts took of its running time, "
               "and INFERRED is throttled time that only its siblings showed. -C selects the "
               "threads that ran or waited on those CPUs.",
    .example = "threads --sort runnable\nthreads --by cgroup web-1.sched web-2.sched",
    .takes = SR_TAKES_REPORT | SR_TAKES_FILES,
    .options = (const struct sr_option[]){SR_GROUPING_OPTION, {0}},
    .run = run,
};
