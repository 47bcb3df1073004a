/* Reads text as lines, undoing what editors, terminals and mail do to it: byte order marks,
 * CR and CRLF, tabs and no-break spaces, colours, HTML's entities, quoting, indentation. */
#ifndef SR_REPORT_IMPORT_TEXT_LINES_H
#define SR_REPORT_IMPORT_TEXT_LINES_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define SR_MAX_LINE_BYTES 65536 /* The rest of a longer line is dropped. */

struct sr_lines {
    uint64_t number;  /* Of the latest line, from 1. */
    bool after_space; /* A space was dropped between it and the line before. */
    size_t width;     /* In bytes, with any spaces at its end. */
    char text[SR_MAX_LINE_BYTES + 4];
    /* Private. */
    FILE *file;
    bool after_return, ends_in_space;
};

/* Starts, or starts again, at the beginning of a seekable file. */
void sr_lines_rewind(struct sr_lines *lines, FILE *file);
/* The next line, in lines->text, without spaces around it. NULL at the end or on an error. */
char *sr_lines_next(struct sr_lines *lines);

#endif
