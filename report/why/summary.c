/* rep summary: the first screen. */
#include "base/system.h"
#include "base/units.h"
#include "report/explain/explanation.h"
#include "report/findings/findings.h"
#include "report/print/table.h"
#include "report/print/text.h"
#include "report/why/commands.h"
#include "report/words/phrase.h"

#include <string.h>

#define SCREEN_FINDINGS 4
#define MARKDOWN_TREES 3
#define PROSE_CELLS 100

static size_t shown_count(const struct sr_findings *findings, size_t top, size_t otherwise)
{
    return SR_MIN(findings->list.count, top ? top : otherwise);
}

static void write_json(const struct sr_input *input, const struct sr_findings *findings)
{
    const struct sr_console *out = &input->call->out;
    struct sr_json json = {.file = out->file};

    sr_json_object(&json, NULL);
    sr_json_text(&json, "host", sr_header_get(input->header, "host"));
    sr_json_text(&json, "kernel", sr_header_get(input->header, "kernel"));
    sr_json_int(&json, "duration_ns", input->to_ns - input->from_ns);
    sr_json_text(&json, "overview", findings->overview);
    sr_json_bool(&json, "trusted", findings->trusted);
    sr_json_text(&json, "trust", findings->trust);
    sr_json_text(&json, "scope", findings->scope);
    sr_json_array(&json, "findings");
    for (size_t i = 0; i < shown_count(findings, out->top, SIZE_MAX); i++) {
        sr_json_object(&json, NULL);
        sr_finding_write_json(&findings->list.items[i], input, &json);
        sr_finding_write_details(&findings->list.items[i], input, &json);
        sr_json_end(&json);
    }
    sr_json_end(&json);
    sr_json_uint(&json, "idle_loops", findings->idle_loops);
    sr_json_uint(&json, "unexamined", findings->unexamined);
    sr_json_end(&json);
}

static bool write_csv(const struct sr_input *input, const struct sr_findings *findings,
                      struct sr_error *err)
{
    static const struct sr_column columns[] = {
        {.key = "number", .kind = SR_COLUMN_ID},
        {.key = "kind", .kind = SR_COLUMN_TEXT},
        {.key = "tid", .kind = SR_COLUMN_ID},
        {.key = "name", .kind = SR_COLUMN_TEXT},
        {.key = "start_ns", .kind = SR_COLUMN_INSTANT},
        {.key = "count", .kind = SR_COLUMN_COUNT},
        {.key = "worst_ns", .kind = SR_COLUMN_TIME},
        {.key = "total_ns", .kind = SR_COLUMN_TIME},
        {.key = "text", .kind = SR_COLUMN_TEXT},
        {.key = "command", .kind = SR_COLUMN_TEXT},
        {0},
    };
    const struct sr_table_spec spec = {.key = "findings", .columns = columns};
    struct sr_table *table = NULL;
    bool ok = sr_table_open(&input->call->out, &spec, &table, err);

    for (size_t i = 0; ok && i < findings->list.count; i++) {
        const struct sr_finding *finding = &findings->list.items[i];
        const struct sr_cell cells[] = {
            sr_cell_int(finding->number),
            sr_cell_text(sr_finding_names[finding->kind]),
            sr_cell_int_if(finding->tid != SR_NO_TID, finding->tid),
            sr_cell_text(finding->name),
            sr_cell_int(finding->window.from_ns - input->start_ns),
            sr_cell_int(finding->count),
            sr_cell_int(finding->worst_ns),
            sr_cell_int(finding->total_ns),
            sr_cell_text(finding->text),
            sr_cell_text(finding->command),
        };

        ok = sr_table_add(table, cells, err);
    }
    ok = ok && sr_table_finish(table, err);
    sr_table_free(table);
    return ok;
}

static void say_all_clear(struct sr_phrase *text, const struct sr_findings *findings)
{
    if (findings->no_match)
        sr_say(text, "Nothing was looked at: %s", findings->no_match);
    else
        sr_say(text, "Nothing unusual%s. %s", findings->trusted ? "" : " in what was recorded",
               findings->scope);
}

