#include "record/requests/spec.h"

#include "base/units.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#define MAX_ARGUMENT 11

static const struct sr_preset presets[] = {
    /* A round trip: every message that starts work has a string, and each answer ends with
     * ReadyForQuery. The probes query__start and query__done miss prepared statements, and
     * statements that fail. Replication reads strings too. */
    {"postgres",
     {"postgres", "postmaster"},
     {"/usr/lib/postgresql/*/bin/postgres", "/usr/pgsql-*/bin/postgres", "/usr/bin/postgres",
      "/usr/local/pgsql/bin/postgres"},
     "pq_getmsgstring",
     "ReadyForQuery",
     {"WalSndSetState", "logicalrep_relmap_update", "apply_dispatch"}},
    /* What its slow log times. Debian's redis-server is a link to redis-check-rdb. */
    {"redis",
     {"redis-server", "redis-check-rdb", "valkey-server", "valkey-check-rdb"},
     {"/usr/bin/redis-server", "/usr/local/bin/redis-server", "/usr/bin/valkey-server"},
     "call",
     NULL,
     {NULL}},
};

static bool fail_form(const struct sr_request_spec *spec, const char *form, struct sr_error *err)
{
    return sr_fail(err, SR_USAGE, "'%.200s' is not of the form %s", spec->text, form);
}

static char *trim(char *text)
{
    size_t length;

    while (isspace((unsigned char)*text))
        text++;
    for (length = strlen(text); length && isspace((unsigned char)text[length - 1]);)
        text[--length] = '\0';
    return text;
}

/* Cuts the text at its first `separator` outside a template's brackets. NULL if none is left. */
static char *take(char **rest, char separator)
{
    char *word = *rest, *at = word;

    if (!word)
        return NULL;
    for (int depth = 0; *at && (*at != separator || depth > 0); at++)
        depth += separator == ',' ? (*at == '<') - (*at == '>') : 0;
    *rest = *at ? at + 1 : NULL;
    *at = '\0';
    return trim(word);
}

static bool parse_argument(const char *text, int *argument, struct sr_error *err)
{
    uint64_t number;

    if (strncmp(text, "arg", 3) != 0 || !sr_parse_number(text + 3, 0, MAX_ARGUMENT, &number, err))
        return sr_fail(err, SR_USAGE, "'%.40s' is no argument; give id=arg0 for the first", text);
    *argument = (int)number;
    return true;
}

static bool parse_option(struct sr_request_spec *spec, char *option, struct sr_error *err)
{
    const char *key = take(&option, '='), *value = option ? trim(option) : "";
    bool is_usdt = spec->kind == SR_SPEC_USDT;

    if (strcmp(key, "nothrow") == 0 && spec->kind == SR_SPEC_FUNCTION)
        spec->nothrow = true;
    else if (!*value)
        return sr_fail(err, SR_USAGE, "%.40s has no value, or does not apply here", key);
    else if (strcmp(key, "name") == 0 && spec->kind != SR_SPEC_MARKS)
        spec->name = value;
    else if (strcmp(key, "id") == 0 && spec->kind != SR_SPEC_MARKS && !spec->preset)
        return parse_argument(value, &spec->id_argument, err);
    else if (strcmp(key, "leave") == 0 && is_usdt)
        spec->leave = value;
    else if (strcmp(key, "resume") == 0 && is_usdt)
        spec->resume = value;
    else
        return sr_fail(err, SR_USAGE,
                       "%.40s= does not apply here: usdt takes id=, name=, leave= and resume=, "
                       "func takes id= and name=, and a preset takes name=",
                       key);
    return true;
}

static bool is_option(const char *word)
{
    size_t letters = strspn(word, "abcdefghijklmnopqrstuvwxyz");

    return strcmp(word, "nothrow") == 0 || (letters && word[letters] == '=');
}

/* From the end, since a C++ function's name has colons of its own. */
static bool parse_options(struct sr_request_spec *spec, struct sr_error *err)
{
    for (char *colon; (colon = strrchr(spec->words, ':')) && colon > spec->words &&
                      colon[-1] != ':' && is_option(colon + 1);) {
        *colon = '\0';
        if (!parse_option(spec, colon + 1, err))
            return false;
    }
    return true;
}

