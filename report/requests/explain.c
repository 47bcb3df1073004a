#include "report/requests/explain.h"

#include "report/requests/words.h"

bool sr_explain_request(struct sr_input *input, uint64_t number, size_t history_bytes,
                        struct sr_explanation *out, struct sr_error *err)
{
    struct sr_studied studied = {.explanation = out};
    struct sr_phrase subject = {0};
    bool ok;

    *out = (struct sr_explanation){0};
    ok = sr_request_find(input, number, &studied.route.request, err) &&
         sr_requests_study(input->reader, &(struct sr_studied *){&studied}, 1, history_bytes, err);
    if (ok) {
        sr_say_request(&subject, input->dict, number, &studied.route.request);
        ok = sr_phrase_take(&subject, &out->subject) || sr_fail_memory(err);
    }
    sr_studied_free(&studied);
    return ok;
}
