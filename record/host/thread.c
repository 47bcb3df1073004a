#include "record/host/thread.h"

#include <errno.h>

static void *run_and_tell(void *argument)
{
    struct sr_thread_handle *thread = argument;

    pthread_setname_np(pthread_self(), thread->name);
    thread->run(thread->argument);
    sr_pace_forget();
    pthread_mutex_lock(&thread->lock);
    thread->is_running = false;
    pthread_cond_signal(&thread->ended);
    pthread_mutex_unlock(&thread->lock);
    return NULL;
}

bool sr_thread_begin(struct sr_thread_handle *thread, const char *name, void *(*run)(void *),
                     void *argument, struct sr_error *err)
{
    pthread_t id;

    if (!thread->has_begun) {
        pthread_mutex_init(&thread->lock, NULL);
        sr_condition_init(&thread->ended);
    }
    thread->name = name;
    thread->run = run;
    thread->argument = argument;
    thread->has_begun = thread->is_running = true;
    errno = pthread_create(&id, NULL, run_and_tell, thread);
    if (errno) {
        thread->is_running = false;
        return sr_fail_errno(err, "cannot start the thread %s", name);
    }
    pthread_detach(id);
    return true;
}

bool sr_thread_await(struct sr_thread_handle *thread, int64_t deadline_ns)
{
    bool has_ended;

    if (!thread->has_begun)
        return true;
    pthread_mutex_lock(&thread->lock);
    while (thread->is_running && sr_clock_now_ns() < deadline_ns)
        sr_condition_wait(&thread->ended, &thread->lock, deadline_ns);
    has_ended = !thread->is_running;
    pthread_mutex_unlock(&thread->lock);
    return has_ended;
}

void sr_condition_init(pthread_cond_t *condition)
{
    pthread_condattr_t attributes;

    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

void sr_condition_wait(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t deadline_ns)
{
    struct timespec deadline = {deadline_ns / SR_SECOND, deadline_ns % SR_SECOND};
    bool is_paced = sr_pace_end();

    pthread_cond_timedwait(condition, lock, &deadline);
    if (is_paced)
        sr_pace_begin();
}