static bool is_given(const char *word)
{
    return word && *word;
}

static bool parse_usdt(struct sr_request_spec *spec, char *rest, struct sr_error *err)
{
    spec->provider = take(&rest, ':');
    spec->begin = take(&rest, ',');
    spec->end = take(&rest, ',');
    if (rest || !is_given(spec->binary) || !is_given(spec->provider) || !is_given(spec->begin) ||
        !is_given(spec->end))
        return fail_form(spec, "usdt:BINARY:PROVIDER:BEGIN,END", err);
    if ((spec->leave || spec->resume) && spec->id_argument == SR_NO_ARGUMENT)
        return sr_fail(err, SR_USAGE, "leave= and resume= need id=, to tell which request moves");
    return true;
}

static bool parse_function(struct sr_request_spec *spec, char *rest, struct sr_error *err)
{
    spec->begin = take(&rest, ',');
    spec->end = take(&rest, ',');
    return (!rest && is_given(spec->binary) && is_given(spec->begin) &&
            (!spec->end || *spec->end)) ||
           fail_form(spec, "func:BINARY:FUNCTION or func:BINARY:BEGIN,END", err);
}

static bool parse_kind(struct sr_request_spec *spec, struct sr_error *err)
{
    static const char *const kinds[] = {"usdt", "func", "marks"};
    const char *word = spec->words + strspn(spec->words, " ");
    size_t length = strcspn(word, ": ");

    for (size_t i = 0; i < SR_COUNT(kinds); i++) {
        if (strlen(kinds[i]) == length && strncasecmp(word, kinds[i], length) == 0) {
            spec->kind = (enum sr_spec_kind)i;
            return true;
        }
    }
    for (const struct sr_preset *preset = presets; preset < presets + SR_COUNT(presets); preset++) {
        if (strlen(preset->name) == length && strncasecmp(word, preset->name, length) == 0) {
            spec->kind = SR_SPEC_FUNCTION;
            spec->preset = preset;
            spec->name = preset->name;
            spec->begin = preset->begin;
            spec->end = preset->end;
            return true;
        }
    }
    return sr_fail(err, SR_USAGE,
                   "'%.200s' is no kind of request; give postgres, redis, marks:BINARY, "
                   "usdt:BINARY:PROVIDER:BEGIN,END or func:BINARY:FUNCTION",
                   spec->text);
}

static bool parse(struct sr_request_spec *spec, struct sr_error *err)
{
    char *rest = spec->words;

    if (!parse_kind(spec, err) || !parse_options(spec, err))
        return false;
    take(&rest, ':');
    if (spec->preset || spec->kind == SR_SPEC_MARKS) {
        spec->binary = rest ? trim(rest) : NULL;
        return is_given(spec->binary) || (spec->preset && !rest) ||
               fail_form(spec, spec->preset ? "PRESET:BINARY" : "marks:BINARY", err);
    }
    spec->binary = take(&rest, ':');
    if (!(spec->kind == SR_SPEC_USDT ? parse_usdt : parse_function)(spec, rest, err))
        return false;
    return !spec->end || strcmp(spec->begin, spec->end) != 0 ||
           sr_fail(err, SR_USAGE, "'%.200s' begins and ends at the same place", spec->text);
}

bool sr_request_specs_add(sr_request_specs *specs, const char *text, struct sr_error *err)
{
    struct sr_request_spec spec = {.text = text, .id_argument = SR_NO_ARGUMENT};

    for (size_t i = 0; i < specs->count; i++)
        if (strcmp(specs->items[i].text, text) == 0)
            return true;
    if (specs->count == SR_MAX_REQUEST_SPECS)
        return sr_fail(err, SR_USAGE, "can be given at most %d times", SR_MAX_REQUEST_SPECS);
    if (!sr_array_reserve(specs, 1) || !(spec.words = strdup(text)))
        return sr_fail_memory(err);
    specs->items[specs->count++] = spec;
    return parse(&specs->items[specs->count - 1], err);
}

void sr_request_specs_free(sr_request_specs *specs)
{
    for (size_t i = 0; i < specs->count; i++)
        free(specs->items[i].words);
    sr_array_free(specs);
}
