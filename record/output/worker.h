/* A thread that does file I/O, and so may never return: it can be waited for with a time limit,
 * and abandoned. Zeroed is not started. */
#ifndef SR_RECORD_OUTPUT_WORKER_H
#define SR_RECORD_OUTPUT_WORKER_H

#include "base/error.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>

struct sr_worker {
    const char *name;
    void (*run)(void *context);
    void *context;
    /* Private. */
    pthread_t thread;
    sem_t done;
    bool running;
};

SR_MUST_CHECK bool sr_worker_start(struct sr_worker *worker, struct sr_error *err);
/* True once `run` has returned, or if it never began. What it wrote may then be read. */
bool sr_worker_wait(struct sr_worker *worker, int64_t max_wait_ns);

#endif
