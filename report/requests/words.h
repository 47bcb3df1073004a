/* Requests, their causes and their tails, in words. */
#ifndef SR_REPORT_REQUESTS_WORDS_H
#define SR_REPORT_REQUESTS_WORDS_H

#include "report/requests/tails.h"
#include "report/words/phrase.h"

/* Never NULL. */
const char *sr_request_name(const struct sr_dict *dict, uint32_t name);

/* What follows "it spent 5 ms": "waiting in put for a mutex that checkpoint (312) held". */
void sr_say_lead(struct sr_phrase *phrase, const struct sr_dict *dict, const struct sr_lead *lead);
/* The same for its largest reason, and whether it is unfinished. `reasons` may be NULL. */
void sr_say_main_cause(struct sr_phrase *phrase, const struct sr_dict *dict,
                       const struct sr_request *request, const struct sr_reasons *reasons);
/* Whole sentences. */
void sr_say_tail(struct sr_phrase *phrase, const struct sr_dict *dict, const struct sr_tail *tail);
/* A finding's sentences. The reasons are those of the mean slow request; with `is_excess`, less
 * those of the median one. */
void sr_say_slow_requests(struct sr_phrase *phrase, const struct sr_dict *dict,
                          const struct sr_tail *tail, const struct sr_reasons *reasons,
                          bool is_excess);
/* What such a finding adds for another name with its cause. */
void sr_say_slow_too(struct sr_phrase *phrase, const struct sr_dict *dict,
                     const struct sr_tail *tail);
/* "Request 3, checkout with id 17, on". It ends where its last thread belongs. */
void sr_say_request(struct sr_phrase *phrase, const struct sr_dict *dict, uint64_t number,
                    const struct sr_request *request);

#endif
