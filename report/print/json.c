#include "report/print/json.h"

#include "base/system.h"
#include "report/print/frames.h"
#include "report/print/text.h"

#include <assert.h>
#include <math.h>

static void begin_value(struct sr_json *json, const char *key)
{
    if (json->needs_comma)
        putc_unlocked(',', json->file);
    json->needs_comma = true;
    if (key) {
        sr_put_json(json->file, key);
        putc_unlocked(':', json->file);
    }
}

static void begin_nested(struct sr_json *json, const char *key, char opener, char closer)
{
    assert(json->depth < SR_JSON_MAX_DEPTH);
    begin_value(json, key);
    putc_unlocked(opener, json->file);
    json->closers[json->depth++] = closer;
    json->needs_comma = false;
}

void sr_json_object(struct sr_json *json, const char *key)
{
    begin_nested(json, key, '{', '}');
}

void sr_json_array(struct sr_json *json, const char *key)
{
    begin_nested(json, key, '[', ']');
}

void sr_json_end(struct sr_json *json)
{
    assert(json->depth > 0);
    putc_unlocked(json->closers[--json->depth], json->file);
    json->needs_comma = json->depth > 0;
    if (json->depth == 0)
        putc_unlocked('\n', json->file);
}

void sr_json_null(struct sr_json *json, const char *key)
{
    begin_value(json, key);
    fputs("null", json->file);
}

void sr_json_bool(struct sr_json *json, const char *key, bool value)
{
    begin_value(json, key);
    fputs(value ? "true" : "false", json->file);
}

void sr_json_int(struct sr_json *json, const char *key, int64_t value)
{
    begin_value(json, key);
    sr_put_signed(json->file, value);
}

void sr_json_uint(struct sr_json *json, const char *key, uint64_t value)
{
    begin_value(json, key);
    sr_put_unsigned(json->file, value);
}

void sr_json_int_if(struct sr_json *json, const char *key, bool known, int64_t value)
{
    if (known)
        sr_json_int(json, key, value);
    else
        sr_json_null(json, key);
}

void sr_json_real(struct sr_json *json, const char *key, double value)
{
    begin_value(json, key);
    if (isfinite(value))
        fprintf(json->file, "%.6f", value);
    else
        fputs("null", json->file);
}

void sr_json_text(struct sr_json *json, const char *key, const char *text)
{
    begin_value(json, key);
    if (text)
        sr_put_json(json->file, text);
    else
        fputs("null", json->file);
}

void sr_json_stack(struct sr_json *json, const char *key, const struct sr_dict *dict,
                   uint32_t stack)
{
    size_t depth = sr_stack_depth(dict, stack);
    struct sr_frame_label label;

    sr_json_array(json, key);
    for (size_t i = 0; i < depth; i++)
        sr_json_text(json, NULL, sr_stack_name_at(dict, stack, i, &label));
    sr_json_end(json);
}
