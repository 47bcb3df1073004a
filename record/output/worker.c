#include "record/output/worker.h"

#include "record/host/clock.h"

#include <errno.h>

static void *run_thread(void *context)
{
    struct sr_worker *worker = context;

    pthread_setname_np(pthread_self(), worker->name);
    worker->run(worker->context);
    sem_post(&worker->done);
    return NULL;
}

bool sr_worker_start(struct sr_worker *worker, struct sr_error *err)
{
    sem_init(&worker->done, 0, 0);
    errno = pthread_create(&worker->thread, NULL, run_thread, worker);
    worker->running = errno == 0;
    return worker->running || sr_fail_errno(err, "cannot start the thread %s", worker->name);
}

bool sr_worker_wait(struct sr_worker *worker, int64_t max_wait_ns)
{
    int64_t until_ns = sr_clock_now_ns() + max_wait_ns;
    struct timespec until = {until_ns / SR_SECOND, until_ns % SR_SECOND};

    /* A timed join would go by the wall clock, which can jump. */
    if (worker->running && sem_clockwait(&worker->done, CLOCK_MONOTONIC, &until) == 0) {
        pthread_join(worker->thread, NULL);
        sem_destroy(&worker->done);
        worker->running = false;
    }
    return !worker->running;
}
