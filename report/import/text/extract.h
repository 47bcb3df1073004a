/* Takes a tracer's text out of what it came in: UTF-16, atrace's zlib, or systrace's page or JSON.
 */
#ifndef SR_REPORT_IMPORT_TEXT_EXTRACT_H
#define SR_REPORT_IMPORT_TEXT_EXTRACT_H

#include "report/files/file.h"

/* Zeroed, it may be closed. */
struct sr_extract {
    FILE *file; /* The input's own, if that is plain text. */
    bool is_spool, is_cut;
};

SR_MUST_CHECK bool sr_extract_text(const struct sr_input_file *input, struct sr_extract *text,
                                   struct sr_error *err);
void sr_extract_close(struct sr_extract *text);

#endif
