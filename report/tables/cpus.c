/* rep cpus: how each CPU's time was used. */
#include "report/tables/commands.h"
#include "report/tables/survey.h"

struct account {
    int64_t use_ns[SR_USES];
    int64_t irq_ns, softirq_ns, steal_ns, queued_ns;
    uint64_t switches;
    bool ran_chosen_thread;
};

static const struct sr_column columns[] = {
    {"cpu", "CPU", SR_COLUMN_ID, 0, 0},
    {"busy_share", "LOAD", SR_COLUMN_SHARE, 0, 0},
    {"busy_ns", "BUSY", SR_COLUMN_TIME, 0, 0},
    {"idle_ns", "IDLE", SR_COLUMN_TIME, 0, 0},
    {"unknown_ns", "UNKNOWN", SR_COLUMN_TIME, SR_COLUMN_IF_ANY, 0},
    {"offline_ns", "OFFLINE", SR_COLUMN_TIME, SR_COLUMN_IF_ANY, 0},
    {"irq_ns", "IRQ", SR_COLUMN_TIME, SR_COLUMN_IF_ANY, 0},
    {"softirq_ns", "SOFTIRQ", SR_COLUMN_TIME, SR_COLUMN_IF_ANY, 0},
    {"steal_ns", "STEAL", SR_COLUMN_TIME, SR_COLUMN_IF_ANY, 0},
    {"queued_ns", "QUEUED", SR_COLUMN_TIME, SR_COLUMN_OPTIONAL, 0},
    {"switches", "SWITCHES", SR_COLUMN_COUNT, SR_COLUMN_OPTIONAL, 0},
    {"core", NULL, SR_COLUMN_ID, 0, 0},
    {"package", NULL, SR_COLUMN_ID, 0, 0},
    {"node", NULL, SR_COLUMN_ID, 0, 0},
    {0},
};

static bool on_cpu_interval(void *context, const struct sr_cpu_interval *interval)
{
    const struct sr_survey *survey = context;
    struct account *account = sr_survey_cpu_data(survey, interval->cpu);
    int64_t ns = sr_window_overlap(survey->window, interval->start_ns, interval->end_ns);

    account->use_ns[interval->use] += ns;
    if (ns && !account->ran_chosen_thread)
        account->ran_chosen_thread = sr_survey_selects(survey, interval->thread);
    return true;
}

static bool on_interval(void *context, const struct sr_interval *interval)
{
    const struct sr_survey *survey = context;
    const struct sr_cpu *cpu =
        interval->state == SR_RUNNABLE ? sr_replay_find_cpu(survey->replay, interval->cpu) : NULL;
    struct account *account = cpu ? sr_survey_cpu_data(survey, cpu) : NULL;

    if (account)
        account->queued_ns =
            sr_add_ns(account->queued_ns,
                      sr_window_overlap(survey->window, interval->start_ns, interval->end_ns));
    return true;
}

static bool on_handover(void *context, const struct sr_handover *handover)
{
    const struct sr_survey *survey = context;
    struct account *account = sr_survey_cpu_data(survey, handover->cpu);

    account->switches += sr_window_holds(survey->window, handover->event->time_ns);
    return true;
}

static bool on_skipped(void *context, const struct sr_skipped_runs *runs)
{
    const struct sr_survey *survey = context;
    struct account *account = sr_survey_cpu_data(survey, runs->cpu);

    if (sr_window_holds(survey->window, runs->work.start_ns))
        account->softirq_ns += runs->self_ns;
    return true;
}

static bool on_interrupt(void *context, const struct sr_interrupt_slice *slice)
{
    const struct sr_survey *survey = context;
    struct account *account = sr_survey_cpu_data(survey, slice->cpu);

    *(slice->hard ? &account->irq_ns : &account->softirq_ns) +=
        sr_window_overlap(survey->window, slice->start_ns, slice->end_ns);
    return true;
}

