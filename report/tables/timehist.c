/* rep timehist: a row for each turn on a CPU, with the wait that led to it. */
#include "base/units.h"
#include "format/schema.h"
#include "report/tables/commands.h"
#include "report/tables/survey.h"

#include <string.h>

/* What a thread has been through since it last left a CPU. Zeroed, nothing is known. */
struct turn {
    bool has_wait, has_delay, has_run, has_wake, has_late;
    bool doubtful; /* Part of the wait was not seen. */
    bool timer;
    enum sr_state wait_state;
    enum sr_context context;
    const struct sr_thread *waker; /* Held. */
    uint32_t kernel_stack, user_stack;
    int64_t wait_ns, delay_ns, run_ns, late_ns;
};

static const struct sr_column columns[] = {
    {"time_ns", "TIME", SR_COLUMN_INSTANT, 0, 0},
    {"cpu", "CPU", SR_COLUMN_ID, 0, 4},
    {"tid", "TID", SR_COLUMN_ID, 0, 7},
    {"name", "NAME", SR_COLUMN_TEXT, 0, 15},
    {"wait_ns", "WAIT", SR_COLUMN_TIME, 0, 0},
    {"delay_ns", "DELAY", SR_COLUMN_TIME, 0, 0},
    {"run_ns", "RUN", SR_COLUMN_TIME, 0, 0},
    {"state", "LEFT", SR_COLUMN_TEXT, 0, 4},
    {"wait_state", NULL, SR_COLUMN_TEXT, 0, 0},
    {"context", NULL, SR_COLUMN_TEXT, 0, 0},
    {"waker_tid", NULL, SR_COLUMN_ID, 0, 0},
    {"next_tid", NULL, SR_COLUMN_ID, 0, 0},
    {NULL, "WOKEN BY", SR_COLUMN_TEXT, SR_COLUMN_OPTIONAL, 15},
    {"kernel", "KERNEL", SR_COLUMN_STACK, SR_COLUMN_BELOW, 0},
    {"user", "USER", SR_COLUMN_STACK, SR_COLUMN_BELOW, 0},
    {"late_ns", NULL, SR_COLUMN_TIME, 0, 0},
    {0},
};

struct report {
    struct sr_survey survey;
    struct sr_column columns[SR_COUNT(columns)];
    bool with_idle;
    int64_t min_delay_ns, min_wait_ns;
    int64_t named_until_ns; /* When to look ahead again for frames' names. */
};

static void reset(struct turn *turn)
{
    sr_thread_drop(turn->waker);
    *turn = (struct turn){0};
}

static bool on_gone(void *context, const struct sr_thread *thread)
{
    (void)context;
    reset(thread->data);
    return true;
}

static void note_wait(struct turn *turn, const struct sr_interval *interval)
{
    turn->doubtful |= (interval->flags & SR_INTERVAL_FOUND) != 0;
    if (!turn->has_wait)
        turn->wait_state = interval->state;
    turn->has_wait = true;
    turn->wait_ns += interval->end_ns - interval->since_ns;
    turn->kernel_stack = interval->kernel_stack;
    turn->user_stack = interval->user_stack;
}

static bool on_interval(void *context, const struct sr_interval *interval)
{
    struct turn *turn = interval->thread->data;

    (void)context;
    if (interval->state == SR_RUNNING) {
        turn->run_ns = interval->end_ns - interval->since_ns;
        turn->has_run = !(interval->flags & SR_INTERVAL_FOUND);
    } else if (interval->state == SR_UNKNOWN) {
        reset(turn);
        turn->doubtful = true;
    } else {
        note_wait(turn, interval);
    }
    if (interval->wake) {
        turn->has_wake = true;
        sr_thread_assign(&turn->waker, interval->wake->waker);
        turn->context = interval->wake->context;
        turn->timer = interval->wake->timer;
    }
    return true;
}

static bool on_delay(void *context, const struct sr_delay *delay)
{
    struct turn *turn = delay->thread->data;

    (void)context;
    turn->has_delay = !delay->found;
    turn->delay_ns = delay->delay_ns;
    turn->late_ns = sr_lateness_ns(delay);
    turn->has_late = turn->late_ns >= 0;
    return true;
}

/* A CPU's data is the turn of its idle task. */
static bool on_cpu_interval(void *context, const struct sr_cpu_interval *interval)
{
    struct turn *turn = interval->cpu->data;

    (void)context;
    turn->has_run = interval->use == SR_USE_IDLE;
    turn->run_ns = interval->end_ns - interval->start_ns;
    return true;
}

static const char *woken_by(const struct sr_survey *survey, const struct turn *turn)
{
    if (!turn->has_wake)
        return NULL;
    if (turn->timer)
        return "a timer";
    return turn->waker ? sr_replay_thread_name(survey->replay, turn->waker)
                       : sr_name_at(sr_context_names, turn->context);
}

