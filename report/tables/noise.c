/* rep noise: all that took a CPU from a thread that should have had it alone. */
#include "report/tables/commands.h"
#include "report/tables/survey.h"

#include <string.h>

#define KIND_THREAD SR_WORK_NONE

/* Names are the file's ids. */
struct noise {
    uint32_t cpu, kind;    /* An sr_work_class, or KIND_THREAD. */
    uint32_t number, name; /* The number is a softirq's. */
    uint32_t function, sender, victim;
    uint32_t recorder;
};

struct sending {
    uint32_t sender, function;
    bool by_recorder;
};

struct cpu_data {
    const struct sr_thread *victim; /* The last selected thread to want it. Held. */
    int64_t counted_ns;             /* Interrupts and work items in its present use. */
    struct noise item;              /* Its last work item, if item_ns is not 0. */
    struct sr_window item_span;
    int64_t item_ns;
    struct sending ipi, waking; /* The second is of the thread that runs. */
};

/* A thread's longest stay on one CPU, for choosing the victims. */
struct stay {
    uint32_t cpu;
    int64_t ns;
};

struct report {
    struct sr_survey survey;
    sr_thread_set owners; /* Of a CPU, while they are being chosen. */
    struct sr_tallies rows;
};

static const struct sr_column columns[] = {
    {"cpu", "CPU", SR_COLUMN_ID, 0, 0},
    {"victim", "FROM", SR_COLUMN_TEXT, SR_COLUMN_OPTIONAL, 0},
    {"kind", "KIND", SR_COLUMN_TEXT, 0, 0},
    {"name", "NAME", SR_COLUMN_TEXT, 0, 0},
    {"sender", "SENT BY", SR_COLUMN_TEXT, 0, 0},
    {"count", "COUNT", SR_COLUMN_COUNT, 0, 0},
    {"total_ns", "TOTAL", SR_COLUMN_TIME, 0, 0},
    {"max_ns", "MAX", SR_COLUMN_TIME, 0, 0},
    {"recorder", NULL, SR_COLUMN_BOOL, 0, 0},
    {NULL, "NOTE", SR_COLUMN_TEXT, SR_COLUMN_IF_ANY, 0},
    {"function", "CALLS", SR_COLUMN_TEXT, SR_COLUMN_IF_ANY | SR_COLUMN_OPTIONAL, 0},
    {"max_start_ns", "AT", SR_COLUMN_INSTANT, SR_COLUMN_OPTIONAL, 0},
    {0},
};

static bool note_stay(void *context, const struct sr_interval *interval)
{
    const struct sr_survey *survey = context;
    const struct sr_thread *thread = interval->thread;
    const char *affinity = sr_dict_string(survey->input->dict, thread->affinity);
    struct stay *stay = thread->data;
    const struct sr_cpu *cpu;
    bool is_pinned;

    if (interval->state != SR_RUNNING || thread->flags || !sr_survey_selects(survey, thread) ||
        !sr_window_overlap(survey->window, interval->start_ns, interval->end_ns))
        return true;
    cpu = sr_replay_find_cpu(survey->replay, interval->cpu);
    is_pinned = affinity && !strpbrk(affinity, ",-");
    if (stay->cpu != interval->cpu)
        *stay = (struct stay){.cpu = interval->cpu};
    stay->ns += sr_window_overlap(survey->window, interval->start_ns, interval->end_ns);
    if ((cpu && cpu->flags) ||
        (is_pinned && sr_rank_is_urgent(sr_rank_of_run(thread, interval->since_ns))) ||
        stay->ns > (survey->input->to_ns - survey->input->from_ns) / 2)
        return sr_thread_set_add(&((struct report *)context)->owners, thread->index);
    return true;
}

/* Narrows the selection to the threads that should have a CPU to themselves. */
static bool select_owners(struct report *report, struct sr_error *err)
{
    const struct sr_observer chooser = {
        .context = report, .thread_data_bytes = sizeof(struct stay), .interval = note_stay};
    bool done = sr_survey_replay(&report->survey, &chooser, INT64_MAX, err);

    sr_array_free(&report->survey.selected);
    report->survey.selected = report->owners;
    return done;
}

static struct cpu_data *data_of(const struct report *report, uint32_t cpu_id)
{
    const struct sr_cpu *cpu = sr_replay_find_cpu(report->survey.replay, cpu_id);

    return cpu ? cpu->data : NULL;
}

/* Since when the CPU's victim has been running or waiting there; or INT64_MAX. */
static int64_t wanted_since(const struct cpu_data *data, uint32_t cpu)
{
    const struct sr_interval *open =
        data && data->victim ? sr_thread_open_interval(data->victim) : NULL;

    return open && open->cpu == cpu && (open->state == SR_RUNNING || open->state == SR_RUNNABLE)
               ? open->since_ns
               : INT64_MAX;
}

static bool count(struct report *report, const struct noise *noise, struct sr_window when,
                  int64_t ns)
{
    struct sr_tally *tally;

    if (ns <= 0 || !sr_window_holds(report->survey.window, when.from_ns) ||
        !sr_survey_has_cpu(&report->survey, noise->cpu))
        return true;
    tally = sr_tallies_put(&report->rows, noise);
    return tally && sr_tally_add(tally, &report->survey, ns, when);
}

