/* The workloads' own clock (see spans.py), and what most of them need besides. */
#ifndef SPAN_H
#define SPAN_H

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define MS 1000000LL
#define INLINE static inline __attribute__((always_inline))

static int spans_fd;

__attribute__((constructor)) static void open_spans(void)
{
    spans_fd = open(getenv("SPANS"), O_WRONLY | O_APPEND | O_CLOEXEC);
}

INLINE long long now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 * MS + now.tv_nsec;
}

static inline void log_span(const char *label, long long start_ns, long long end_ns)
{
    dprintf(spans_fd, "%s %d %lld %lld\n", label, gettid(), start_ns, end_ns);
}

#define SPAN(label, ...)                          \
    do {                                          \
        long long span_start_ns = now_ns();       \
        __VA_ARGS__;                              \
        log_span(label, span_start_ns, now_ns()); \
    } while (0)

/* Inlined, so that samples fall in the caller. */
INLINE void compute_us(long long us)
{
    for (long long end_ns = now_ns() + us * 1000; now_ns() < end_ns;)
        for (volatile int i = 0; i < 20000; i++)
            continue;
}

/* Starts threads NAME-0, NAME-1 and so on. Each is passed its number. */
static inline void spawn(const char *name, long count, void *(*function)(void *))
{
    for (long i = 0; i < count; i++) {
        pthread_t thread;
        char numbered[40];

        pthread_create(&thread, NULL, function, (void *)i);
        snprintf(numbered, sizeof(numbered), "%s-%ld", name, i);
        pthread_setname_np(thread, numbered);
    }
}

#endif