static bool emit(struct sr_survey *survey, const struct sr_handover *handover,
                 const struct turn *turn)
{
    const struct sr_switch *switched = &handover->event->switched;
    const struct sr_cell cells[] = {
        sr_cell_int(handover->event->time_ns - survey->input->start_ns),
        sr_cell_int(handover->cpu->id),
        handover->prev ? sr_cell_tid(handover->prev) : sr_cell_int(0),
        handover->prev ? sr_cell_thread_name(survey, handover->prev) : sr_cell_text("<idle>"),
        sr_cell_int_if(turn->has_wait && !turn->doubtful, turn->wait_ns),
        sr_cell_int_if(turn->has_delay, turn->delay_ns),
        sr_cell_int_if(turn->has_run, turn->run_ns),
        sr_cell_text(sr_name_at(sr_task_state_names,
                                handover->voluntary ? switched->state : SR_TASK_RUNNABLE)),
        sr_cell_text(turn->has_wait ? sr_state_names[turn->wait_state] : NULL),
        sr_cell_text(turn->has_wake ? sr_name_at(sr_context_names, turn->context) : NULL),
        sr_cell_tid(turn->waker),
        sr_cell_id(switched->next_tid),
        sr_cell_text(woken_by(survey, turn)),
        sr_cell_stack(survey->input->dict, turn->kernel_stack),
        sr_cell_stack(survey->input->dict, turn->user_stack),
        sr_cell_int_if(turn->has_late, turn->late_ns),
    };

    return sr_survey_emit(survey, cells);
}

/* A frame's name can come a little later in the file than the first stack that has it. */
static void read_names(struct report *report, int64_t now_ns)
{
    struct sr_survey *survey = &report->survey;

    if (now_ns < report->named_until_ns)
        return;
    report->named_until_ns = now_ns + SR_SECOND;
    if (!sr_reader_read_names(survey->input->reader, 0, &survey->error))
        sr_replay_stop(survey->replay);
}

static bool on_handover(void *context, const struct sr_handover *handover)
{
    struct report *report = context;
    struct sr_survey *survey = &report->survey;
    struct turn *turn = handover->prev ? handover->prev->data : handover->cpu->data;
    bool is_idle = handover->event->switched.prev_tid == 0;

    if ((handover->prev || (is_idle && report->with_idle)) &&
        sr_window_holds(survey->window, handover->event->time_ns) &&
        turn->delay_ns >= report->min_delay_ns && turn->wait_ns >= report->min_wait_ns &&
        sr_survey_has_cpu(survey, handover->cpu->id) && sr_survey_selects(survey, handover->prev)) {
        read_names(report, handover->event->time_ns);
        emit(survey, handover, turn);
    }
    reset(turn);
    return true;
}

static bool run(struct sr_call *call, struct sr_error *err)
{
    bool with_stacks = sr_call_has(call, "stacks");
    struct report report = {
        .with_idle = sr_call_has(call, "idle"),
        .min_delay_ns = (int64_t)sr_call_number(call, "min-delay", 0),
        .min_wait_ns = (int64_t)sr_call_number(call, "min-wait", 0),
        .named_until_ns = with_stacks ? 0 : INT64_MAX,
    };
    struct sr_survey *survey = &report.survey;
    const struct sr_table_spec spec = {.key = "switches",
                                       .columns = report.columns,
                                       .text_rows = SIZE_MAX,
                                       .empty = "No switches.",
                                       .streams = true};
    const struct sr_observer observer = {
        .context = &report,
        .thread_data_bytes = sizeof(struct turn),
        .cpu_data_bytes = sizeof(struct turn),
        .interval = on_interval,
        .delay = on_delay,
        .cpu_interval = on_cpu_interval,
        .handover = on_handover,
        .gone = on_gone,
    };
    bool done;

    memcpy(report.columns, columns, sizeof(columns));
    for (size_t i = 0; !with_stacks && i < SR_COUNT(columns); i++)
        if (columns[i].kind == SR_COLUMN_STACK)
            report.columns[i].flags = SR_COLUMN_LEFT_OUT;
    done = sr_survey_open(survey, call, &spec, err) && sr_survey_prepare(survey, err) &&
           sr_survey_list(survey, &observer, survey->window.to_ns, err) &&
           sr_table_finish(survey->table, err);
    sr_survey_close(survey);
    return done;
}

static const struct sr_option options[] = {
    {.name = "stacks", .help = "Show where each row's wait began"},
    {.name = "idle", .help = "List the turns of each CPU's idle task too"},
    {.name = "min-delay", .kind = SR_OPTION_TIME, .help = "Only rows with at least this delay"},
    {.name = "min-wait", .kind = SR_OPTION_TIME, .help = "Only rows with at least this wait"},
    {0},
};

const struct sr_command sr_timehist_command = {
    .name = "timehist",
    .summary = "List each turn on a CPU, with the wait before it",
    .details = "A row reads from left to right: the thread was off CPU for WAIT, of which DELAY "
               "was spent waiting for a CPU; then it ran for RUN, and at TIME it left in the state "
               "LEFT. JSON is one object a line.",
    .example = "timehist --min-delay 5ms\ntimehist -t 1234 --from 1.2s --to +50ms --stacks",
    .takes = SR_TAKES_REPORT & ~SR_TAKES_SORT,
    .estimates = SR_SAMPLED_PREEMPTIONS | SR_SAMPLED_SHORT_WAITS,
    .options = options,
    .run = run,
};
