/* An event's own text, in the kernel's words, trace-cmd's plugin's, or as raw fields. */
#ifndef SR_REPORT_IMPORT_TEXT_BODIES_H
#define SR_REPORT_IMPORT_TEXT_BODIES_H

#include "report/import/builder.h"
#include "report/import/text/prefix.h"

/* Lines that make no record, but say something about others. */
enum {
    SR_LINE_STACK = SR_RECORD_TYPES,
    SR_LINE_PERF_LOST,
};

struct sr_event_text {
    struct sr_prefix prefix;
    uint32_t type; /* 0 for an event of no use here. */
    struct sr_captures fields;
    uint32_t letters; /* Of a switch. */
};

/* Reads the body of text->prefix. False, with the type set, if it is not as that type's should be.
 */
bool sr_body_parse(struct sr_event_text *text);
bool sr_body_is_plugins(const struct sr_event_text *text);
/* Fills what is particular to the record's type. */
void sr_body_fill(const struct sr_event_text *text, struct sr_builder *builder,
                  struct sr_tracer_record *record);

/* By bit, as the kernel prints them. Ends with NULL. */
extern const char *const sr_lock_flag_words[];

#endif
