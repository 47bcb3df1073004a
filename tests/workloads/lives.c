/* lives: threads whose states, names and attributes are known. Each prints its tid as JSON. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MUST(ok)         \
    do {                 \
        if (!(ok)) {     \
            perror(#ok); \
            exit(1);     \
        }                \
    } while (0)

static atomic_bool is_done;

static void nap_ms(long ms)
{
    const struct timespec span = {ms / 1000, ms % 1000 * 1000000};

    nanosleep(&span, NULL);
}

static void print_truth(const char *role)
{
    struct rusage usage;

    getrusage(RUSAGE_THREAD, &usage);
    dprintf(STDOUT_FILENO, "{\"thread\":\"%s\",\"tid\":%d,\"voluntary\":%ld}\n", role, gettid(),
            usage.ru_nvcsw);
}

static void become(const char *name)
{
    prctl(PR_SET_NAME, name);
    print_truth(name);
}

static pthread_t start(void *(*run)(void *), const void *argument)
{
    pthread_t thread;

    MUST(pthread_create(&thread, NULL, run, (void *)argument) == 0);
    return thread;
}

/* Threads started afterwards stay on this CPU too. */
static int stay_on_this_cpu(void)
{
    int cpu = sched_getcpu();
    cpu_set_t set;

    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    MUST(sched_setaffinity(0, sizeof(set), &set) == 0);
    return cpu;
}

static int hold_up_parent(void *unused)
{
    (void)unused;
    nap_ms(100);
    return 0;
}

static void states(void)
{
    static char stack[65536] __attribute__((aligned(16)));
    pid_t child = fork();

    MUST(child >= 0);
    if (child == 0) {
        become("stopped");
        raise(SIGSTOP);
        _exit(0);
    }
    become("parent");
    MUST(waitpid(child, NULL, WUNTRACED) == child);
    nap_ms(100);
    MUST(kill(child, SIGCONT) == 0 && waitpid(child, NULL, 0) == child);

    child = clone(hold_up_parent, stack + sizeof(stack), CLONE_VM | CLONE_VFORK | SIGCHLD, NULL);
    MUST(child > 0 && waitpid(child, NULL, 0) == child);
}

static void *spin(void *name)
{
    become(name);
    while (!is_done) {
    }
    return NULL;
}

static void *sleep_100_times(void *name)
{
    prctl(PR_SET_NAME, name);
    for (int i = 0; i < 100; i++)
        nap_ms(3);
    print_truth(name);
    is_done = 1;
    return NULL;
}

static void timers(void)
{
    pthread_t spinner;

    stay_on_this_cpu();
    spinner = start(spin, "spinner");
    pthread_join(start(sleep_100_times, "sleeper"), NULL);
    pthread_join(spinner, NULL);
}

static void *call_exec(void *program)
{
    become("caller");
    nap_ms(50);
    execl(program, "lives", "descend", (char *)NULL);
    exit(1);
}

static void *take_name(void *name)
{
    prctl(PR_SET_NAME, "long-secret-nam");
    prctl(PR_SET_NAME, name);
    nap_ms(1);
    dprintf(STDOUT_FILENO, "{\"tid\":%d}\n", gettid());
    return NULL;
}

static void attributes(void)
{
    const struct sched_param none = {0};
    int cpu;

    become("changer");
    nap_ms(5);
    cpu = stay_on_this_cpu();
    MUST(sched_setscheduler(0, SCHED_BATCH, &none) == 0 && setpriority(PRIO_PROCESS, 0, 19) == 0);
    nap_ms(5);
    dprintf(STDOUT_FILENO, "{\"thread\":\"pinned\",\"cpu\":%d}\n", cpu);
}

static void *nap_often(void *name)
{
    become(name);
    for (int i = 0; i < 10; i++)
        nap_ms(2);
    return NULL;
}

static void *nap_on_cue(void *name)
{
    char cue;

    become(name);
    MUST(read(STDIN_FILENO, &cue, 1) == 0);
    return nap_often(name);
}

static void nap_in_child(void *(*run)(void *), char *name)
{
    pid_t child = fork();

    MUST(child >= 0);
    if (child == 0) {
        run(name);
        _exit(0);
    }
}

/* A thread and a child exist before standard input ends, and one of each is born after. */
static void family(void)
{
    pthread_t sibling;

    nap_in_child(nap_on_cue, "early-child");
    sibling = start(nap_on_cue, "sibling");
    nap_on_cue("head");
    nap_in_child(nap_often, "late-child");
    pthread_join(start(nap_often, "late-thread"), NULL);
    pthread_join(sibling, NULL);
    while (wait(NULL) > 0) {
    }
}

static void *spin_until_done(void *unused)
{
    while (!is_done) {
    }
    return unused;
}

static void ignore(int number)
{
    (void)number;
}

/* Signals that arrive on the way into a sleep, in a thread that has had its share of the CPU. */
static void signals(void)
{
    sigset_t alarm = {0};
    pthread_t rival;
    timer_t timer;

    stay_on_this_cpu();
    sigaddset(&alarm, SIGALRM);
    pthread_sigmask(SIG_BLOCK, &alarm, NULL);
    rival = start(spin_until_done, NULL);
    pthread_sigmask(SIG_UNBLOCK, &alarm, NULL);
    become("dozer");
    signal(SIGALRM, ignore);
    MUST(timer_create(CLOCK_MONOTONIC, NULL, &timer) == 0);
    for (long turn = 0; turn < 2000; turn++) {
        for (volatile int work = 0; work < 20000; work++) {
        }
        timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1 + turn % 400 * 100},
                      NULL);
        nap_ms(1);
    }
    is_done = 1;
    pthread_join(rival, NULL);
}

int main(int argc, char **argv)
{
    const char *scenario = argc > 1 ? argv[1] : "";

    if (strcmp(scenario, "states") == 0) {
        states();
    } else if (strcmp(scenario, "timers") == 0) {
        timers();
    } else if (strcmp(scenario, "exec") == 0) {
        become("leader");
        pthread_join(start(call_exec, "/proc/self/exe"), NULL);
    } else if (strcmp(scenario, "descend") == 0) {
        nap_often("successor");
    } else if (strcmp(scenario, "names") == 0) {
        for (int i = 2; i < argc; i++)
            pthread_join(start(take_name, argv[i]), NULL);
    } else if (strcmp(scenario, "attributes") == 0) {
        attributes();
    } else if (strcmp(scenario, "family") == 0) {
        family();
    } else if (strcmp(scenario, "signals") == 0) {
        signals();
    } else {
        fputs("usage: lives states|timers|exec|names NAME...|attributes|family|descend|signals\n",
              stderr);
        return 2;
    }
    return 0;
}
