#include "record/capture/crew.h"

#include "record/host/thread.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>

struct member {
    struct sr_crew *crew;
    unsigned index;
    pthread_t thread;
};

struct sr_crew {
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
    struct sr_crew *crew = member->crew;

    sr_pace_begin();
    for (uint64_t number = 1;; number++) {
        pthread_mutex_lock(&crew->lock);
        while (crew->job_number < number)
            sr_signal_wait(&crew->has_job, &crew->lock, SR_NO_DEADLINE);
        pthread_mutex_unlock(&crew->lock);
        if (!crew->job) {
            sr_pace_forget();
            return NULL;
        }

        crew->job(crew->argument, member->index);

        pthread_mutex_lock(&crew->lock);
        if (--crew->working == 0)
            pthread_cond_signal(&crew->is_done);
        pthread_mutex_unlock(&crew->lock);
    }
}

static void announce(struct sr_crew *crew, void (*job)(void *, unsigned), void *argument)
{
    pthread_mutex_lock(&crew->lock);
    crew->job = job;
    crew->argument = argument;
    crew->job_number++;
    crew->working = crew->size - 1;
    pthread_mutex_unlock(&crew->lock);
    pthread_cond_broadcast(&crew->has_job);
}

/* Returns an error number. */
static int add_member(struct sr_crew *crew)
{
    struct member *member = &crew->members[crew->size];
    sigset_t all, before;
    int failure;

    *member = (struct member){.crew = crew, .index = crew->size};
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    failure = pthread_create(&member->thread, NULL, work, member);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure)
        return failure;
    pthread_setname_np(member->thread, "rec-drain");
    crew->size++;
    return 0;
}

bool sr_crew_start(unsigned size, struct sr_crew **out, struct sr_error *err)
{
    struct sr_crew *crew = malloc(sizeof(*crew) + size * sizeof(crew->members[0]));

    if (!crew)
        return sr_fail_memory(err);
    *crew = (struct sr_crew){.lock = PTHREAD_MUTEX_INITIALIZER,
                             .has_job = PTHREAD_COND_INITIALIZER,
                             .is_done = PTHREAD_COND_INITIALIZER,
                             .size = 1};
    while (crew->size < size) {
        int failure = add_member(crew);

        if (failure) {
            sr_crew_stop(crew);
            errno = failure;
            return sr_fail_errno(err, "cannot start a thread to drain the rings");
        }
    }
    *out = crew;
    return true;
}

void sr_crew_stop(struct sr_crew *crew)
{
    if (!crew)
        return;
    announce(crew, NULL, NULL);
    for (unsigned i = 1; i < crew->size; i++)
        pthread_join(crew->members[i].thread, NULL);
    free(crew);
}

void sr_crew_place(struct sr_crew *crew, unsigned member, const struct sr_cpu_set *cpus)
{
    struct sr_cpu_set allowed;

    if (!member || sched_getaffinity(0, sizeof(allowed), (cpu_set_t *)&allowed) != 0)
        return;
    for (size_t i = 0; i < SR_MAX_CPUS / 64; i++)
        allowed.words[i] &= cpus->words[i];
    if (sr_cpu_set_count(&allowed))
        pthread_setaffinity_np(crew->members[member].thread, sizeof(allowed),
                               (cpu_set_t *)&allowed);
}

void sr_crew_run(void *context, void (*job)(void *argument, unsigned member), void *argument)
{
    struct sr_crew *crew = context;

    announce(crew, job, argument);
    job(argument, 0);
    pthread_mutex_lock(&crew->lock);
    while (crew->working)
        sr_signal_wait(&crew->is_done, &crew->lock, SR_NO_DEADLINE);
    pthread_mutex_unlock(&crew->lock);
}
