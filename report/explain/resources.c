#include "report/explain/resources.h"

static bool is_io(const struct sr_step *step)
{
    return step->tid != SR_NO_TID &&
           (step->kind == SR_STEP_IO || step->kind == SR_STEP_RECLAIM ||
            (step->kind == SR_STEP_ASLEEP && sr_mechanisms[step->mechanism].role == SR_ROLE_IO));
}

bool sr_explain_resource(struct sr_explanation *explanation, struct sr_error *err)
{
    struct sr_resource_question question = {explanation->window, NULL, 1, true};
    int64_t most_ns = (explanation->window.to_ns - explanation->window.from_ns) / 10;

    /* What a journal's thread waited for in turn is part of the wait above it. */
    for (size_t i = 0; i < explanation->steps.count;) {
        const struct sr_step *step = &explanation->steps.items[i];

        if (is_io(step) && step->ns > most_ns) {
            most_ns = step->ns;
            question.ids = &step->tid;
        }
        i += is_io(step) ? step->size : 1;
    }
    return !question.ids ||
           sr_find_resources(explanation->reader, &question, 1, &explanation->resource, err);
}
