/* rep requests: percentiles for each name, what sets its tail apart, and the slowest. */
#include "report/requests/command.h"

#include "report/print/table.h"
#include "report/print/text.h"
#include "report/requests/words.h"

#define TEXT_ROWS 10
#define EXPLAINED_ROWS 100
#define MOST_EXPLAINED_ROWS 2000
#define TEXT_TAILS 4
#define PROSE_CELLS 100

struct report {
    struct sr_request_scan scan;
    struct sr_request_census census;
    struct sr_tails tails;
    const struct sr_request_kind *kinds[SR_MAX_REQUEST_NAMES];
    struct sr_json json;
    struct sr_table *table;
};

static const struct sr_column name_columns[] = {
    {"name", "NAME", SR_COLUMN_TEXT, 0, 0},
    {"count", "COUNT", SR_COLUMN_COUNT, 0, 0},
    {"p50_ns", "MEDIAN", SR_COLUMN_TIME, 0, 0},
    {"p90_ns", "P90", SR_COLUMN_TIME, SR_COLUMN_OPTIONAL, 0},
    {"p99_ns", "P99", SR_COLUMN_TIME, 0, 0},
    {"p999_ns", "P99.9", SR_COLUMN_TIME, SR_COLUMN_OPTIONAL, 0},
    {"max_ns", "WORST", SR_COLUMN_TIME, 0, 0},
    {"total_ns", NULL, SR_COLUMN_TIME, 0, 0},
    {"unfinished", "UNFINISHED", SR_COLUMN_COUNT, SR_COLUMN_IF_ANY, 0},
    {"abandoned", "ABANDONED", SR_COLUMN_COUNT, SR_COLUMN_IF_ANY, 0},
    {"lost", "END LOST", SR_COLUMN_COUNT, SR_COLUMN_IF_ANY, 0},
    {0},
};

static const struct sr_column cause_columns[] = {
    {"cause", NULL, SR_COLUMN_TEXT, 0, 0},
    {"tail_ns", "SLOWEST 1%", SR_COLUMN_TIME, 0, 0},
    {"median_ns", "MEDIAN", SR_COLUMN_TIME, 0, 0},
    {"excess_ns", NULL, SR_COLUMN_TIME, 0, 0},
    {"tgid", NULL, SR_COLUMN_ID, 0, 0},
    {"tid", NULL, SR_COLUMN_ID, 0, 0},
    {"name", NULL, SR_COLUMN_TEXT, 0, 0},
    {"cgroup", NULL, SR_COLUMN_TEXT, 0, 0},
    {"text", "SPENT", SR_COLUMN_TEXT, 0, 0},
    {0},
};

static const struct sr_column request_columns[] = {
    {"number", "NUMBER", SR_COLUMN_ID, 0, 0},
    {"name", "NAME", SR_COLUMN_TEXT, 0, 0},
    {"id", "ID", SR_COLUMN_WIDE_ID, SR_COLUMN_IF_ANY, 0},
    {"tid", "TID", SR_COLUMN_ID, SR_COLUMN_OPTIONAL, 0},
    {"end_tid", NULL, SR_COLUMN_ID, 0, 0},
    {"start_ns", "START", SR_COLUMN_INSTANT, SR_COLUMN_OPTIONAL, 0},
    {"duration_ns", "TOOK", SR_COLUMN_TIME, 0, 0},
    {"finished", NULL, SR_COLUMN_BOOL, 0, 0},
    {"cause", NULL, SR_COLUMN_TEXT, 0, 0},
    {"cause_ns", NULL, SR_COLUMN_TIME, 0, 0},
    {"text", "MAIN CAUSE", SR_COLUMN_TEXT, 0, 0},
    {0},
};

/* One of the tables before the list, which --top and --sort leave alone. */
struct side_table {
    struct sr_console console;
    struct sr_table *table;
};

static bool open_side_table(struct report *report, const char *key, const struct sr_column *columns,
                            struct side_table *out, struct sr_error *err)
{
    const struct sr_table_spec spec = {.key = key,
                                       .columns = columns,
                                       .empty = "No requests.",
                                       .secondary = true,
                                       .json = &report->json};

    *out = (struct side_table){.console = report->scan.input->call->out};
    out->console.top = SIZE_MAX;
    return sr_table_open(&out->console, &spec, &out->table, err);
}

