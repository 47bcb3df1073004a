/* All that comes from the ledger: the findings, their occurrences, and the table of `rep waits`. */
#include "report/page/heap.h"
#include "report/page/long_waits.h"
#include "report/page/occurrences.h"
#include "report/page/series.h"
#include "report/page/table_copy.h"
#include "report/why/waits.h"

/* Roughly what each takes in the page. */
#define EXPLANATION_BYTES 220
#define OCCURRENCE_BYTES 40
#define WAITS_ROW_BYTES 80
#define MOST_OCCURRENCES 500

struct reading {
    struct sr_page *page;
    struct sr_ledger ledger;
    struct sr_series waits; /* By tid. The subject's second word is the edge. */
    struct sr_long_waits long_waits;
    struct sr_occurrences occurrences;
    uint32_t *row_ids;
};

static bool on_wait(void *context, const struct sr_thread *thread, uint32_t edge,
                    struct sr_window span, bool selected)
{
    struct reading *reading = context;
    const struct sr_series_case one = {
        .span = span,
        .ns = sr_window_overlap(reading->page->window, span.from_ns, span.to_ns),
        .cpu = SR_NO_CPU};

    return sr_long_waits_offer(&reading->long_waits, &reading->ledger, thread->tid, edge, span) &&
           (!selected ||
            sr_series_add(&reading->waits, &(struct sr_series_key){thread->tid, .subject[1] = edge},
                          &one, false));
}

static bool on_hold(void *context, const struct sr_hold *hold)
{
    return sr_occurrences_add_hold(&((struct reading *)context)->occurrences, hold);
}

static bool on_lapse(void *context, const struct sr_thread *thread, const struct sr_lapse *lapse)
{
    return sr_occurrences_add_lapse(&((struct reading *)context)->occurrences, thread, lapse);
}

/* The page shows a finding with a margin of a quarter on each side; this leaves room to pan. */
static struct sr_window focus_of(struct sr_window window)
{
    int64_t margin_ns = SR_MAX(sr_window_ns(window) / 2, SR_MS);

    return (struct sr_window){window.from_ns - margin_ns, window.to_ns + margin_ns};
}

static bool write_list(struct sr_page *page)
{
    const struct sr_findings *findings = &page->findings;
    struct sr_page_data *data = &page->data;
    size_t shown = 0;

    sr_data_text(data, "overview", findings->overview);
    sr_data_text(data, "trust", findings->trust);
    sr_data_text(data, "scope", findings->no_match ? findings->no_match : findings->scope);
    sr_json_bool(&data->json, "trusted", findings->trusted);
    sr_json_array(&data->json, "findings");
    for (; shown < SR_MIN(findings->list.count, SR_MAX_FOCUSES) &&
           sr_data_size(data) < sr_data_share(data, SR_SHARE_FINDINGS) / 2;
         shown++) {
        const struct sr_finding *finding = &findings->list.items[shown];

        sr_json_object(&data->json, NULL);
        sr_finding_write_json(finding, page->input, &data->json);
        sr_json_end(&data->json);
        page->timeline.focuses[page->timeline.focus_count++] = focus_of(finding->window);
        if (!sr_array_push(&page->cases, (struct sr_case){.question = {.tid = finding->tid,
                                                                       .window = finding->window}}))
            return false;
    }
    sr_json_end(&data->json);
    sr_json_uint(&data->json, "unlisted_findings", findings->list.count - shown);
    return true;
}

