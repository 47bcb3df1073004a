#include "record/cli/values.h"

#include "base/units.h"
#include "format/schema.h"
#include "record/capture/capture.h"
#include "record/cli/options.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#define MAX_IDS 65536
#define MAX_WORD_BYTES 16

bool sr_value_plain(const struct sr_argument *argument, void *field, struct sr_error *err)
{
    enum sr_option_kind kind = argument->option->kind;

    (void)err;
    if (kind == SR_OPTION_FLAG)
        *(bool *)field = true;
    else if (kind == SR_OPTION_TEXT)
        *(const char **)field = argument->text;
    else if (kind == SR_OPTION_NUMBER)
        *(uint32_t *)field = (uint32_t)argument->number;
    else
        *(uint64_t *)field = argument->number;
    return true;
}

bool sr_value_texts(const struct sr_argument *argument, void *field, struct sr_error *err)
{
    return sr_array_push((sr_texts *)field, argument->text) || sr_fail_memory(err);
}

bool sr_value_request(const struct sr_argument *argument, void *field, struct sr_error *err)
{
    return sr_request_specs_add(field, argument->text, err);
}

/* Reads some text as a value of that kind, within the option's bounds. */
static bool read_as(enum sr_option_kind kind, const struct sr_option *bounds, const char *text,
                    uint64_t *number, struct sr_error *err)
{
    const struct sr_option option = {.kind = kind, .min = bounds->min, .max = bounds->max};
    struct sr_argument part = {.option = &option, .text = text};

    if (!sr_argument_read(&part, err))
        return false;
    *number = part.number;
    return true;
}

bool sr_value_rate(const struct sr_argument *argument, void *field, struct sr_error *err)
{
    uint64_t hz = 0;

    if (strcasecmp(argument->text, "off") != 0 &&
        !read_as(SR_OPTION_NUMBER, argument->option, argument->text, &hz, err))
        return false;
    *(uint32_t *)field = hz ? (uint32_t)hz : SR_SAMPLING_OFF;
    return true;
}

bool sr_value_budget(const struct sr_argument *argument, void *field, struct sr_error *err)
{
    char *end;
    double ppm = strtod(argument->text, &end) * 10000 + 0.5;

    end += strspn(end, " ");
    if (strcasecmp(argument->text, "off") == 0)
        *(uint32_t *)field = SR_BUDGET_OFF;
    else if (!end[*end == '%'] && ppm >= (double)argument->option->min &&
             ppm < (double)argument->option->max + 1)
        *(uint32_t *)field = (uint32_t)ppm;
    else
        return sr_fail(err, SR_USAGE, "'%.100s' is not a percentage from %g to %g, or off",
                       argument->text, (double)argument->option->min / 10000,
                       (double)argument->option->max / 10000);
    return true;
}

struct id_list {
    const struct sr_argument *argument;
    sr_ids *ids;
};

static bool add_ids(void *context, uint32_t first, uint32_t last, struct sr_error *err)
{
    const struct id_list *list = context;
    const struct sr_argument *argument = list->argument;
    sr_ids *ids = list->ids;

    if (first < argument->option->min)
        return sr_fail(err, SR_USAGE, "%u is no id; ids start at %u", first,
                       (unsigned)argument->option->min);
    if (last - first >= MAX_IDS - ids->count)
        return sr_fail(err, SR_USAGE, "'%.100s' makes more than %s ids", argument->text,
                       sr_show_count(MAX_IDS).text);
    for (uint32_t id = first; id <= last; id++) {
        if (!sr_array_push(ids, id))
            return sr_fail_memory(err);
    }
    return true;
}

static int compare_ids(const void *left, const void *right)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

    return (a > b) - (a < b);
}

bool sr_value_ids(const struct sr_argument *argument, void *field, struct sr_error *err)
{
    struct id_list list = {argument, field};
    sr_ids *ids = field;
    size_t unique = 0;

    if (!sr_parse_list(argument->text, (uint32_t)argument->option->max, add_ids, &list, err))
        return false;
    sr_array_sort(ids, compare_ids);
    for (size_t i = 0; i < ids->count; i++) {
        if (unique == 0 || ids->items[i] != ids->items[unique - 1])
            ids->items[unique++] = ids->items[i];
    }
    ids->count = unique;
    return true;
}

/* Copies the text before `end` in lower case and without spaces, as far as it fits. */
static void fold_word(const char *text, const char *end, char word[MAX_WORD_BYTES])
{
    size_t length = 0;

    for (; text < end && length < MAX_WORD_BYTES - 1; text++) {
        if (!isspace((unsigned char)*text))
            word[length++] = (char)tolower((unsigned char)*text);
    }
    word[length] = '\0';
}

static bool refuse_class(const char *text, const char *end, struct sr_error *err)
{
    char list[256] = "";

    for (uint32_t rest = SR_CLASS_ALL & ~SR_OPTION_CLASSES; rest;) {
        const char *name = sr_class_names[__builtin_ctz(rest)];
        size_t used = strlen(list);

        rest &= rest - 1;
        snprintf(list + used, sizeof(list) - used, "%s%s",
                 !used  ? ""
                 : rest ? ", "
                        : " and ",
                 name);
    }
    return sr_fail(err, SR_USAGE, "'%.*s' is no event class; choose from %s",
                   (int)SR_MIN(end - text, 100), text, list);
}

bool sr_value_classes(const struct sr_argument *argument, void *field, struct sr_error *err)
{
    for (const char *text = argument->text, *end;; text = end + 1) {
        char word[MAX_WORD_BYTES];
        int bit;

        end = strchrnul(text, ',');
        fold_word(text, end, word);
        bit = sr_name_find(sr_class_names, word);
        if (bit < 0 || 1 << bit & SR_OPTION_CLASSES)
            return refuse_class(text, end, err);
        *(uint32_t *)field |= 1U << bit;
        if (!*end)
            return true;
    }
}

#define TRIGGER_FORM(constant, name, ...) ", '" name ">TIME'"

bool sr_value_trigger(const struct sr_argument *argument, void *field, struct sr_error *err)
{
    const char *sign = strchrnul(argument->text, '>');
    int64_t *thresholds_ns = field;
    uint64_t ns;
    char word[MAX_WORD_BYTES];
    int kind;

    fold_word(argument->text, sign, word);
    kind = sr_name_find(sr_trigger_names, word);
    if (kind <= SR_TRIGGER_SIGNAL || !*sign)
        return sr_fail(err, SR_USAGE,
                       "'%.100s' is no trigger; give one of %s, such as 'delay>20ms', "
                       "in quotes, or the shell takes the > for itself",
                       argument->text, &SR_TRIGGERS(TRIGGER_FORM)[strlen(", ")]);
    if (!read_as(SR_OPTION_TIME, argument->option, sign + 1, &ns, err))
        return false;
    if (!thresholds_ns[kind] || (int64_t)ns < thresholds_ns[kind])
        thresholds_ns[kind] = (int64_t)ns;
    return true;
}
