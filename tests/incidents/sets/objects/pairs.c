/* A service, and the process that holds it up: pairs SCENE PORT. The culprit logs a span "stall".
 * A wait that never ends is logged as "hung" by a thread that watches the clock. */
#include "span.h"

#include <arpa/inet.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/un.h>
#include <sys/wait.h>

#define SLOW_ONE_IN 50

pthread_mutex_t order_lock = PTHREAD_MUTEX_INITIALIZER, stock_lock = PTHREAD_MUTEX_INITIALIZER;
static int port;

static int fork_as(const char *name)
{
    int child = fork();

    if (!child)
        prctl(PR_SET_NAME, name);
    return child;
}

static void watch_the_clock(void)
{
    long long start_ns = now_ns();

    if (fork_as("clock"))
        return;
    sleep(4);
    log_span("hung", start_ns, now_ns());
    _exit(0);
}

static void hang(void)
{
    log_span("stall", 1, 1);
    for (;;)
        pause();
}

static void stall_now_and_then(int turn)
{
    if (turn % SLOW_ONE_IN == SLOW_ONE_IN - 1)
        SPAN("stall", usleep(400000));
}

static void reserve(void)
{
    pthread_mutex_lock(&order_lock);
    usleep(100000);
    pthread_mutex_lock(&stock_lock);
}

static void *restock(void *unused)
{
    pthread_mutex_lock(&stock_lock);
    usleep(100000);
    pthread_mutex_lock(&order_lock);
    return unused;
}

static void lock_orders(off_t start)
{
    struct flock range = {.l_type = F_WRLCK, .l_start = start, .l_len = 1};

    fcntl(open("orders.db", O_RDWR | O_CREAT, 0600), F_SETLKW, &range);
}

static void range(void)
{
    if (!fork_as("reporter")) {
        lock_orders(0);
        pause();
    }
    if (!fork_as("migration")) {
        lock_orders(1);
        hang();
    }
    usleep(200000);
    lock_orders(1);
}

/* Returns the service's end in the service, and the server's in a new process. */
static int connect_to(const char *name, const void *address, socklen_t bytes, int *is_server)
{
    int family = ((const struct sockaddr *)address)->sa_family;
    int listener = socket(family, SOCK_STREAM, 0), fd;

    if (bind(listener, address, bytes) || listen(listener, 8))
        exit(1);
    *is_server = !fork_as(name);
    if (*is_server)
        return accept(listener, NULL, NULL);
    close(listener);
    fd = socket(family, SOCK_STREAM, 0);
    if (connect(fd, address, bytes))
        exit(1);
    return fd;
}

static int connect_by_tcp(const char *name, int *is_server)
{
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};

    return connect_to(name, &address, sizeof(address), is_server);
}

static void send_log(int fd)
{
    static char line[4096];

    while (write(fd, line, sizeof(line)) > 0)
        continue;
}

static void collector(void)
{
    struct sockaddr_un address = {AF_UNIX, "log.sock"};
    int is_server, fd = connect_to("collector", &address, sizeof(address), &is_server);

    if (is_server)
        hang();
    send_log(fd);
}

static void fetch_price(int fd)
{
    char byte = 0;

    if (write(fd, &byte, 1) != 1 || read(fd, &byte, 1) != 1)
        exit(1);
}

static void hung(void)
{
    int is_server, fd = connect_by_tcp("database", &is_server);

    if (is_server && read(fd, &(char){0}, 1))
        hang();
    fetch_price(fd);
}

static void await_upstream(int epoll, int fd)
{
    struct epoll_event event;
    char byte = 0;

    if (write(fd, &byte, 1) != 1 || epoll_wait(epoll, &event, 1, -1) != 1 ||
        read(fd, &byte, 1) != 1)
        exit(1);
}

static void upstream(void)
{
    int is_server, fd = connect_by_tcp("upstream", &is_server), epoll = epoll_create1(0);
    char byte;

    for (int turn = 0; is_server && read(fd, &byte, 1) == 1; turn++) {
        stall_now_and_then(turn);
        usleep(200);
        if (write(fd, &byte, 1) != 1)
            exit(1);
    }
    epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN});
    for (;; usleep(20000))
        SPAN("wait", await_upstream(epoll, fd));
}

static void run_hook(int turn)
{
    int child = fork_as("hook");

    if (!child) {
        stall_now_and_then(turn);
        _exit(0);
    }
    waitpid(child, NULL, 0);
}

int main(int argc, char **argv)
{
    const char *scene = argc == 3 ? argv[1] : "";

    port = atoi(argv[argc - 1]);
    if (!strcmp(scene, "upstream"))
        upstream();
    for (int turn = 0; !strcmp(scene, "hook"); turn++, usleep(20000))
        SPAN("wait", run_hook(turn));
    watch_the_clock();
    if (!strcmp(scene, "deadlock")) {
        spawn("restock", 1, restock);
        reserve();
    } else if (!strcmp(scene, "range")) {
        range();
    } else if (!strcmp(scene, "collector")) {
        collector();
    } else if (!strcmp(scene, "hung")) {
        hung();
    }
    return 1;
}