static bool close_side_table(struct side_table *side, bool ok, struct sr_error *err)
{
    ok = ok && sr_table_finish(side->table, err);
    sr_table_free(side->table);
    return ok;
}

static bool write_names(struct report *report, struct sr_error *err)
{
    struct side_table side;
    bool ok = open_side_table(report, "names", name_columns, &side, err);

    for (size_t i = 0; ok && i < report->census.kinds.count; i++) {
        const struct sr_request_kind *kind = report->kinds[i];
        const struct sr_histogram *lengths = &kind->lengths;
        const struct sr_cell cells[] = {
            sr_cell_text(sr_request_name(report->scan.input->dict, kind->name)),
            sr_cell_int(lengths->count),
            sr_cell_int_if(lengths->count, sr_histogram_percentile(lengths, 500)),
            sr_cell_int_if(lengths->count, sr_histogram_percentile(lengths, 900)),
            sr_cell_int_if(lengths->count, sr_histogram_percentile(lengths, 990)),
            sr_cell_int_if(lengths->count, sr_histogram_percentile(lengths, 999)),
            sr_cell_int_if(lengths->count, lengths->max_ns),
            sr_cell_int(lengths->total_ns),
            sr_cell_int(kind->unfinished),
            sr_cell_int(kind->abandoned),
            sr_cell_int(kind->lost),
        };

        ok = sr_table_add(side.table, cells, err);
    }
    return close_side_table(&side, ok, err);
}

static bool add_cause(const struct report *report, const struct sr_tail *tail,
                      enum sr_reason reason, struct sr_table *table, struct sr_error *err)
{
    const struct sr_dict *dict = report->scan.input->dict;
    const struct sr_reasons *telling = tail->excess.ns[reason] > 0 ? &tail->excess : &tail->median;
    struct sr_lead lead = sr_reasons_lead(telling, reason);
    struct sr_party_key party =
        lead.share ? lead.share->party : (struct sr_party_key){reason, SR_NO_TID, SR_NO_TID, 0, 0};
    struct sr_phrase phrase = {0};
    char *text;
    bool ok;

    sr_say_lead(&phrase, dict, &lead);
    if (!sr_phrase_take(&phrase, &text))
        return sr_fail_memory(err);

    const struct sr_cell cells[] = {
        sr_cell_text(sr_reason_names[reason]),
        sr_cell_int(sr_whole_ns(tail->mean.ns[reason])),
        sr_cell_int(sr_whole_ns(tail->median.ns[reason])),
        sr_cell_int(sr_whole_ns(tail->excess.ns[reason])),
        sr_cell_int_if(party.tgid != SR_NO_TID, party.tgid),
        sr_cell_int_if(party.tid != SR_NO_TID, party.tid),
        sr_cell_text(party.tid != SR_NO_TID ? sr_tree_name(dict, party.name) : NULL),
        sr_cell_text(sr_dict_string(dict, party.cgroup)),
        sr_cell_text(text),
    };

    ok = sr_table_add(table, cells, err);
    free(text);
    return ok;
}

/* Text leaves out what is under a fiftieth of both. */
static bool write_causes(struct report *report, const struct sr_tail *tail, struct sr_error *err)
{
    double least = report->scan.input->call->out.format == SR_FORMAT_TEXT ? 0.02 : 0;
    enum sr_reason order[SR_REASONS];
    struct side_table side;
    bool ok = open_side_table(report, "causes", cause_columns, &side, err);

    sr_reasons_rank(&tail->excess, order);
    for (size_t i = 0; ok && i < SR_REASONS; i++)
        if (tail->mean.ns[order[i]] > least * sr_reasons_total_ns(&tail->mean) ||
            tail->median.ns[order[i]] > least * sr_reasons_total_ns(&tail->median))
            ok = add_cause(report, tail, order[i], side.table, err);
    return close_side_table(&side, ok, err);
}