static bool on_counter(void *context, const struct sr_event *event, uint64_t increase)
{
    const struct sr_survey *survey = context;
    const struct sr_cpu *cpu = sr_replay_find_cpu(survey->replay, event->counter.of_cpu);
    struct account *account = cpu ? sr_survey_cpu_data(survey, cpu) : NULL;

    if (account && event->counter.kind == SR_COUNTER_STEAL_NS &&
        sr_window_holds(survey->window, event->time_ns))
        account->steal_ns = sr_add_ns(account->steal_ns, (int64_t)SR_MIN(increase, INT64_MAX));
    return true;
}

static bool add_row(const struct sr_survey *survey, const struct sr_cpu *cpu, struct sr_error *err)
{
    const struct account *account = sr_survey_cpu_data(survey, cpu);
    const int64_t *use_ns = account->use_ns;
    int64_t known_ns = use_ns[SR_USE_BUSY] + use_ns[SR_USE_IDLE];
    bool seen = !cpu->unrecorded;
    const struct sr_cell cells[] = {
        sr_cell_int(cpu->id),
        known_ns ? sr_cell_real((double)use_ns[SR_USE_BUSY] / (double)known_ns) : sr_cell_null(),
        sr_cell_int(use_ns[SR_USE_BUSY]),
        sr_cell_int(use_ns[SR_USE_IDLE]),
        sr_cell_int(use_ns[SR_USE_UNKNOWN] + use_ns[SR_USE_OFFLINE]),
        sr_cell_int(use_ns[SR_USE_OFFLINE]),
        sr_cell_int_if(seen && survey->classes & SR_CLASS_IRQ, account->irq_ns),
        sr_cell_int_if(seen && survey->classes & SR_CLASS_SOFTIRQ, account->softirq_ns),
        sr_cell_int_if(survey->facts & SR_FACT_STEAL, account->steal_ns),
        sr_cell_int_if(seen && survey->classes & SR_CLASS_SCHED, account->queued_ns),
        sr_cell_int_if(seen && survey->classes & SR_CLASS_SCHED, account->switches),
        sr_cell_int_if(cpu->core >= 0, cpu->core),
        sr_cell_int_if(cpu->package >= 0, cpu->package),
        sr_cell_int_if(cpu->node >= 0, cpu->node),
    };

    if (!sr_survey_has_cpu(survey, cpu->id) ||
        (sr_filter_picks_threads(&survey->call->filter) && !account->ran_chosen_thread))
        return true;
    return sr_table_add(survey->table, cells, err);
}

static bool run(struct sr_call *call, struct sr_error *err)
{
    const struct sr_table_spec spec = {.key = "cpus",
                                       .columns = columns,
                                       .sort = "cpu",
                                       .text_rows = SIZE_MAX,
                                       .empty = "No CPUs."};
    struct sr_survey survey;
    const struct sr_observer observer = {
        .context = &survey,
        .cpu_data_bytes = sizeof(struct account),
        .cpu_interval = on_cpu_interval,
        .interval = on_interval,
        .handover = on_handover,
        .interrupt = on_interrupt,
        .skipped = on_skipped,
        .counter = on_counter,
    };
    bool done = sr_survey_open(&survey, call, &spec, err) && sr_survey_prepare(&survey, err) &&
                sr_survey_replay(&survey, &observer, INT64_MAX, err);

    for (size_t i = 0; done && i < sr_replay_cpu_count(survey.replay); i++)
        done = add_row(&survey, sr_replay_cpu_at(survey.replay, i), err);
    done = done && sr_table_finish(survey.table, err);
    sr_survey_close(&survey);
    return done;
}

const struct sr_command sr_cpus_command = {
    .name = "cpus",
    .summary = "Show how each CPU's time was used",
    .details = "Busy, idle and unknown time sum to the window; offline time is part of unknown. "
               "Interrupts take their time from busy and idle alike. QUEUED is the time that "
               "threads spent waiting for that CPU, added up. Thread filters select the CPUs "
               "where those threads ran.",
    .example = "cpus --sort queued\ncpus -C 0-3 --from 1.5s --to 2s",
    .takes = SR_TAKES_REPORT,
    .estimates = SR_SAMPLED_SOFTIRQS,
    .run = run,
};
