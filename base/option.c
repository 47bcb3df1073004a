#include "base/option.h"

#include "base/units.h"

#include <string.h>
#include <strings.h>

bool sr_is_typo_of(const char *word, const char *name)
{
    size_t word_size = strlen(word), name_size = strlen(name), head = 0, tail = 0;
    size_t shorter = SR_MIN(word_size, name_size);

    while (head < shorter && word[head] == name[head])
        head++;
    while (head + tail < shorter && word[word_size - 1 - tail] == name[name_size - 1 - tail])
        tail++;

    size_t differing = SR_MAX(word_size, name_size) - head - tail;
    bool swapped = differing == 2 && word_size == name_size && word[head] == name[head + 1] &&
                   word[head + 1] == name[head];

    return word_size >= 2 &&
           (differing <= 1 || swapped || head == word_size || strcasecmp(word, name) == 0);
}

const char *sr_join_words(const char *const *words, const char *separator, char *buffer,
                          size_t size)
{
    buffer[0] = '\0';
    for (size_t i = 0; words[i]; i++) {
        size_t used = strlen(buffer);

        snprintf(buffer + used, size - used, "%s%s", i ? separator : "", words[i]);
    }
    return buffer;
}

typedef bool matcher(const char *spelling, const struct sr_option *option);

static bool spells(const char *spelling, const struct sr_option *option)
{
    return spelling[1] == '-' ? strcmp(spelling + 2, option->name) == 0
                              : spelling[1] == option->letter;
}

static bool abbreviates(const char *spelling, const struct sr_option *option)
{
    return spelling[1] == '-' && spelling[2] && strstr(option->name, spelling + 2) == option->name;
}

static bool resembles(const char *spelling, const struct sr_option *option)
{
    return spelling[1] == '-' && sr_is_typo_of(spelling + 2, option->name);
}

/* The match that follows `skipped` others, or NULL. */
static const struct sr_option *find(const struct sr_option_parser *parser, const char *spelling,
                                    matcher *matches, size_t skipped)
{
    for (size_t i = 0; i < parser->options.count; i++)
        if (matches(spelling, parser->options.items[i]) && skipped-- == 0)
            return parser->options.items[i];
    return NULL;
}

static bool fail_as_unknown(const struct sr_option_parser *parser, const char *spelling,
                            struct sr_error *err)
{
    const struct sr_option *near = find(parser, spelling, resembles, 0);
    char advice[128] = "";

    if (near)
        snprintf(advice, sizeof(advice), "; did you mean --%s?", near->name);
    else if (parser->command)
        snprintf(advice, sizeof(advice), "; see '%s %s --help'", parser->program, parser->command);
    if (parser->command)
        return sr_fail(err, SR_USAGE, "%s has no option %s%s", parser->command, spelling, advice);
    return sr_fail(err, SR_USAGE, "%s: unknown option%s", spelling, advice);
}

static bool identify(const struct sr_option_parser *parser, struct sr_argument *argument,
                     struct sr_error *err)
{
    const char *spelling = argument->spelling;

    argument->option = find(parser, spelling, spells, 0);
    if (!argument->option && parser->takes_prefixes) {
        const struct sr_option *second = find(parser, spelling, abbreviates, 1);

        argument->option = find(parser, spelling, abbreviates, 0);
        if (second)
            return sr_fail(err, SR_USAGE, "%s is ambiguous: it could be --%s or --%s", spelling,
                           argument->option->name, second->name);
    }
    return argument->option || fail_as_unknown(parser, spelling, err);
}

/* Returns what follows the spelling in its word. */
static const char *take_spelling(struct sr_option_parser *parser, struct sr_argument *argument)
{
    const char *word = parser->letters ? parser->letters : *parser->next++ + 1;
    size_t size = !parser->letters && *word == '-' ? strcspn(word, "=") : 1;

    parser->letters = NULL;
    argument->spelling[0] = '-';
    memcpy(argument->spelling + 1, word, SR_MIN(size, sizeof(argument->spelling) - 2));
    return word + size;
}

static bool take_option(struct sr_option_parser *parser, struct sr_argument *argument,
                        struct sr_error *err)
{
    const char *rest = take_spelling(parser, argument);

    if (!identify(parser, argument, err))
        return false;
    if (argument->option->kind == SR_OPTION_FLAG) {
        argument->text = "";
        parser->letters = *rest ? rest : NULL;
        return *rest != '=' || sr_fail(err, SR_USAGE, "%s takes no value", argument->spelling);
    }
    if (!*rest && parser->next == parser->end)
        return sr_fail(err, SR_USAGE, "%s needs a value", argument->spelling);
    argument->text = *rest ? rest + (*rest == '=') : *parser->next++;
    return true;
}

