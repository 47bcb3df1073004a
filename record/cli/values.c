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

bool sr_value_flag(const struct sr_value *value, struct sr_error *err)
{
    (void)err;
    *(bool *)value->field = true;
    return true;
}

bool sr_value_text(const struct sr_value *value, struct sr_error *err)
{
    if (!value->text[0])
        return sr_fail(err, SR_USAGE, "the value is empty");
    if (strlen(value->text) > value->max)
        return sr_fail(err, SR_USAGE, "'%.40s...' is longer than %s bytes", value->text,
                       sr_show_count(value->max).text);
    *(const char **)value->field = value->text;
    return true;
}

bool sr_value_texts(const struct sr_value *value, struct sr_error *err)
{
    const char *text;

    return sr_value_text(&(struct sr_value){value->text, value->min, value->max, &text}, err) &&
           (sr_array_push((sr_texts *)value->field, text) || sr_fail_memory(err));
}

bool sr_value_request(const struct sr_value *value, struct sr_error *err)
{
    const char *text;

    return sr_value_text(&(struct sr_value){value->text, value->min, value->max, &text}, err) &&
           sr_request_specs_add(value->field, text, err);
}

bool sr_value_number(const struct sr_value *value, struct sr_error *err)
{
    uint64_t number;

    if (!sr_parse_number(value->text, value->min, value->max, &number, err))
        return false;
    *(uint32_t *)value->field = (uint32_t)number;
    return true;
}

bool sr_value_rate(const struct sr_value *value, struct sr_error *err)
{
    uint64_t hz = 0;

    if (strcasecmp(value->text, "off") != 0 &&
        !sr_parse_number(value->text, value->min, value->max, &hz, err))
        return false;
    *(uint32_t *)value->field = hz ? (uint32_t)hz : SR_SAMPLING_OFF;
    return true;
}

static bool fail_range(const struct sr_value *value, struct sr_shown min, struct sr_shown max,
                       struct sr_error *err)
{
    return sr_fail(err, SR_USAGE, "'%.100s' is out of range; give from %s to %s", value->text,
                   min.text, max.text);
}

bool sr_value_budget(const struct sr_value *value, struct sr_error *err)
{
    char *end;
    double ppm = strtod(value->text, &end) * 10000 + 0.5;

    end += strspn(end, " ");
    if (strcasecmp(value->text, "off") == 0)
        *(uint32_t *)value->field = SR_BUDGET_OFF;
    else if (!end[*end == '%'] && ppm >= (double)value->min && ppm < (double)value->max + 1)
        *(uint32_t *)value->field = (uint32_t)ppm;
    else
        return sr_fail(err, SR_USAGE, "'%.100s' is not a percentage from %g to %g, or off",
                       value->text, (double)value->min / 10000, (double)value->max / 10000);
    return true;
}

bool sr_value_size(const struct sr_value *value, struct sr_error *err)
{
    uint64_t *bytes = value->field;

    return sr_parse_size(value->text, bytes, err) &&
           ((*bytes >= value->min && *bytes <= value->max) ||
            fail_range(value, sr_show_size(value->min), sr_show_size(value->max), err));
}

bool sr_value_time(const struct sr_value *value, struct sr_error *err)
{
    int64_t *ns = value->field, min_ns = (int64_t)value->min, max_ns = (int64_t)value->max;

    return sr_parse_time(value->text, ns, err) &&
           ((*ns >= min_ns && *ns <= max_ns) ||
            fail_range(value, sr_show_time(min_ns), sr_show_time(max_ns), err));
}

static bool add_ids(void *context, uint32_t first, uint32_t last, struct sr_error *err)
{
    const struct sr_value *value = context;
    sr_ids *ids = value->field;

    if (first < value->min)
        return sr_fail(err, SR_USAGE, "%u is no id; ids start at %u", first, (unsigned)value->min);
    if (last - first >= MAX_IDS - ids->count)
        return sr_fail(err, SR_USAGE, "'%.100s' makes more than %s ids", value->text,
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

bool sr_value_ids(const struct sr_value *value, struct sr_error *err)
{
    struct sr_value context = *value;
    sr_ids *ids = value->field;
    size_t unique = 0;

    if (!sr_parse_list(value->text, (uint32_t)value->max, add_ids, &context, err))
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

bool sr_value_classes(const struct sr_value *value, struct sr_error *err)
{
    for (const char *text = value->text, *end;; text = end + 1) {
        char word[MAX_WORD_BYTES];
        int bit;

        end = strchrnul(text, ',');
        fold_word(text, end, word);
        bit = sr_name_find(sr_class_names, word);
        if (bit < 0 || 1 << bit & SR_OPTION_CLASSES)
            return refuse_class(text, end, err);
        *(uint32_t *)value->field |= 1U << bit;
        if (!*end)
            return true;
    }
}

#define TRIGGER_FORM(constant, name, ...) ", '" name ">TIME'"

bool sr_value_trigger(const struct sr_value *value, struct sr_error *err)
{
    const char *sign = strchrnul(value->text, '>');
    int64_t *thresholds_ns = value->field, ns;
    char word[MAX_WORD_BYTES];
    int kind;

    fold_word(value->text, sign, word);
    kind = sr_name_find(sr_trigger_names, word);
    if (kind <= SR_TRIGGER_SIGNAL || !*sign)
        return sr_fail(err, SR_USAGE,
                       "'%.100s' is no trigger; give one of %s, such as 'delay>20ms', "
                       "in quotes, or the shell takes the > for itself",
                       value->text, &SR_TRIGGERS(TRIGGER_FORM)[strlen(", ")]);
    if (!sr_value_time(&(struct sr_value){sign + 1, value->min, value->max, &ns}, err))
        return false;
    thresholds_ns[kind] = thresholds_ns[kind] ? SR_MIN(thresholds_ns[kind], ns) : ns;
    return true;
}
