/* An event's own text, in the kernel's words, trace-cmd's plugin's, or as raw fields. */
#ifndef SR_REPORT_IMPORT_BODIES_H
#define SR_REPORT_IMPORT_BODIES_H

#include "report/import/prefix.h"

/* Lines that make no event, but say something about others. They follow enum sr_event_type. */
enum {
    SR_LINE_TIMER_ENTRY = SR_EVENT_TYPES,
    SR_LINE_TIMER_EXIT,
    SR_LINE_STACK,
    SR_LINE_PERF_LOST,
};

struct sr_event_text {
    struct sr_prefix prefix;
    uint32_t type; /* 0 for an event of no use here. */
    struct sr_captures fields;
};

/* Reads the body of text->prefix. False, with the type set, if it is not as that type's should be.
 */
bool sr_body_parse(struct sr_event_text *text);

/* Fills the state and flags. `exiting` settles the letter x, which is "parked" or "dead". */
bool sr_state_parse(struct sr_slice word, bool exiting, struct sr_switch *switched);
/* By bit, as the kernel prints them. Ends with NULL. */
extern const char *const sr_lock_flag_words[];
uint32_t sr_lock_flags_parse(struct sr_slice word);

#endif
