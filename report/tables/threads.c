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

struct report {
    struct sr_survey survey;
    struct sr_store figures; /* Of each thread by index; zeros for one that has no row. */
    struct sr_totals rows;   /* Of several threads each. */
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
    {"index", NULL, SR_COLUMN_ID, SR_COLUMN_LEFT_OUT, 0},
    {0},
};

static int64_t *figures_of(const struct sr_survey *survey, const struct sr_thread *thread)
{
    return ((struct account *)sr_survey_thread_data(survey, thread))->figures;
}

static bool on_interval(void *context, const struct sr_interval *interval)
{
    const struct sr_survey *survey = context;
    struct account *account = sr_survey_thread_data(survey, interval->thread);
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
        figures_of(survey, handover->prev)[handover->voluntary ? VOLUNTARY : INVOLUNTARY]++;
    return true;
}

static bool on_migration(void *context, const struct sr_thread *thread,
                         const struct sr_event *event)
{
    const struct sr_survey *survey = context;

    figures_of(survey, thread)[MIGRATIONS] += sr_window_holds(survey->window, event->time_ns);
    return true;
}

static bool on_skipped(void *context, const struct sr_skipped_runs *runs)
{
    const struct sr_survey *survey = context;

    if (runs->thread && sr_window_holds(survey->window, runs->work.start_ns))
        figures_of(survey, runs->thread)[SOFTIRQ] += runs->self_ns;
    return true;
}

static bool on_interrupt(void *context, const struct sr_interrupt_slice *slice)
{
    const struct sr_survey *survey = context;

    if (slice->thread)
        figures_of(survey, slice->thread)[slice->hard ? IRQ : SOFTIRQ] +=
            sr_window_overlap(survey->window, slice->start_ns, slice->end_ns);
    return true;
}

static bool on_gone(void *context, const struct sr_thread *thread)
{
    struct report *report = context;
    struct sr_survey *survey = &report->survey;
    struct account *account = sr_survey_thread_data(survey, thread);
    int64_t *figures = account->figures;

    figures[LIFETIME] = sr_window_overlap(survey->window, thread->start_ns, thread->end_ns);
    figures[THREADS] = 1;
    if ((figures[LIFETIME] || figures[VOLUNTARY] || figures[INVOLUNTARY]) &&
        (!survey->call->filter.cpus.count || account->on_chosen_cpu))
        sr_store_write(&report->figures, (uint64_t)thread->index * sizeof(account->figures),
                       figures, sizeof(account->figures));
    return sr_survey_log_thread(survey, thread);
}

static const char *policy_name(uint32_t policy)
{
    static const char *const names[] = {"other", "fifo",     "rr",  "batch", "unknown",
                                        "idle",  "deadline", "ext", NULL};
    const char *name = sr_name_at(names, policy);

    return name ? name : "unknown";
}

/* Null if it was not recorded. */
static struct sr_cell fact(const int64_t *figures, size_t figure, uint32_t recorded)
{
    return sr_cell_int_if(recorded || figures[figure], figures[figure]);
}

