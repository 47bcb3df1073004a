/* rep why: from a finding, a thread or a moment to its explanation. */
#include "base/units.h"
#include "report/explain/words/sentence.h"
#include "report/findings/findings.h"
#include "report/input/clocks.h"
#include "report/print/frames.h"
#include "report/print/table.h"
#include "report/print/text.h"
#include "report/requests/explain.h"
#include "report/why/commands.h"
#include "report/why/pick.h"

/* A log line is stamped a little before or after the stall that it reports. */
#define LOG_SLACK_NS (20 * SR_MS)

static bool ask_about_finding(struct sr_input *input, struct sr_question *question,
                              uint64_t *request, struct sr_error *err)
{
    const struct sr_call *call = input->call;
    const struct sr_finding *finding = NULL;
    struct sr_findings findings;
    bool ok = sr_find(input, false, &findings, err);

    if (ok && !call->finding && !findings.list.count)
        ok = sr_fail(err, SR_USAGE,
                     "nothing is unusual here, so name a thread with -t or --name; '" SR_REP_NAME
                     " latency' ranks them");
    ok = ok && sr_findings_get(&findings, SR_MAX(call->finding, 1), &finding, err);
    if (ok && finding->tid == SR_NO_TID)
        ok = sr_fail(err, SR_USAGE, "finding %lu is not about a thread; try '%s'",
                     (unsigned long)finding->number, finding->command);
    if (ok) {
        *question = (struct sr_question){.tid = finding->tid, .window = finding->window};
        *request = finding->request;
    }
    if (ok && !call->finding)
        sr_call_note(call, "No thread was named, so this is finding 1.");
    sr_findings_free(&findings);
    return ok;
}

static bool names_one_tid(const struct sr_filter *filter)
{
    return filter->tids.count == 1 && filter->tids.items[0].first == filter->tids.items[0].last &&
           !filter->tgids.count && !filter->names.count && !filter->excluded.count &&
           !filter->cgroups.count;
}

static bool window_around(const struct sr_input *input, const char *text, struct sr_window *near,
                          struct sr_error *err)
{
    struct sr_instant instant;
    int64_t time_ns;

    if (!sr_instant_parse(text, &instant, err) ||
        !sr_instant_resolve(&instant, input->reader, input->start_ns, &time_ns, err))
        return sr_fail_within(err, "--at");
    if (time_ns < input->start_ns || time_ns > input->end_ns)
        return sr_fail(err, SR_USAGE,
                       "--at %.100s is outside %s; '" SR_REP_NAME " info' has its span", text,
                       input->name);
    *near = (struct sr_window){time_ns - LOG_SLACK_NS, time_ns + LOG_SLACK_NS};
    return true;
}

/* The worst case of the first finding about the selected threads. Its tid is SR_NO_TID if none is.
 */
static bool find_trouble(struct sr_input *input, struct sr_window near,
                         struct sr_question *question, struct sr_error *err)
{
    struct sr_findings findings;
    bool ok = sr_find_near(input, near, &findings, err);

    question->tid = SR_NO_TID;
    if (ok && findings.no_match)
        ok = sr_fail(err, SR_USAGE, "%s", findings.no_match);
    for (size_t i = 0; ok && i < findings.list.count && question->tid == SR_NO_TID; i++) {
        const struct sr_finding *finding = &findings.list.items[i];

        if (!finding->victims.count || finding->request)
            continue;
        *question = (struct sr_question){.tid = finding->tid, .window = finding->window};
        if (finding->count > 1 || findings.list.count > 1)
            sr_call_note(input->call, "This is the worst case of the largest trouble there: %s",
                         finding->text);
    }
    sr_findings_free(&findings);
    return ok;
}

static bool ask_about_thread(struct sr_input *input, struct sr_question *question,
                             struct sr_error *err)
{
    const struct sr_call *call = input->call;
    const char *at = sr_call_text(call, "at", NULL);
    bool has_window = call->filter.from.clock || call->filter.to.clock;
    struct sr_window near = {input->from_ns, input->to_ns};
    struct sr_picked_stall pick;