static bool write_tail(struct report *report, const struct sr_tail *tail, struct sr_error *err)
{
    const struct sr_input *input = report->scan.input;
    const struct sr_console *out = &input->call->out;
    struct sr_json *json = &report->json;
    struct sr_phrase phrase = {0};
    char *text;
    bool ok;

    sr_say_tail(&phrase, input->dict, tail);
    if (!sr_phrase_take(&phrase, &text))
        return sr_fail_memory(err);
    if (out->format == SR_FORMAT_JSON) {
        sr_json_object(json, NULL);
        sr_json_text(json, "name", sr_request_name(input->dict, tail->kind->name));
        sr_json_uint(json, "count", tail->count);
        sr_json_uint(json, "walked", tail->members.count);
        sr_json_text(json, "text", text);
    } else {
        (void)fputc('\n', out->file);
        sr_put_wrapped(out->file, text, 0, SR_MIN(out->width, PROSE_CELLS));
        (void)fputc('\n', out->file);
    }
    free(text);
    ok = write_causes(report, tail, err);
    if (out->format == SR_FORMAT_JSON)
        sr_json_end(json);
    return ok;
}

static bool add_request(void *context, uint64_t number, const struct sr_request *request,
                        struct sr_error *err)
{
    const struct report *report = context;
    const struct sr_input *input = report->scan.input;
    const struct sr_studied *studied = sr_tails_find(&report->tails, request);
    struct sr_lead lead = studied ? sr_reasons_main(&studied->reasons) : (struct sr_lead){0};
    struct sr_phrase phrase = {0};
    char *text;
    bool ok;

    sr_say_main_cause(&phrase, input->dict, request, studied ? &studied->reasons : NULL);
    if (!sr_phrase_take(&phrase, &text))
        return sr_fail_memory(err);

    const struct sr_cell cells[] = {
        sr_cell_int(number),
        sr_cell_text(sr_request_name(input->dict, request->name)),
        sr_cell_int_if(request->has_id, request->id),
        sr_cell_int(request->tid),
        sr_cell_int(request->end_tid),
        sr_cell_int(request->start_ns - input->start_ns),
        sr_cell_int(sr_request_ns(request)),
        sr_cell_int(request->outcome == SR_OUTCOME_FINISHED),
        sr_cell_text(studied ? sr_reason_names[lead.reason] : NULL),
        sr_cell_int_if(studied, sr_whole_ns(lead.ns)),
        sr_cell_text(text),
    };

    ok = sr_table_add(report->table, cells, err);
    free(text);
    return ok;
}

/* How many rows the table must be given. */
static size_t wanted_rows(const struct sr_console *out)
{
    if (out->sort)
        return SIZE_MAX;
    return out->top ? out->top : out->format == SR_FORMAT_TEXT ? TEXT_ROWS : SIZE_MAX;
}

static size_t explained_rows(const struct sr_console *out)
{
    return out->top ? SR_MIN(out->top, MOST_EXPLAINED_ROWS)
                    : SR_MIN(wanted_rows(out), EXPLAINED_ROWS);
}

/* Rows that come in order need not be held. */
static bool streams(const struct sr_console *out)
{
    return out->format != SR_FORMAT_TEXT && !out->sort;
}

static void write_footer(const struct report *report)
{
    const struct sr_input *input = report->scan.input;
    const struct sr_console *out = &input->call->out;
    char word[256] = "";

    sr_console_style(out, SR_STYLE_DIM);
    if (report->census.timed > wanted_rows(out))
        sr_print_line(out->file, "... and %s more (--top all)",
                      sr_show_count(report->census.timed - wanted_rows(out)).text);
    if (!input->call->default_file)
        sr_shell_word(input->path, word, sizeof(word));
    sr_print_line(out->file, "'" SR_REP_NAME " why %s%s--request NUMBER' explains one.", word,
                  *word ? " " : "");
    sr_console_style(out, SR_STYLE_PLAIN);
}

static bool write_list(struct report *report, struct sr_error *err)
{
    const struct sr_console *out = &report->scan.input->call->out;
    bool is_own_array = out->format == SR_FORMAT_JSON && streams(out);

    if (out->format == SR_FORMAT_TEXT && !report->census.timed)
        return true;
    if (out->format == SR_FORMAT_TEXT)
        (void)fputc('\n', out->file);
    if (is_own_array)
        sr_json_array(&report->json, "requests");
    if (!sr_request_list(&report->scan, &report->census, wanted_rows(out), add_request, report,
                         err) ||
        !sr_table_finish(report->table, err))
        return false;
    if (is_own_array)
        sr_json_end(&report->json);
    if (out->format == SR_FORMAT_TEXT)
        write_footer(report);
    return true;
}

