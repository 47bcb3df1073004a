/* The events that name sources have for the trace, on their way to the thread that writes it. Any
 * thread may call these, and none waits for a process. */
#ifndef SR_RECORD_RUNTIMES_NOTICES_H
#define SR_RECORD_RUNTIMES_NOTICES_H

#include "format/event.h"
#include "record/stacks/link.h"

struct sr_notices;

struct sr_notices *sr_notices_new(void);
void sr_notices_free(struct sr_notices *notices);

/* An event of the type WHOLE_NAME or UNREAD_RUNTIME, and the texts of its two strings. It is
 * dropped if too many are waiting. */
void sr_notices_add(struct sr_notices *notices, const struct sr_event *event, uint32_t owner,
                    const char *first, const char *second);
/* Call it without the dictionary's lock. No event is given a time before the watermark. */
size_t sr_notices_take(struct sr_notices *notices, struct sr_dict_link *link, int64_t watermark_ns,
                       struct sr_event *events, size_t capacity);

#endif
