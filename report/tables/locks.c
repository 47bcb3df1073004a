/* rep locks: waits for contended kernel locks. */
#include "report/print/frames.h"
#include "report/replay/frames.h"
#include "report/tables/commands.h"
#include "report/tables/survey.h"

#include <string.h>

enum lock_grouping {
    BY_CALLER,
    BY_THREAD,
    BY_LOCK,
    BY_STACK,
};

static const char *const grouping_choices[] = {"caller", "thread", "lock", "stack", NULL};

/* While reading: ids of the file. What neither the grouping nor a filter needs stays 0. */
struct site {
    uint32_t thread, flags, lock, name, kernel_stack, user_stack;
};

/* As struct sr_lock_wait, with threads by index. */
struct wait {
    uint32_t thread, owner;
    uint32_t lock, name, flags, kernel_stack, user_stack;
    bool owner_inferred;
};

struct waits {
    struct sr_tally tally;
    struct wait longest;
    uint64_t unfinished;
};

/* A row's longest wait, in merged text. With all but the grouping's part cleared, its key. */
struct description {
    struct sr_group waiter, owner;
    uint32_t type, caller, lock, name, kernel_stack, user_stack;
    uint32_t owner_inferred;
};

struct row {
    struct sr_tally tally;
    struct description longest;
    uint64_t unfinished;
};

static const struct sr_column columns[] = {
    {"count", "COUNT", SR_COLUMN_COUNT, 0, 0},
    {"total_ns", "TOTAL", SR_COLUMN_TIME, 0, 0},
    {"mean_ns", "MEAN", SR_COLUMN_TIME, 0, 0},
    {"min_ns", "MIN", SR_COLUMN_TIME, SR_COLUMN_OPTIONAL, 0},
    {"p50_ns", NULL, SR_COLUMN_TIME, 0, 0},
    {"p99_ns", NULL, SR_COLUMN_TIME, 0, 0},
    {"max_ns", "MAX", SR_COLUMN_TIME, 0, 0},
    {"unfinished", "STUCK", SR_COLUMN_COUNT, SR_COLUMN_IF_ANY, 0},
    {"type", "TYPE", SR_COLUMN_TEXT, 0, 0},
    {"tid", "TID", SR_COLUMN_ID, SR_COLUMN_IF_ANY, 0},
    {"name", "NAME", SR_COLUMN_TEXT, SR_COLUMN_IF_ANY, 0},
    {"caller", "CALLER", SR_COLUMN_TEXT, 0, 0},
    {"lock_id", "ID", SR_COLUMN_ID, SR_COLUMN_IF_ANY, 0},
    {"lock", "LOCK", SR_COLUMN_TEXT, SR_COLUMN_IF_ANY, 0},
    {"owner_tid", NULL, SR_COLUMN_ID, 0, 0},
    {"owner_name", "HELD BY", SR_COLUMN_TEXT, SR_COLUMN_IF_ANY | SR_COLUMN_OPTIONAL, 0},
    {"owner_inferred", NULL, SR_COLUMN_BOOL, 0, 0},
    {"max_start_ns", "AT", SR_COLUMN_INSTANT, SR_COLUMN_OPTIONAL, 0},
    {"max_file", "IN", SR_COLUMN_TEXT, SR_COLUMN_IF_ANY, 0},
    {"kernel", "KERNEL", SR_COLUMN_STACK, SR_COLUMN_BELOW, 0},
    {"user", "USER", SR_COLUMN_STACK, SR_COLUMN_BELOW, 0},
    {0},
};

#define STACK_COLUMNS 2

struct report {
    struct sr_survey survey;
    struct sr_column columns[SR_COUNT(columns)];
    enum lock_grouping by;
    bool needs_threads;
    struct sr_tallies sites, rows;
};

