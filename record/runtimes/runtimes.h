/* Which runtimes each process runs, and what their name sources have learnt of it. Memory is
 * bounded by making the largest forget. One thread at a time. */
#ifndef SR_RECORD_RUNTIMES_RUNTIMES_H
#define SR_RECORD_RUNTIMES_RUNTIMES_H

#include "record/runtimes/source.h"
#include "record/stacks/binaries.h"

struct sr_runtimes;

/* NULL if memory ran out. */
struct sr_runtimes *sr_runtimes_new(const struct sr_unwinder_options *options,
                                    struct sr_binaries *binaries);
void sr_runtimes_free(struct sr_runtimes *runtimes);

/* Call it at the first frame of each stack. It looks for runtimes that the process has loaded. */
void sr_runtimes_enter(struct sr_runtimes *runtimes, const struct sr_stack_copy *copy,
                       const struct sr_mapped_process *process);
/* Asks the sources of that process's runtimes. */
enum sr_walk_step sr_runtimes_step(struct sr_runtimes *runtimes, struct sr_unwind_walk *walk);
/* Asks those that need no runtime, about code outside any ELF file. */
enum sr_walk_step sr_runtimes_step_foreign(struct sr_runtimes *runtimes,
                                           struct sr_unwind_walk *walk);
/* Call it after the last frame of a stack that was entered. */
void sr_runtimes_finish(struct sr_runtimes *runtimes, struct sr_unwind_walk *walk);
/* As sr_unwinder_poll. */
bool sr_runtimes_poll(struct sr_runtimes *runtimes, sr_outdate_fn *outdate, void *context);
/* Call it between unwinds, twice a second or so. */
void sr_runtimes_tend(struct sr_runtimes *runtimes);

#endif