/* `thread` is NULL unless a row stands for one. */
static bool add_row(const struct sr_survey *survey, const struct sr_group *group,
                    const int64_t *figures, const struct sr_thread_record *thread,
                    struct sr_error *err)
{
    const struct sr_dict *dict = thread ? survey->input->dict : NULL;
    bool has_attributes = thread && thread->has_attributes;
    const struct sr_cell cells[] = {
        sr_cell_id(group->tid),
        sr_cell_id(group->tgid),
        sr_cell_text(sr_group_name(survey, group)),
        sr_cell_int_if(!thread, figures[THREADS]),
        sr_cell_int(figures[LIFETIME]),
        sr_cell_int(figures[SR_RUNNING]),
        sr_cell_int(figures[SR_RUNNABLE]),
        fact(figures, SR_THROTTLED, survey->facts & SR_FACT_THROTTLING),
        sr_cell_int(figures[SR_SLEEPING]),
        sr_cell_int(figures[SR_BLOCKED]),
        sr_cell_int(figures[SR_UNKNOWN]),
        fact(figures, VOLUNTARY, survey->classes & SR_CLASS_SCHED),
        fact(figures, INVOLUNTARY, survey->classes & SR_CLASS_SCHED),
        fact(figures, MIGRATIONS, survey->facts & SR_FACT_MIGRATIONS),
        fact(figures, IRQ, survey->classes & SR_CLASS_IRQ),
        fact(figures, SOFTIRQ, survey->classes & SR_CLASS_SOFTIRQ),
        fact(figures, IOWAIT, survey->facts & SR_FACT_IOWAIT),
        fact(figures, INFERRED, survey->facts & SR_FACT_THROTTLING),
        sr_cell_id(thread ? thread->parent_tid : SR_NO_TID),
        has_attributes ? sr_cell_int(thread->priority) : sr_cell_null(),
        sr_cell_text(has_attributes ? policy_name(thread->policy) : NULL),
        sr_cell_text(thread ? sr_dict_string(dict, thread->affinity) : NULL),
        sr_cell_text(thread ? sr_dict_string(dict, thread->cgroup) : NULL),
        sr_cell_int(group->serial),
    };

    return sr_table_add(survey->table, cells, err);
}

static void add_figures(void *sum, const void *part)
{
    for (size_t i = 0; i < FIGURES; i++)
        sr_totals_add_ns((int64_t *)sum + i, (const int64_t *)part + i);
}

static bool collect_thread(struct report *report, uint32_t index, struct sr_error *err)
{
    struct sr_survey *survey = &report->survey;
    struct sr_thread_record thread;
    struct sr_group group;
    int64_t figures[FIGURES];

    sr_store_read(&report->figures, (uint64_t)index * sizeof(figures), figures, sizeof(figures));
    if (!figures[THREADS] || !sr_survey_selects_index(survey, index))
        return true;
    group = sr_survey_group(survey, index, survey->grouping);
    if (survey->grouping != SR_BY_THREAD)
        return sr_totals_add(&report->rows, &group, figures, err);
    thread = sr_thread_log_get(&survey->threads, index);
    return add_row(survey, &group, figures, &thread, err);
}

static bool collect(void *context, struct sr_error *err)
{
    struct report *report = context;
    bool done = true;

    sr_totals_allow_for(&report->rows, sr_replay_thread_count(report->survey.replay));
    for (uint32_t i = 0; done && i < sr_replay_totals(report->survey.replay)->threads; i++)
        done = collect_thread(report, i, err);
    done = done && sr_store_check(&report->figures, err);
    sr_store_free(&report->figures);
    return done;
}

static bool add_group(void *survey, const void *group, const void *figures, struct sr_error *err)
{
    return add_row(survey, group, figures, NULL, err);
}

static bool run(struct sr_call *call, struct sr_error *err)
{
    const struct sr_table_spec spec = {
        .key = "threads", .columns = columns, .sort = "running,tid,name", .empty = "No threads."};
    struct report report = {.rows = SR_TOTALS(struct sr_group, int64_t[FIGURES], add_figures)};
    const struct sr_observer observer = {
        .context = &report,
        .thread_data_bytes = sizeof(struct account),
        .interval = on_interval,
        .handover = on_handover,
        .migration = on_migration,
        .interrupt = on_interrupt,
        .skipped = on_skipped,
        .gone = on_gone,
    };
    bool done = sr_survey_open(&report.survey, call, &spec, err) &&
                sr_survey_choose_grouping(&report.survey, err) &&
                sr_survey_run(&report.survey, &observer, collect, err) &&
                sr_totals_drain(&report.rows, add_group, &report.survey, err) &&
                sr_table_finish(report.survey.table, err);

    sr_totals_free(&report.rows);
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
    .estimates = SR_SAMPLED_SOFTIRQS,
    .options = (const struct sr_option[]){SR_GROUPING_OPTION, {0}},
    .run = run,
};