static bool on_lock(void *context, const struct sr_lock_wait *wait)
{
    struct report *report = context;
    int64_t ns = wait->end_ns - wait->start_ns;
    struct site site = {
        .thread = report->needs_threads ? sr_index_of(wait->thread) : SR_NO_THREAD,
        .flags = wait->flags,
        .lock = report->by == BY_LOCK ? wait->lock : 0,
        .name = wait->name,
        .kernel_stack = wait->kernel_stack,
        .user_stack = report->by == BY_STACK ? wait->user_stack : 0,
    };
    struct waits *waits;

    /* A wait that outlasts the trace is shown wherever it began. */
    if (wait->start_ns >= report->survey.window.to_ns ||
        (wait->finished && wait->start_ns < report->survey.window.from_ns) ||
        !sr_survey_has_cpu(&report->survey, wait->cpu))
        return true;
    waits = sr_tallies_put(&report->sites, &site);
    if (!waits)
        return false;
    if (wait->finished ? sr_tally_would_lead(&waits->tally, ns) : !waits->tally.durations.count)
        waits->longest = (struct wait){.thread = sr_index_of(wait->thread),
                                       .owner = sr_index_of(wait->owner),
                                       .lock = wait->lock,
                                       .name = wait->name,
                                       .flags = wait->flags,
                                       .kernel_stack = wait->kernel_stack,
                                       .user_stack = wait->user_stack,
                                       .owner_inferred = wait->owner_inferred};
    waits->unfinished += !wait->finished;
    return !wait->finished || sr_tally_add(&waits->tally, &report->survey, ns,
                                           (struct sr_window){wait->start_ns, wait->end_ns});
}

static void add_waits(void *into, const void *from, bool leads)
{
    struct waits *waits = into;
    const struct waits *more = from;

    if (leads || !waits->tally.durations.count)
        waits->longest = more->longest;
    waits->unfinished += more->unfinished;
}

static struct description describe(struct report *report, const struct wait *wait)
{
    struct sr_survey *survey = &report->survey;
    const struct sr_dict *dict = survey->input->dict;
    uint32_t caller = sr_lock_caller(dict, wait->kernel_stack);
    enum sr_grouping threads = sr_survey_merges(survey) ? SR_BY_NAME : SR_BY_THREAD;
    struct sr_frame_label label;

    return (struct description){
        .waiter =
            sr_survey_group(survey, report->by == BY_THREAD ? wait->thread : SR_NO_THREAD, threads),
        .owner = sr_survey_group(survey, wait->owner, threads),
        .owner_inferred = wait->owner_inferred,
        .type = sr_survey_text(survey, sr_lock_type_name(wait->flags)),
        .caller = caller ? sr_survey_text(survey, sr_frame_name(dict, caller, &label)) : 0,
        .lock = report->by == BY_LOCK && !sr_survey_merges(survey) ? wait->lock : 0,
        .name = sr_survey_string(survey, wait->name),
        .kernel_stack = report->by == BY_STACK ? sr_survey_stack(survey, wait->kernel_stack) : 0,
        .user_stack = report->by == BY_STACK ? sr_survey_stack(survey, wait->user_stack) : 0,
    };
}

static struct description key_of(enum lock_grouping by, const struct description *wait)
{
    struct description key = {.waiter = wait->waiter,
                              .lock = wait->lock,
                              .kernel_stack = wait->kernel_stack,
                              .user_stack = wait->user_stack};

    if (by == BY_THREAD || key.lock)
        return key;
    /* Ids mean nothing across files, so there a lock goes by its name, or else by its caller. */
    if (by == BY_LOCK && wait->name) {
        key.name = wait->name;
        return key;
    }
    key.type = wait->type;
    key.caller = wait->caller;
    /* Without stacks, names are all that tells locks apart. */
    key.name = wait->caller ? 0 : wait->name;
    return key;
}

static void add_to_row(void *into, const void *from, bool leads)
{
    struct row *row = into;
    const struct row *more = from;

    if (leads || !row->longest.type)
        row->longest = more->longest;
    row->unfinished += more->unfinished;
}

static bool collect_site(void *context, const void *site, const void *value, struct sr_error *err)
{
    struct report *report = context;
    const struct waits *waits = value;
    struct row row = {.tally = waits->tally, .unfinished = waits->unfinished};
    struct description key;

    if (!sr_survey_selects_index(&report->survey, ((const struct site *)site)->thread))
        return true;
    row.longest = describe(report, &waits->longest);
    key = key_of(report->by, &row.longest);
    return sr_tallies_add(&report->rows, &key, &row, err);
}

