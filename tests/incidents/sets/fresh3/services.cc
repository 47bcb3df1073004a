// services MODE [PORT]
#include "span.h"

#include <algorithm>
#include <arpa/inet.h>
#include <csignal>
#include <mutex>
#include <string>
#include <sys/epoll.h>
#include <sys/mman.h>

// cache: an event loop that forks a large process to take snapshots.

static void start_snapshot()
{
    if (fork() == 0) {
        usleep(200000);
        _exit(0);
    }
}

static void answer(int client)
{
    char request[512];

    if (read(client, request, sizeof(request)) <= 0)
        close(client);
    else
        send(client, "ok\n", 3, MSG_NOSIGNAL);
}

static void serve_cache(int port)
{
    const size_t size = 3UL << 30;
    void *items = mmap(nullptr, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
    int listener = socket(AF_INET, SOCK_STREAM, 0), poller = epoll_create1(0);
    auto watch = [&](int fd) {
        epoll_event event = {EPOLLIN, {.fd = fd}};

        epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event);
    };

    madvise(items, size, MADV_NOHUGEPAGE);
    memset(items, 1, size);
    signal(SIGCHLD, SIG_IGN);
    bind(listener, (sockaddr *)&address, sizeof(address));
    listen(listener, 64);
    watch(listener);
    for (long long due_ns = 0;;) {
        epoll_event event;

        if (epoll_wait(poller, &event, 1, 100) == 1)
            event.data.fd == listener ? watch(accept(listener, nullptr, nullptr))
                                      : answer(event.data.fd);
        if (now_ns() > due_ns) {
            SPAN("fork", start_snapshot());
            due_ns = now_ns() + 1000 * MS;
        }
    }
}

// store: writers poll a lock, and back off.

static std::mutex memtable;

static void append_row()
{
    for (int pause_us = 200; !memtable.try_lock(); pause_us = std::min(2 * pause_us, 30000))
        usleep(pause_us);
    memtable.unlock();
}

static void *append(void *)
{
    for (;; usleep(3000))
        SPAN("wait", append_row());
}

static void merge_segments()
{
    std::lock_guard<std::mutex> hold(memtable);

    compute_us(600000);
}

static void *merge(void *)
{
    for (;;) {
        usleep(900000);
        merge_segments();
    }
}

int main(int, char **argv)
{
    std::string mode = argv[1];

    if (mode == "cache")
        serve_cache(atoi(argv[2]));
    if (mode == "store") {
        spawn("writer", 4, append);
        spawn("merger", 1, merge);
    }
    pause();
}
