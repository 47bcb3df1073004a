/* Finds the command, runs it, and turns what came of it into an exit status. */
#ifdef HAVE_CONFIG_H
#include "config.h"
#endif

#include "report/cli/arguments.h"
#include "report/cli/help.h"

#include <string.h>
#include <unistd.h>

#define DEFAULT_COMMAND "summary"

static const struct sr_area areas[] = {
    {"Answers", sr_why_commands},
    {"Tables", sr_table_commands},
    {"The file itself", sr_inspect_commands},
    {"Making other files", sr_page_commands},
    {NULL, sr_share_commands},
    {NULL, sr_export_commands},
    {NULL, sr_import_commands},
#ifdef HAVE_SYMBOLS
    {NULL, sr_symbolize_commands},
#endif
};

static bool is(const char *word, const char *name)
{
    return strcmp(word, name) == 0;
}

static const struct sr_command *find_command(const char *word,
                                             bool (*matches)(const char *, const char *))
{
    for (size_t i = 0; i < SR_COUNT(areas); i++)
        for (const struct sr_command *const *row = areas[i].commands; *row; row++)
            if (matches(word, (*row)->name))
                return *row;
    return NULL;
}

static bool fail_for_command(const char *word, struct sr_error *err)
{
    const struct sr_command *near = find_command(word, sr_is_typo_of);

    if (near && is(word, near->name))
        return sr_fail(err, SR_USAGE, "the command comes first: " SR_REP_NAME " %s [OPTIONS]",
                       word);
    if (near)
        return sr_fail(err, SR_USAGE, "there is no command or file '%.200s'; did you mean %s?",
                       word, near->name);
    return sr_fail(err, SR_USAGE,
                   "there is no command or file '%.200s'; see '" SR_REP_NAME " --help'", word);
}

static bool is_meant_as_command(const char *word)
{
    return word[0] != '-' && !strpbrk(word, "./") && access(word, F_OK) != 0;
}

static bool show_help(const struct sr_call *call, const char *topic, struct sr_error *err)
{
    const struct sr_command *command = topic ? find_command(topic, is) : NULL;

    if (command)
        sr_help_command(&call->out, command);
    else if (topic)
        return fail_for_command(topic, err);
    else
        sr_help_overview(&call->out, areas, SR_COUNT(areas));
    return true;
}

static bool dispatch(struct sr_call *call, int count, char *const words[], struct sr_error *err)
{
    const char *first = count > 0 ? words[0] : "-";
    const struct sr_command *named = find_command(first, is);
    bool wants_help = false;

    if (is(first, "help") || is(first, "--help") || is(first, "-h"))
        return show_help(call, count > 1 ? words[1] : NULL, err);
    if (is(first, "--version") || is(first, "-V")) {
        fprintf(call->out.file, SR_REP_NAME " (schedrec) " SR_VERSION "\n");
        return true;
    }
    call->command = named ? named : find_command(DEFAULT_COMMAND, is);
    if (!call->command || (!named && is_meant_as_command(first)))
        return fail_for_command(first, err);
    if (!sr_arguments_parse(call, count - !!named, words + !!named, &wants_help, err))
        return false;
    if (wants_help)
        return show_help(call, call->command->name, err);
    if (!named && is_meant_as_command(call->files.items[0]))
        return fail_for_command(call->files.items[0], err);
    return call->command->run(call, err);
}

static void free_call(struct sr_call *call)
{
    for (size_t i = 0; i < call->owned.count; i++)
        free(call->owned.items[i]);
    sr_array_free(&call->owned);
    sr_array_free(&call->files);
    sr_array_free(&call->arguments);
    sr_filter_free(&call->filter);
}

int sr_rep_run(int argc, char *const argv[], FILE *in, FILE *out, FILE *log)
{
    struct sr_call call = {.in = in, .out = sr_console_of(out), .log = sr_console_of(log)};
    struct sr_error err = {0};
    bool succeeded = dispatch(&call, argc - 1, argv + 1, &err);

    fflush(out);
    if (!succeeded || !sr_console_check(&call.out, &err))
        sr_call_report_failure(&call, &err);
    free_call(&call);
    return call.exit_status;
}