static bool count_item(struct report *report, struct cpu_data *data, int64_t more_ns)
{
    int64_t ns = data->item_ns;

    data->item_ns = 0;
    return !ns || count(report, &data->item, data->item_span, ns + SR_MAX(more_ns, 0));
}

static struct sending sending_by(const struct sr_thread *sender, uint32_t function)
{
    return (struct sending){sender ? sender->name : 0, function,
                            sender && sender->flags & SR_THREAD_RECORDER};
}

static bool is_ipi(const char *name)
{
    return strncmp(name, "call_function", strlen("call_function")) == 0 ||
           strcmp(name, "reschedule") == 0 || strcmp(name, "irq_work") == 0 ||
           strcmp(name, "IPI") == 0;
}

static bool on_skipped(void *context, const struct sr_skipped_runs *runs)
{
    struct report *report = context;
    const struct sr_kernel_work *work = &runs->work;
    const struct cpu_data *data = data_of(report, work->cpu);
    struct sr_tally *tally;

    if (wanted_since(data, work->cpu) > work->start_ns ||
        !sr_window_holds(report->survey.window, work->start_ns) ||
        !sr_survey_has_cpu(&report->survey, work->cpu))
        return true;
    tally = sr_tallies_put(&report->rows, &(struct noise){.cpu = work->cpu,
                                                          .kind = SR_WORK_SOFTIRQ,
                                                          .number = work->number,
                                                          .victim = data->victim->name});
    if (tally)
        sr_tally_add_untimed(tally, runs->count, runs->self_ns);
    return tally;
}

static bool on_work(void *context, const struct sr_work_run *run)
{
    struct report *report = context;
    const struct sr_kernel_work *work = &run->work;
    struct cpu_data *data = data_of(report, work->cpu);
    struct sending sent = sending_by(work->queuer, 0);
    int64_t since_ns = wanted_since(data, work->cpu), ns;
    struct noise noise;

    if (data && work->work_class == SR_WORK_IRQ &&
        is_ipi(sr_replay_work_name(report->survey.replay, work))) {
        sent = data->ipi;
        data->ipi = (struct sending){0};
    }
    /* What woke the thread took nothing from it. */
    if (since_ns > (work->work_class == SR_WORK_IRQ ? work->start_ns : run->end_ns))
        return true;
    ns = SR_MIN(run->self_ns, run->end_ns - since_ns);
    data->counted_ns += ns;
    noise = (struct noise){.cpu = work->cpu,
                           .kind = work->work_class,
                           .number = work->work_class == SR_WORK_SOFTIRQ ? work->number : 0,
                           .name = work->name,
                           .function = sent.function,
                           .sender = sent.sender,
                           .victim = data->victim->name,
                           .recorder = sent.by_recorder || work->for_recorder};
    if (work->work_class != SR_WORK_ITEM || run->thread == data->victim)
        return count(report, &noise, (struct sr_window){work->start_ns, run->end_ns}, ns);
    if (!count_item(report, data, 0))
        return false;
    data->item = noise;
    data->item_span = (struct sr_window){work->start_ns, run->end_ns};
    data->item_ns = ns;
    return true;
}

static bool on_cpu_interval(void *context, const struct sr_cpu_interval *interval)
{
    struct cpu_data *data = interval->cpu->data;
    const struct sr_thread *thread = interval->thread;
    struct sr_window taken = {SR_MAX(wanted_since(data, interval->cpu->id), interval->start_ns),
                              interval->end_ns};
    int64_t counted_ns = data->counted_ns;

    data->counted_ns = 0;
    if (!thread || thread == data->victim || taken.from_ns >= taken.to_ns)
        return count_item(context, data, 0);
    /* A worker came for its items, so the last is charged with the coming and going. */
    if (data->item_ns)
        return count_item(context, data, sr_window_ns(taken) - counted_ns);
    return count(
        context,
        &(struct noise){.cpu = interval->cpu->id,
                        .kind = KIND_THREAD,
                        .name = thread->name,
                        .sender = data->waking.sender,
                        .victim = data->victim->name,
                        .recorder = data->waking.by_recorder || thread->flags & SR_THREAD_RECORDER},
        taken, sr_window_ns(taken) - counted_ns);
}

static void offer_victim(const struct report *report, const struct sr_thread *thread)
{
    uint32_t cpu = thread ? sr_thread_open_interval(thread)->cpu : SR_NO_CPU;
    struct cpu_data *data = thread ? data_of(report, cpu) : NULL;

    if (data && sr_thread_set_has(&report->survey.selected, thread->index) &&
        (wanted_since(data, cpu) == INT64_MAX || thread->priority < data->victim->priority))
        sr_thread_assign(&data->victim, thread);
}

static bool on_delay(void *context, const struct sr_delay *delay)
{
    struct cpu_data *data = data_of(context, delay->cpu);

    if (data && delay->finished)
        data->waking = sending_by(delay->wake ? delay->wake->waker : NULL, 0);
    return true;
}

