/* Threads that each do one job on a schedule, and print what their own clock saw, as JSON lines.
 * Real-time settings belong in a guest.
 *
 *     periodic MILLISECONDS name=audio,fifo=80,period=1000,work=200 name=batch
 *
 * Times are microseconds. A thread without a period never rests. See `keys` for the rest. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <err.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define US 1000L
#define SECOND 1000000000L
#define MAX_THREADS 16
#define NAMED __attribute__((noinline))

enum key {
    NAME,
    FIFO,    /* Its priority. */
    RUNTIME, /* Makes it a deadline task. */
    PERIOD,
    PHASE,
    WORK,
    SPIKE, /* The work of every eighth job. */
    SLACK,
    CPU,
    LOCK,      /* Works under the shared mutex; with 2, that inherits priorities. */
    YIELD,     /* Ends each job with sched_yield. */
    POLL,      /* Polls that many descriptors, which a kernel without preemption does in one go. */
    NOTIFY,    /* Wakes that many epoll sets, with interrupts off. */
    BROADCAST, /* Sends to that many sockets, in one softirq. */
    SEND,      /* Wakes the thread that has `receive`, before it works. */
    RECEIVE,
    MOVE, /* Moves the first thread between CPUs 0 and 1. */
    KEYS
};

static char *const keys[] = {"name",   "fifo",      "runtime", "period",  "phase", "work",
                             "spike",  "slack",     "cpu",     "lock",    "yield", "poll",
                             "notify", "broadcast", "send",    "receive", "move",  NULL};

static struct job {
    const char *name;
    long of[KEYS];
    pthread_t thread;
    pid_t tid;
    int fd;
    struct pollfd *polled;
    long count, missed, worst_late_ns, cpu_ns;
} jobs[MAX_THREADS];

static pthread_barrier_t ready;
static pthread_mutex_t shared;
static long start_ns, end_ns;
static int channel[2];

static long read_clock(clockid_t clock)
{
    struct timespec time;

    clock_gettime(clock, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

static void check(long result, const char *what)
{
    if (result < 0)
        err(1, "%s", what);
}

NAMED static void compute(long ns)
{
    long until_ns = read_clock(CLOCK_THREAD_CPUTIME_ID) + ns;

    while (read_clock(CLOCK_THREAD_CPUTIME_ID) < until_ns)
        for (volatile int i = 0; i < 1000; i++)
            ;
}

static void pin(pid_t tid, long cpu)
{
    cpu_set_t set;

    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    sched_setaffinity(tid, sizeof(set), &set);
}

static struct sockaddr_in address(const char *host)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(9099), .sin_addr = {inet_addr(host)}};
}

static int open_socket(void)
{
    int fd = socket(AF_INET, SOCK_DGRAM, 0), on = 1;

    check(fd, "socket");
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
    setsockopt(fd, SOL_SOCKET, SO_BROADCAST, &on, sizeof(on));
    return fd;
}

static void open_files(struct job *job)
{
    struct sockaddr_in any = address("0.0.0.0");

    job->fd = job->of[BROADCAST] ? open_socket() : eventfd(0, 0);
    job->polled = calloc((size_t)job->of[POLL] + 1, sizeof(*job->polled));
    for (long i = 0; i < job->of[POLL]; i++)
        job->polled[i] = (struct pollfd){.fd = job->fd, .events = POLLIN};
    for (long i = 0; i < job->of[NOTIFY]; i++)
        check(epoll_ctl(epoll_create1(0), EPOLL_CTL_ADD, job->fd,
                        &(struct epoll_event){.events = EPOLLIN}),
              "epoll_ctl");
    for (long i = 0; i < job->of[BROADCAST]; i++)
        check(bind(open_socket(), (struct sockaddr *)&any, sizeof(any)), "bind");
}

static void take_class(const long *of)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        uint32_t nice, priority;
        uint64_t runtime_ns, deadline_ns, period_ns;
    } attributes = {.size = sizeof(attributes), .priority = (uint32_t)of[FIFO]};

    attributes.policy = of[RUNTIME] ? SCHED_DEADLINE : of[FIFO] ? SCHED_FIFO : SCHED_OTHER;
    if (of[RUNTIME]) {
        attributes.runtime_ns = (uint64_t)(of[RUNTIME] * US);
        attributes.deadline_ns = attributes.period_ns = (uint64_t)(of[PERIOD] * US);
    }
    if (attributes.policy != SCHED_OTHER)
        check(syscall(SYS_sched_setattr, 0, &attributes, 0), "sched_setattr");
}

