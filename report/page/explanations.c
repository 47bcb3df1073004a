/* The trees of `rep why`, for the findings and for as many other waits as fit. */
#include "report/page/page.h"

/* Roughly what each takes in the page. */
#define SENTENCE_BYTES 120
#define STEP_BYTES 24

#define LEAST_STEPS 4
#define MOST_STEPS 40
#define MOST_STEPS_OF_FINDING 200
/* For the walks of waits that are no findings: so much effort, or one for so many of all waits. */
#define LEAST_SPARE_EFFORT 60000
#define MOST_SPARE_EFFORT 400000
#define WAITS_AN_EFFORT 16
#define SMALL_PAGE_BYTES (2U << 20)

struct explaining {
    struct sr_page *page;
    uint64_t end_size; /* Of the data, at which their share is used up. */
    size_t left;       /* Cases. */
};

/* In a small page they get less than their share, or the findings' own rows would have no detail.
 */
uint64_t sr_page_explanation_bytes(const struct sr_page_data *data)
{
    return sr_data_share(data, SR_SHARE_EXPLANATIONS) * SR_MIN(data->most_bytes, SMALL_PAGE_BYTES) /
           SMALL_PAGE_BYTES;
}

static int64_t length_of_step(const void *steps, size_t index)
{
    return ((const struct sr_step *)steps)[index].ns;
}

/* web/explanations.js reads this. */
static void write_step(struct sr_page_data *data, const struct sr_explanation *why,
                       const struct sr_step *step)
{
    const char *names[] = {step->name, step->what,   step->function,
                           step->on,   step->detail, step->note};
    struct sr_window example = sr_window_ns(step->example) ? step->example : why->window;

    sr_data_number(data, step->depth);
    sr_data_number(data, (uint64_t)step->kind << 2 | (step->size > 1) << 1 | step->inferred);
    sr_data_signed(data, step->ns);
    sr_data_number(data, (uint32_t)(step->tid + 1));
    sr_data_number(data, step->thread_count);
    sr_data_signed(data, example.from_ns - why->window.from_ns);
    sr_data_signed(data, example.to_ns - why->window.to_ns);
    for (size_t i = 0; i < SR_COUNT(names); i++)
        sr_data_number(data, sr_data_add_name(data, names[i]));
}

/* No step is longer than its parent, and of equals the earlier is kept, so what is kept is a tree.
 */
void sr_page_write_tree(struct sr_page_data *data, const struct sr_explanation *why,
                        size_t most_steps)
{
    size_t count = why->steps.count, last = 0;
    size_t *order = count > most_steps ? sr_rank(why->steps.items, count, length_of_step) : NULL;
    int64_t least_ns = -1;

    data->out_of_memory |= count > most_steps && !order;
    if (order) {
        last = order[most_steps - 1];
        least_ns = why->steps.items[last].ns;
    }
    sr_data_text(data, NULL, why->sentence);
    for (size_t i = 0; i < count; i++)
        if (why->steps.items[i].ns > least_ns || (why->steps.items[i].ns == least_ns && i <= last))
            write_step(data, why, &why->steps.items[i]);
    sr_data_end_numbers(data, NULL);
    free(order);
}

static bool involve(struct sr_page *page, uint32_t tid, size_t focus)
{
    uint32_t *focuses = sr_map_put(&page->focuses, &tid);

    if (focuses)
        *focuses |= 1U << focus;
    return focuses != NULL;
}

/* The page folds away what is under 1%. */
static bool involve_threads(struct sr_page *page, const struct sr_explanation *why, size_t focus)
{
    for (size_t i = 0; i < why->steps.count; i++)
        if (why->steps.items[i].ns >= sr_window_ns(why->window) / 100 &&
            !involve(page, why->steps.items[i].tid, focus))
            return false;
    return involve(page, why->tid, focus);
}

static size_t steps_allowed(const struct explaining *explaining, bool is_finding)
{
    const struct sr_page *page = explaining->page;
    uint64_t size = sr_data_size(&page->data), each;

    if (is_finding) {
        each = sr_data_share(&page->data, SR_SHARE_EXPLANATIONS) / 4 / page->timeline.focus_count;
        return (size_t)SR_MAX(SR_MIN(each / STEP_BYTES, MOST_STEPS_OF_FINDING), LEAST_STEPS);
    }
    if (size >= explaining->end_size)
        return 0;
    /* Most trees are small, so a large one may have twice its part. */
    each = (explaining->end_size - size) / explaining->left;
    each = 2 * (each - SR_MIN(each, SENTENCE_BYTES)) / STEP_BYTES;
    return (size_t)SR_MAX(SR_MIN(each, MOST_STEPS), LEAST_STEPS);
}

static bool write_case(void *context, size_t index, const struct sr_explanation *why)
{
    struct explaining *explaining = context;
    struct sr_page *page = explaining->page;
    struct sr_page_data *data = &page->data;
    bool is_finding = index < page->timeline.focus_count;
    size_t most_steps = steps_allowed(explaining, is_finding);

    explaining->left--;
    if (!most_steps)
        return true;
    sr_json_array(&data->json, NULL);
    sr_json_uint(&data->json, NULL, is_finding ? index + 1 : 0);
    sr_json_uint(&data->json, NULL, why->tid);
    sr_data_instant(data, why->window.from_ns);
    sr_data_instant(data, why->window.to_ns);
    sr_page_write_tree(data, why, most_steps);
    sr_json_end(&data->json);
    return !is_finding || involve_threads(page, why, index);
}

bool sr_page_write_explanations(struct sr_page *page, struct sr_error *err)
{
    struct sr_page_data *data = &page->data;
    struct explaining explaining = {page, sr_data_size(data) + sr_page_explanation_bytes(data),
                                    page->cases.count};
    const struct sr_batch batch = {
        page->cases.items, page->cases.count,
        SR_MIN(SR_MAX(page->wait_count / WAITS_AN_EFFORT, LEAST_SPARE_EFFORT), MOST_SPARE_EFFORT),
        write_case, &explaining};
    bool ok = true;

    sr_data_table(data, "explanations", "finding tid start end text steps");
    for (size_t i = 0; ok && i < page->timeline.focus_count; i++) {
        const struct sr_finding *finding = &page->findings.list.items[i];

        /* A request has its explanation already, and an idle CPU has none. */
        if (finding->explanation.steps.count || finding->tid == SR_NO_TID)
            page->cases.items[i] = (struct sr_case){.is_optional = true};
        if (finding->explanation.steps.count)
            ok = write_case(&explaining, i, &finding->explanation) || sr_fail_memory(err);
    }
    ok = ok && sr_explain_all(page->input->reader, &batch, err);
    sr_json_end(&data->json);
    sr_findings_free(&page->findings);
    sr_array_free(&page->cases);
    return ok;
}
