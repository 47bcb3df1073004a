/* Writes nested JSON as it goes. Each value takes its key, which is NULL in an array and for
 * the outermost value. Closing the outermost value ends the line, and another may follow.
 *
 *     struct sr_json json = {.file = call->out.file};
 *
 *     sr_json_object(&json, NULL);
 *     sr_json_int(&json, "tid", tid);
 *     sr_json_end(&json); */
#ifndef SR_REPORT_PRINT_JSON_H
#define SR_REPORT_PRINT_JSON_H

#include "format/dict.h"

#include <stdio.h>

#define SR_JSON_MAX_DEPTH 256

struct sr_json {
    FILE *file;
    /* Private. */
    size_t depth;
    bool needs_comma;
    char closers[SR_JSON_MAX_DEPTH];
};

void sr_json_object(struct sr_json *json, const char *key);
void sr_json_array(struct sr_json *json, const char *key);
void sr_json_end(struct sr_json *json);

void sr_json_null(struct sr_json *json, const char *key);
void sr_json_bool(struct sr_json *json, const char *key, bool value);
void sr_json_int(struct sr_json *json, const char *key, int64_t value);
void sr_json_uint(struct sr_json *json, const char *key, uint64_t value);
/* Null unless `known`. */
void sr_json_int_if(struct sr_json *json, const char *key, bool known, int64_t value);
/* To six decimals; null unless finite. */
void sr_json_real(struct sr_json *json, const char *key, double value);
/* Null for NULL. */
void sr_json_text(struct sr_json *json, const char *key, const char *text);
/* Function names, leaf first; [] if there is no such stack. */
void sr_json_stack(struct sr_json *json, const char *key, const struct sr_dict *dict,
                   uint32_t stack);

#endif
