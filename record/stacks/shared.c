#include "record/stacks/shared.h"

#include "base/array.h"

#include <errno.h>
#include <time.h>

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * SR_SECOND + now.tv_nsec;
}

static struct timespec to_timespec(int64_t ns)
{
    return (struct timespec){.tv_sec = ns / SR_SECOND, .tv_nsec = ns % SR_SECOND};
}

int64_t sr_stacks_now_ns(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

int64_t sr_stacks_wall_ns(void)
{
    return read_clock(CLOCK_REALTIME);
}

struct sr_dict *sr_link_lock(struct sr_dict_link *link)
{
    pthread_mutex_lock(&link->lock);
    if (!link->dict) {
        pthread_mutex_unlock(&link->lock);
        return NULL;
    }
    pthread_mutex_lock(link->dict_lock);
    return link->dict;
}

void sr_link_unlock(struct sr_dict_link *link)
{
    pthread_mutex_unlock(link->dict_lock);
    pthread_mutex_unlock(&link->lock);
}

void sr_link_cut(struct sr_dict_link *link)
{
    pthread_mutex_lock(&link->lock);
    link->dict = NULL;
    pthread_mutex_unlock(&link->lock);
}

bool sr_thread_begin(struct sr_thread_handle *thread, const char *name, void *(*run)(void *),
                     void *argument, struct sr_error *err)
{
    errno = pthread_create(&thread->id, NULL, run, argument);
    if (errno)
        return sr_fail_errno(err, "cannot start the thread %s", name);
    thread->is_running = true;
    pthread_setname_np(thread->id, name);
    return true;
}

bool sr_thread_await(struct sr_thread_handle *thread, int64_t deadline_ns)
{
    int64_t left_ns = SR_MAX(deadline_ns - sr_stacks_now_ns(), SR_MS);
    struct timespec deadline = to_timespec(sr_stacks_wall_ns() + left_ns);

    if (thread->is_running && !pthread_timedjoin_np(thread->id, NULL, &deadline))
        thread->is_running = false;
    return !thread->is_running;
}

void sr_signal_init(pthread_cond_t *signal)
{
    pthread_condattr_t attributes;

    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(signal, &attributes);
    pthread_condattr_destroy(&attributes);
}

void sr_signal_wait(pthread_cond_t *signal, pthread_mutex_t *lock, int64_t deadline_ns)
{
    struct timespec deadline = to_timespec(deadline_ns);

    pthread_cond_timedwait(signal, lock, &deadline);
}
