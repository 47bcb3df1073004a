/* The findings, each with the main branches of its tree of causes. */
#include "report/page/data.h"
#include "report/print/frames.h"

#define MOST_BRANCHES 5
#define MOST_ROWS 40
/* Once half of their room is used, so that more findings are listed. */
#define FEW_ROWS 12
#define MOST_FRAMES 6

struct tree {
    struct sr_page_data *data;
    const struct sr_explanation *why;
    size_t rows_left;
};

static void write_frames(struct sr_page_data *data, uint32_t stack)
{
    const struct sr_dict *dict = data->page->input->dict;
    struct sr_frame_label label;

    sr_json_array(&data->json, "stack");
    for (size_t i = 0; i < SR_MIN(sr_stack_depth(dict, stack), MOST_FRAMES); i++)
        sr_data_text(data, NULL, sr_stack_name_at(dict, stack, i, &label));
    sr_json_end(&data->json);
}

/* Leaves the step's object open. */
static void write_step(struct sr_page_data *data, const struct sr_step *step)
{
    struct sr_json *json = &data->json;

    sr_json_object(json, NULL);
    sr_json_text(json, "kind", sr_step_names[step->kind]);
    sr_json_int(json, "ns", step->ns);
    sr_json_int_if(json, "tid", step->tid != SR_NO_TID, step->tid);
    sr_json_uint(json, "threads", step->thread_count);
    sr_json_bool(json, "inferred", step->inferred);
    sr_data_text(data, "name", step->name);
    sr_data_text(data, "what", step->what);
    sr_data_text(data, "function", step->function);
    sr_data_text(data, "note", step->note ? step->note : step->on);
    write_frames(data, step->user_stack ? step->user_stack : step->kernel_stack);
}

/* Writes the siblings among steps [first, end), and sums those left out, so that time adds up. */
static void write_branches(struct tree *tree, size_t first, size_t end)
{
    const struct sr_step *steps = tree->why->steps.items;
    struct sr_json *json = &tree->data->json;
    int64_t least_ns = (tree->why->window.to_ns - tree->why->window.from_ns) / 100;
    uint64_t shown = 0, others = 0;
    int64_t others_ns = 0;

    sr_json_array(json, "children");
    for (size_t i = first; i < end; i += steps[i].size) {
        if (shown == MOST_BRANCHES || !tree->rows_left || (shown && steps[i].ns < least_ns)) {
            others++;
            others_ns += steps[i].ns;
            continue;
        }
        shown++;
        tree->rows_left--;
        write_step(tree->data, &steps[i]);
        write_branches(tree, i + 1, i + steps[i].size);
        sr_json_end(json);
    }
    sr_json_end(json);
    sr_json_uint(json, "others", others);
    sr_json_int(json, "others_ns", others_ns);
}

static void write_why(struct sr_page_data *data, const struct sr_explanation *why)
{
    struct tree tree = {data, why,
                        sr_data_size(data) < data->page->most_bytes / 16 ? MOST_ROWS : FEW_ROWS};

    if (!why->steps.count) {
        sr_json_null(&data->json, "why");
        return;
    }
    sr_json_object(&data->json, "why");
    sr_data_text(data, "name", why->name);
    sr_data_text(data, "text", why->sentence);
    sr_json_int(&data->json, "ns", why->window.to_ns - why->window.from_ns);
    write_branches(&tree, 0, why->steps.count);
    sr_json_end(&data->json);
}

void sr_data_write_findings(struct sr_page_data *data)
{
    const struct sr_page *page = data->page;
    size_t shown = 0;

    sr_json_array(&data->json, "findings");
    for (; shown < page->timeline.focus_count && sr_data_size(data) < page->most_bytes / 8;
         shown++) {
        sr_json_object(&data->json, NULL);
        sr_finding_write_json(&page->findings.list.items[shown], page->input, &data->json);
        write_why(data, &page->findings.list.items[shown].explanation);
        sr_json_end(&data->json);
    }
    sr_json_end(&data->json);
    sr_json_uint(&data->json, "unlisted_findings", page->findings.list.count - shown);
}
