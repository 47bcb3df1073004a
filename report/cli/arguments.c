#include "report/cli/arguments.h"

#include "base/units.h"

#include <string.h>
#include <strings.h>

/* An option as typed: "--top=5", "--top" or "-t12". */
struct typed_option {
    char spelling[64]; /* With its dashes, and without a value. */
    const char *value; /* If it is in the same word. */
};

struct words {
    char *const *next, *const *end;
};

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

static struct typed_option split_option(const char *word)
{
    struct typed_option typed = {0};
    size_t size = word[1] == '-' ? strcspn(word, "=") : 2;

    memcpy(typed.spelling, word, SR_MIN(size, sizeof(typed.spelling) - 1));
    if (word[size])
        typed.value = word + size + (word[size] == '=');
    return typed;
}

static bool spells(const struct typed_option *typed, const struct sr_option *option)
{
    if (typed->spelling[1] == '-')
        return strcmp(typed->spelling + 2, option->name) == 0;
    return typed->spelling[1] == option->letter;
}

static bool resembles(const struct typed_option *typed, const struct sr_option *option)
{
    return typed->spelling[1] == '-' && sr_is_typo_of(typed->spelling + 2, option->name);
}

/* *shared is NULL for one of the command's own. */
static const struct sr_option *
find_option(const struct sr_command *command, const struct typed_option *typed,
            bool (*matches)(const struct typed_option *, const struct sr_option *),
            const struct sr_shared_option **shared)
{
    *shared = NULL;
    for (const struct sr_option *own = command->options; own && own->name; own++)
        if (matches(typed, own))
            return own;
    for (*shared = sr_shared_options; (*shared)->option.name; ++*shared)
        if ((command->takes & (*shared)->takes) && matches(typed, &(*shared)->option))
            return &(*shared)->option;
    return NULL;
}

static bool fail_for_option(const struct sr_command *command, const struct typed_option *typed,
                            struct sr_error *err)
{
    const struct sr_shared_option *shared;
    const struct sr_option *near = find_option(command, typed, resembles, &shared);

    if (near)
        return sr_fail(err, SR_USAGE, "%s has no option %s; did you mean --%s?", command->name,
                       typed->spelling, near->name);
    return sr_fail(err, SR_USAGE, "%s has no option %s; see '" SR_REP_NAME " %s --help'",
                   command->name, typed->spelling, command->name);
}

static bool parse_choice(struct sr_argument *argument, struct sr_error *err)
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

static bool parse_value(struct sr_argument *argument, struct sr_error *err)
{
    const struct sr_option *option = argument->option;
    int64_t ns;

    switch (option->kind) {
    case SR_OPTION_NUMBER:
        return sr_parse_number(argument->text, option->min, option->max ? option->max : INT64_MAX,
                               &argument->number, err);
    case SR_OPTION_TIME:
        if (!sr_parse_time(argument->text, &ns, err))
            return false;
        argument->number = (uint64_t)ns;
        return true;
    case SR_OPTION_SIZE:
        return sr_parse_size(argument->text, &argument->number, err);
    case SR_OPTION_CHOICE:
        return parse_choice(argument, err);
    default:
        argument->number = 1;
        return true;
    }
}

static bool is_unit(const char *word)
{
    static const char *const units[] = {"ns",  "us", "\xc2\xb5s", "ms",  "s",
                                        "UTC", "B",  "KiB",       "MiB", "GiB"};

    for (size_t i = 0; i < SR_COUNT(units); i++)
        if (strcmp(word, units[i]) == 0)
            return true;
    return false;
}

/* Times and sizes are printed as "79.5 ms", and get pasted back without quotes. */
static bool take_unit(struct sr_call *call, struct words *words, const char **value,
                      struct sr_error *err)
{
    if (words->next == words->end || !is_unit(*words->next) || **value < '+' || **value > '9')
        return true;

    size_t size = strlen(*value) + strlen(*words->next) + sizeof(" ");
    char *joined = malloc(size);

