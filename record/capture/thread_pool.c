#include "record/capture/thread_pool.h"

#include "record/host/thread.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>

struct member {
    struct sr_thread_pool *pool;
    unsigned index;
    pthread_t thread;
};

struct sr_thread_pool {
    pthread_mutex_t lock;
    pthread_cond_t has_job, is_done;
    void (*job)(void *argument, unsigned member); /* NULL tells them to end. */
    void *argument;
    uint64_t job_number;
    unsigned size, working;
    struct member members[];
};

static void *work(void *argument)
{
    const struct member *member = argument;
    struct sr_thread_pool *pool = member->pool;

    sr_pace_begin();
    for (uint64_t number = 1;; number++) {
        pthread_mutex_lock(&pool->lock);
        while (pool->job_number < number)
            sr_condition_wait(&pool->has_job, &pool->lock, SR_NO_DEADLINE);
        pthread_mutex_unlock(&pool->lock);
        if (!pool->job) {
            sr_pace_forget();
            return NULL;
        }

        pool->job(pool->argument, member->index);

        pthread_mutex_lock(&pool->lock);
        if (--pool->working == 0)
            pthread_cond_signal(&pool->is_done);
        pthread_mutex_unlock(&pool->lock);
    }
}

static void announce(struct sr_thread_pool *pool, void (*job)(void *, unsigned), void *argument)
{
    pthread_mutex_lock(&pool->lock);
    pool->job = job;
    pool->argument = argument;
    pool->job_number++;
    pool->working = pool->size - 1;
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_broadcast(&pool->has_job);
}

/* Returns an error number. */
static int add_member(struct sr_thread_pool *pool)
{
    struct member *member = &pool->members[pool->size];
    sigset_t all, before;
    int failure;

    *member = (struct member){.pool = pool, .index = pool->size};
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    failure = pthread_create(&member->thread, NULL, work, member);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure)
        return failure;
    pthread_setname_np(member->thread, "rec-drain");
    pool->size++;
    return 0;
}

bool sr_thread_pool_start(unsigned size, struct sr_thread_pool **out, struct sr_error *err)
{
    struct sr_thread_pool *pool = malloc(sizeof(*pool) + size * sizeof(pool->members[0]));

    if (!pool)
        return sr_fail_memory(err);
    *pool = (struct sr_thread_pool){.lock = PTHREAD_MUTEX_INITIALIZER,
                                    .has_job = PTHREAD_COND_INITIALIZER,
                                    .is_done = PTHREAD_COND_INITIALIZER,
                                    .size = 1};
    while (pool->size < size) {
        int failure = add_member(pool);

        if (failure) {
            sr_thread_pool_stop(pool);
            errno = failure;
            return sr_fail_errno(err, "cannot start a thread to drain the rings");
        }
    }
    *out = pool;
    return true;
}

void sr_thread_pool_stop(struct sr_thread_pool *pool)
{
    if (!pool)
        return;
    announce(pool, NULL, NULL);
    for (unsigned i = 1; i < pool->size; i++)
        pthread_join(pool->members[i].thread, NULL);
    free(pool);
}

void sr_thread_pool_place(struct sr_thread_pool *pool, unsigned member,
                          const struct sr_cpu_set *cpus)
{
    struct sr_cpu_set allowed;

    if (!member || sched_getaffinity(0, sizeof(allowed), (cpu_set_t *)&allowed) != 0)
        return;
    for (size_t i = 0; i < SR_MAX_CPUS / 64; i++)
        allowed.words[i] &= cpus->words[i];
    if (sr_cpu_set_count(&allowed))
        pthread_setaffinity_np(pool->members[member].thread, sizeof(allowed),
                               (cpu_set_t *)&allowed);
}

void sr_thread_pool_run(void *context, void (*job)(void *argument, unsigned member), void *argument)
{
    struct sr_thread_pool *pool = context;

    announce(pool, job, argument);
    job(argument, 0);
    pthread_mutex_lock(&pool->lock);
    while (pool->working)
        sr_condition_wait(&pool->is_done, &pool->lock, SR_NO_DEADLINE);
    pthread_mutex_unlock(&pool->lock);
}
