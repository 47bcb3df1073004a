/* The lines that open a summary: what was recorded, and how far it can be trusted. */
#include "report/why/findings.h"
#include "report/why/scan.h"
#include "report/words/phrase.h"

#include <string.h>

bool sr_scan_describe(const struct sr_scan *scan, struct sr_findings *out)
{
    struct sr_trust_verdict verdict = sr_trust_judge(&scan->trust, scan->replay);

    out->trusted = verdict.trusted;
    out->trust = strdup(verdict.line.text);
    out->overview = strdup(sr_trust_overview(&scan->trust, scan->replay).text);
    return out->trust && out->overview;
}
