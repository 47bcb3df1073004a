/* What the threads of record/stacks have in common: the clock, the way to the dictionary, and a
 * way to end that does not wait for a thread stuck in a traced program's file or memory. */
#ifndef SR_RECORD_STACKS_SHARED_H
#define SR_RECORD_STACKS_SHARED_H

#include "base/error.h"
#include "base/units.h"
#include "format/dict.h"

#include <pthread.h>

int64_t sr_stacks_now_ns(void);
int64_t sr_stacks_wall_ns(void);

struct sr_dict_link {
    pthread_mutex_t lock; /* Taken before the dictionary's. */
    struct sr_dict *dict; /* NULL once cut. */
    pthread_mutex_t *dict_lock;
    uint32_t sweeps; /* An id is good until this changes. Guarded by the dictionary's lock. */
};

/* The locked dictionary; or NULL, with nothing to unlock, if the link is cut. */
struct sr_dict *sr_link_lock(struct sr_dict_link *link);
void sr_link_unlock(struct sr_dict_link *link);
void sr_link_cut(struct sr_dict_link *link);

/* Of a detached thread, which may be left behind. A zeroed handle has none. */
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

void sr_signal_init(pthread_cond_t *signal);
void sr_signal_wait(pthread_cond_t *signal, pthread_mutex_t *lock, int64_t deadline_ns);

#endif
