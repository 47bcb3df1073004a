/* Threads that list a process's mappings for whoever needs them. That takes the process's
 * mmap_lock, which may be held for as long as the very stall that is being recorded. */
#ifndef SR_RECORD_STACKS_LISTERS_H
#define SR_RECORD_STACKS_LISTERS_H

#include "record/host/thread.h"

#define SR_MAX_LISTERS 8
#define SR_LISTING_PATIENCE_NS (100 * SR_MS)

typedef void sr_list_fn(void *context, int64_t time_ns, uint32_t tgid);

struct sr_listers;

/* A thread starts when it is first needed. NULL if memory ran out. */
struct sr_listers *sr_listers_new(sr_list_fn *list, void *context);
/* Has `list` called, unless a call for this process is under way, and waits until that call ends
 * or has taken SR_LISTING_PATIENCE_NS. Does nothing while every thread is held up. From any
 * thread. */
void sr_listers_run(struct sr_listers *listers, int64_t time_ns, uint32_t tgid);
/* False if a thread is still running at the deadline. Accepts NULL. */
bool sr_listers_stop(struct sr_listers *listers, int64_t deadline_ns);
/* Only once they have stopped. Accepts NULL. */
void sr_listers_free(struct sr_listers *listers);

#endif
