#include "format/read/read_ahead.h"

#include "base/system.h"

#define JOURNALS 8
/* Waking a thread costs as much as a journal's work, so each side waits for several. */
#define WAKE_AT (JOURNALS / 2)
/* By then a thread is likely to repay its start. */
#define THREAD_AFTER_EVENTS 16384

struct sr_read_ahead {
    struct sr_pass *pass;
    uint64_t events_alone; /* What the pass has yielded on the caller's thread. */
    bool has_thread;
    pthread_t thread;

    pthread_mutex_t lock;
    pthread_cond_t changed; /* Only one side waits at a time. */
    size_t first, filled;   /* The caller has the ring's first journal, which counts as filled. */
    bool finished, cancelled;
    struct sr_journal ring[JOURNALS];
};

struct sr_read_ahead *sr_read_ahead_new(struct sr_pass *pass)
{
    struct sr_read_ahead *ahead = calloc(1, sizeof(*ahead));

    if (ahead && pthread_mutex_init(&ahead->lock, NULL) == 0) {
        ahead->pass = pass;
        if (pthread_cond_init(&ahead->changed, NULL) == 0)
            return ahead;
        pthread_mutex_destroy(&ahead->lock);
    }
    free(ahead);
    return NULL;
}

static void *fill_ring(void *context)
{
    struct sr_read_ahead *ahead = context;

    pthread_mutex_lock(&ahead->lock);
    while (!ahead->cancelled && !ahead->finished) {
        struct sr_journal *journal = &ahead->ring[(ahead->first + ahead->filled) % JOURNALS];

        if (ahead->filled == JOURNALS) {
            pthread_cond_wait(&ahead->changed, &ahead->lock);
            continue;
        }
        pthread_mutex_unlock(&ahead->lock);
        sr_pass_fill(ahead->pass, journal, true);
        pthread_mutex_lock(&ahead->lock);
        ahead->finished = journal->is_last;
        if (++ahead->filled == WAKE_AT || ahead->finished)
            pthread_cond_signal(&ahead->changed);
    }
    pthread_mutex_unlock(&ahead->lock);
    return NULL;
}

static void end_thread(struct sr_read_ahead *ahead)
{
    if (!ahead->has_thread)
        return;
    pthread_mutex_lock(&ahead->lock);
    ahead->cancelled = true;
    pthread_cond_signal(&ahead->changed);
    pthread_mutex_unlock(&ahead->lock);
    pthread_join(ahead->thread, NULL);
    ahead->has_thread = false;
}

void sr_read_ahead_free(struct sr_read_ahead *ahead)
{
    if (!ahead)
        return;
    end_thread(ahead);
    pthread_cond_destroy(&ahead->changed);
    pthread_mutex_destroy(&ahead->lock);
    for (size_t i = 0; i < JOURNALS; i++)
        sr_array_free(&ahead->ring[i].entries);
    free(ahead);
}

void sr_read_ahead_start(struct sr_read_ahead *ahead, const struct sr_segment *segment)
{
    end_thread(ahead);
    ahead->events_alone = ahead->first = 0;
    ahead->filled = 1;
    ahead->finished = ahead->cancelled = false;
    sr_pass_start(ahead->pass, segment);
}

static const struct sr_journal *take_from_ring(struct sr_read_ahead *ahead)
{
    pthread_mutex_lock(&ahead->lock);
    ahead->first = (ahead->first + 1) % JOURNALS;
    if (--ahead->filled == JOURNALS - WAKE_AT)
        pthread_cond_signal(&ahead->changed);
    while (!ahead->filled)
        pthread_cond_wait(&ahead->changed, &ahead->lock);
    pthread_mutex_unlock(&ahead->lock);
    return &ahead->ring[ahead->first];
}

const struct sr_journal *sr_read_ahead_next(struct sr_read_ahead *ahead)
{
    struct sr_journal *journal = ahead->ring;
    bool was_short = ahead->events_alone < THREAD_AFTER_EVENTS;

    if (ahead->has_thread)
        return take_from_ring(ahead);
    sr_pass_fill(ahead->pass, journal, false);
    ahead->events_alone += journal->event_count;
    if (was_short && ahead->events_alone >= THREAD_AFTER_EVENTS && !journal->is_last)
        ahead->has_thread =
            sr_has_several_cpus() && sr_start_thread(&ahead->thread, fill_ring, ahead);
    return journal;
}
