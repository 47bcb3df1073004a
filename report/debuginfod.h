/* Fetches a binary's files from the servers in DEBUGINFOD_URLS, by running debuginfod-find. */
#ifndef SR_REPORT_DEBUGINFOD_H
#define SR_REPORT_DEBUGINFOD_H

#include "base/error.h"

enum sr_fetch_outcome {
    SR_FETCH_FOUND,
    SR_FETCH_ABSENT,
    SR_FETCH_FAILED,
};

struct sr_fetch {
    enum sr_fetch_outcome outcome;
    char text[4096]; /* The file's path in the client's cache, or else the client's complaint. */
};

/* `kind` is "debuginfo" or "executable". False only if the client cannot be run. */
SR_MUST_CHECK bool sr_debuginfod_fetch(const char *kind, const char *build_id_hex,
                                       struct sr_fetch *fetch, struct sr_error *err);

#endif
