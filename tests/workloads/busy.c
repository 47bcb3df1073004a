/* Usage: busy SECONDS
 * A client and a server on one CPU, which exchange packets as fast as they can, and so cost more
 * than any budget. Each has callers of one depth, so that a cheap key cannot tell them apart:
 *
 * - every 50 ms the client asks from ask_rarely, and the answer comes late, from answer_late;
 * - at the end it asks from ask_last, and gets none for a second and a half;
 * - a third thread is woken through a pipe, and waits three times in wait_left for once in
 * wait_right.
 *
 * Prints how many there were of each. */
#include <arpa/inet.h>
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline)) static
#define MS 1000000

static int client_end, server_end, to_third[2];
static volatile long often, rarely, last, soon, late, left, right;

static int64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

APART void put(int end, char byte)
{
    if (write(end, &byte, 1) != 1)
        exit(1);
}

APART char get(int end)
{
    char byte;

    if (read(end, &byte, 1) != 1)
        exit(1);
    return byte;
}

#define CALLER(name, count, calls) \
    APART void name(void)          \
    {                              \
        calls;                     \
        (count)++;                 \
    }

CALLER(ask_often, often, (put(client_end, 's'), get(client_end)))
CALLER(ask_rarely, rarely, (put(client_end, 'l'), get(client_end)))
CALLER(ask_last, last, (put(client_end, 'n'), get(client_end)))
CALLER(answer_soon, soon, put(server_end, 0))
CALLER(answer_late, late, put(server_end, 0))
CALLER(wait_left, left, get(to_third[0]))
CALLER(wait_right, right, get(to_third[0]))

static void *serve(void *unused)
{
    pthread_setname_np(pthread_self(), "server");
    for (;;) {
        char request = get(server_end);

        if (request == 's') {
            answer_soon();
            continue;
        }
        usleep(request == 'l' ? 3000 : 1500000);
        if (request != 'l')
            break;
        answer_late();
    }
    printf("{\"often\": %ld, \"rarely\": %ld, \"left\": %ld, \"right\": %ld}\n", often, rarely,
           left, right);
    fflush(stdout);
    pause();
    return unused;
}

static void *wait_in_turns(void *unused)
{
    pthread_setname_np(pthread_self(), "third");
    for (;;)
        (random() % 4 ? wait_left : wait_right)();
    return unused;
}

static int open_end(struct sockaddr_in *address)
{
    int end = socket(AF_INET, SOCK_DGRAM, 0);
    socklen_t size = sizeof(*address);

    *address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    if (bind(end, (struct sockaddr *)address, size) ||
        getsockname(end, (struct sockaddr *)address, &size))
        exit(1);
    return end;
}

int main(int argc, char **argv)
{
    int64_t due_ns = now_ns(),
            end_ns = due_ns + (int64_t)(argc > 1 ? strtod(argv[1], NULL) * 1e9 : 0);
    struct sockaddr_in client, server;
    cpu_set_t cpus = {0};
    pthread_t thread;

    CPU_SET(sched_getcpu(), &cpus);
    client_end = open_end(&client);
    server_end = open_end(&server);
    /* No waking preempts, so each wait is a sleep. */
    if (sched_setaffinity(0, sizeof(cpus), &cpus) ||
        sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0}) || pipe(to_third) ||
        connect(client_end, (struct sockaddr *)&server, sizeof(server)) ||
        connect(server_end, (struct sockaddr *)&client, sizeof(client)) ||
        pthread_create(&thread, NULL, serve, NULL) ||
        pthread_create(&thread, NULL, wait_in_turns, NULL))
        return 1;
    pthread_setname_np(pthread_self(), "client");
    while (now_ns() < end_ns) {
        if (now_ns() >= due_ns) {
            ask_rarely();
            due_ns = now_ns() + 50 * MS;
        }
        if (often % 4 == 0)
            put(to_third[1], 0);
        ask_often();
    }
    ask_last();
    return 0;
}