    if (!joined || !sr_array_push(&call->owned, joined)) {
        free(joined);
        return sr_fail_memory(err);
    }
    snprintf(joined, size, "%s %s", *value, *words->next++);
    *value = joined;
    return true;
}

static bool parse_option(struct sr_call *call, struct words *words, struct sr_error *err)
{
    struct typed_option typed = split_option(*words->next++);
    const struct sr_shared_option *shared;
    const struct sr_option *option = find_option(call->command, &typed, spells, &shared);

    if (!option)
        return fail_for_option(call->command, &typed, err);
    if (option->kind == SR_OPTION_FLAG && typed.value)
        return sr_fail(err, SR_USAGE, "%s takes no value", typed.spelling);
    if (option->kind != SR_OPTION_FLAG && !typed.value) {
        if (words->next == words->end)
            return sr_fail(err, SR_USAGE, "%s needs a value", typed.spelling);
        typed.value = *words->next++;
    }

    struct sr_argument argument = {.option = option, .text = typed.value ? typed.value : ""};
    bool has_unit = shared ? shared->takes == SR_TAKES_WINDOW
                           : option->kind == SR_OPTION_TIME || option->kind == SR_OPTION_SIZE;

    if (has_unit && !take_unit(call, words, &argument.text, err))
        return false;
    if (shared ? !shared->apply(call, argument.text, err) : !parse_value(&argument, err))
        return sr_fail_within(err, "%s", typed.spelling);
    return shared || sr_array_push(&call->arguments, argument) || sr_fail_memory(err);
}

static bool parse_operand(struct sr_call *call, const char *word, bool must_be_file,
                          struct sr_error *err)
{
    uint64_t number;

    if (must_be_file || !(call->command->takes & SR_TAKES_FINDING) || !*word ||
        word[strspn(word, "0123456789")])
        return sr_array_push(&call->files, word) || sr_fail_memory(err);
    if (call->finding)
        return sr_fail(err, SR_USAGE, "give one finding; for a file named %.20s, write ./%.20s",
                       word, word);
    if (!sr_parse_number(word, 1, UINT32_MAX, &number, err))
        return sr_fail_within(err, "the finding's number");
    call->finding = (uint32_t)number;
    return true;
}

static bool check_files(struct sr_call *call, struct sr_error *err)
{
    const struct sr_command *command = call->command;
    size_t from_stdin = 0;

    if ((command->takes & SR_TAKES_TWO_FILES) && call->files.count != 2)
        return sr_fail(err, SR_USAGE, "%s takes two files; see '" SR_REP_NAME " %s --help'",
                       command->name, command->name);
    if (!(command->takes & (SR_TAKES_FILES | SR_TAKES_TWO_FILES)) && call->files.count > 1)
        return sr_fail(err, SR_USAGE, "%s takes one file, and was given '%.200s' and '%.200s'",
                       command->name, call->files.items[0], call->files.items[1]);
    for (size_t i = 0; i < call->files.count; i++)
        from_stdin += strcmp(call->files.items[i], "-") == 0;
    if (from_stdin > 1)
        return sr_fail(err, SR_USAGE, "standard input can be read only once");
    call->default_file = call->files.count == 0;
    return !call->default_file || sr_array_push(&call->files, SR_DEFAULT_FILE) ||
           sr_fail_memory(err);
}

bool sr_arguments_parse(struct sr_call *call, int count, char *const list[], bool *wants_help,
                        struct sr_error *err)
{
    struct words words = {list, list + count};
    bool only_files = false;

    while (words.next < words.end) {
        const char *word = *words.next;

        if (only_files || word[0] != '-' || !word[1]) {
            if (!parse_operand(call, *words.next++, only_files, err))
                return false;
        } else if (strcmp(word, "--") == 0) {
            only_files = true;
            words.next++;
        } else if (strcmp(word, "-h") == 0 || strcmp(word, "--help") == 0) {
            *wants_help = true;
            return true;
        } else if (!parse_option(call, &words, err)) {
            return false;
        }
    }
    return check_files(call, err);
}