static bool write_report(struct report *report, struct sr_error *err)
{
    enum sr_format format = report->scan.input->call->out.format;
    bool ok;

    if (format == SR_FORMAT_CSV)
        return write_list(report, err);
    if (format == SR_FORMAT_JSON)
        sr_json_object(&report->json, NULL);
    ok = write_names(report, err);
    if (format == SR_FORMAT_JSON)
        sr_json_array(&report->json, "tails");
    for (size_t i = 0; ok && i < report->tails.count; i++)
        ok = write_tail(report, &report->tails.items[i], err);
    if (format == SR_FORMAT_JSON)
        sr_json_end(&report->json);
    ok = ok && write_list(report, err);
    if (format == SR_FORMAT_JSON)
        sr_json_end(&report->json);
    return ok;
}

static bool gather(struct report *report, struct sr_error *err)
{
    const struct sr_call *call = report->scan.input->call;
    const size_t most_tails[] = {
        [SR_FORMAT_TEXT] = TEXT_TAILS, [SR_FORMAT_JSON] = SR_MAX_TAILS, [SR_FORMAT_CSV] = 0};
    size_t rows = wanted_rows(&call->out), comparable = 0;
    struct sr_tails *tails = &report->tails;

    if (!sr_request_census_take(&report->scan, rows == SIZE_MAX ? explained_rows(&call->out) : rows,
                                &report->census, err))
        return false;
    sr_request_kinds_rank(&report->census, report->kinds);
    for (size_t i = 0; i < report->census.kinds.count; i++)
        if (report->kinds[i]->lengths.count > 1 && comparable++ < most_tails[call->out.format])
            tails->items[tails->count++].kind = report->kinds[i];
    if (!sr_tails_compare(tails, &report->scan, &report->census, explained_rows(&call->out), err))
        return false;
    sr_input_hide_progress(report->scan.input);
    if (tails->count && comparable > tails->count)
        sr_call_note(call, "The tails are those of the %zu slowest names; --request picks others.",
                     tails->count);
    if (report->scan.left_out)
        sr_call_warn(call, "%s requests are left out, because %s others were open at the time",
                     sr_show_count(report->scan.left_out).text,
                     sr_show_count(SR_MAX_OPEN_REQUESTS).text);
    return true;
}

static bool run(struct sr_call *call, struct sr_error *err)
{
    struct report report = {.json.file = call->out.file};
    const struct sr_table_spec spec = {.key = "requests",
                                       .columns = request_columns,
                                       .text_rows = TEXT_ROWS,
                                       .streams = streams(&call->out),
                                       .json = &report.json};
    struct sr_input *input = NULL;
    bool ok =
        sr_table_open(&call->out, &spec, &report.table, err) && sr_input_open(call, 0, &input, err);

    if (ok) {
        report.scan.input = input;
        report.scan.choice = (struct sr_request_choice){
            {input->from_ns, input->to_ns}, &call->filter, sr_call_text(call, "request", NULL)};
        if (!sr_input_has_requests(input))
            sr_call_warn(call, "requests were not recorded; '" SR_REC_NAME " --request' does that");
        ok = gather(&report, err) && write_report(&report, err);
    }
    sr_tails_free(&report.tails);
    sr_request_census_free(&report.census);
    sr_table_free(report.table);
    sr_input_close(input);
    return ok;
}

static const struct sr_option options[] = {
    {.name = "request",
     .kind = SR_OPTION_TEXT,
     .value = "GLOB",
     .help = "Only requests with this name"},
    {0},
};

const struct sr_command sr_requests_command = {
    .name = "requests",
    .summary = "Request lengths, what sets the tail apart, and the slowest",
    .details = "For a trace from '" SR_REC_NAME " --request'. A request counts if it touches the "
               "window, and began or ended on a selected thread. Its number is its place among "
               "all of the trace's, slowest first, whatever the filters. CSV has only the list.",
    .example = "requests\nrequests --request checkout --from 12s --top 30",
    .takes = SR_TAKES_REPORT,
    .options = options,
    .run = run,
};