static void say_left_out(struct sr_phrase *text, const struct sr_findings *findings, size_t shown)
{
    const struct {
        uint64_t count;
        const char *what, *how;
    } parts[] = {
        {findings->list.count - shown, "more finding", "--top all"},
        {findings->unexamined, "lesser stall", "narrow with -p or --name"},
        {findings->idle_loops, "idle loop", "--idle"},
    };

    for (size_t i = 0; i < SR_COUNT(parts); i++)
        if (parts[i].count)
            sr_say(text, "%s%s %s%s (%s)",
                   text->bytes.count ? ", " : "Not shown: ", sr_show_count(parts[i].count).text,
                   parts[i].what, sr_plural(parts[i].count), parts[i].how);
    sr_say_next(text, ".");
}

/* What stands around the findings. Either may be NULL. */
struct remarks {
    char *all_clear, *left_out;
};

static bool word_remarks(const struct sr_findings *findings, size_t shown, struct remarks *out)
{
    struct sr_phrase all_clear = {0}, left_out = {0};
    bool ok;

    if (!shown)
        say_all_clear(&all_clear, findings);
    say_left_out(&left_out, findings, shown);
    ok = sr_phrase_take(&all_clear, &out->all_clear);
    return sr_phrase_take(&left_out, &out->left_out) && ok;
}

static void put_styled(const struct sr_console *out, enum sr_style style, const char *text,
                       size_t indent)
{
    sr_console_style(out, style);
    sr_put_wrapped(out->file, text, indent, SR_MIN(out->width, PROSE_CELLS));
    sr_console_style(out, SR_STYLE_PLAIN);
}

static void write_text(const struct sr_console *out, const struct sr_findings *findings,
                       size_t shown, const struct remarks *remarks)
{
    put_styled(out, SR_STYLE_BOLD, findings->overview, 0);
    put_styled(out, findings->trusted ? SR_STYLE_PLAIN : SR_STYLE_YELLOW, findings->trust, 0);
    (void)fputc('\n', out->file);
    if (remarks->all_clear)
        put_styled(out, findings->no_match ? SR_STYLE_YELLOW : SR_STYLE_GREEN, remarks->all_clear,
                   0);
    for (size_t i = 0; i < shown; i++) {
        sr_print(out->file, "%2zu. ", i + 1);
        put_styled(out, SR_STYLE_PLAIN, findings->list.items[i].text, 4);
        sr_console_style(out, SR_STYLE_CYAN);
        sr_print_line(out->file, "    $ %s", findings->list.items[i].command);
        sr_console_style(out, SR_STYLE_PLAIN);
    }
    if (remarks->left_out) {
        (void)fputc('\n', out->file);
        put_styled(out, SR_STYLE_PLAIN, remarks->left_out, 0);
    }
    if (*findings->busiest)
        (void)fputs("\nBusiest ('" SR_REP_NAME " waits -p PID' has more):\n", out->file);
    for (size_t i = 0; i < SR_BUSIEST && findings->busiest[i]; i++) {
        (void)fputs("  ", out->file);
        put_styled(out, SR_STYLE_PLAIN, findings->busiest[i], 2);
    }
}

/* Longer than any run of backticks in the text, so that no name can close it. */
static void put_fence(FILE *file, const char *text)
{
    size_t longest = 2;

    for (; (text = strchr(text, '`')); text += strspn(text, "`"))
        longest = SR_MAX(longest, strspn(text, "`"));
    for (size_t i = 0; i <= longest; i++)
        (void)fputc('`', file);
    (void)fputc('\n', file);
}

static bool put_markdown_tree(const struct sr_input *input, const struct sr_finding *finding,
                              struct sr_error *err)
{
    const struct sr_question question = {.tid = finding->tid, .window = finding->window};
    FILE *file = input->call->out.file;
    struct sr_explanation explanation = {0};
    struct sr_text_stream tree = {0};
    bool ok = finding->request || sr_explain(input->reader, &question, &explanation, err);

    if (ok && sr_text_stream_open(&tree)) {
        struct sr_console console = {.file = tree.file, .width = PROSE_CELLS};

        sr_print_line(tree.file, "$ %s", finding->command);
        sr_explanation_print(finding->request ? &finding->explanation : &explanation, &console);
    }
    if (ok && (!tree.file || !sr_text_stream_close(&tree)))
        ok = sr_fail_memory(err);
    if (ok) {
        (void)fprintf(file, "\n#### Finding %lu\n\n", (unsigned long)finding->number);
        put_fence(file, tree.text);
        (void)fputs(tree.text, file);
        put_fence(file, tree.text);
    }
    free(tree.text);
    sr_explanation_free(&explanation);
    return ok || err->kind == SR_USAGE;
}

