/* rep stacks: time by call path. */
#include "format/schema.h"
#include "report/print/frames.h"
#include "report/print/text.h"
#include "report/tables/commands.h"
#include "report/tables/survey.h"
#include "sites/site.h"

#include <inttypes.h>

#define ALL_STATES SR_STATES

enum view {
    OFF_CPU,
    WAKER,
    ON_CPU,
};

/* While reading: threads by index, and ids of the file. */
struct path {
    uint32_t thread, kernel_stack, user_stack;
    uint32_t waker, context;
};

struct row_key {
    struct sr_group group, waker;
    uint32_t kernel_stack, user_stack, context;
};

struct figures {
    uint64_t count;
    int64_t total_ns, max_ns, estimated_ns;
    int64_t state_ns[SR_STATES];
    bool is_active; /* One of the waits began or ended in the trace, or was for a mutex. */
};

/* The wait that a thread is in, which comes as several intervals. */
struct wait {
    bool counted, is_active, is_estimated;
    int64_t ns;
};

struct report {
    struct sr_survey survey;
    enum view view;
    enum sr_state state;
    bool folded;
    struct sr_totals paths, rows;
    struct sr_classifier classifier;
};

static const char *const state_choices[] = {"runnable", "throttled", "sleeping", "blocked", NULL};

static const struct sr_column columns[] = {
    {"total_ns", "TOTAL", SR_COLUMN_TIME, 0, 0},
    {"count", "COUNT", SR_COLUMN_COUNT, 0, 0},
    {"max_ns", "MAX", SR_COLUMN_TIME, SR_COLUMN_IF_ANY, 0},
    {"tid", "TID", SR_COLUMN_ID, SR_COLUMN_IF_ANY, 0},
    {"tgid", NULL, SR_COLUMN_ID, 0, 0},
    {"name", "NAME", SR_COLUMN_TEXT, 0, 0},
    {"runnable_ns", NULL, SR_COLUMN_TIME, 0, 0},
    {"throttled_ns", NULL, SR_COLUMN_TIME, 0, 0},
    {"sleeping_ns", NULL, SR_COLUMN_TIME, 0, 0},
    {"blocked_ns", NULL, SR_COLUMN_TIME, 0, 0},
    {NULL, "MOSTLY", SR_COLUMN_TEXT, SR_COLUMN_IF_ANY, 0},
    {"context", "CONTEXT", SR_COLUMN_TEXT, SR_COLUMN_IF_ANY, 0},
    {"waker_tid", "BY TID", SR_COLUMN_ID, SR_COLUMN_IF_ANY, 0},
    {"waker_name", "WOKEN BY", SR_COLUMN_TEXT, SR_COLUMN_IF_ANY, 0},
    {"user_status", NULL, SR_COLUMN_TEXT, 0, 0},
    {NULL, "USER STACK", SR_COLUMN_TEXT, SR_COLUMN_IF_ANY, 0},
    {"kernel", "KERNEL", SR_COLUMN_STACK, SR_COLUMN_BELOW, 0},
    {"user", "USER", SR_COLUMN_STACK, SR_COLUMN_BELOW, 0},
    {"idle", NULL, SR_COLUMN_BOOL, 0, 0},
    {"estimated_ns", "ESTIMATED", SR_COLUMN_TIME, SR_COLUMN_IF_ANY, 0},
    {0},
};

static void add_figures(void *sum, const void *part)
{
    struct figures *figures = sum;
    const struct figures *more = part;

    figures->count += more->count;
    figures->is_active |= more->is_active;
    figures->total_ns = sr_add_ns(figures->total_ns, more->total_ns);
    figures->estimated_ns = sr_add_ns(figures->estimated_ns, more->estimated_ns);
    figures->max_ns = SR_MAX(figures->max_ns, more->max_ns);
    for (size_t i = 0; i < SR_STATES; i++)
        figures->state_ns[i] = sr_add_ns(figures->state_ns[i], more->state_ns[i]);
}

static struct figures *figures_of(struct report *report, const struct path *path)
{
    sr_totals_allow_for(&report->paths, sr_replay_thread_count(report->survey.replay));
    return sr_totals_put(&report->paths, path);
}

