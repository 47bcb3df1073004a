/* What ftrace's text has no words for. rep export writes it as comments, which other readers
 * skip, and rep import reads it back, so that throttling, loss and the opening state survive.
 *
 *   # schedrec trace START_NS WALL_OFFSET_NS CLASSES FACTS
 *   # schedrec property KEY VALUE
 *   # schedrec event TIME_NS CPU TYPE FIELD=VALUE...
 *   # schedrec flags BITS                              of the next line's switch, waking or softirq
 *   # schedrec end TIME_NS
 *
 * Numbers are decimal, as they are stored, and text is percent-encoded. */
#ifndef SR_REPORT_IMPORT_NOTES_H
#define SR_REPORT_IMPORT_NOTES_H

#include "format/dict.h"
#include "format/event.h"
#include "format/header.h"

#include <stdio.h>

#define SR_NOTE_PREFIX "# schedrec "

enum sr_note_kind {
    SR_NOTE_BAD,
    SR_NOTE_HEADER,
    SR_NOTE_PROPERTY,
    SR_NOTE_EVENT,
    SR_NOTE_FLAGS,
    SR_NOTE_END,
    SR_NOTE_NO_MEMORY,
};

/* Whether events of a type travel as notes; any ftrace line for them is then for other readers. */
bool sr_note_carries(uint32_t type);

void sr_note_put_header(FILE *file, const struct sr_header *header);
void sr_note_put_event(FILE *file, const struct sr_dict *dict, const struct sr_event *event);
void sr_note_put_flags(FILE *file, uint32_t flags);
void sr_note_put_end(FILE *file, int64_t end_ns);

/* `text` follows the prefix, and is overwritten. Flags go to event->words[0], and the end to
 * event->time_ns. */
enum sr_note_kind sr_note_parse(char *text, struct sr_dict *dict, struct sr_header *header,
                                struct sr_event *event);

#endif