static void put_markdown_line(FILE *file, const char *before, const char *text)
{
    if (!text)
        return;
    (void)fputs(before, file);
    sr_put_markdown(file, text);
    (void)fputc('\n', file);
}

static bool write_markdown(const struct sr_input *input, const struct sr_findings *findings,
                           size_t shown, const struct remarks *remarks, struct sr_error *err)
{
    FILE *file = input->call->out.file;

    (void)fputs("### Scheduler trace\n\n", file);
    sr_put_markdown(file, findings->overview);
    put_markdown_line(file, " ", findings->trust);
    (void)fputc('\n', file);
    put_markdown_line(file, "", remarks->all_clear);
    for (size_t i = 0; i < shown; i++) {
        (void)fprintf(file, "%zu", i + 1);
        put_markdown_line(file, ". ", findings->list.items[i].text);
    }
    put_markdown_line(file, "\n", remarks->left_out);
    for (size_t i = 0; i < SR_BUSIEST; i++)
        put_markdown_line(file, i ? "- " : "\nBusiest:\n\n- ", findings->busiest[i]);
    for (size_t i = 0; i < SR_MIN(shown, MARKDOWN_TREES); i++) {
        const struct sr_finding *finding = &findings->list.items[i];

        if (finding->tid != SR_NO_TID && !put_markdown_tree(input, finding, err))
            return false;
    }
    (void)fputs("\nMade with schedrec " SR_VERSION ".\n", file);
    return true;
}

static bool write_summary(const struct sr_input *input, const struct sr_findings *findings,
                          struct sr_error *err)
{
    const struct sr_call *call = input->call;
    bool markdown = sr_call_has(call, "markdown"), ok;
    size_t shown = shown_count(findings, call->out.top, markdown ? SIZE_MAX : SCREEN_FINDINGS);
    struct remarks remarks;

    if (findings->no_match && call->out.format != SR_FORMAT_TEXT)
        sr_call_warn(call, "%s", findings->no_match);
    if (call->out.format == SR_FORMAT_CSV)
        return write_csv(input, findings, err);
    if (call->out.format == SR_FORMAT_JSON) {
        write_json(input, findings);
        return true;
    }
    ok = word_remarks(findings, shown, &remarks) || sr_fail_memory(err);
    if (ok && markdown)
        ok = write_markdown(input, findings, shown, &remarks, err);
    else if (ok)
        write_text(&call->out, findings, shown, &remarks);
    free(remarks.all_clear);
    free(remarks.left_out);
    return ok;
}

static bool run_summary(struct sr_call *call, struct sr_error *err)
{
    struct sr_input *input = NULL;
    struct sr_findings findings = {0};
    bool ok;

    if (sr_call_has(call, "markdown") && call->out.format != SR_FORMAT_TEXT)
        return sr_fail(err, SR_USAGE, "--markdown cannot go with --json or --csv");
    ok = sr_input_open(call, 0, &input, err) &&
         sr_find(input, sr_call_has(call, "idle"), &findings, err);
    if (ok)
        sr_input_hide_progress(input);
    ok = ok && write_summary(input, &findings, err);
    sr_findings_free(&findings);
    sr_input_close(input);
    return ok;
}

static const struct sr_option options[] = {
    {.name = "markdown", .help = "Write for a bug report, with the first findings' trees"},
    SR_MIN_DELAY_OPTION,
    {.name = "idle", .help = "Also list long waits that look like waiting for work"},
    {0},
};

const struct sr_command sr_summary_command = {
    .name = "summary",
    .summary = "What is unusual, worst first, and what to run next",
    .details =
        "Names the cause of what held threads up: locks, deadlocks, slow replies, full pipes "
        "and queues, I/O, event loops that stay away from their wait, pauses of a whole "
        "process, busy CPUs, quotas, long interrupts and storms of short-lived processes. The "
        "filters choose whose waits count; a culprit can be any thread.",
    .example = "summary\nsummary --name 'nginx*' --from 09:34:40 --to +5s\nsummary --markdown",
    .takes = SR_TAKES_REPORT & ~(unsigned)SR_TAKES_SORT,
    .options = options,
    .run = run_summary,
};