static bool charge(struct report *report, const struct path *path, struct wait *wait,
                   enum sr_state state, int64_t ns)
{
    struct figures *figures = figures_of(report, path);

    if (!figures)
        return false;
    wait->ns += ns;
    figures->count += !wait->counted;
    figures->total_ns += ns;
    figures->estimated_ns += wait->is_estimated ? ns : 0;
    figures->state_ns[state] += ns;
    figures->max_ns = SR_MAX(figures->max_ns, wait->ns);
    figures->is_active |= wait->is_active;
    wait->counted = true;
    return true;
}

static bool on_interval(void *context, const struct sr_interval *interval)
{
    struct report *report = context;
    const struct sr_wake *wake = interval->wake;
    struct wait *wait = interval->thread->data;
    int64_t ns = sr_window_overlap(report->survey.window, interval->start_ns, interval->end_ns);
    const struct sr_interval estimate = sr_interval_for_totals(interval);
    struct path path = {interval->thread->index, estimate.kernel_stack, estimate.user_stack,
                        SR_NO_THREAD, SR_CONTEXTS};

    if (interval->state == SR_RUNNING || interval->state == SR_UNKNOWN) {
        *wait = (struct wait){0};
        return true;
    }
    if (!ns || (report->state != ALL_STATES && report->state != interval->state) ||
        !sr_survey_has_cpu(&report->survey, interval->cpu))
        return true;
    if (report->view == WAKER) {
        if (!wake || interval->state < SR_SLEEPING)
            return true;
        path = (struct path){path.thread, wake->kernel_stack, wake->user_stack,
                             sr_index_of(wake->waker), wake->context};
        /* The user stack under an interrupt is a bystander's. */
        if (wake->context != SR_CONTEXT_TASK)
            path.user_stack = 0;
    }
    wait->is_estimated =
        report->view == WAKER ? wake->presumed : interval->stack_source != SR_STACKS_TAKEN;
    wait->is_active = !(interval->flags & SR_INTERVAL_FOUND) ||
                      !(interval->flags & SR_INTERVAL_CUT_END) ||
                      sr_object_is_mutex(interval->object);
    return charge(report, &path, wait, interval->state, ns);
}

static bool on_sample(void *context, const struct sr_thread *thread, const struct sr_event *event)
{
    struct report *report = context;
    struct path path = {thread ? thread->index : 0, event->sample.kernel_stack,
                        event->sample.user_stack, SR_NO_THREAD, SR_CONTEXTS};
    struct figures *figures;

    if (!thread || !sr_window_holds(report->survey.window, event->time_ns) ||
        !sr_survey_has_cpu(&report->survey, event->cpu))
        return true;
    figures = figures_of(report, &path);
    if (figures)
        figures->count += sr_sample_weight(&event->sample);
    return figures;
}

static bool collect_path(void *context, const void *path_key, const void *totals,
                         struct sr_error *err)
{
    struct report *report = context;
    const struct path *path = path_key;
    struct figures figures = *(const struct figures *)totals;
    struct sr_survey *survey = &report->survey;
    struct row_key key = {.context = path->context};

    if (!sr_survey_selects_index(survey, path->thread))
        return true;
    if (report->view == ON_CPU)
        figures.total_ns =
            (int64_t)SR_MIN(figures.count, UINT32_MAX) * sr_sample_period_ns(survey->input->header);
    key.group = sr_survey_group(survey, path->thread, survey->grouping);
    key.waker = sr_survey_group(survey, path->waker, survey->grouping);
    key.kernel_stack = sr_survey_stack(survey, path->kernel_stack);
    key.user_stack = sr_survey_stack(survey, path->user_stack);
    return sr_totals_add(&report->rows, &key, &figures, err);
}

static bool collect(void *context, struct sr_error *err)
{
    struct report *report = context;

    sr_totals_allow_for(&report->rows, sr_replay_thread_count(report->survey.replay));
    return sr_totals_drain(&report->paths, collect_path, report, err);
}

static const char *main_state(const struct figures *figures)
{
    size_t longest = SR_RUNNABLE;

    for (size_t i = SR_RUNNABLE; i <= SR_BLOCKED; i++)
        longest = figures->state_ns[i] > figures->state_ns[longest] ? i : longest;
    return figures->state_ns[longest] ? sr_state_names[longest] : NULL;
}

