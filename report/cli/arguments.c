#include "report/cli/arguments.h"

#include "base/units.h"

#include <string.h>

const struct sr_option sr_help_flag = {.name = "help", .letter = 'h', .help = "Show this help"};

static bool list_options(const struct sr_command *command, struct sr_option_parser *parser)
{
    bool listed = true;

    for (const struct sr_option *own = command->options; own && own->name; own++)
        listed = listed && sr_array_push(&parser->options, own);
    for (const struct sr_shared_option *row = sr_shared_options; row->option.name; row++)
        if (command->takes & row->takes)
            listed = listed && sr_array_push(&parser->options, &row->option);
    return listed && sr_array_push(&parser->options, &sr_help_flag);
}

/* NULL for one of the command's own. */
static const struct sr_shared_option *shared_row_of(const struct sr_option *option)
{
    for (const struct sr_shared_option *row = sr_shared_options; row->option.name; row++)
        if (option == &row->option)
            return row;
    return NULL;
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
static bool take_unit(struct sr_call *call, struct sr_option_parser *words, const char **value,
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

static bool apply_option(struct sr_call *call, struct sr_option_parser *parser,
                         struct sr_argument *argument, struct sr_error *err)
{
    const struct sr_option *option = argument->option;
    const struct sr_shared_option *shared = shared_row_of(option);
    bool has_unit = shared ? shared->takes == SR_TAKES_WINDOW
                           : option->kind == SR_OPTION_TIME || option->kind == SR_OPTION_SIZE;

    if (has_unit && !take_unit(call, parser, &argument->text, err))
        return false;
    if (shared ? !shared->apply(call, argument->text, err) : !sr_argument_read(argument, err))
        return sr_fail_within(err, "%s", argument->spelling);
    return shared || sr_array_push(&call->arguments, *argument) || sr_fail_memory(err);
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

static bool parse(struct sr_call *call, struct sr_option_parser *parser, bool *wants_help,
                  struct sr_error *err)
{
    struct sr_argument argument;

    while (sr_option_next(parser, &argument, err)) {
        *wants_help = argument.option == &sr_help_flag;
        if (*wants_help || !argument.text)
            return *wants_help || check_files(call, err);
        if (argument.option ? !apply_option(call, parser, &argument, err)
                            : !parse_operand(call, argument.text, parser->is_past_dashes, err))
            break;
    }
    return false;
}

bool sr_arguments_parse(struct sr_call *call, int count, char *const words[], bool *wants_help,
                        struct sr_error *err)
{
    struct sr_option_parser parser = {.next = words,
                                      .end = words + count,
                                      .command = call->command->name,
                                      .program = SR_REP_NAME};
    bool parsed = (list_options(call->command, &parser) || sr_fail_memory(err)) &&
                  parse(call, &parser, wants_help, err);

    sr_array_free(&parser.options);
    return parsed;
}
