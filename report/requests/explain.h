/* rep why --request. */
#ifndef SR_REPORT_REQUESTS_EXPLAIN_H
#define SR_REPORT_REQUESTS_EXPLAIN_H

#include "report/explain/explanation.h"
#include "report/input/input.h"

/* As sr_explain, for the request of that number. Its thread is the one that had it last. */
SR_MUST_CHECK bool sr_explain_request(struct sr_input *input, uint64_t number, size_t history_bytes,
                                      struct sr_explanation *out, struct sr_error *err);

#endif
