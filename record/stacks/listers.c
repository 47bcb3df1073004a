#include "record/stacks/listers.h"

#include <stdlib.h>

struct lister {
    struct sr_listers *all;
    struct sr_thread_handle thread;
    pthread_cond_t asked;
    int64_t time_ns, deadline_ns;
    uint32_t tgid; /* 0 while it is idle. */
};

struct sr_listers {
    sr_list_fn *list;
    void *context;
    pthread_mutex_t lock;
    pthread_cond_t done;
    bool stopping;
    size_t count;
    struct lister items[SR_MAX_LISTERS];
};

struct sr_listers *sr_listers_new(sr_list_fn *list, void *context)
{
    struct sr_listers *listers = calloc(1, sizeof(*listers));

    if (!listers)
        return NULL;
    listers->list = list;
    listers->context = context;
    pthread_mutex_init(&listers->lock, NULL);
    sr_condition_init(&listers->done);
    for (size_t i = 0; i < SR_MAX_LISTERS; i++) {
        listers->items[i].all = listers;
        sr_condition_init(&listers->items[i].asked);
    }
    return listers;
}

static void *run(void *argument)
{
    struct lister *lister = argument;
    struct sr_listers *all = lister->all;

    sr_pace_begin();
    pthread_mutex_lock(&all->lock);
    while (!all->stopping) {
        if (!lister->tgid) {
            sr_condition_wait(&lister->asked, &all->lock, SR_NO_DEADLINE);
            continue;
        }
        pthread_mutex_unlock(&all->lock);
        all->list(all->context, lister->time_ns, lister->tgid);
        pthread_mutex_lock(&all->lock);
        lister->tgid = 0;
        pthread_cond_broadcast(&all->done);
    }
    pthread_mutex_unlock(&all->lock);
    return NULL;
}

static struct lister *find(struct sr_listers *listers, uint32_t tgid)
{
    for (size_t i = 0; i < listers->count; i++)
        if (listers->items[i].tgid == tgid)
            return &listers->items[i];
    return NULL;
}

static struct lister *add_lister(struct sr_listers *listers)
{
    struct lister *lister = &listers->items[listers->count];
    struct sr_error ignored;

    if (listers->count == SR_MAX_LISTERS ||
        !sr_thread_begin(&lister->thread, "rec-maps", run, lister, &ignored))
        return NULL;
    listers->count++;
    return lister;
}

static struct lister *assign(struct sr_listers *listers, int64_t time_ns, uint32_t tgid)
{
    struct lister *lister = find(listers, 0);

    if (listers->stopping || (!lister && !(lister = add_lister(listers))))
        return NULL;
    lister->tgid = tgid;
    lister->time_ns = time_ns;
    lister->deadline_ns = sr_clock_now_ns() + SR_LISTING_PATIENCE_NS;
    pthread_cond_signal(&lister->asked);
    return lister;
}

void sr_listers_run(struct sr_listers *listers, int64_t time_ns, uint32_t tgid)
{
    struct lister *lister;

    if (!tgid)
        return;
    pthread_mutex_lock(&listers->lock);
    lister = find(listers, tgid);
    if (!lister)
        lister = assign(listers, time_ns, tgid);
    while (lister && lister->tgid == tgid && sr_clock_now_ns() < lister->deadline_ns)
        sr_condition_wait(&listers->done, &listers->lock, lister->deadline_ns);
    pthread_mutex_unlock(&listers->lock);
}

bool sr_listers_stop(struct sr_listers *listers, int64_t deadline_ns)
{
    bool have_stopped = true;

    if (!listers)
        return true;
    pthread_mutex_lock(&listers->lock);
    listers->stopping = true;
    for (size_t i = 0; i < listers->count; i++)
        pthread_cond_signal(&listers->items[i].asked);
    pthread_mutex_unlock(&listers->lock);
    for (size_t i = 0; i < listers->count; i++)
        have_stopped &= sr_thread_await(&listers->items[i].thread, deadline_ns);
    return have_stopped;
}

void sr_listers_free(struct sr_listers *listers)
{
    if (!listers)
        return;
    for (size_t i = 0; i < SR_MAX_LISTERS; i++)
        pthread_cond_destroy(&listers->items[i].asked);
    pthread_cond_destroy(&listers->done);
    pthread_mutex_destroy(&listers->lock);
    free(listers);
}
