/* stalls MODE: small services, each with one fault. */
#include "span.h"

#include <semaphore.h>
#include <sys/mman.h>

static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER;

/* convoy */

static void rehash_sessions(void)
{
    compute_us(2000);
}

static void update_session(void)
{
    long long start_ns = now_ns();

    pthread_mutex_lock(&first);
    long long end_ns = now_ns();

    rehash_sessions();
    pthread_mutex_unlock(&first);
    log_span("wait", start_ns, end_ns);
}

static void *serve_sessions(void *unused)
{
    for (;; usleep(1000))
        update_session();
    return unused;
}

/* pool */

static pthread_cond_t has_work = PTHREAD_COND_INITIALIZER;
static sem_t *queue[64];
static unsigned head, tail;

static void query_database(void)
{
    usleep(40000);
}

static void submit_and_wait(void)
{
    sem_t done;

    sem_init(&done, 0, 0);
    pthread_mutex_lock(&first);
    queue[tail++ % 64] = &done;
    pthread_cond_signal(&has_work);
    pthread_mutex_unlock(&first);
    sem_wait(&done);
}

static void *serve_pool(void *unused)
{
    for (;;) {
        pthread_mutex_lock(&first);
        while (head == tail)
            pthread_cond_wait(&has_work, &first);
        sem_t *done = queue[head++ % 64];

        pthread_mutex_unlock(&first);
        query_database();
        sem_post(done);
    }
    return unused;
}

static void *serve_requests(void *unused)
{
    for (;; usleep(5000))
        SPAN("wait", submit_and_wait());
    return unused;
}

/* timed */

static void compact_index(void)
{
    pthread_mutex_lock(&first);
    usleep(950000);
    pthread_mutex_unlock(&first);
}

static void read_index(void)
{
    struct timespec deadline;

    do {
        clock_gettime(CLOCK_REALTIME, &deadline);
        deadline.tv_nsec += 100 * MS;
        deadline.tv_sec += deadline.tv_nsec / (1000 * MS);
        deadline.tv_nsec %= 1000 * MS;
    } while (pthread_mutex_timedlock(&first, &deadline));
    pthread_mutex_unlock(&first);
}

static void *compact_often(void *unused)
{
    for (;;) {
        usleep(700000);
        compact_index();
    }
    return unused;
}

/* deadlock */

static pthread_barrier_t both_hold_one;

INLINE void lock_both(pthread_mutex_t *one, pthread_mutex_t *other)
{
    pthread_mutex_lock(one);
    pthread_barrier_wait(&both_hold_one);
    usleep(10000);
    log_span("wait", now_ns(), 0);
    pthread_mutex_lock(other);
}

static void debit(void)
{
    lock_both(&first, &second);
}

static void credit(void)
{
    lock_both(&second, &first);
}

static void *credit_once(void *unused)
{
    credit();
    return unused;
}

/* mmap */

static void lookup_record(const volatile char *catalog, size_t size)
{
    for (int i = 0; i < 50; i++)
        (void)catalog[random() % size];
}

static void serve_catalog(const char *path)
{
    int fd = open(path, O_RDONLY);
    size_t size = lseek(fd, 0, SEEK_END);
    char *catalog = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);

    madvise(catalog, size, MADV_RANDOM);
    for (;; usleep(1000))
        SPAN("request", lookup_record(catalog, size));
}

/* logger */

static void write_log(void)
{
    static const char line[1000];

    if (write(STDOUT_FILENO, line, sizeof(line)) < 0)
        exit(1);
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";

    if (strcmp(mode, "convoy") == 0) {
        spawn("worker", 24, serve_sessions);
    } else if (strcmp(mode, "pool") == 0) {
        spawn("pool", 2, serve_pool);
        spawn("request", 16, serve_requests);
    } else if (strcmp(mode, "timed") == 0) {
        spawn("janitor", 1, compact_often);
        for (;; usleep(5000))
            SPAN("wait", read_index());
    } else if (strcmp(mode, "deadlock") == 0) {
        sleep(2);
        pthread_barrier_init(&both_hold_one, NULL, 2);
        spawn("janitor", 1, credit_once);
        debit();
    } else if (strcmp(mode, "mmap") == 0) {
        serve_catalog(argv[2]);
    } else if (strcmp(mode, "logger") == 0) {
        for (;; usleep(1000))
            SPAN("wait", write_log());
    }
    pause();
}
