/* The two tables of a fleet's export that come of a trace's findings. */
#ifndef SR_REPORT_EXPORT_FLEET_FINDINGS_H
#define SR_REPORT_EXPORT_FLEET_FINDINGS_H

#include "report/findings/findings.h"
#include "report/print/table.h"

/* One row, also for a trace with no finding, so that a query can tell health from absence. */
SR_MUST_CHECK bool sr_fleet_list_trace(const struct sr_input *input,
                                       const struct sr_findings *findings,
                                       const struct sr_row_sink *sink, struct sr_error *err);
SR_MUST_CHECK bool sr_fleet_list_findings(const struct sr_input *input,
                                          const struct sr_findings *findings,
                                          const struct sr_row_sink *sink, struct sr_error *err);

#endif
