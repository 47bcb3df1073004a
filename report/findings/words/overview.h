/* The lines of a summary that are not findings. */
#ifndef SR_REPORT_FINDINGS_WORDS_OVERVIEW_H
#define SR_REPORT_FINDINGS_WORDS_OVERVIEW_H

#include "report/findings/finding.h"
#include "report/waits/ledger.h"

/* Both return false if memory ran out. */
SR_MUST_CHECK bool sr_word_overview(const struct sr_ledger *ledger, struct sr_findings *out);
/* That the filters select no thread, and which names are near; NULL if they select some. */
SR_MUST_CHECK bool sr_word_no_match(const struct sr_ledger *ledger, char **text);

#endif
