/* A stream that people or scripts read, and how they asked for it. */
#ifndef SR_REPORT_PRINT_CONSOLE_H
#define SR_REPORT_PRINT_CONSOLE_H

#include "base/error.h"

#include <stddef.h>
#include <stdio.h>

enum sr_format {
    SR_FORMAT_TEXT,
    SR_FORMAT_JSON,
    SR_FORMAT_CSV,
};

enum sr_style {
    SR_STYLE_PLAIN,
    SR_STYLE_BOLD,
    SR_STYLE_DIM,
    SR_STYLE_RED,
    SR_STYLE_YELLOW,
    SR_STYLE_GREEN,
    SR_STYLE_CYAN,
};

struct sr_row_sink;

struct sr_console {
    FILE *file;
    bool terminal, colour;
    bool to_file; /* A regular file: not a terminal, nor a pipe that may end on one. */
    size_t width; /* 0 if lines may be of any length, as in a pipe. */
    enum sr_format format;
    const char *sort;               /* --sort, or NULL. */
    size_t top;                     /* --top: 0 if not given, SIZE_MAX for all. */
    const struct sr_row_sink *sink; /* Takes the rows of tables, which then print nothing. */
};

/* Heeds NO_COLOR, TERM and COLUMNS. */
struct sr_console sr_console_of(FILE *file);
/* Does nothing without colour. */
void sr_console_style(const struct sr_console *console, enum sr_style style);
/* Fails if an earlier write did. Cheap enough for each row of a long output. */
SR_MUST_CHECK bool sr_console_check(const struct sr_console *console, struct sr_error *err);

#endif
