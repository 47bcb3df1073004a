/* shop SERVICE
 *
 * The services of samples/shop.sched. Each has one fault, and runs until it is killed.
 *   backend   Its janitor holds index_lock through compact_index, so lookups wait.
 *   frontend  Calls the backend, in requests named checkout.
 *   mailer    Two threads take two locks in opposite orders.
 *   player    Its audio thread has a period of 5 ms, and now and then a higher priority computes.
 *   ledger    Flushes each entry, which is slow under a limit on I/O. */
#include "include/schedrec.h"

#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#define MS INT64_C(1000000)
#define SECOND (1000 * MS)
#define NAMED __attribute__((noinline))

static pthread_mutex_t index_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t outbox_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t contacts_lock = PTHREAD_MUTEX_INITIALIZER;
static const struct sockaddr_un backend_address = {AF_UNIX, "/tmp/backend.sock"};

static void must(int ok, const char *what)
{
    if (!ok)
        err(1, "%s", what);
}

static int64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

/* Macros, so that the caller is the innermost function of ours in a stack. */
#define SLEEP_UNTIL(ns)                             \
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, \
                    &(struct timespec){(ns) / SECOND, (ns) % SECOND}, NULL)
#define COMPUTE(ns)                                            \
    for (int64_t end_ns = now_ns() + (ns); now_ns() < end_ns;) \
        for (volatile int step = 0; step < 5000; step++)       \
    continue

static void start(const char *name, void *(*run)(void *), int fifo_priority)
{
    struct sched_param priority = {fifo_priority};
    pthread_t thread;

    must(!pthread_create(&thread, NULL, run, NULL) && !pthread_setname_np(thread, name), name);
    must(!fifo_priority || !pthread_setschedparam(thread, SCHED_FIFO, &priority), name);
}

static NAMED void compact_index(void)
{
    must(!usleep(80000), "sleep");
}

static void *janitor(void *unused)
{
    while (!usleep(600000)) {
        pthread_mutex_lock(&index_lock);
        compact_index();
        pthread_mutex_unlock(&index_lock);
    }
    return unused;
}

static NAMED void lookup_index(void)
{
    pthread_mutex_lock(&index_lock);
    COMPUTE(MS / 5);
    pthread_mutex_unlock(&index_lock);
}

static void backend(void)
{
    int listener = socket(AF_UNIX, SOCK_STREAM, 0), client;
    char byte;

    must(listener >= 0 &&
             !bind(listener, (const void *)&backend_address, sizeof(backend_address)) &&
             !listen(listener, 1),
         "listen");
    start("janitor", janitor, 0);
    client = accept(listener, NULL, NULL);
    must(client >= 0, "accept");
    while (read(client, &byte, 1) == 1) {
        lookup_index();
        must(write(client, &byte, 1) == 1, "reply");
    }
}

static NAMED void call_backend(int server)
{
    char byte = 0;

    must(write(server, &byte, 1) == 1 && read(server, &byte, 1) == 1, "call");
}

static void frontend(void)
{
    int server = socket(AF_UNIX, SOCK_STREAM, 0);

    must(server >= 0, "socket");
    while (connect(server, (const void *)&backend_address, sizeof(backend_address)))
        usleep(10000);
    for (uint64_t order = 1; !usleep(5000); order++) {
        SCHEDREC_BEGIN(checkout, order);
        call_backend(server);
        SCHEDREC_END(order);
    }
}

static void *send_mail(void *unused)
{
    pthread_mutex_lock(&outbox_lock);
    usleep(50000);
    pthread_mutex_lock(&contacts_lock);
    return unused;
}

static void *sync_contacts(void *unused)
{
    pthread_mutex_lock(&contacts_lock);
    usleep(50000);
    pthread_mutex_lock(&outbox_lock);
    return unused;
}

static void mailer(void)
{
    start("sender", send_mail, 0);
    start("syncer", sync_contacts, 0);
    pause();
}

static void *mix_audio(void *unused)
{
    for (int64_t due_ns = now_ns(); !SLEEP_UNTIL(due_ns);) {
        COMPUTE(MS / 10);
        while (due_ns <= now_ns())
            due_ns += 5 * MS;
    }
    return unused;
}

static void *draw_spectrum(void *unused)
{
    while (!usleep(450000))
        COMPUTE(12 * MS);
    return unused;
}

static void player(void)
{
    start("audio", mix_audio, 50);
    start("spectrum", draw_spectrum, 60);
    pause();
}

static NAMED void commit_entry(int file)
{
    static const char entry[64 << 10];

    must(pwrite(file, entry, sizeof(entry), 0) > 0 && !fdatasync(file), "commit");
}

static void ledger(void)
{
    int file = open("/tmp/ledger.db", O_WRONLY | O_CREAT, 0600);

    must(file >= 0, "open");
    while (!usleep(20000))
        commit_entry(file);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } services[] = {{"backend", backend},
                    {"frontend", frontend},
                    {"mailer", mailer},
                    {"player", player},
                    {"ledger", ledger}};

    for (size_t i = 0; argc == 2 && i < sizeof(services) / sizeof(*services); i++) {
        if (!strcmp(argv[1], services[i].name)) {
            pthread_setname_np(pthread_self(), argv[1]);
            services[i].run();
        }
    }
    errx(2, "usage: shop backend|frontend|mailer|player|ledger");
}
