/* How both programs read a command line. One row for each option drives parsing and --help.
 * A mistake fails with SR_USAGE, and a message that names the option as it was typed. */
#ifndef SR_BASE_OPTION_H
#define SR_BASE_OPTION_H

#include "base/array.h"
#include "base/error.h"

#include <stdint.h>
#include <stdio.h>

enum sr_option_kind {
    SR_OPTION_FLAG,
    SR_OPTION_TEXT, /* With a `max`: not empty, and of at most that many bytes. */
    /* These three are from `min` to `max`; a `max` of 0 is no bound. */
    SR_OPTION_NUMBER,
    SR_OPTION_TIME,
    SR_OPTION_SIZE,
    SR_OPTION_CHOICE,
    SR_OPTION_CUSTOM, /* The program reads the text, and gives `min` and `max` their meaning. */
};

struct sr_option {
    const char *name; /* Without its dashes. */
    enum sr_option_kind kind;
    const char *value; /* What help calls the value, if not the kind's own word. */
    const char *help;
    const char *const *choices; /* Ends with NULL. */
    uint64_t min, max;
    char letter;
};

/* One use of an option, or an operand. Text points into the command line. */
struct sr_argument {
    const struct sr_option *option; /* NULL for an operand. */
    const char *text;
    uint64_t number;   /* 1 for a flag; a number, nanoseconds, bytes or the index of a choice. */
    char spelling[64]; /* As typed, with its dashes and without a value. */
};

/* Takes --top=5, --top 5, -t12, -t 12 and -qt 12. */
struct sr_option_parser {
    char *const *next, *const *end;             /* The words that are left. */
    SR_ARRAY(const struct sr_option *) options; /* The caller fills and frees these. */
    const char *command; /* If the options are those of one of the program's commands. */
    const char *program; /* With that: for saying where its help is. */
    bool takes_prefixes; /* --dur stands for --duration, if no other option starts so. */
    bool is_past_dashes; /* After "--", all words are operands. */
    const char *letters; /* Private: what is left of a word such as -qt. */
};

/* At the end, the argument has no text. It has no number until sr_argument_read. */
SR_MUST_CHECK bool sr_option_next(struct sr_option_parser *parser, struct sr_argument *argument,
                                  struct sr_error *err);
/* Reads the text as its option's kind says. The caller adds the spelling to an error. */
SR_MUST_CHECK bool sr_argument_read(struct sr_argument *argument, struct sr_error *err);

/* A line of --help. The meaning starts at `column`, and breaks at newlines and to fit `width`. */
void sr_help_entry(FILE *file, const char *term, const char *meaning, size_t column, size_t width);
void sr_help_option(FILE *file, const struct sr_option *option, size_t column, size_t width);

/* Whether a word is a slip of the hand away from a name. */
bool sr_is_typo_of(const char *word, const char *name);
/* "a, b, c" with that separator, cut to fit. Returns the buffer. */
const char *sr_join_words(const char *const *words, const char *separator, char *buffer,
                          size_t size);

#endif
