/* Sleeps at the end of call chains that are known in advance. Built without frame pointers.
 *
 *     call_paths SCENARIO [ARGUMENT...]
 */
#include <arpa/inet.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* A function that keeps its name, and its frame during its last call. */
#define FRAME __attribute__((noinline, used))
#define AFTER_CALL() __asm__ volatile("" ::: "memory")
#define MUST(condition) ((condition) ? (void)0 : (perror(#condition), exit(1)))

static char **arguments;
static void (*volatile at_leaf)(void);
static long nap_us = 20000;

static long number(int index)
{
    return strtol(arguments[index], NULL, 10);
}

FRAME void nap(void)
{
    nanosleep(&(struct timespec){nap_us / 1000000, nap_us % 1000000 * 1000}, NULL);
    AFTER_CALL();
}

/* The bits of `path` choose between two functions with frames of one size, so every path ends with
 * the same instruction and stack pointer. */
void turn_left(unsigned path, int turns);
void turn_right(unsigned path, int turns);
static void (*volatile const ways[])(unsigned, int) = {turn_left, turn_right};

#define TURN(name, nops)                                              \
    FRAME void name(unsigned path, int turns)                         \
    {                                                                 \
        if (turns == 1)                                               \
            at_leaf();                                                \
        else                                                          \
            ways[path >> 1 & 1](path >> 1, turns - 1);                \
        __asm__ volatile(".rept " #nops "; nop; .endr" ::: "memory"); \
    }
TURN(turn_left, 1)
TURN(turn_right, 2)

/* TURNS ROUNDS NAP_US: every path in turn. */
static void maze(void)
{
    int turns = (int)number(0);

    at_leaf = nap;
    nap_us = number(2);
    for (long step = 0; step < number(1) << turns; step++)
        ways[step & 1]((unsigned)step, turns);
}

static int there[2], back[2];

FRAME void exchange(void)
{
    char byte = 0;

    MUST(write(there[1], &byte, 1) == 1 && read(back[0], &byte, 1) == 1);
}

static void *echo(void *unused)
{
    char byte;

    prctl(PR_SET_NAME, "echo");
    while (read(there[0], &byte, 1) == 1)
        MUST(write(back[1], &byte, 1) == 1);
    return unused;
}

/* TURNS EXCHANGES: the same, as fast as a pipe goes. */
static void hot_maze(void)
{
    pthread_t thread;

    MUST(!pipe(there) && !pipe(back) && !pthread_create(&thread, NULL, echo, NULL));
    at_leaf = exchange;
    for (long step = 0, count = number(1), turns = number(0); step < count; step++)
        ways[step & 1]((unsigned)step, (int)turns);
}

FRAME void on_signal(int signal_number)
{
    (void)signal_number;
    nap();
    AFTER_CALL();
}

FRAME void interrupted(void)
{
    raise(SIGUSR1);
    AFTER_CALL();
}

/* ON_ITS_OWN_STACK NAP_US */
static void in_handler(void)
{
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = number(0) ? SA_ONSTACK : 0};
    static char other_stack[1 << 16];

    nap_us = number(1);
    MUST(!sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof(other_stack)}, NULL));
    MUST(!sigaction(SIGUSR1, &action, NULL));
    interrupted();
}

FRAME void descend(long depth, long frame_bytes) // NOLINT(misc-no-recursion)
{
    volatile char untouched[frame_bytes];

    untouched[0] = 0;
    if (depth > 1)
        descend(depth - 1, frame_bytes);
    else
        nap();
    untouched[0]++;
}

/* DEPTH FRAME_BYTES NAP_US */
static void deep(void)
{
    nap_us = number(2);
    descend(number(0), number(1));
}

FRAME void read_the_clock(void)
{
    struct timespec now;

    do
        clock_gettime(CLOCK_MONOTONIC, &now);
    while (++nap_us % 100000 || clock() < CLOCKS_PER_SEC / 4);
}

static void vdso(void)
{
    read_the_clock();
}

FRAME void call_library(const char *path, const char *function)
{
    void *library = dlopen(path, RTLD_NOW);
    void (*entry)(void);

    MUST(library && (*(void **)&entry = dlsym(library, function)));
    printf("%p\n", *(void **)&entry);
    entry();
    dlclose(library);
}

