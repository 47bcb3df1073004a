#include "report/inspect/labelled.h"

#include "base/append.h"
#include "report/print/text.h"

#define LABEL_WIDTH 12

void sr_census_put_row(const struct sr_census *census, const char *label, const char *format, ...)
{
    const struct sr_console *out = &census->input->call->out;
    char value[4096];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(value, sizeof(value), format, arguments);
    va_end(arguments);
    sr_console_style(out, SR_STYLE_BOLD);
    sr_put_padded(out->file, label, LABEL_WIDTH);
    sr_console_style(out, SR_STYLE_PLAIN);
    sr_put_wrapped(out->file, value, LABEL_WIDTH, out->width);
}

void sr_phrases_add(struct sr_phrases *phrases, const char *format, ...)
{
    va_list arguments;

    if (*phrases->text)
        SR_APPEND(phrases->text, ", ");
    va_start(arguments, format);
    sr_append_list(phrases->text, sizeof(phrases->text), format, arguments);
    va_end(arguments);
}

struct sr_phrases sr_phrases_of_bits(const char *const *names, uint32_t bits)
{
    struct sr_phrases phrases = {""};

    for (size_t bit = 0; names[bit]; bit++)
        if (bits >> bit & 1)
            sr_phrases_add(&phrases, "%s", names[bit]);
    return phrases;
}

void sr_json_bits(struct sr_json *json, const char *key, const char *const *names, uint32_t bits)
{
    sr_json_array(json, key);
    for (size_t bit = 0; names[bit]; bit++)
        if (bits >> bit & 1)
            sr_json_text(json, NULL, names[bit]);
    sr_json_end(json);
}
