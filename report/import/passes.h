/* Two passes over the records in order of time: a survey, since a trace's header, its opening names
 * and its doubts must be written before the records that tell of them, and one that writes. */
#ifndef SR_REPORT_IMPORT_PASSES_H
#define SR_REPORT_IMPORT_PASSES_H

#include "report/import/intake.h"

struct sr_passes;

/* The intake and the outcome must outlive the result. */
struct sr_passes *sr_passes_new(struct sr_intake *intake, struct sr_import_totals *outcome,
                                struct sr_progress *progress);
void sr_passes_free(struct sr_passes *passes);
SR_MUST_CHECK bool sr_passes_survey(struct sr_passes *passes, struct sr_error *err);
SR_MUST_CHECK bool sr_passes_write(struct sr_passes *passes,
                                   const struct sr_writer_options *options, struct sr_error *err);

#endif
