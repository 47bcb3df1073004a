/* requests SCENARIO [COUNT]
 *
 * Serves requests that rec can probe, and prints a line of JSON for each, from its own clock:
 * `inner_ns` is a stretch inside the probes, and `outer_ns` one around them.
 *   calls   handle() calls itself, and every tenth time leaves by longjmp.
 *   probes  USDT probes with a semaphore, whose ids are in memory and in part of a register.
 *   pool    One thread marks their begins, and a worker takes them from a pipe.
 *   loop    They overlap on one thread.
 *   stuck   One never ends.
 *   empty   Prints the CPU time of empty requests, by marks and by calls.
 *   guard   Prints its semaphore and its code whenever it reads a line. */
#include "include/schedrec.h"

#include <inttypes.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define PROBED __attribute__((noinline, used, visibility("default")))
#define FIRST_ID UINT64_C(0xfedcba9800000000)
#define MOST 1000

/* As <sys/sdt.h> makes them. */
#define PROBE(name, arguments, ...)                                       \
    __asm__ volatile("1: nop\n"                                           \
                     ".pushsection .note.stapsdt,\"\",%%note\n"           \
                     ".balign 4\n"                                        \
                     ".long 8, 3f - 2f, 3\n"                              \
                     ".asciz \"stapsdt\"\n"                               \
                     "2: .quad 1b, 0, semaphore\n"                        \
                     ".asciz \"shop\", \"" name "\", \"" arguments "\"\n" \
                     "3: .balign 4\n"                                     \
                     ".popsection" ::__VA_ARGS__)

/* On a page of its own, or under lld the kernel would raise it in another segment. */
__attribute__((used, section(".probes"), aligned(4096))) volatile unsigned short semaphore;

static struct {
    int64_t before_ns, begun_ns, ending_ns, ended_ns;
} times[MOST];
static jmp_buf failure;
static int queue[2], count = 100;

static int64_t read_ns(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static int64_t now_ns(void)
{
    return read_ns(CLOCK_MONOTONIC);
}

static void report(void)
{
    for (int i = 0; i < count; i++)
        if (times[i].ended_ns)
            printf("{\"number\": %d, \"inner_ns\": %" PRId64 ", \"outer_ns\": %" PRId64 "}\n", i,
                   times[i].ending_ns - times[i].begun_ns, times[i].ended_ns - times[i].before_ns);
}

PROBED void handle(int depth, uint64_t id);
PROBED void handle(int depth, uint64_t id) /* NOLINT(misc-no-recursion) */
{
    void (*volatile again)(int, uint64_t) = handle;
    int number = (int)(id - FIRST_ID);

    if (!depth)
        times[number].begun_ns = now_ns();
    if (depth < 2)
        again(depth + 1, id);
    if (number % 10 == 4)
        longjmp(failure, 1);
    usleep(50);
    times[number].ending_ns = now_ns();
}

static void run_calls(void)
{
    void (*volatile call)(int, uint64_t) = handle;

    for (volatile int i = 0; i < count; i++) {
        times[i].before_ns = now_ns();
        if (setjmp(failure))
            continue;
        call(0, FIRST_ID + (uint64_t)i);
        times[i].ended_ns = now_ns();
    }
}

static void run_probes(void)
{
    for (int i = 0; i < count && semaphore; i++) {
        volatile uint32_t stored[2] = {(uint32_t)i, UINT32_MAX};

        times[i].before_ns = now_ns();
        PROBE("order__start", "8@%1 -4@%0", "m"(stored[0]), "r"((uint64_t)7));
        times[i].begun_ns = now_ns();
        usleep(100);
        times[i].ending_ns = now_ns();
        PROBE("order__done", "8@%1 4@%0", "r"(FIRST_ID + (uint64_t)i), "r"((uint64_t)7));
        times[i].ended_ns = now_ns();
    }
}

static void begin(int number)
{
    times[number].before_ns = now_ns();
    if (number % 2)
        SCHEDREC_BEGIN(search, FIRST_ID + (uint64_t)number);
    else
        SCHEDREC_BEGIN(checkout, FIRST_ID + (uint64_t)number);
    times[number].begun_ns = now_ns();
    SCHEDREC_LEAVE(FIRST_ID + (uint64_t)number);
}

static void finish(int number)
{
    SCHEDREC_RESUME(FIRST_ID + (uint64_t)number);
    usleep(200);
    times[number].ending_ns = now_ns();
    SCHEDREC_END(FIRST_ID + (uint64_t)number);
    times[number].ended_ns = now_ns();
}

static void *work(void *unused)
{
    pthread_setname_np(pthread_self(), "worker");
    for (int number; read(queue[0], &number, sizeof(number)) > 0;)
        finish(number);
    return unused;
}

static void run_pool(void)
{
    pthread_t worker;

    if (pipe(queue) != 0 || pthread_create(&worker, NULL, work, NULL) != 0)
        exit(1);
    for (int i = 0; i < count; i++) {
        begin(i);
        if (write(queue[1], &i, sizeof(i)) < 0)
            exit(1);
    }
    close(queue[1]);
    pthread_join(worker, NULL);
}

static void run_loop(void)
{
    for (int i = 0; i < count + 3; i++) {
        if (i < count)
            begin(i);
        if (i >= 3)
            finish(i - 3);
    }
}

static void run_stuck(void)
{
    begin(0);
    SCHEDREC_RESUME(FIRST_ID);
    pause();
}

PROBED void nothing(void);
PROBED void nothing(void)
{
    __asm__ volatile("nop");
}

static void run_empty(void)
{
    const int repeats = 20000;
    int64_t start_ns = read_ns(CLOCK_THREAD_CPUTIME_ID), marked_ns;

    for (int i = 0; i < repeats; i++) {
        SCHEDREC_BEGIN(checkout, i);
        SCHEDREC_END(i);
    }
    marked_ns = read_ns(CLOCK_THREAD_CPUTIME_ID);
    for (int i = 0; i < repeats; i++)
        nothing();
    printf("{\"count\": %d, \"marks\": %" PRId64 ", \"func\": %" PRId64 "}\n", repeats,
           marked_ns - start_ns, read_ns(CLOCK_THREAD_CPUTIME_ID) - marked_ns);
}

static void run_guard(void)
{
    do {
        unsigned char code;

        memcpy(&code, (const void *)(uintptr_t)handle, 1); /* NOLINT(performance-no-int-to-ptr) */
        handle(2, FIRST_ID);
        printf("%u %u\n", semaphore, code);
        fflush(stdout);
    } while (getchar() != EOF);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {{"calls", run_calls}, {"probes", run_probes}, {"pool", run_pool},
                     {"loop", run_loop},   {"stuck", run_stuck},   {"guard", run_guard},
                     {"empty", run_empty}};

    if (argc > 2)
        count = (int)strtol(argv[2], NULL, 10);
    for (size_t i = 0; argc > 1 && count <= MOST && i < sizeof(scenarios) / sizeof(*scenarios); i++)
        if (strcmp(argv[1], scenarios[i].name) == 0) {
            scenarios[i].run();
            report();
            return 0;
        }
    return 2;
}
