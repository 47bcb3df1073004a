/* Slow requests. They are found from their own events, and not from the ledger. */
#ifndef SR_REPORT_FINDINGS_REQUESTS_H
#define SR_REPORT_FINDINGS_REQUESTS_H

#include "report/findings/finding.h"

/* Starts the list with a finding for each cause of slow requests in the window, worst first.
 * `trigger` is the event for which a flight recorder saved the trace; its type may be 0. */
SR_MUST_CHECK bool sr_find_slow_requests(struct sr_input *input, struct sr_window window,
                                         const struct sr_event *trigger, struct sr_findings *out,
                                         struct sr_error *err);

#endif
