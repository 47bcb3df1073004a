/* Prints untrusted text so that it stays text. Control characters, invalid UTF-8 and the
 * characters that reorder or hide text come out as \n, \x1b or \u202e. NULL is empty text. */
#ifndef SR_REPORT_PRINT_TEXT_H
#define SR_REPORT_PRINT_TEXT_H

#include "base/error.h"

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

void sr_put_text(FILE *file, const char *text);
/* As printf, with the whole result escaped, newlines included. sr_print_line then adds one. */
SR_PRINTF(2, 3) void sr_print(FILE *file, const char *format, ...);
SR_PRINTF(2, 3) void sr_print_line(FILE *file, const char *format, ...);
SR_PRINTF(2, 0) void sr_print_list(FILE *file, const char *format, va_list arguments);

/* Several times as fast as printf, for outputs of millions of rows. */
void sr_put_unsigned(FILE *file, uint64_t number);
void sr_put_signed(FILE *file, int64_t number);

/* The terminal cells that sr_put_text fills. */
size_t sr_text_width(const char *text);
/* At most `width` cells, ending in "..." if it was cut. Returns the cells filled. */
size_t sr_put_clipped(FILE *file, const char *text, size_t width);
/* Exactly `width` cells. */
void sr_put_padded(FILE *file, const char *text, size_t width);
void sr_put_spaces(FILE *file, size_t count);
/* Breaks at spaces to fit `width` (0: never), and ends the line. The cursor is at `indent`. */
void sr_put_wrapped(FILE *file, const char *text, size_t indent, size_t width);

/* As sr_put_text, for other readers. */
void sr_put_markdown(FILE *file, const char *text); /* A paragraph or a table cell. */
void sr_put_folded(FILE *file, const char *text);   /* One frame of a folded stack: no ';'. */
void sr_put_csv(FILE *file, const char *text);      /* One cell, which never runs as a formula. */
/* With its quotes. Also safe inside <script>. An invalid byte becomes the text \xff. */
void sr_put_json(FILE *file, const char *text);

/* As sr_put_text, into a buffer, cut to fit. Returns the buffer. */
const char *sr_escape(const char *text, char *buffer, size_t size);
/* A path as one word of a command in a hint, quoted if need be, cut to fit. Returns the buffer. */
const char *sr_shell_word(const char *path, char *buffer, size_t size);

#endif
