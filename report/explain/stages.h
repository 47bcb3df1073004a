/* The first and last steps of sr_explain, for a caller that does the walk itself. */
#ifndef SR_REPORT_EXPLAIN_STAGES_H
#define SR_REPORT_EXPLAIN_STAGES_H

#include "report/explain/explanation.h"
#include "report/explain/walk.h"

/* The part of the question's window that is in the trace. */
struct sr_window sr_question_window(const struct sr_reader *reader,
                                    const struct sr_question *question);
/* Whether a walk can start from a history that holds the window's end. If so, it begins `out`. */
bool sr_explanation_begin_shared(const struct sr_history *history, uint32_t tid,
                                 struct sr_window window, struct sr_explanation *out);
/* Completes `out` from a finished walk. It may seek the reader. */
SR_MUST_CHECK bool sr_explanation_finish(struct sr_walk *walk, struct sr_explanation *out,
                                         struct sr_error *err);
/* The same without what needs the reader: who used up a quota, and who filled a disk. */
SR_MUST_CHECK bool sr_explanation_finish_briefly(struct sr_walk *walk, struct sr_explanation *out,
                                                 struct sr_error *err);

#endif
