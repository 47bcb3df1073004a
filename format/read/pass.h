/* One pass over a trace's rounds, from a segment to the end. It yields journals. */
#ifndef SR_FORMAT_READ_PASS_H
#define SR_FORMAT_READ_PASS_H

#include "format/read/journal.h"
#include "format/read/outline.h"

struct sr_pass;

/* The pass shares the source's file, and nothing else of it. The outline must outlive the pass. */
SR_MUST_CHECK bool sr_pass_new(const struct sr_chunk_source *source,
                               const struct sr_trace_outline *outline, struct sr_pass **out,
                               struct sr_error *err);
void sr_pass_free(struct sr_pass *pass);

void sr_pass_start(struct sr_pass *pass, const struct sr_segment *segment);
/* Overwrites the journal with the next runs of events: as many as fit, or else just one. */
void sr_pass_fill(struct sr_pass *pass, struct sr_journal *journal, bool as_many_as_fit);

#endif