static void see_ipi(const struct report *report, const struct sr_ipi *ipi)
{
    const struct sr_replay *replay = report->survey.replay;
    const char *list = sr_dict_string(report->survey.input->dict, ipi->to_cpus);
    const struct sr_thread *sender =
        ipi->context == SR_CONTEXT_TASK ? sr_replay_find_thread(replay, ipi->tid) : NULL;

    for (size_t i = 0; list && i < sr_replay_cpu_count(replay); i++) {
        const struct sr_cpu *cpu = sr_replay_cpu_at(replay, i);

        if (cpu->flags && sr_affinity_allows(list, cpu->id))
            ((struct cpu_data *)cpu->data)->ipi = sending_by(sender, ipi->name);
    }
}

static bool on_event(void *context, const struct sr_event *event)
{
    const struct report *report = context;
    const struct sr_replay *replay = report->survey.replay;

    /* A thread that was running before the trace began is met at its first interrupt. */
    offer_victim(report, sr_replay_running(replay, event->cpu));
    if (event->type == SR_EVENT_WAKING)
        offer_victim(report, sr_replay_find_thread(replay, event->waking.tid));
    else if (event->type == SR_EVENT_MIGRATE)
        offer_victim(report, sr_replay_find_thread(replay, event->migrate.tid));
    else if (event->type == SR_EVENT_SWITCH)
        offer_victim(report, sr_replay_find_thread(replay, event->switched.prev_tid));
    else if (event->type == SR_EVENT_IPI)
        see_ipi(report, &event->ipi);
    return true;
}

static bool add_row(void *context, const void *key, const void *tally, struct sr_error *err)
{
    const struct sr_survey *survey = context;
    const struct sr_dict *dict = survey->input->dict;
    const struct noise *noise = key;
    const struct sr_tally *row = tally;
    const struct sr_kernel_work work = {.work_class = (enum sr_work_class)noise->kind,
                                        .number = noise->number,
                                        .name = noise->name};
    const struct sr_cell cells[] = {
        sr_cell_id(noise->cpu),
        sr_cell_text(sr_dict_string(dict, noise->victim)),
        sr_cell_text(noise->kind == KIND_THREAD ? "thread" : sr_work_class_names[noise->kind]),
        sr_cell_text(sr_replay_work_name(survey->replay, &work)),
        sr_cell_text(sr_dict_string(dict, noise->sender)),
        sr_cell_int(sr_tally_count(row)),
        sr_cell_int(sr_tally_total_ns(row)),
        sr_cell_int(row->durations.max_ns),
        sr_cell_int(noise->recorder),
        sr_cell_text(noise->recorder ? "the recorder's" : NULL),
        sr_cell_text(sr_dict_string(dict, noise->function)),
        sr_cell_int(row->max_start_ns),
    };

    return sr_table_add(survey->table, cells, err);
}

static bool run(struct sr_call *call, struct sr_error *err)
{
    const struct sr_table_spec spec = {
        .key = "noise", .columns = columns, .sort = "total,cpu,name", .empty = "No noise."};
    struct report report = {.rows = SR_TALLIES(struct noise, struct sr_tally, NULL)};
    const struct sr_observer counter = {.context = &report,
                                        .cpu_data_bytes = sizeof(struct cpu_data),
                                        .delay = on_delay,
                                        .cpu_interval = on_cpu_interval,
                                        .work = on_work,
                                        .skipped = on_skipped,
                                        .event = on_event};
    struct sr_survey *survey = &report.survey;
    bool done = sr_survey_open(survey, call, &spec, err) && sr_survey_prepare(survey, err) &&
                (sr_filter_names_threads(&call->filter) || select_owners(&report, err)) &&
                sr_survey_replay(survey, &counter, INT64_MAX, err) &&
                sr_tallies_drain(&report.rows, add_row, survey, err);

    if (survey->input)
        sr_input_hide_progress(survey->input);
    done = done && sr_table_finish(survey->table, err);
    if (done && !survey->selected.count)
        sr_call_warn(call, sr_filter_names_threads(&call->filter)
                               ? "no thread matches"
                               : "no thread has a CPU to itself; name one with -t or --name");
    else if (done)
        sr_survey_expect(survey, SR_CLASS_IRQ, "hard interrupts");
    sr_tallies_free(&report.rows);
    sr_survey_close(survey);
    return done;
}

const struct sr_command sr_noise_command = {
    .name = "noise",
    .summary = "List all that took a CPU from a thread that should own it",
    .details = "Counts each interrupt, softirq, work item and other thread on a CPU while one of "
               "the selected threads ran or waited there. Without a filter, those are the "
               "programs' threads that ran on an isolated or tickless CPU, are real-time and "
               "pinned to one CPU, or had one CPU for over half the time. The sender queued, "
               "raised or woke it.",
    .example = "noise\nnoise --name poller --sort max\nnoise -C 3",
    .takes = SR_TAKES_REPORT,
    .estimates = SR_SAMPLED_SOFTIRQS,
    .run = run,
};
