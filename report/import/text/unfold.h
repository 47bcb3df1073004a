/* Reads lines, and joins those that a terminal broke at its edge. Such a break can fall inside an
 * event's last field, and both halves then look like something else. */
#ifndef SR_REPORT_IMPORT_TEXT_UNFOLD_H
#define SR_REPORT_IMPORT_TEXT_UNFOLD_H

#include "report/import/text/lines.h"

struct sr_unfolder {
    /* Of the latest line's first piece, as in struct sr_lines. */
    uint64_t number;
    bool after_space, is_indented;
    /* Private. */
    struct sr_lines lines;
    size_t edge; /* The terminal's width, or 0. */
    char *ahead; /* A piece that has been read, and starts the next line. */
    char joined[SR_MAX_LINE_BYTES + 4];
};

/* As sr_lines_rewind and sr_lines_next. */
void sr_unfold_rewind(struct sr_unfolder *unfolder, FILE *file);
char *sr_unfold_next(struct sr_unfolder *unfolder);

#endif