bool sr_option_next(struct sr_option_parser *parser, struct sr_argument *argument,
                    struct sr_error *err)
{
    *argument = (struct sr_argument){0};
    if (parser->letters)
        return take_option(parser, argument, err);
    if (parser->next < parser->end && !parser->is_past_dashes && strcmp(*parser->next, "--") == 0) {
        parser->is_past_dashes = true;
        parser->next++;
    }
    if (parser->next >= parser->end)
        return true;
    if (!parser->is_past_dashes && (*parser->next)[0] == '-' && (*parser->next)[1])
        return take_option(parser, argument, err);
    argument->text = *parser->next++;
    return true;
}

static bool read_choice(struct sr_argument *argument, struct sr_error *err)
{
    const char *const *choices = argument->option->choices;
    char list[256];

    for (argument->number = 0; choices[argument->number]; argument->number++) {
        if (strcasecmp(argument->text, choices[argument->number]) == 0) {
            argument->text = choices[argument->number];
            return true;
        }
    }
    return sr_fail(err, SR_USAGE, "'%.100s' is not one of %s", argument->text,
                   sr_join_words(choices, ", ", list, sizeof(list)));
}

static bool check_text(const struct sr_argument *argument, struct sr_error *err)
{
    uint64_t max = argument->option->max;

    if (max && !argument->text[0])
        return sr_fail(err, SR_USAGE, "the value is empty");
    if (max && strlen(argument->text) > max)
        return sr_fail(err, SR_USAGE, "'%.40s...' is longer than %s bytes", argument->text,
                       sr_show_count(max).text);
    return true;
}

static struct sr_shown show(const struct sr_option *option, uint64_t bound)
{
    return option->kind == SR_OPTION_TIME ? sr_show_time((int64_t)bound) : sr_show_size(bound);
}

static bool check_range(const struct sr_argument *argument, uint64_t max, struct sr_error *err)
{
    const struct sr_option *option = argument->option;

    return (argument->number >= option->min && argument->number <= max) ||
           sr_fail(err, SR_USAGE, "'%.100s' is out of range; give from %s to %s", argument->text,
                   show(option, option->min).text, show(option, max).text);
}

bool sr_argument_read(struct sr_argument *argument, struct sr_error *err)
{
    const struct sr_option *option = argument->option;
    uint64_t max = option->max ? option->max : INT64_MAX;
    int64_t ns;

    argument->number = 1;
    switch (option->kind) {
    case SR_OPTION_TEXT:
        return check_text(argument, err);
    case SR_OPTION_NUMBER:
        return sr_parse_number(argument->text, option->min, max, &argument->number, err);
    case SR_OPTION_TIME:
        if (!sr_parse_time(argument->text, &ns, err))
            return false;
        argument->number = (uint64_t)ns;
        return check_range(argument, max, err);
    case SR_OPTION_SIZE:
        return sr_parse_size(argument->text, &argument->number, err) &&
               check_range(argument, max, err);
    case SR_OPTION_CHOICE:
        return read_choice(argument, err);
    default:
        return true;
    }
}

/* How much of the text goes on a line with that much room. A long word has a line to itself. */
static size_t fitting_bytes(const char *text, size_t room)
{
    size_t size = strcspn(text, " \n");

    for (size_t longer; text[size] == ' '; size = longer) {
        longer = size + 1 + strcspn(text + size + 1, " \n");
        if (longer > room)
            break;
    }
    return size;
}

void sr_help_entry(FILE *file, const char *term, const char *meaning, size_t column, size_t width)
{
    size_t filled = strlen(term) + 2;

    fprintf(file, "  %s", term);
    if (filled + 2 > column) {
        putc('\n', file);
        filled = 0;
    }
    for (; *meaning; filled = 0) {
        size_t size = fitting_bytes(meaning, width > column ? width - column : 0);

        fprintf(file, "%*s%.*s\n", (int)(column - filled), "", (int)size, meaning);
        meaning += size + (meaning[size] != '\0');
    }
}

void sr_help_option(FILE *file, const struct sr_option *option, size_t column, size_t width)
{
    static const char *const usual_values[] = {
        [SR_OPTION_FLAG] = "",       [SR_OPTION_TEXT] = "TEXT", [SR_OPTION_NUMBER] = "N",
        [SR_OPTION_TIME] = "TIME",   [SR_OPTION_SIZE] = "SIZE", [SR_OPTION_CHOICE] = "",
        [SR_OPTION_CUSTOM] = "TEXT",
    };
    const char *value = option->value ? option->value : usual_values[option->kind];
    char letter[8] = "", choices[128], term[256];

    if (option->letter)
        snprintf(letter, sizeof(letter), "-%c,", option->letter);
    if (option->choices)
        value = sr_join_words(option->choices, "|", choices, sizeof(choices));
    snprintf(term, sizeof(term), "%-4s--%s%s%s", letter, option->name, *value ? " " : "", value);
    sr_help_entry(file, term, option->help, column, width);
}
