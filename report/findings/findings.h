/* Finds what is wrong in a trace, worst first; docs/findings.md gives the rules. */
#ifndef SR_REPORT_FINDINGS_FINDINGS_H
#define SR_REPORT_FINDINGS_FINDINGS_H

#include "report/findings/finding.h"

/* Lets a stall that touches the window be seen whole. */
#define SR_FINDING_REACH_NS SR_SECOND

struct sr_ledger;

/* For a command that finds. */
#define SR_MIN_DELAY_OPTION                                                      \
    {                                                                            \
        .name = "min-delay", .kind = SR_OPTION_TIME,                             \
        .help = "Count any thread that runs this late, and none that is less so" \
    }

/* Reads the input's window, for the threads and CPUs that its call's filters select, and seeks
 * the reader. The same file and filters give the same numbers. Free the findings after a failure
 * too. */
SR_MUST_CHECK bool sr_find(struct sr_input *input, bool with_idle_loops, struct sr_findings *out,
                           struct sr_error *err);
/* The same from a ledger of the input's window, read with SR_FINDING_REACH_NS. */
SR_MUST_CHECK bool sr_find_in(struct sr_ledger *ledger, struct sr_input *input,
                              bool with_idle_loops, struct sr_findings *out, struct sr_error *err);
/* The same for what touches another window. */
SR_MUST_CHECK bool sr_find_near(struct sr_input *input, struct sr_window window,
                                struct sr_findings *out, struct sr_error *err);
#endif
