/* Threads that run one job together. The caller is the first of them. */
#ifndef SR_RECORD_CAPTURE_CREW_H
#define SR_RECORD_CAPTURE_CREW_H

#include "record/capture/machine.h"

struct sr_crew;

SR_MUST_CHECK bool sr_crew_start(unsigned size, struct sr_crew **out, struct sr_error *err);
/* Accepts NULL. */
void sr_crew_stop(struct sr_crew *crew);

/* Keeps a member other than the first on those of `cpus` that the caller may use, if any. */
void sr_crew_place(struct sr_crew *crew, unsigned member, const struct sr_cpu_set *cpus);

/* Calls job(argument, member) on every member, and returns when all have. It fits sr_parallel,
 * with the crew as its context. */
void sr_crew_run(void *context, void (*job)(void *argument, unsigned member), void *argument);

#endif