static bool collect(void *context, struct sr_error *err)
{
    struct report *report = context;

    return sr_tallies_drain(&report->sites, collect_site, report, err);
}

static bool add_row(void *context, const void *key, const void *value, struct sr_error *err)
{
    const struct sr_survey *survey = context;
    const struct row *row = value;
    const struct sr_histogram *durations = &row->tally.durations;
    const struct description *longest = &row->longest;
    const char *owner = sr_group_name(survey, &longest->owner);
    const struct sr_cell cells[] = {
        sr_cell_int(durations->count),
        sr_cell_int(durations->total_ns),
        sr_cell_int(sr_tally_mean_ns(&row->tally)),
        sr_cell_int(durations->min_ns),
        sr_cell_int(sr_histogram_percentile(durations, 500)),
        sr_cell_int(sr_histogram_percentile(durations, 990)),
        sr_cell_int(durations->max_ns),
        sr_cell_int(row->unfinished),
        sr_survey_cell(survey, longest->type),
        sr_cell_id(longest->waiter.tid),
        sr_cell_text(sr_group_name(survey, &longest->waiter)),
        sr_survey_cell(survey, longest->caller),
        sr_cell_int_if(longest->lock != 0, longest->lock),
        sr_survey_cell(survey, longest->name),
        sr_cell_id(longest->owner.tid),
        sr_cell_text(owner),
        sr_cell_int_if(owner != NULL, longest->owner_inferred),
        sr_cell_int_if(durations->count != 0, row->tally.max_start_ns),
        sr_cell_text(sr_survey_merges(survey) ? row->tally.max_file : NULL),
        sr_cell_stack(survey->names, longest->kernel_stack),
        sr_cell_stack(survey->names, longest->user_stack),
    };

    (void)key;
    return sr_table_add(survey->table, cells, err);
}

static bool run(struct sr_call *call, struct sr_error *err)
{
    struct report report = {.by = (enum lock_grouping)sr_call_number(call, "by", BY_CALLER),
                            .sites = SR_TALLIES(struct site, struct waits, add_waits),
                            .rows = SR_TALLIES(struct description, struct row, add_to_row)};
    const struct sr_table_spec spec = {.key = "locks",
                                       .columns = report.columns,
                                       .sort = "total,type,caller",
                                       .text_rows = report.by == BY_STACK ? 10 : 0,
                                       .empty = "No lock contention."};
    const struct sr_observer observer = {
        .context = &report, .lock = on_lock, .gone = sr_survey_log_thread};
    bool done;

    report.needs_threads = report.by == BY_THREAD || sr_filter_picks_threads(&call->filter);
    memcpy(report.columns, columns, sizeof(columns));
    for (size_t i = 1; report.by != BY_STACK && i <= STACK_COLUMNS; i++)
        report.columns[SR_COUNT(columns) - 1 - i].flags = SR_COLUMN_LEFT_OUT;
    done = sr_survey_open(&report.survey, call, &spec, err) &&
           sr_survey_run(&report.survey, &observer, collect, err);
    if (done)
        sr_survey_expect(&report.survey, SR_CLASS_LOCK, "lock waits");
    done = done && sr_tallies_drain(&report.rows, add_row, &report.survey, err) &&
           sr_table_finish(report.survey.table, err);
    sr_tallies_free(&report.rows);
    sr_survey_close(&report.survey);
    return done;
}

static const struct sr_option options[] = {
    {.name = "by",
     .kind = SR_OPTION_CHOICE,
     .choices = grouping_choices,
     .help = "What a row stands for (default: caller)"},
    {0},
};

const struct sr_command sr_locks_command = {
    .name = "locks",
    .summary = "Rank waits for contended kernel locks",
    .details = "The caller is the first frame outside the locking code. Where a row mixes types, "
               "callers, locks or owners, it shows those of its longest wait. STUCK counts the "
               "waits that had not ended when the trace did; they are in no other figure.",
    .example = "locks --sort max\nlocks --by stack -p 1234",
    .takes = SR_TAKES_REPORT | SR_TAKES_FILES,
    .options = options,
    .run = run,
};
