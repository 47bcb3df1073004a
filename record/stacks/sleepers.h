/* Late stacks: for threads that were asleep at the start, or went to sleep without a whole user
 * stack. It reads their memory, and keeps the result if they have not run meanwhile. It has a
 * thread of its own, because such a read waits for a process that is stuck. */
#ifndef SR_RECORD_STACKS_SLEEPERS_H
#define SR_RECORD_STACKS_SLEEPERS_H

#include "format/event.h"
#include "record/stacks/answerer.h"

struct sr_sleepers;

/* `iterator_fd` is the link of the program stack_sleepers. */
SR_MUST_CHECK bool sr_sleepers_start(const struct sr_stack_tools *tools, int iterator_fd,
                                     struct sr_sleepers **out, struct sr_error *err);
/* False if its thread is still running at the deadline. Accepts NULL. */
bool sr_sleepers_stop(struct sr_sleepers *sleepers, int64_t deadline_ns);
/* Only once it has stopped. Accepts NULL. */
void sr_sleepers_free(struct sr_sleepers *sleepers);

void sr_sleepers_read_all(struct sr_sleepers *sleepers);
/* Wakes the thread if a late stack has been asked for. */
void sr_sleepers_poll(struct sr_sleepers *sleepers);
/* Events from before `watermark_ns` are not given, and their stacks are read again. */
size_t sr_sleepers_take(struct sr_sleepers *sleepers, int64_t watermark_ns, struct sr_event *events,
                        size_t capacity);

#endif
