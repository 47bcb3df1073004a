/* The longest path of an explanation, in words. */
#ifndef SR_REPORT_EXPLAIN_WORDS_SENTENCE_H
#define SR_REPORT_EXPLAIN_WORDS_SENTENCE_H

#include "report/explain/explanation.h"
#include "report/words/phrase.h"

/* The last step of the longest path that is about a thread's own state. */
const struct sr_step *sr_explanation_last_hop(const struct sr_explanation *explanation);

/* Says it without a full stop. A stall that began before the explanation's window gives its whole
 * length as `length_ns`. */
void sr_say_explanation(struct sr_phrase *phrase, const struct sr_explanation *explanation,
                        int64_t length_ns);

#endif