    if (has_window && names_one_tid(&call->filter)) {
        *question = (struct sr_question){.tid = call->filter.tids.items[0].first, .window = near};
        return true;
    }
    if ((at && !window_around(input, at, &near, err)) || !find_trouble(input, near, question, err))
        return false;
    if (question->tid != SR_NO_TID) {
        question->window = has_window ? near : question->window;
        return true;
    }
    if (!sr_pick_stall(input, near, &pick, err))
        return false;
    *question = pick.question;
    if (has_window)
        question->window = near;
    else if (pick.ordinary)
        sr_call_note(call, "It had no stall; this is its longest sleep, or else its whole life.");
    if (pick.matches > 1)
        sr_call_note(call, "%s threads match; this one stalled longest. Choose another with -t.",
                     sr_show_count(pick.matches).text);
    return true;
}

static bool write_csv(const struct sr_input *input, const struct sr_explanation *explanation,
                      struct sr_error *err)
{
    static const struct sr_column columns[] = {
        {.key = "kind", .kind = SR_COLUMN_TEXT},     {.key = "ns", .kind = SR_COLUMN_TIME},
        {.key = "tid", .kind = SR_COLUMN_ID},        {.key = "name", .kind = SR_COLUMN_TEXT},
        {.key = "inferred", .kind = SR_COLUMN_BOOL}, {.key = "kernel", .kind = SR_COLUMN_STACK},
        {.key = "user", .kind = SR_COLUMN_STACK},    {0},
    };
    const struct sr_table_spec spec = {.key = "causes", .columns = columns};
    struct sr_table *table = NULL;
    bool ok = sr_table_open(&input->call->out, &spec, &table, err);

    for (size_t i = 0; ok && i < explanation->causes.count; i++) {
        const struct sr_cause *cause = &explanation->causes.items[i];
        const struct sr_cell cells[] = {
            sr_cell_text(sr_cause_names[cause->kind]),
            sr_cell_int(cause->ns),
            sr_cell_int_if(cause->tid != SR_NO_TID, cause->tid),
            sr_cell_text(cause->name),
            sr_cell_int(cause->inferred),
            sr_cell_stack(input->dict, cause->kernel_stack),
            sr_cell_stack(input->dict, cause->user_stack),
        };

        ok = sr_table_add(table, cells, err);
    }
    ok = ok && sr_table_finish(table, err);
    sr_table_free(table);
    return ok;
}

static void put_stack(FILE *file, const struct sr_dict *dict, uint32_t stack)
{
    struct sr_frame_label label;

    for (size_t i = 0; i < sr_stack_depth(dict, stack); i++)
        sr_print_line(file, "    %s", sr_stack_name_at(dict, stack, i, &label));
}

/* Those of the longest path, which is the first of each depth. */
static void put_stacks(const struct sr_input *input, const struct sr_explanation *explanation)
{
    FILE *file = input->call->out.file;

    for (const struct sr_step *step = explanation->steps.items; step;
         step = sr_step_main_child(step)) {
        if (!sr_stack_depth(input->dict, step->kernel_stack) &&
            !sr_stack_depth(input->dict, step->user_stack))
            continue;
        (void)fputc('\n', file);
        sr_print_line(file, "%s (%lu), %s:", step->name ? step->name : "", (unsigned long)step->tid,
                      step->what);
        put_stack(file, input->dict, step->kernel_stack);
        put_stack(file, input->dict, step->user_stack);
    }
}

static void hint_at_sampling(const struct sr_input *input, const struct sr_explanation *explanation)
{
    const struct sr_step *last = sr_explanation_last_hop(explanation);

    if (last->kind == SR_STEP_RUNNING && !last->function && last->ns >= 10 * SR_MS &&
        !(input->header->classes & SR_CLASS_SAMPLE))
        sr_print_line(input->call->out.file,
                      "This trace has no samples, which would show what a running thread does.");
}

