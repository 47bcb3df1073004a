/* An explanation, for scripts. */
#include "report/explain/explanation.h"

#include "report/print/frames.h"
#include "report/resources/words.h"

static void write_stack(struct sr_json *json, const struct sr_dict *dict, uint32_t kernel_stack,
                        uint32_t user_stack)
{
    sr_json_array(json, "stack");
    sr_json_frames(json, dict, kernel_stack);
    sr_json_frames(json, dict, user_stack);
    sr_json_end(json);
}

static void write_cause(struct sr_json *json, const struct sr_dict *dict,
                        const struct sr_cause *cause)
{
    sr_json_object(json, NULL);
    sr_json_text(json, "kind", sr_cause_names[cause->kind]);
    sr_json_int(json, "ns", cause->ns);
    sr_json_int_if(json, "tid", cause->tid != SR_NO_TID, cause->tid);
    sr_json_text(json, "name", cause->name);
    sr_json_bool(json, "inferred", cause->inferred);
    write_stack(json, dict, cause->kernel_stack, cause->user_stack);
    sr_json_end(json);
}

/* Leaves the step and its list of children open. */
static void open_step(struct sr_json *json, const struct sr_dict *dict, const struct sr_step *step)
{
    sr_json_object(json, NULL);
    sr_json_text(json, "kind", sr_step_names[step->kind]);
    sr_json_int(json, "ns", step->ns);
    sr_json_uint(json, "count", step->count);
    sr_json_int_if(json, "tid", step->tid != SR_NO_TID, step->tid);
    sr_json_text(json, "name", step->name);
    sr_json_uint(json, "threads", step->kind == SR_STEP_FOLD ? step->hops : step->thread_count);
    sr_json_text(json, "what", step->what);
    sr_json_text(json, "function", step->function);
    sr_object_write_json(dict, &step->object, json);
    sr_json_text(json, "detail", step->detail);
    sr_json_text(json, "note", step->note);
    sr_json_bool(json, "inferred", step->inferred);
    write_stack(json, dict, step->kernel_stack, step->user_stack);
    sr_json_array(json, "children");
}

static void close_steps(struct sr_json *json, size_t count)
{
    for (size_t i = 0; i < 2 * count; i++)
        sr_json_end(json);
}

void sr_explanation_write_json(const struct sr_explanation *explanation, struct sr_json *json)
{
    const struct sr_dict *dict = sr_reader_dict(explanation->reader);
    int64_t start_ns = sr_reader_header(explanation->reader)->start_ns;
    size_t open = 0;

    sr_json_int(json, "tid", explanation->tid);
    sr_json_text(json, "name", explanation->name ? explanation->name : "");
    sr_json_int(json, "start_ns", explanation->window.from_ns - start_ns);
    sr_json_int(json, "end_ns", explanation->window.to_ns - start_ns);
    sr_json_text(json, "text", explanation->sentence);
    sr_resource_write_json(&explanation->resource, dict, json);
    sr_json_array(json, "causes");
    for (size_t i = 0; i < explanation->causes.count; i++)
        write_cause(json, dict, &explanation->causes.items[i]);
    sr_json_end(json);
    sr_json_array(json, "tree");
    for (size_t i = 0; i < explanation->steps.count; i++) {
        const struct sr_step *step = &explanation->steps.items[i];

        close_steps(json, open - step->depth);
        open_step(json, dict, step);
        open = step->depth + 1;
    }
    close_steps(json, open);
    sr_json_end(json);
}