/* By its stacks; or its sleeps fill the trace, and they show no harm. */
static bool is_idle(struct report *report, const struct row_key *key, const struct figures *figures)
{
    struct sr_site site;
    enum sr_role role;

    if (report->view != OFF_CPU || figures->state_ns[SR_SLEEPING] < figures->total_ns / 2)
        return false;
    site = sr_site_of(&report->classifier, (struct sr_stacks){key->kernel_stack, key->user_stack},
                      SR_TASK_SLEEPING, false);
    role = sr_site_role(&site);
    return role == SR_ROLE_WORK || role == SR_ROLE_PAUSE ||
           (role == SR_ROLE_UNKNOWN && !figures->is_active);
}

static bool add_row(struct report *report, const struct row_key *key, const struct figures *figures,
                    struct sr_error *err)
{
    const struct sr_survey *survey = &report->survey;
    const struct sr_stack *user = sr_dict_stack(survey->names, key->user_stack);
    bool waits = report->view != ON_CPU, queues = report->view == OFF_CPU;
    const struct sr_cell cells[] = {
        sr_cell_int_if(waits || figures->total_ns, figures->total_ns),
        sr_cell_int(figures->count),
        sr_cell_int_if(waits, figures->max_ns),
        sr_cell_id(key->group.tid),
        sr_cell_id(key->group.tgid),
        sr_cell_text(sr_group_name(survey, &key->group)),
        sr_cell_int_if(queues, figures->state_ns[SR_RUNNABLE]),
        sr_cell_int_if(queues && survey->facts & SR_FACT_THROTTLING,
                       figures->state_ns[SR_THROTTLED]),
        sr_cell_int_if(waits, figures->state_ns[SR_SLEEPING]),
        sr_cell_int_if(waits, figures->state_ns[SR_BLOCKED]),
        sr_cell_text(main_state(figures)),
        sr_cell_text(sr_name_at(sr_context_names, key->context)),
        sr_cell_id(key->waker.tid),
        sr_cell_text(sr_group_name(survey, &key->waker)),
        sr_cell_text(user ? sr_name_at(sr_stack_status_names, user->status) : NULL),
        sr_cell_text(user ? sr_stack_status_text((enum sr_stack_status)user->status) : NULL),
        sr_cell_stack(survey->names, key->kernel_stack),
        sr_cell_stack(survey->names, key->user_stack),
        sr_cell_int(is_idle(report, key, figures)),
        sr_cell_int(figures->estimated_ns),
    };

    return sr_table_add(survey->table, cells, err);
}

static void fold_stack(FILE *file, const struct sr_dict *names, uint32_t stack, const char *suffix)
{
    struct sr_frame_label label;

    if (sr_stack_mark(names, stack, &label))
        fprintf(file, ";%s%s", label.text, suffix);
    for (size_t i = sr_stack_depth(names, stack); i--;) {
        fputc(';', file);
        sr_put_folded(file, sr_stack_name_at(names, stack, i, &label));
        fputs(suffix, file);
    }
}

static void fold_row(const struct report *report, const struct row_key *key,
                     const struct figures *figures)
{
    const struct sr_dict *names = report->survey.names;
    const char *name = sr_group_name(&report->survey, &key->group);
    const char *waker = sr_group_name(&report->survey, &key->waker);
    FILE *file = report->survey.call->out.file;

    sr_put_folded(file, name && *name ? name : "[unnamed]");
    if (report->view == WAKER) {
        fputc(';', file);
        sr_put_folded(file, waker ? waker : sr_name_at(sr_context_names, key->context));
        fputs("_[w]", file);
    }
    fold_stack(file, names, key->user_stack, "");
    fold_stack(file, names, key->kernel_stack, "_[k]");
    fprintf(file, " %" PRIu64 "\n",
            report->view == ON_CPU ? figures->count : (uint64_t)figures->total_ns);
}

static void warn_of_absence(const struct report *report)
{
    const struct sr_survey *survey = &report->survey;

    if (report->view == ON_CPU)
        sr_survey_expect(survey, SR_CLASS_SAMPLE, "samples (" SR_REC_NAME " --sample HZ)");
    else if (!(survey->facts & (SR_FACT_KERNEL_STACKS | SR_FACT_USER_STACKS)))
        sr_call_warn(survey->call, "stacks were not recorded");
}

