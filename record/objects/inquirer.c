#include "record/objects/inquirer.h"

#include "record/host/thread.h"

#include <errno.h>
#include <unistd.h>

#define CPU_SHARE 400 /* One part in this many. */
#define BURST_NS (20 * SR_MS)

struct sr_inquirer {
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

static void destroy(struct sr_inquirer *inquirer)
{
    if (inquirer->fd >= 0)
        close(inquirer->fd);
    sr_queries_free(&inquirer->batch);
    free(inquirer);
}

static void *run(void *argument)
{
    struct sr_inquirer *inquirer = argument;

    sr_pace_begin();
    pthread_setname_np(pthread_self(), inquirer->name);
    pthread_mutex_lock(&inquirer->lock);
    while (!inquirer->is_closed) {
        int64_t used_ns = sr_clock_read_ns(CLOCK_THREAD_CPUTIME_ID);

        if (!inquirer->is_working) {
            sr_signal_wait(&inquirer->changed, &inquirer->lock, SR_NO_DEADLINE);
            continue;
        }
        pthread_mutex_unlock(&inquirer->lock);
        inquirer->answer(inquirer->fd, &inquirer->batch);
        used_ns = sr_clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - used_ns;
        pthread_mutex_lock(&inquirer->lock);
        inquirer->paid_ns = SR_MAX(inquirer->paid_ns, sr_clock_now_ns()) + used_ns * CPU_SHARE;
        inquirer->is_working = false;
        pthread_cond_broadcast(&inquirer->changed);
    }
    pthread_mutex_unlock(&inquirer->lock);
    destroy(inquirer);
    return NULL;
}

bool sr_inquirer_open(const char *name, sr_answer_fn *answer, int fd, struct sr_inquirer **out,
                      struct sr_error *err)
{
    struct sr_inquirer *inquirer = malloc(sizeof(*inquirer));
    pthread_t thread;

    if (!inquirer) {
        if (fd >= 0)
            close(fd);
        return sr_fail_memory(err);
    }
    *inquirer = (struct sr_inquirer){name, answer, fd, .lock = PTHREAD_MUTEX_INITIALIZER};
    sr_signal_init(&inquirer->changed);
    errno = pthread_create(&thread, NULL, run, inquirer);
    if (errno) {
        sr_error_set_errno(err, "cannot start the thread %s", name);
        destroy(inquirer);
        return false;
    }
    pthread_detach(thread);
    *out = inquirer;
    return true;
}

void sr_inquirer_close(struct sr_inquirer *inquirer)
{
    if (!inquirer)
        return;
    pthread_mutex_lock(&inquirer->lock);
    inquirer->is_closed = true;
    pthread_cond_broadcast(&inquirer->changed);
    pthread_mutex_unlock(&inquirer->lock);
}

static void swap(sr_queries *a, sr_queries *b)
{
    sr_queries held = *a;

    *a = *b;
    *b = held;
}

bool sr_inquirer_ask(struct sr_inquirer *inquirer, sr_queries *queries, bool is_last)
{
    bool can_take;

    pthread_mutex_lock(&inquirer->lock);
    can_take = !inquirer->is_working && !inquirer->batch.count &&
               (is_last || inquirer->paid_ns - sr_clock_now_ns() < BURST_NS * CPU_SHARE);
    if (can_take) {
        swap(&inquirer->batch, queries);
        inquirer->is_working = true;
        pthread_cond_broadcast(&inquirer->changed);
    }
    pthread_mutex_unlock(&inquirer->lock);
    return can_take;
}

bool sr_inquirer_is_working(struct sr_inquirer *inquirer)
{
    bool is_working;

    pthread_mutex_lock(&inquirer->lock);
    is_working = inquirer->is_working;
    pthread_mutex_unlock(&inquirer->lock);
    return is_working;
}

void sr_inquirer_collect(struct sr_inquirer *inquirer, int64_t deadline_ns, sr_queries *answered)
{
    pthread_mutex_lock(&inquirer->lock);
    while (inquirer->is_working && sr_clock_now_ns() < deadline_ns)
        sr_signal_wait(&inquirer->changed, &inquirer->lock, deadline_ns);
    if (!inquirer->is_working)
        swap(&inquirer->batch, answered);
    pthread_mutex_unlock(&inquirer->lock);
}
