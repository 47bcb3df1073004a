/* What is at a path that a command is about to write, as far as that may be a trace. */
#ifndef SR_REPORT_FILES_EXISTING_H
#define SR_REPORT_FILES_EXISTING_H

#include "base/error.h"
#include "format/limits.h"

enum sr_existing_kind {
    SR_EXISTING_NOTHING,
    SR_EXISTING_OTHER,     /* A file that holds no trace. */
    SR_EXISTING_RECORDING, /* rec is writing it. */
    SR_EXISTING_ORIGINAL,  /* A trace, ours or another tracer's, or an archive that may hold one. */
    SR_EXISTING_DERIVED,   /* A trace that rep made from something else. */
};

struct sr_existing {
    enum sr_existing_kind kind;
    char made_by[SR_MAX_PROPERTY_BYTES + 1]; /* Of a derived trace: that property. */
};

/* Fails if there is a file that cannot be read. */
SR_MUST_CHECK bool sr_existing_examine(const char *path, struct sr_existing *out,
                                       struct sr_error *err);

#endif