/* PATH FUNCTION...: loads, calls and unloads each. */
static void libraries(void)
{
    for (char **pair = arguments; pair[0]; pair += 2)
        call_library(pair[0], pair[1]);
}

FRAME void before_exec(const char *program)
{
    nap();
    execl(program, program, "5000", NULL);
    _exit(1);
}

/* COUNT PROGRAM */
static void spawn(void)
{
    nap_us = 100;
    for (long i = 0; i < number(0); i++) {
        if (!fork())
            before_exec(arguments[1]);
        wait(NULL);
    }
}

/* It keeps a frame pointer, and calls its argument. */
#ifdef __x86_64__
static const unsigned char compiled[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
#else
static const unsigned compiled[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
#endif

FRAME void call_compiled(void *code)
{
    void (*function)(void (*)(void));

    memcpy(&function, &code, sizeof(function));
    function(nap);
    AFTER_CALL();
}

/* NAP_US: lists its code among messy lines, runs it, and deletes the list. */
static void jit(void)
{
    char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char path[64];
    FILE *map;

    MUST(code != MAP_FAILED);
    memcpy(code + 64, compiled, sizeof(compiled));
    __builtin___clear_cache(code, code + 4096);
    MUST(!mprotect(code, 4096, PROT_READ | PROT_EXEC));
    snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
    MUST(map = fopen(path, "wx"));
    fprintf(map, "not a line\n%p 40 replaced\n\n12\n", (void *)(code + 64));
    fprintf(map, "%p 40 JS:*hot loop.js:1\n%p 40 half-writ", (void *)(code + 64),
            (void *)(code + 64));
    MUST(!fclose(map));
    nap_us = number(0);
    call_compiled(code + 64);
    MUST(!unlink(path));
}

static atomic_bool stopping;
static int sockets[2];

static void *receive_packets(void *unused)
{
    char byte = 0;

    prctl(PR_SET_NAME, "by_softirq");
    while (!stopping)
        MUST(recv(sockets[1], &byte, 1, 0) == 1 && send(sockets[1], &byte, 1, 0) == 1);
    return unused;
}

static void *send_packets(void *unused)
{
    char byte = 0;

    prctl(PR_SET_NAME, "by_softirq");
    while (!stopping)
        MUST(send(sockets[0], &byte, 1, 0) == 1 && recv(sockets[0], &byte, 1, 0) == 1);
    return unused;
}

static void *tick(void *unused)
{
    prctl(PR_SET_NAME, "by_hardirq");
    prctl(PR_SET_TIMERSLACK, 1);
    while (!stopping)
        nap();
    return unused;
}

static void connect_sockets(void)
{
    struct sockaddr_in addresses[2];

    for (int i = 0; i < 2; i++) {
        socklen_t size = sizeof(addresses[i]);

        addresses[i] = (struct sockaddr_in){AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
        sockets[i] = socket(AF_INET, SOCK_DGRAM, 0);
        MUST(!bind(sockets[i], (struct sockaddr *)&addresses[i], size));
        MUST(!getsockname(sockets[i], (struct sockaddr *)&addresses[i], &size));
    }
    for (int i = 0; i < 2; i++)
        MUST(!connect(sockets[i], (struct sockaddr *)&addresses[1 - i], sizeof(*addresses)));
}

/* TURNS EXCHANGES: wakings by a task, a softirq and a hardirq, all at once. */
static void nested(void)
{
    void *(*const roles[])(void *) = {receive_packets, send_packets, tick, tick};
    pthread_t thread;

    nap_us = 50;
    connect_sockets();
    for (size_t i = 0; i < sizeof(roles) / sizeof(*roles); i++)
        MUST(!pthread_create(&thread, NULL, roles[i], NULL));
    hot_maze();
    stopping = true;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {{"maze", maze},   {"hot_maze", hot_maze}, {"in_handler", in_handler},
                     {"deep", deep},   {"vdso", vdso},         {"libraries", libraries},
                     {"spawn", spawn}, {"jit", jit},           {"nested", nested}};

    arguments = argv + 2;
    for (size_t i = 0; argc > 1 && i < sizeof(scenarios) / sizeof(*scenarios); i++) {
        if (!strcmp(argv[1], scenarios[i].name)) {
            scenarios[i].run();
            return 0;
        }
    }
    fprintf(stderr, "unknown scenario\n");
    return 2;
}
