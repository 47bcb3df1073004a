/* A thread that may never return, as from a hung disk or a traced program's memory: it can be
 * awaited until a deadline, and left behind. */
#ifndef SR_RECORD_HOST_THREAD_H
#define SR_RECORD_HOST_THREAD_H

#include "base/error.h"
#include "record/host/clock.h"
#include "record/host/pace.h"

#include <pthread.h>

/* A zeroed handle has none. */
struct sr_thread_handle {
    pthread_mutex_t lock;
    pthread_cond_t ended;
    const char *name;
    void *(*run)(void *);
    void *argument;
    bool has_begun, is_running;
};

/* A handle may be used again once its thread has ended. */
SR_MUST_CHECK bool sr_thread_begin(struct sr_thread_handle *thread, const char *name,
                                   void *(*run)(void *), void *argument, struct sr_error *err);
/* False if it is still running at the deadline; what it uses must then stay. */
bool sr_thread_await(struct sr_thread_handle *thread, int64_t deadline_ns);

#define SR_NO_DEADLINE INT64_MAX

/* Condition variables that go by the trace's clock, which does not jump. Waiting is no work, for a
 * thread that is paced. */
void sr_condition_init(pthread_cond_t *condition);
void sr_condition_wait(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t deadline_ns);

#endif
