/* Puts a thread to sleep on each kind of object, all at once, in the current folder.
 *
 * Each scene is a process, whose waiter has the scene's name. What holds the object is called the
 * same with a "+". A waiter prints its name just before it waits. A line on standard input sets off
 * the scenes in which something happens, and those print their name again when it has. All end
 * with the input. A scene that the kernel cannot stage prints "NAME unavailable". */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define CLIENT_ADDRESS "127.93.82.71"
#define FILE_BYTES (1 << 20)

static const char *scene;
static int go[2], end[2], ends[2];
static char buffer[FILE_BYTES];

pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_rwlock_t index_lock = PTHREAD_RWLOCK_INITIALIZER;

static long must(long result)
{
    if (result < 0) {
        dprintf(1, "%s failed: %s\n", scene, strerror(errno));
        exit(1);
    }
    return result;
}

static void announce(void)
{
    dprintf(1, "%s\n", scene);
}

static void await(int fd)
{
    while (read(fd, &(char){0}, 1) < 0 && errno == EINTR)
        continue;
}

static _Noreturn void stay(void)
{
    await(end[0]);
    _exit(0);
}

static void need(bool condition)
{
    if (!condition) {
        dprintf(1, "%s unavailable\n", scene);
        _exit(0);
    }
}

static void take_name(const char *suffix)
{
    char name[32];

    snprintf(name, sizeof(name), "%s%s", scene, suffix);
    prctl(PR_SET_NAME, name);
}

/* The caller goes on once the other has called `begun`. */
static int gate[2];

static void begun(void)
{
    must(write(gate[1], "", 1));
}

static pid_t fork_as(const char *suffix)
{
    pid_t child;

    must(pipe(gate));
    child = (pid_t)must(fork());
    if (child)
        await(gate[0]);
    else
        take_name(suffix);
    return child;
}

static void *run_thread(void *function)
{
    take_name("+");
    ((void (*)(void))function)();
    stay();
}

static pthread_t start_thread(void (*function)(void))
{
    pthread_t thread;

    must(pipe(gate));
    must(-pthread_create(&thread, NULL, run_thread, (void *)function));
    await(gate[0]);
    return thread;
}

/* Leaves ends[0] to this process alone, and ends[1] to another. */
static void give_away(void)
{
    if (!fork_as("+")) {
        close(ends[0]);
        begun();
        stay();
    }
    close(ends[1]);
}

static void read_end(void)
{
    announce();
    await(ends[0]);
}

/* Futexes. */

static pthread_mutex_t *mutex = &table_lock;

static void hold_mutex(void)
{
    pthread_mutex_lock(mutex);
    begun();
}

static void lock_behind(void (*holder)(void))
{
    start_thread(holder);
    announce();
    pthread_mutex_lock(mutex);
    announce();
}

static void make_mutex(int (*set)(pthread_mutexattr_t *, int), int value)
{
    pthread_mutexattr_t attributes;

    mutex = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_mutexattr_init(&attributes);
    set(&attributes, value);
    pthread_mutex_init(mutex, &attributes);
}

static void plain_mutex(void)
{
    lock_behind(hold_mutex);
}

static void pi_mutex(void)
{
    make_mutex(pthread_mutexattr_setprotocol, PTHREAD_PRIO_INHERIT);
    lock_behind(hold_mutex);
}

static void robust_mutex(void)
{
    make_mutex(pthread_mutexattr_setrobust, PTHREAD_MUTEX_ROBUST);
    lock_behind(hold_mutex);
}

static void shared_mutex(void)
{
    make_mutex(pthread_mutexattr_setpshared, PTHREAD_PROCESS_SHARED);
    if (!fork_as("+")) {
        hold_mutex();
        stay();
    }
    announce();
    pthread_mutex_lock(mutex);
}

static void hold_mutex_until_go(void)
{
    hold_mutex();
    await(go[0]);
    pthread_mutex_unlock(mutex);
}

static void released(void)
{
    lock_behind(hold_mutex_until_go);
}

static void pi_released(void)
{
    make_mutex(pthread_mutexattr_setprotocol, PTHREAD_PRIO_INHERIT);
    released();
}

/* A timed wait that has been stopped goes on in restart_syscall. */
static void restarted(void)
{
    const struct timespec never = {time(NULL) + 100000, 0};
    pid_t self = getpid();

    if (!fork_as("-")) {
        begun();
        await(go[0]);
        kill(self, SIGSTOP);
        usleep(50000);
        kill(self, SIGCONT);
        announce();
        stay();
    }
    start_thread(hold_mutex);
    announce();
    pthread_mutex_timedlock(mutex, &never);
}

static void hold_for_writing(void)
{
    pthread_rwlock_wrlock(&index_lock);
    begun();
}

static void rwlock_read(void)
{
    start_thread(hold_for_writing);
    announce();
    pthread_rwlock_rdlock(&index_lock);
}

