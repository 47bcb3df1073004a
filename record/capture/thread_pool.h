/* Threads that run one job together. The caller is the first of them. */
#ifndef SR_RECORD_CAPTURE_THREAD_POOL_H
#define SR_RECORD_CAPTURE_THREAD_POOL_H

#include "record/host/machine.h"

struct sr_thread_pool;

SR_MUST_CHECK bool sr_thread_pool_start(unsigned size, struct sr_thread_pool **out,
                                        struct sr_error *err);
/* Accepts NULL. */
void sr_thread_pool_stop(struct sr_thread_pool *pool);

/* Keeps a member other than the first on those of `cpus` that the caller may use, if any. */
void sr_thread_pool_place(struct sr_thread_pool *pool, unsigned member,
                          const struct sr_cpu_set *cpus);

/* Calls job(argument, member) on every member, and returns when all have. It fits sr_parallel,
 * with the pool as its context. */
void sr_thread_pool_run(void *context, void (*job)(void *argument, unsigned member),
                        void *argument);

#endif
