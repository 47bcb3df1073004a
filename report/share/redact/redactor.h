/* Decides what a redacted trace keeps. Nothing is copied by default: each event is built anew from
 * the fields that format/schema.h describes, and each definition in a dictionary of its own. */
#ifndef SR_REPORT_SHARE_REDACT_REDACTOR_H
#define SR_REPORT_SHARE_REDACT_REDACTOR_H

#include "base/array.h"
#include "format/reader.h"
#include "format/writer.h"
#include "report/share/redact/pseudonyms.h"

typedef SR_ARRAY(const char *) sr_patterns;

/* Globs. What `hide` matches is replaced even if it is the kernel's, or `keep` matches it too. */
struct sr_redaction {
    sr_patterns keep, hide;
    struct sr_pseudonyms *pseudonyms;
    bool distrusted; /* Set by sr_redact: the kernel's names were replaced too. */
};

SR_MUST_CHECK bool sr_redact(struct sr_reader *reader, struct sr_redaction *redaction,
                             struct sr_sink sink, struct sr_error *err);

#endif