static bool write_occurrences(struct reading *reading)
{
    struct sr_page *page = reading->page;
    struct sr_page_data *data = &page->data;
    size_t shown = page->timeline.focus_count, preferred[SR_MAX_FOCUSES + 1] = {0};
    uint64_t room = sr_data_share(data, SR_SHARE_FINDINGS) / 2 / OCCURRENCE_BYTES;
    bool ok = sr_occurrences_assign(&reading->occurrences, &reading->ledger,
                                    page->findings.list.items, page->findings.list.count,
                                    (size_t)SR_MIN(room / SR_MAX(shown, 1), MOST_OCCURRENCES));

    sr_data_table(data, "occurrences", "finding tid cpu start end");
    for (size_t i = 0; ok && i < reading->occurrences.list.count; i++) {
        const struct sr_occurrence *one = &reading->occurrences.list.items[i];

        if (!one->finding || one->finding > shown)
            continue;
        sr_json_array(&data->json, NULL);
        sr_json_uint(&data->json, NULL, one->finding);
        sr_data_id(data, one->tid);
        sr_data_id(data, one->cpu);
        sr_data_instant(data, one->window.from_ns);
        sr_data_instant(data, one->window.to_ns);
        sr_json_end(&data->json);
        if (one->tid != SR_NO_TID &&
            preferred[one->finding]++ < reading->long_waits.most / 2 / shown)
            ok = sr_long_waits_prefer(&reading->long_waits, one->tid, one->window);
    }
    sr_json_end(&data->json);
    return ok;
}

static void write_row_id(void *context, const uint32_t *subject)
{
    struct reading *reading = context;

    sr_data_id(&reading->page->data,
               subject[1] == SR_FOLDED ? UINT32_MAX : reading->row_ids[subject[1]]);
}

static bool write_waits(struct reading *reading, struct sr_error *err)
{
    struct sr_page_data *data = &reading->page->data;
    struct sr_table_copy copy = {
        .name = "waits_table",
        .keys = "id tgid name role share total_ns max_ns count threads waker_tgid waker_name "
                "mechanism OBJECT site",
        .most_rows = (size_t)(sr_data_share(data, SR_SHARE_TABLE) / WAITS_ROW_BYTES),
        .keeps_order = true};
    const struct sr_row_sink sink = sr_table_copy_sink(&copy);
    const struct sr_console console = {.sink = &sink};
    struct sr_table *table = NULL;
    bool ok;

    reading->row_ids = calloc(reading->ledger.edges.count + 1, sizeof(*reading->row_ids));
    ok = (reading->row_ids || sr_fail_memory(err)) &&
         sr_table_open(&console, &(struct sr_table_spec){.columns = sr_waits_columns}, &table,
                       err) &&
         sr_waits_list(&reading->ledger, table, reading->row_ids, err);
    if (ok) {
        sr_table_copy_write(&copy, data);
        sr_series_write(&reading->waits, data, "waits", "id", write_row_id, reading);
    }
    sr_table_free(table);
    sr_table_copy_free(&copy);
    free(reading->row_ids);
    return ok;
}

bool sr_page_write_findings(struct sr_page *page, struct sr_error *err)
{
    struct reading reading = {.page = page, .waits.window = page->window};
    const struct sr_ledger_listener listener = {&reading, on_wait, on_hold, on_lapse};
    bool ok;

    sr_series_start(&reading.waits, sr_data_share(&page->data, SR_SHARE_LARGE_SERIES));
    sr_long_waits_start(&reading.long_waits, page->window,
                        (size_t)(sr_page_explanation_bytes(&page->data) / EXPLANATION_BYTES));
    ok = sr_ledger_read_with_listener(&reading.ledger, page->input, page->window,
                                      SR_FINDING_REACH_NS, &listener, err);
    sr_heap_trim();
    ok = ok && sr_find_in(&reading.ledger, page->input, false, &page->findings, err) &&
         ((write_list(page) && write_occurrences(&reading) &&
           sr_long_waits_choose(&reading.long_waits, &page->cases)) ||
          sr_fail_memory(err)) &&
         write_waits(&reading, err);
    page->wait_count = reading.long_waits.count;
    sr_ledger_free(&reading.ledger);
    sr_series_free(&reading.waits);
    sr_long_waits_free(&reading.long_waits);
    sr_occurrences_free(&reading.occurrences);
    return ok;
}
