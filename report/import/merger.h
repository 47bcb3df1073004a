/* Puts records in order of time. A tracer's file is long ordered stretches, one CPU's after
 * another's, so this merges stretches and never sorts. Beyond a few MiB they wait in a temporary
 * file. */
#ifndef SR_REPORT_IMPORT_MERGER_H
#define SR_REPORT_IMPORT_MERGER_H

#include "base/error.h"
#include "report/import/record.h"

struct sr_merger;

typedef bool sr_merger_visitor(void *context, const struct sr_tracer_record *record,
                               struct sr_error *err);

struct sr_merger *sr_merger_new(void);
void sr_merger_free(struct sr_merger *merger);

SR_MUST_CHECK bool sr_merger_put(struct sr_merger *merger, const struct sr_tracer_record *record,
                                 struct sr_error *err);
/* By time, then order; until a visit fails. It can be repeated, but nothing more can be put. */
SR_MUST_CHECK bool sr_merger_visit(struct sr_merger *merger, sr_merger_visitor *visit,
                                   void *context, struct sr_error *err);

#endif