static void rwlock_write(void)
{
    start_thread(hold_for_writing);
    announce();
    pthread_rwlock_wrlock(&index_lock);
}

static void ignore(int number)
{
    (void)number;
}

static void signal_at_go(void)
{
    begun();
    await(go[0]);
    syscall(SYS_tgkill, getpid(), getpid(), SIGUSR1);
}

/* Another library's lock, beside data that is a tid by chance. A signal ends the wait. */
static void lookalike(void)
{
    int *words = calloc(16, sizeof(int));

    words[0] = 2;
    words[2] = getpid();
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore}, NULL);
    start_thread(signal_at_go);
    announce();
    syscall(SYS_futex, words, FUTEX_WAIT_PRIVATE, 2, NULL);
    announce();
}

static void join(void)
{
    pthread_t thread = start_thread(begun);

    announce();
    pthread_join(thread, NULL);
}

/* File locks. */

static int open_own(void)
{
    return (int)must(open(scene, O_RDWR | O_CREAT, 0600));
}

static void lock_range(int command, off_t start)
{
    struct flock range = {.l_type = F_WRLCK, .l_start = start, .l_len = 1};

    must(fcntl(open_own(), command, &range));
}

static void hold_range(const char *suffix, int command, off_t start)
{
    if (fork_as(suffix))
        return;
    lock_range(command, start);
    begun();
    stay();
}

static void posix_lock(void)
{
    hold_range("-", F_SETLK, 0);
    hold_range("+", F_SETLK, 1);
    hold_range("-", F_SETLK, 2);
    announce();
    lock_range(F_SETLKW, 1);
}

static void ofd_lock(void)
{
    hold_range("+", F_OFD_SETLK, 0);
    announce();
    lock_range(F_OFD_SETLKW, 0);
}

static void wait_for_flock(void)
{
    int fd = open_own();

    announce();
    flock(fd, LOCK_EX);
    announce();
}

/* The kernel queues it behind an earlier waiter. */
static void flock_queued(void)
{
    for (int i = 0; i < 2; i++) {
        if (fork_as(i ? "-" : "+"))
            continue;
        if (i)
            begun();
        flock(open_own(), LOCK_EX);
        begun();
        stay();
    }
    usleep(50000);
    wait_for_flock();
}

/* As with `flock 9` in a shell, the process that took the lock has gone. */
static void flock_passed(void)
{
    if (!fork_as("+")) {
        int fd = open_own();

        if (!fork())
            _exit(flock(fd, LOCK_EX));
        wait(NULL);
        begun();
        stay();
    }
    wait_for_flock();
}

static void flock_freed(void)
{
    if (!fork_as("+")) {
        int fd = open_own();

        flock(fd, LOCK_SH);
        begun();
        await(go[0]);
        close(fd);
        stay();
    }
    wait_for_flock();
}

/* Pipes and their like. */

static void pipe_read(void)
{
    must(pipe(ends));
    give_away();
    read_end();
}

static void pipe_write(void)
{
    must(mkfifo(scene, 0600));
    ends[1] = (int)must(open(scene, O_RDONLY | O_NONBLOCK));
    ends[0] = (int)must(open(scene, O_WRONLY));
    give_away();
    announce();
    must(write(ends[0], buffer, sizeof(buffer)));
}

static void event_read(void)
{
    ends[0] = eventfd(0, 0);
    ends[1] = dup(ends[0]);
    give_away();
    announce();
    eventfd_read(ends[0], &(eventfd_t){0});
}

static void reopen_under_reader(void)
{
    begun();
    await(go[0]);
    dup2(open_own(), ends[0]);
    announce();
}

/* While it reads a pipe, its descriptor comes to be a file's. */
static void reused_fd(void)
{
    must(pipe(ends));
    start_thread(reopen_under_reader);
    read_end();
}

/* The pipe has data, but the buffer's page never comes. */
static void read_faults(void)
{
    int faults = (int)syscall(SYS_userfaultfd, 0);
    char *page = mmap(NULL, 65536, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct uffdio_register range = {{(unsigned long)page, 65536}, UFFDIO_REGISTER_MODE_MISSING, 0};

    need(faults >= 0 && !ioctl(faults, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API}) &&
         !ioctl(faults, UFFDIO_REGISTER, &range));
    must(pipe(ends));
    must(write(ends[1], "x", 1));
    announce();
    must(read(ends[0], page, 1));
}

static void unavailable(int number)
{
    need(!number);
}

