#include "report/import/text/unfold.h"

#include "report/import/text/prefix.h"

#include <string.h>

#define SAMPLED_LINES 2000
#define MIN_EDGE 64 /* Narrower, an event's first piece would not show what it is. */
#define MAX_EDGE 1024
#define MIN_BREAKS 2
#define PERF_ADDRESS_END 16

/* ftrace's " => name", or perf's "  ffffffff8100 name (module)". */
static bool is_frame(const struct sr_lines *lines, const char *piece)
{
    size_t digits = strspn(piece, "0123456789abcdef");

    return lines->text[0] == ' ' &&
           (strncmp(piece, "=> ", 3) == 0 ||
            (digits && piece[digits] == ' ' && piece + digits >= lines->text + PERF_ADDRESS_END));
}

static bool starts_a_line(const struct sr_lines *lines, const char *piece)
{
    struct sr_prefix prefix;

    /* A loss mark goes on in a bracket; the end of trace-cmd's waking does not. */
    return !lines->width || *piece == '#' || strncmp(piece, "```", 3) == 0 ||
           (strncmp(piece, "CPU:", 4) == 0 && strchr(piece, '[')) || is_frame(lines, piece) ||
           sr_prefix_parse(piece, &prefix);
}

/* The greatest width, if that is where most broken lines end; or 0. Mail breaks at spaces. */
static size_t find_edge(struct sr_lines *lines)
{
    size_t widest = 0, previous = 0, breaks = 0, at_widest = 0;

    for (char *piece; lines->number < SAMPLED_LINES && (piece = sr_lines_next(lines));) {
        bool goes_on = previous >= MIN_EDGE / 2 && !starts_a_line(lines, piece);

        breaks += goes_on;
        at_widest += goes_on && previous == widest;
        if (lines->width > widest) {
            widest = lines->width;
            at_widest = 0;
        }
        previous = lines->width;
    }
    if (at_widest < MIN_BREAKS || at_widest <= breaks / 2)
        return 0;
    return widest >= MIN_EDGE && widest <= MAX_EDGE ? widest : 0;
}

void sr_unfold_rewind(struct sr_unfolder *unfolder, FILE *file)
{
    sr_lines_rewind(&unfolder->lines, file);
    unfolder->edge = find_edge(&unfolder->lines);
    unfolder->ahead = NULL;
    sr_lines_rewind(&unfolder->lines, file);
}

/* Puts back the spaces at the piece's end, and returns the new length. */
static size_t append(struct sr_unfolder *unfolder, size_t length)
{
    const struct sr_lines *lines = &unfolder->lines;

    memset(unfolder->joined + length, ' ', lines->width);
    memcpy(unfolder->joined + length, lines->text, strlen(lines->text));
    return length + lines->width;
}

char *sr_unfold_next(struct sr_unfolder *unfolder)
{
    struct sr_lines *lines = &unfolder->lines;
    char *piece = unfolder->ahead ? unfolder->ahead : sr_lines_next(lines);
    size_t indentation, length;

    unfolder->ahead = NULL;
    unfolder->number = lines->number;
    unfolder->after_space = lines->after_space;
    unfolder->is_indented = lines->text[0] == ' ';
    if (!piece || !unfolder->edge || lines->width != unfolder->edge)
        return piece;

    indentation = (size_t)(piece - lines->text);
    length = append(unfolder, 0);
    while (lines->width == unfolder->edge && (piece = sr_lines_next(lines))) {
        if (length + lines->width > SR_MAX_LINE_BYTES || starts_a_line(lines, piece)) {
            unfolder->ahead = piece;
            break;
        }
        length = append(unfolder, length);
    }
    while (length > indentation && unfolder->joined[length - 1] == ' ')
        length--;
    unfolder->joined[length] = '\0';
    return unfolder->joined + indentation;
}
