/* What a suspect turns out to be, once its worst case is explained. */
#ifndef SR_REPORT_WHY_VERDICT_H
#define SR_REPORT_WHY_VERDICT_H

#include "report/why/findings.h"
#include "report/why/suspects.h"
#include "report/words/phrase.h"

#define SR_MAX_CULPRITS 3

struct sr_verdict {
    enum sr_finding_kind kind; /* SR_FINDING_KINDS if the trace cannot tell. */
    struct sr_phrase text;     /* Without a full stop. */
    /* Stand for what is to blame, most first; 0 is none. Stalls that share one are one finding. */
    uint64_t culprits[SR_MAX_CULPRITS];
};

/* What to explain before judging the suspect; false if nothing. */
bool sr_verdict_question(const struct sr_scan *scan, const struct sr_suspect *suspect,
                         struct sr_question *out);
/* The caller takes the text. */
struct sr_verdict sr_verdict_reach(const struct sr_scan *scan, const struct sr_suspect *suspect,
                                   const struct sr_explanation *explanation);

#endif