/* By the 32-bit way in, whose read has the number of the 64-bit close, and other registers. */
static void read_32_bit(void)
{
    signal(SIGSEGV, unavailable);
#ifdef __x86_64__
    char *low = mmap(NULL, 1, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
    long number = 20;

    __asm__ volatile("int $0x80" : "+a"(number) : : "memory");
    must(pipe(ends));
    give_away();
    announce();
    number = 3;
    __asm__ volatile("int $0x80"
                     : "+a"(number)
                     : "b"(ends[0]), "c"(low), "d"(1), "D"(end[0])
                     : "memory");
#endif
    need(false);
}

/* Sockets. */

static struct sockaddr_storage server;
static socklen_t server_bytes;

static int listen_at(int family, int type, int backlog)
{
    int fd = socket(family, type, 0);

    server.ss_family = (sa_family_t)family;
    server_bytes = family == AF_UNIX ? sizeof(struct sockaddr_un) : sizeof(struct sockaddr_in6);
    if (family == AF_UNIX)
        strcpy(((struct sockaddr_un *)&server)->sun_path, scene);
    else if (family == AF_INET)
        ((struct sockaddr_in *)&server)->sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    else
        ((struct sockaddr_in6 *)&server)->sin6_addr = in6addr_loopback;
    need(fd >= 0 && bind(fd, (void *)&server, server_bytes) == 0);
    must(getsockname(fd, (void *)&server, &server_bytes));
    if (type == SOCK_STREAM)
        must(listen(fd, backlog));
    return fd;
}

static int call(int type, const char *from)
{
    int fd = (int)must(socket(server.ss_family, type, 0));

    if (from)
        must(bind(fd, (void *)&(struct sockaddr_in){AF_INET, 0, {inet_addr(from)}, {0}},
                  sizeof(struct sockaddr_in)));
    must(connect(fd, (void *)&server, server_bytes));
    return fd;
}

/* The listener stays with a third process, as a postmaster's does. */
static void connect_to_worker(int family)
{
    int listener = listen_at(family, SOCK_STREAM, 8);

    if (!fork_as("-")) {
        begun();
        stay();
    }
    ends[0] = call(SOCK_STREAM, NULL);
    ends[1] = (int)must(accept(listener, NULL, NULL));
    close(listener);
}

static void exchange(int from, int to)
{
    must(write(from, "x", 1));
    await(to);
}

static void ask(int family)
{
    connect_to_worker(family);
    exchange(ends[0], ends[1]);
    exchange(ends[1], ends[0]);
    give_away();
    must(write(ends[0], "x", 1));
    read_end();
}

static void tcp_asks(void)
{
    ask(AF_INET);
}

static void tcp6_asks(void)
{
    ask(AF_INET6);
}

static void unix_asks(void)
{
    ask(AF_UNIX);
}

static void tcp_listens(void)
{
    connect_to_worker(AF_INET);
    exchange(ends[0], ends[1]);
    exchange(ends[1], ends[0]);
    give_away();
    read_end();
}

static void tcp_write(void)
{
    connect_to_worker(AF_INET);
    give_away();
    setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &(int){4096}, sizeof(int));
    announce();
    for (;;)
        must(write(ends[0], buffer, sizeof(buffer)));
}

static void serve(int family, int backlog)
{
    int listener = listen_at(family, SOCK_STREAM, backlog);

    ends[1] = call(SOCK_STREAM, family == AF_INET ? CLIENT_ADDRESS : NULL);
    ends[0] = (int)must(accept(listener, NULL, NULL));
    close(listener);
    give_away();
    read_end();
}

static void tcp_serves(void)
{
    serve(AF_INET, 8);
}

/* Nothing then shows that the socket was accepted. */
static void tcp_backlog0(void)
{
    serve(AF_INET, 0);
}

static void unix_serves(void)
{
    serve(AF_UNIX, 8);
}

static void tcp_accept(void)
{
    int listener = listen_at(AF_INET, SOCK_STREAM, 8);

    announce();
    accept(listener, NULL, NULL);
}

static void overfill(int family)
{
    ends[1] = listen_at(family, SOCK_STREAM, 0);
    ends[0] = call(SOCK_STREAM, NULL);
    give_away();
    announce();
    call(SOCK_STREAM, NULL);
}

static void tcp_connect(void)
{
    overfill(AF_INET);
}

static void unix_connect(void)
{
    overfill(AF_UNIX);
}

static void udp_asks(void)
{
    ends[1] = listen_at(AF_INET, SOCK_DGRAM, 0);
    ends[0] = call(SOCK_DGRAM, NULL);
    give_away();
    read_end();
}

/* It connects to its client, as QUIC servers do. */
static void udp_serves(void)
{
    int probe = listen_at(AF_INET, SOCK_DGRAM, 0);

    close(probe);
    ends[0] = (int)must(socket(AF_INET, SOCK_DGRAM, 0));
    must(bind(ends[0], (void *)&server, server_bytes));
    ends[1] = call(SOCK_DGRAM, CLIENT_ADDRESS);
    must(getsockname(ends[1], (void *)&server, &server_bytes));
    must(connect(ends[0], (void *)&server, server_bytes));
    give_away();
    read_end();
}

