#include "record/objects/query_thread.h"

#include "record/host/thread.h"

#include <errno.h>
#include <unistd.h>

#define CPU_SHARE 400 /* One part in this many. */
#define BURST_NS (20 * SR_MS)

struct sr_query_thread {
    const char *name;
    sr_answer_fn *answer;
    int fd;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool is_working, is_closed;
    sr_queries batch; /* The thread's while it is working. */
    int64_t paid_ns;  /* When its share will have covered what it has used. */
};

void sr_queries_free(sr_queries *queries)
{
    for (size_t i = 0; i < queries->count; i++)
        free(queries->items[i].name);
    sr_array_free(queries);
}

static void destroy(struct sr_query_thread *worker)
{
    if (worker->fd >= 0)
        close(worker->fd);
    sr_queries_free(&worker->batch);
    free(worker);
}

static void *run(void *argument)
{
    struct sr_query_thread *worker = argument;

    sr_pace_begin();
    pthread_setname_np(pthread_self(), worker->name);
    pthread_mutex_lock(&worker->lock);
    while (!worker->is_closed) {
        int64_t used_ns = sr_clock_read_ns(CLOCK_THREAD_CPUTIME_ID);

        if (!worker->is_working) {
            sr_condition_wait(&worker->changed, &worker->lock, SR_NO_DEADLINE);
            continue;
        }
        pthread_mutex_unlock(&worker->lock);
        worker->answer(worker->fd, &worker->batch);
        used_ns = sr_clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - used_ns;
        pthread_mutex_lock(&worker->lock);
        worker->paid_ns = SR_MAX(worker->paid_ns, sr_clock_now_ns()) + used_ns * CPU_SHARE;
        worker->is_working = false;
        pthread_cond_broadcast(&worker->changed);
    }
    pthread_mutex_unlock(&worker->lock);
    sr_pace_forget();
    destroy(worker);
    return NULL;
}

bool sr_query_thread_open(const char *name, sr_answer_fn *answer, int fd,
                          struct sr_query_thread **out, struct sr_error *err)
{
    struct sr_query_thread *worker = malloc(sizeof(*worker));
    pthread_t thread;

    if (!worker) {
        if (fd >= 0)
            close(fd);
        return sr_fail_memory(err);
    }
    *worker = (struct sr_query_thread){name, answer, fd, .lock = PTHREAD_MUTEX_INITIALIZER};
    sr_condition_init(&worker->changed);
    errno = pthread_create(&thread, NULL, run, worker);
    if (errno) {
        sr_error_set_errno(err, "cannot start the thread %s", name);
        destroy(worker);
        return false;
    }
    pthread_detach(thread);
    *out = worker;
    return true;
}

void sr_query_thread_close(struct sr_query_thread *worker)
{
    if (!worker)
        return;
    pthread_mutex_lock(&worker->lock);
    worker->is_closed = true;
    pthread_cond_broadcast(&worker->changed);
    pthread_mutex_unlock(&worker->lock);
}

static void swap(sr_queries *a, sr_queries *b)
{
    sr_queries held = *a;

    *a = *b;
    *b = held;
}

bool sr_query_thread_ask(struct sr_query_thread *worker, sr_queries *queries, bool is_last)
{
    bool can_take;

    pthread_mutex_lock(&worker->lock);
    can_take = !worker->is_working && !worker->batch.count &&
               (is_last || worker->paid_ns - sr_clock_now_ns() < BURST_NS * CPU_SHARE);
    if (can_take) {
        swap(&worker->batch, queries);
        worker->is_working = true;
        pthread_cond_broadcast(&worker->changed);
    }
    pthread_mutex_unlock(&worker->lock);
    return can_take;
}

bool sr_query_thread_is_working(struct sr_query_thread *worker)
{
    bool is_working;

    pthread_mutex_lock(&worker->lock);
    is_working = worker->is_working;
    pthread_mutex_unlock(&worker->lock);
    return is_working;
}

void sr_query_thread_collect(struct sr_query_thread *worker, int64_t deadline_ns,
                             sr_queries *answered)
{
    pthread_mutex_lock(&worker->lock);
    while (worker->is_working && sr_clock_now_ns() < deadline_ns)
        sr_condition_wait(&worker->changed, &worker->lock, deadline_ns);
    if (!worker->is_working)
        swap(&worker->batch, answered);
    pthread_mutex_unlock(&worker->lock);
}
