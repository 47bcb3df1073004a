/* The labelled rows and lists that info and check print. */
#ifndef SR_REPORT_INSPECT_LABELLED_H
#define SR_REPORT_INSPECT_LABELLED_H

#include "report/inspect/census.h"
#include "report/print/json.h"

/* A row of text: a label, which may be empty, and a value that wraps beside it. */
SR_PRINTF(3, 4)
void sr_census_put_row(const struct sr_census *census, const char *label, const char *format, ...);

/* Collects "a, b, c" for such a row. */
struct sr_phrases {
    char text[2048];
};

SR_PRINTF(2, 3) void sr_phrases_add(struct sr_phrases *phrases, const char *format, ...);
struct sr_phrases sr_phrases_of_bits(const char *const *names, uint32_t bits);
void sr_json_bits(struct sr_json *json, const char *key, const char *const *names, uint32_t bits);

#endif
