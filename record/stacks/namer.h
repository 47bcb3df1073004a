/* Names user frames, on a thread of its own: loading a large symbol table takes a while, and a
 * stack's id does not depend on its names. */
#ifndef SR_RECORD_STACKS_NAMER_H
#define SR_RECORD_STACKS_NAMER_H

#include "record/stacks/image.h"
#include "record/stacks/link.h"

struct sr_namer;

SR_MUST_CHECK bool sr_namer_start(struct sr_dict_link *link, struct sr_namer **out,
                                  struct sr_error *err);
/* Names what it can by the deadline. False if its thread is still running. Accepts NULL. */
bool sr_namer_stop(struct sr_namer *namer, int64_t deadline_ns);
/* Only once it has stopped. Accepts NULL. */
void sr_namer_free(struct sr_namer *namer);

/* False if too much is waiting. From any thread, with or without the dictionary's lock. */
bool sr_namer_request(struct sr_namer *namer, struct sr_image *image, uint64_t address,
                      uint32_t frame);
/* Call it after a batch of requests, without the dictionary's lock. If their symbols are loaded,
 * the caller names them itself, as waking the namer would preempt some thread. Accepts NULL. */
void sr_namer_attend(struct sr_namer *namer);

#endif