NAMED static void do_job(struct job *job)
{
    struct sockaddr_in everyone = address("127.255.255.255");
    const long *of = job->of;

    if (of[POLL])
        poll(job->polled, (nfds_t)of[POLL], 0);
    if (of[NOTIFY])
        eventfd_write(job->fd, 1);
    if (of[BROADCAST])
        sendto(job->fd, "", 1, 0, (struct sockaddr *)&everyone, sizeof(everyone));
    if (of[SEND])
        check(write(channel[1], "", 1), "write");
    if (of[MOVE])
        pin(jobs->tid, job->count % 2);
    if (of[LOCK])
        pthread_mutex_lock(&shared);
    compute((of[SPIKE] && job->count % 8 == 7 ? of[SPIKE] : of[WORK]) * US);
    if (of[LOCK])
        pthread_mutex_unlock(&shared);
    job->count++;
}

static void sleep_until(long ns)
{
    struct timespec time = {ns / SECOND, ns % SECOND};

    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL);
}

/* A job that ends after the next was due has missed, and those that it ran over are skipped. */
static void keep_time(struct job *job)
{
    long period_ns = job->of[PERIOD] * US;

    for (long due_ns = start_ns + job->of[PHASE] * US; due_ns < end_ns;) {
        long late_ns, done_ns;

        sleep_until(due_ns);
        late_ns = read_clock(CLOCK_MONOTONIC) - due_ns;
        do_job(job);
        done_ns = read_clock(CLOCK_MONOTONIC);
        job->missed += done_ns - due_ns > period_ns;
        if (late_ns > job->worst_late_ns)
            job->worst_late_ns = late_ns;
        due_ns += ((done_ns - due_ns) / period_ns + 1) * period_ns;
    }
}

static void *run(void *argument)
{
    struct job *job = argument;
    const long *of = job->of;
    char byte;

    job->tid = gettid();
    prctl(PR_SET_NAME, job->name);
    if (of[CPU] >= 0)
        pin(0, of[CPU]);
    if (of[SLACK])
        prctl(PR_SET_TIMERSLACK, of[SLACK] * US);
    pthread_barrier_wait(&ready);
    pthread_barrier_wait(&ready);
    take_class(of);
    if (of[RECEIVE]) {
        while (read(channel[0], &byte, 1) > 0)
            do_job(job);
    } else if (of[PERIOD] && !of[YIELD]) {
        keep_time(job);
    } else {
        for (sleep_until(start_ns + of[PHASE] * US); read_clock(CLOCK_MONOTONIC) < end_ns;) {
            do_job(job);
            if (of[YIELD])
                sched_yield();
        }
    }
    job->cpu_ns = read_clock(CLOCK_THREAD_CPUTIME_ID);
    sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0});
    if (of[SEND])
        close(channel[1]);
    return NULL;
}

static void parse(char *text, struct job *job)
{
    *job = (struct job){.name = "job", .of = {[CPU] = -1, [WORK] = 100}};
    while (*text) {
        char *value;
        int key = getsubopt(&text, keys, &value);

        if (key < 0 || !value)
            errx(2, "cannot read '%s'", value ? value : keys[key]);
        if (key == NAME)
            job->name = value;
        job->of[key] = strtol(value, NULL, 10);
    }
}

int main(int argc, char **argv)
{
    int count = argc - 2;
    pthread_mutexattr_t protocol;

    if (count < 1 || count > MAX_THREADS)
        errx(2, "usage: periodic MILLISECONDS KEY=VALUE,... ...");
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){1 << 19, 1 << 19});
    check(pipe(channel), "pipe");
    pthread_mutexattr_init(&protocol);
    pthread_barrier_init(&ready, NULL, (unsigned)count + 1);
    for (int i = 0; i < count; i++) {
        parse(argv[i + 2], &jobs[i]);
        open_files(&jobs[i]);
        if (jobs[i].of[LOCK] == 2)
            pthread_mutexattr_setprotocol(&protocol, PTHREAD_PRIO_INHERIT);
        if (pthread_create(&jobs[i].thread, NULL, run, &jobs[i]))
            errx(1, "cannot start a thread");
    }
    pthread_mutex_init(&shared, &protocol);
    mlockall(MCL_CURRENT | MCL_ONFAULT);
    pthread_barrier_wait(&ready);
    start_ns = read_clock(CLOCK_MONOTONIC) + SECOND / 20;
    end_ns = start_ns + strtol(argv[1], NULL, 10) * (SECOND / 1000);
    pthread_barrier_wait(&ready);
    for (int i = 0; i < count; i++)
        pthread_join(jobs[i].thread, NULL);
    for (const struct job *job = jobs; job < jobs + count; job++)
        printf("{\"name\": \"%s\", \"tid\": %d, \"jobs\": %ld, \"missed\": %ld, "
               "\"late_max_ns\": %ld, \"cpu_ns\": %ld, \"start_ns\": %ld, \"end_ns\": %ld}\n",
               job->name, job->tid, job->count, job->missed, job->worst_late_ns, job->cpu_ns,
               start_ns, end_ns);
    return 0;
}
