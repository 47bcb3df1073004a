/* churn MODE SECONDS [FOLDER]: makes new names, stacks, mappings, cgroups, threads or processes as
 * fast as it can, and prints how many. The mode `bystander` makes a few of each, and lists them. */
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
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

#define PAGE_BYTES 4096
#define LIVE_THREADS 2000
#define LIVE_MAPPINGS 3000

static const char *folder;
static unsigned long turn;

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void name_thread(pthread_t thread, char letter)
{
    char name[16];

    snprintf(name, sizeof(name), "%c%lu", letter, turn % 1000000000);
    pthread_setname_np(thread, name);
}

static pthread_t start(void *(*run)(void *))
{
    pthread_attr_t small;
    pthread_t thread;

    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 17);
    MUST(pthread_create(&thread, &small, run, NULL) == 0);
    return thread;
}

static void *sleep_forever(void *unused)
{
    pause();
    return unused;
}

static int turn_left(int depth, unsigned long path, unsigned sleep_us);
static int turn_right(int depth, unsigned long path, unsigned sleep_us);

/* Each path through these two is another stack. */
#define TURN(name)                                                                              \
    __attribute__((noinline)) static int name(int depth, unsigned long path, unsigned us)       \
    {                                                                                           \
        volatile int result =                                                                   \
            depth ? (path & 1 ? turn_left : turn_right)(depth - 1, path >> 1, us) : usleep(us); \
                                                                                                \
        return result + (int)sizeof(#name);                                                     \
    }

TURN(turn_left)
TURN(turn_right)

static void rename_self(void)
{
    name_thread(pthread_self(), 'r');
}

static void rename_others(void)
{
    static pthread_t others[2];

    if (turn < 2)
        others[turn] = start(sleep_forever);
    name_thread(others[turn % 2], 'o');
}

static void make_stack(void)
{
    turn_left(100, turn, 20);
}

/* Of a new file with a long name, in place of an earlier one. */
static void make_mapping(void)
{
    static void *places[LIVE_MAPPINGS];
    void **place = &places[turn % LIVE_MAPPINGS];
    char name[240];
    int fd;

    snprintf(name, sizeof(name), "%0230lu", turn);
    fd = memfd_create(name, 0);
    *place = mmap(*place, PAGE_BYTES, PROT_READ | PROT_EXEC, MAP_PRIVATE | (*place ? MAP_FIXED : 0),
                  fd, 0);
    MUST(*place != MAP_FAILED);
    close(fd);
    if (turn % 1000 == 0)
        usleep(1);
}

static void join_cgroup(const char *path)
{
    char file[1024];
    int fd;

    snprintf(file, sizeof(file), "%s/cgroup.procs", path);
    fd = open(file, O_WRONLY);
    MUST(write(fd, "0", 1) == 1);
    close(fd);
}

/* The folder is a cgroup that the user owns, with one called home in it. */
static void make_cgroup(void)
{
    char path[512], home[512];

    snprintf(home, sizeof(home), "%.200s/home", folder);
    snprintf(path, sizeof(path), "%.200s/%0250lu", folder, turn);
    MUST(mkdir(path, 0700) == 0);
    join_cgroup(path);
    usleep(1);
    join_cgroup(home);
    MUST(rmdir(path) == 0);
}

static void *name_and_leave(void *unused)
{
    name_thread(pthread_self(), 't');
    return unused;
}

static void make_thread(void)
{
    if (turn < LIVE_THREADS)
        start(sleep_forever);
    pthread_join(start(name_and_leave), NULL);
}

static void in_child(void (*run)(void))
{
    pid_t child = fork();

    MUST(child >= 0);
    if (!child) {
        run();
        _exit(0);
    }
    waitpid(child, NULL, 0);
}

static void name_and_sleep(void)
{
    name_thread(pthread_self(), 'p');
    make_stack();
}

/* Each inherits many mappings. */
static void make_process(void)
{
    if (turn < LIVE_MAPPINGS)
        make_mapping();
    else
        in_child(name_and_sleep);
}

__attribute__((noinline)) static void *wait_in_peace(void *unused)
{
    name_thread(pthread_self(), 'b');
    printf("{\"thread\":\"b%lu\",\"tid\":%d}\n", turn, gettid());
    fflush(stdout);
    turn_left(12, turn, 30000);
    usleep(1);
    return unused;
}

static void wait_in_child(void)
{
    wait_in_peace(NULL);
}

static void stand_by(void)
{
    if (turn % 2)
        in_child(wait_in_child);
    else
        pthread_join(start(wait_in_peace), NULL);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*step)(void);
    } modes[] = {{"renames", rename_self},    {"others", rename_others}, {"stacks", make_stack},
                 {"mappings", make_mapping},  {"cgroups", make_cgroup},  {"threads", make_thread},
                 {"processes", make_process}, {"bystander", stand_by}};

    for (size_t i = 0; argc >= 3 && i < sizeof(modes) / sizeof(*modes); i++) {
        double end = now() + strtod(argv[2], NULL);

        if (strcmp(argv[1], modes[i].name) != 0)
            continue;
        folder = argv[3];
        prctl(PR_SET_TIMERSLACK, 1);
        for (; now() < end; turn++)
            modes[i].step();
        prctl(PR_SET_NAME, modes[i].name);
        printf("{\"thread\":\"%s\",\"tid\":%d,\"turns\":%lu}\n", modes[i].name, gettid(), turn);
        return 0;
    }
    fputs("usage: churn MODE SECONDS [FOLDER]\n", stderr);
    return 2;
}