static bool print_row(void *context, const void *key, const void *figures, struct sr_error *err)
{
    struct report *report = context;

    if (!report->folded)
        return add_row(report, key, figures, err);
    fold_row(report, key, figures);
    return true;
}

static bool print(struct report *report, struct sr_error *err)
{
    warn_of_absence(report);
    report->classifier = sr_classifier_new(report->survey.names);
    return sr_totals_drain(&report->rows, print_row, report, err) &&
           (report->folded || sr_table_finish(report->survey.table, err));
}

static bool configure(struct report *report, struct sr_error *err)
{
    const struct sr_call *call = report->survey.call;

    report->folded = sr_call_has(call, "folded");
    if (sr_call_has(call, "on-cpu") && (sr_call_has(call, "waker") || sr_call_has(call, "state")))
        return sr_fail(err, SR_USAGE, "--on-cpu shows no waits, so it takes no --waker or --state");
    if (report->folded && (call->out.format != SR_FORMAT_TEXT || call->out.sort || call->out.top))
        return sr_fail(err, SR_USAGE,
                       "--folded prints every stack in its own format, so it takes no --json, "
                       "--csv, --sort or --top");
    if (!sr_survey_choose_grouping(&report->survey, err))
        return false;
    if (report->folded && !sr_call_has(call, "by"))
        report->survey.grouping = SR_BY_NAME;
    report->view = sr_call_has(call, "on-cpu")  ? ON_CPU
                   : sr_call_has(call, "waker") ? WAKER
                                                : OFF_CPU;
    report->state = sr_call_has(call, "state")
                        ? (enum sr_state)(SR_RUNNABLE + sr_call_number(call, "state", 0))
                        : ALL_STATES;
    return true;
}

static bool run(struct sr_call *call, struct sr_error *err)
{
    const struct sr_table_spec spec = {.key = "stacks",
                                       .columns = columns,
                                       .sort = call->out.format == SR_FORMAT_TEXT
                                                   ? "idle:asc,total,count,tid,name"
                                                   : "total,count,tid,name",
                                       .text_rows = 10,
                                       .empty = "No stacks."};
    struct report report = {.paths = SR_TOTALS(struct path, struct figures, add_figures),
                            .rows = SR_TOTALS(struct row_key, struct figures, add_figures)};
    const struct sr_observer waits = {.context = &report,
                                      .thread_data_bytes = sizeof(struct wait),
                                      .interval = on_interval,
                                      .gone = sr_survey_log_thread};
    const struct sr_observer samples = {
        .context = &report, .sample = on_sample, .gone = sr_survey_log_thread};
    bool done =
        sr_survey_open(&report.survey, call, &spec, err) && configure(&report, err) &&
        sr_survey_run(&report.survey, report.view == ON_CPU ? &samples : &waits, collect, err) &&
        print(&report, err);

    sr_classifier_free(&report.classifier);
    sr_totals_free(&report.rows);
    sr_survey_close(&report.survey);
    return done;
}

static const struct sr_option options[] = {
    {.name = "waker", .help = "Charge each sleep to the stack that ended it"},
    {.name = "on-cpu", .help = "Show the on-CPU samples instead"},
    {.name = "state",
     .kind = SR_OPTION_CHOICE,
     .choices = state_choices,
     .help = "Only time in this state"},
    {.name = "folded", .help = "Print a line a stack, for flame graphs"},
    SR_GROUPING_OPTION,
    {0},
};

const struct sr_command sr_stacks_command = {
    .name = "stacks",
    .summary = "Rank call paths by time off CPU, or on it",
    .details = "Time off CPU, from a switch-out to the next switch-in, is charged to the stack at "
               "the switch-out. Stacks with the same function names are one. As text, waits for "
               "work come last. Folded values are "
               "nanoseconds, or samples with --on-cpu.",
    .example = "stacks --state blocked\nstacks --name frontend --waker\nstacks -p 1234 --folded",
    .takes = SR_TAKES_REPORT | SR_TAKES_FILES,
    .estimates = SR_SAMPLED_ALL & ~SR_SAMPLED_SOFTIRQS,
    .options = options,
    .run = run,
};