/* Polls: of a dozen pipes that stay silent, and a connection that is answered. */

#define POLLED 13

static void prepare_poll(struct pollfd *fds)
{
    connect_to_worker(AF_INET);
    if (!fork_as("+")) {
        close(ends[0]);
        begun();
        await(go[0]);
        must(write(ends[1], "x", 1));
        stay();
    }
    close(ends[1]);
    for (int i = 0; i < POLLED; i++) {
        must(pipe(gate));
        fds[i] = (struct pollfd){i == POLLED - 2 ? dup(ends[0]) : gate[0], POLLIN, 0};
    }
}

static void in_poll(void)
{
    struct pollfd fds[POLLED];

    prepare_poll(fds);
    announce();
    poll(fds, POLLED, -1);
    announce();
}

static void in_select(void)
{
    struct pollfd fds[POLLED];
    fd_set set;

    prepare_poll(fds);
    FD_ZERO(&set);
    for (int i = POLLED - 4; i < POLLED; i++)
        FD_SET(fds[i].fd, &set);
    announce();
    select(FD_SETSIZE, &set, NULL, NULL, NULL);
    announce();
}

static void in_epoll(void)
{
    int epoll = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    struct pollfd fds[POLLED];

    prepare_poll(fds);
    for (int i = 0; i < POLLED; i++)
        must(epoll_ctl(epoll, EPOLL_CTL_ADD, fds[i].fd, &event));
    announce();
    epoll_wait(epoll, &event, 1, -1);
    announce();
}

static void poll_one(void)
{
    must(pipe(ends));
    give_away();
    announce();
    poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, -1);
}

/* Children. */

static pid_t idle_child(const char *suffix)
{
    pid_t child = fork_as(suffix);

    if (child)
        return child;
    begun();
    stay();
}

static void child_named(void)
{
    pid_t child = idle_child("+");

    idle_child("-");
    announce();
    waitpid(child, NULL, 0);
}

static void child_only(void)
{
    idle_child("+");
    announce();
    wait(NULL);
}

static void child_any(void)
{
    idle_child("-");
    child_only();
}

/* Files. */

static bool has_slept(void)
{
    static long before;
    struct rusage usage;
    bool answer;

    must(getrusage(RUSAGE_THREAD, &usage));
    answer = usage.ru_nvcsw != before;
    before = usage.ru_nvcsw;
    return answer;
}

/* An emulated disk often answers before the thread can sleep, so it tries until each call has. */
static void on_disk(void)
{
    int fd = open_own(), syncs = 0, reads = 0, faults = 0;
    volatile char *pages;

    announce();
    await(go[0]);
    for (int i = 0; i < 400 && (syncs < 4 || reads < 4 || faults < 4); i++) {
        must(pwrite(fd, buffer, sizeof(buffer), 0));
        has_slept();
        must(fsync(fd));
        syncs += has_slept();
        posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
        has_slept();
        must(pread(fd, buffer, sizeof(buffer), 0));
        reads += has_slept();
        posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
        pages = mmap(NULL, FILE_BYTES, PROT_READ, MAP_SHARED, fd, 0);
        has_slept();
        for (int at = 0; at < FILE_BYTES; at += 4096)
            (void)pages[at];
        faults += has_slept();
        munmap((void *)pages, FILE_BYTES);
    }
    announce();
}

/* clang-format off */
#define SCENES(X)                                                                                 \
    X(plain_mutex) X(pi_mutex) X(robust_mutex) X(shared_mutex) X(released) X(pi_released)         \
    X(restarted) X(rwlock_read) X(rwlock_write) X(lookalike) X(join) X(posix_lock) X(ofd_lock)    \
    X(flock_queued) X(flock_passed) X(flock_freed) X(pipe_read) X(pipe_write) X(event_read)       \
    X(reused_fd) X(read_faults) X(read_32_bit) X(tcp_asks) X(tcp6_asks) X(unix_asks)              \
    X(tcp_listens) X(tcp_write) X(tcp_serves) X(tcp_backlog0) X(unix_serves) X(tcp_accept)        \
    X(tcp_connect) X(unix_connect) X(udp_asks) X(udp_serves) X(in_poll) X(in_select) X(in_epoll)  \
    X(poll_one) X(child_named) X(child_only) X(child_any) X(on_disk)
/* clang-format on */

static void stage(const char *name, void (*function)(void))
{
    scene = name;
    if (must(fork()))
        return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    close(go[1]);
    close(end[1]);
    take_name("");
    function();
    stay();
}

int main(void)
{
    must(pipe(go));
    must(pipe(end));
#define STAGE(name) stage(#name, name);
    SCENES(STAGE)
    await(0);
    close(go[1]);
    await(0);
    return 0;
}
