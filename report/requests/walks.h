/* Explains requests: one walk back over each one's legs. Many share each pass over the trace. */
#ifndef SR_REPORT_REQUESTS_WALKS_H
#define SR_REPORT_REQUESTS_WALKS_H

#include "report/requests/legs.h"
#include "report/requests/reasons.h"

/* Set the request and perhaps `explanation`, and zero the rest. */
struct sr_studied {
    struct sr_route route;
    struct sr_explanation *explanation; /* Where to put it, if that is wanted; zeroed. */
    bool is_brief;                      /* See sr_explanation_finish_briefly. */
    struct sr_reasons reasons;
    /* Of the thread that it was last on. The tgid may be SR_NO_TID. */
    uint32_t tgid, thread_name, process_name;
};

/* The requests must all differ. `history_bytes` is as in struct sr_question. Free each, and its
 * explanation, after a failure too. */
SR_MUST_CHECK bool sr_requests_study(struct sr_reader *reader, struct sr_studied *const *requests,
                                     size_t count, size_t history_bytes, struct sr_error *err);
void sr_studied_free(struct sr_studied *studied);

#endif
