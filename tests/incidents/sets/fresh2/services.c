/* services MODE [PORT [RESOLVER_PORT]] */
#include "span.h"

#include <arpa/inet.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>

static struct sockaddr_in on_loopback(const char *port)
{
    return (struct sockaddr_in){.sin_family = AF_INET,
                                .sin_port = htons(atoi(port)),
                                .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

/* gateway: an event loop on poll(), which now and then asks a slow resolver. */

static void resolve_host(int resolver)
{
    char answer[8];

    send(resolver, "name", 4, 0);
    recv(resolver, answer, sizeof(answer), 0);
}

static void handle_request(struct pollfd *client, int resolver)
{
    static const char reply[] = "HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nok\n";
    static int requests;
    char request[512];

    if (read(client->fd, request, sizeof(request)) <= 0) {
        close(client->fd);
        client->fd = -1;
        return;
    }
    if (++requests % 500 == 0)
        SPAN("turn", resolve_host(resolver));
    send(client->fd, reply, sizeof(reply) - 1, MSG_NOSIGNAL);
}

static void run_gateway(struct sockaddr_in own, struct sockaddr_in other)
{
    struct pollfd fds[64] = {{socket(AF_INET, SOCK_STREAM, 0), POLLIN, 0}};
    int resolver = socket(AF_INET, SOCK_DGRAM, 0), count = 1;

    connect(resolver, (struct sockaddr *)&other, sizeof(other));
    bind(fds[0].fd, (struct sockaddr *)&own, sizeof(own));
    listen(fds[0].fd, 64);
    while (poll(fds, count, -1) > 0) {
        for (int i = 1; i < count; i++)
            if (fds[i].revents)
                handle_request(&fds[i], resolver);
        if (fds[0].revents && count < 64)
            fds[count++] = (struct pollfd){accept(fds[0].fd, NULL, NULL), POLLIN, 0};
    }
}

static void run_resolver(struct sockaddr_in own)
{
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    struct sockaddr_in peer;
    socklen_t size = sizeof(peer);
    char name[8];

    bind(fd, (struct sockaddr *)&own, sizeof(own));
    while (recvfrom(fd, name, sizeof(name), 0, (struct sockaddr *)&peer, &size) > 0) {
        usleep(240000);
        sendto(fd, "addr", 4, 0, (struct sockaddr *)&peer, size);
    }
}

/* mixer and hog: a holder with the lowest priority, which a busy neighbour keeps from its CPU. */

static pthread_mutex_t playlist = PTHREAD_MUTEX_INITIALIZER;

static void scan_library(void)
{
    struct timespec start, now;

    pthread_mutex_lock(&playlist);
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
    do {
        compute_us(100);
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    } while ((now.tv_sec - start.tv_sec) * 1000 * MS + now.tv_nsec - start.tv_nsec < 9 * MS);
    pthread_mutex_unlock(&playlist);
}

static void pin_to(int cpu)
{
    cpu_set_t cpus;

    CPU_ZERO(&cpus);
    CPU_SET(cpu, &cpus);
    sched_setaffinity(0, sizeof(cpus), &cpus);
}

static int crowded_cpu;

static void *scan(void *unused)
{
    pin_to(crowded_cpu);
    setpriority(PRIO_PROCESS, gettid(), 19);
    for (;; usleep(600000))
        scan_library();
    return unused;
}

static void next_track(void)
{
    pthread_mutex_lock(&playlist);
    pthread_mutex_unlock(&playlist);
}

static void *play(void *unused)
{
    for (;; usleep(5000))
        SPAN("wait", next_track());
    return unused;
}

/* runner: waits for a child before it reads the child's output. */

static void print_report(int fd, size_t size)
{
    static const char page[4096];

    for (size_t done = 0; done < size; done += sizeof(page))
        if (write(fd, page, sizeof(page)) < 0)
            _exit(1);
}

static void run_job(size_t output_size)
{
    int ends[2];

    if (pipe(ends) < 0)
        exit(1);
    if (fork() == 0) {
        print_report(ends[1], output_size);
        _exit(0);
    }
    if (output_size > 65536)
        log_span("wait", now_ns(), 0);
    wait(NULL);
    close(ends[0]);
    close(ends[1]);
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";

    if (strcmp(mode, "gateway") == 0) {
        run_gateway(on_loopback(argv[2]), on_loopback(argv[3]));
    } else if (strcmp(mode, "resolver") == 0) {
        run_resolver(on_loopback(argv[2]));
    } else if (strcmp(mode, "mixer") == 0) {
        crowded_cpu = atoi(argv[2]);
        spawn("scanner", 1, scan);
        spawn("player", 3, play);
    } else if (strcmp(mode, "hog") == 0) {
        pin_to(atoi(argv[2]));
        compute_us(60000000);
    } else if (strcmp(mode, "runner") == 0) {
        for (long long large_ns = now_ns() + 2500 * MS;; usleep(40000))
            run_job(now_ns() < large_ns ? 8192 : 1 << 20);
    }
    pause();
}