static bool write_answer(const struct sr_input *input, const struct sr_explanation *explanation,
                         struct sr_error *err)
{
    const struct sr_console *out = &input->call->out;
    struct sr_json json = {.file = out->file};

    if (out->format == SR_FORMAT_CSV)
        return write_csv(input, explanation, err);
    if (out->format == SR_FORMAT_JSON) {
        sr_json_object(&json, NULL);
        sr_explanation_write_json(explanation, &json);
        sr_json_end(&json);
        return true;
    }
    sr_explanation_print(explanation, out);
    hint_at_sampling(input, explanation);
    if (sr_call_has(input->call, "stacks"))
        put_stacks(input, explanation);
    return true;
}

static bool answer(struct sr_input *input, struct sr_error *err)
{
    const struct sr_call *call = input->call;
    struct sr_explanation explanation = {0};
    struct sr_question question = {0};
    uint64_t request = sr_call_number(call, "request", 0);
    bool ok;

    if (request)
        ok = true;
    else if (call->finding || (!sr_filter_picks_threads(&call->filter) && !sr_call_has(call, "at")))
        ok = ask_about_finding(input, &question, &request, err);
    else
        ok = ask_about_thread(input, &question, err);
    question.history_bytes = (size_t)SR_MIN(sr_call_number(call, "memory", 0), SIZE_MAX / 2);
    ok = ok &&
         (request ? sr_explain_request(input, request, question.history_bytes, &explanation, err)
                  : sr_explain(input->reader, &question, &explanation, err));
    sr_input_hide_progress(input);
    if (ok && !request &&
        (explanation.window.from_ns > question.window.from_ns ||
         explanation.window.to_ns < question.window.to_ns))
        sr_call_note(call, "The thread lived for only part of the window; this is that part.");
    ok = ok && write_answer(input, &explanation, err);
    sr_explanation_free(&explanation);
    return ok;
}

static bool run_why(struct sr_call *call, struct sr_error *err)
{
    struct sr_input *input = NULL;
    bool ok;

    if (sr_call_has(call, "at") &&
        (call->finding || call->filter.from.clock || call->filter.to.clock))
        return sr_fail(err, SR_USAGE, "--at cannot go with a finding's number, --from or --to");
    if (sr_call_has(call, "request") && (call->finding || sr_call_has(call, "at")))
        return sr_fail(err, SR_USAGE, "--request cannot go with a finding's number or --at");
    ok = sr_input_open(call, 0, &input, err) && answer(input, err);
    sr_input_close(input);
    return ok;
}

static const struct sr_option options[] = {
    {.name = "at",
     .kind = SR_OPTION_TEXT,
     .value = "TIME",
     .help = "Explain the stall at about this moment, as a log gives it"},
    {.name = "request",
     .kind = SR_OPTION_NUMBER,
     .min = 1,
     .help = "Explain the request with this number in '" SR_REP_NAME " requests'"},
    SR_MIN_DELAY_OPTION,
    {.name = "stacks", .help = "Also print the whole stacks of the longest path"},
    {.name = "memory",
     .kind = SR_OPTION_SIZE,
     .help = "History to hold at a time (8M); the rest goes to temporary files"},
    {0},
};

const struct sr_command sr_why_command = {
    .name = "why",
    .summary = "Split a thread's stall into causes, across threads",
    .details =
        "Takes a finding's number, or a thread and a window. Without a window it takes the "
        "worst case of those threads' first finding; if they have none, their longest time off "
        "CPU. Without a thread it takes the first finding. --top bounds the rows under each "
        "row of the tree.",
    .example = "why 2\nwhy --name frontend\nwhy -t 14233 --from 09:34:41.6 --to +100ms\n"
               "why --name frontend --at 09:34:41.692\nwhy --request 1",
    .takes = (SR_TAKES_REPORT & ~(unsigned)SR_TAKES_SORT) | SR_TAKES_FINDING,
    .estimates = SR_SAMPLED_ALL,
    .options = options,
    .run = run_why,
};
