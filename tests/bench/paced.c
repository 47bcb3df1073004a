/* Usage: paced REQUEST_FILE RATE DESCRIPTOR...
 * Sends the request at random times, RATE a second, on whichever connection is free. A reply is
 * one read. A latency counts from when the request was due, so that a stall is paid by all who
 * queue behind it. For each byte of input it prints the 99th percentile since the last, in ns. */
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define MAX_CONNECTIONS 64
#define BUCKET_NS 100
#define BUCKETS 100000

static uint32_t histogram[BUCKETS];
static uint64_t replies;

static int64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static void print_percentile(void)
{
    size_t bucket = 0;

    for (uint64_t seen = 0; (seen += histogram[bucket]) < replies - replies / 100;)
        bucket++;
    printf("%zu\n", bucket * BUCKET_NS);
    fflush(stdout);
    memset(histogram, 0, sizeof(histogram));
    replies = 0;
}

static void count_reply(int64_t latency_ns)
{
    histogram[latency_ns / BUCKET_NS < BUCKETS ? latency_ns / BUCKET_NS : BUCKETS - 1]++;
    replies++;
}

int main(int argc, char **argv)
{
    struct pollfd ends[MAX_CONNECTIONS + 1] = {{.fd = STDIN_FILENO, .events = POLLIN}};
    int64_t asked_ns[MAX_CONNECTIONS + 1] = {0}, due_ns = now_ns();
    char request[1024], reply[16384];
    int count = argc - 3, unused = count;
    ssize_t size;

    if (count < 1 || count > MAX_CONNECTIONS ||
        (size = read(open(argv[1], O_RDONLY), request, sizeof(request))) <= 0)
        return 2;
    for (int i = 1; i <= count; i++)
        ends[i] = (struct pollfd){.fd = (int)strtol(argv[i + 2], NULL, 10), .events = POLLIN};
    prctl(PR_SET_TIMERSLACK, 1);
    for (double gap_ns = 1e9 / strtod(argv[2], NULL);;) {
        int64_t wait_ns;

        for (int i = 1; i <= count && due_ns <= now_ns(); i++) {
            if (asked_ns[i])
                continue;
            if (write(ends[i].fd, request, (size_t)size) != size)
                return 1;
            asked_ns[i] = due_ns;
            due_ns += (int64_t)(-log(1 - drand48()) * gap_ns);
            unused--;
        }
        wait_ns = due_ns - now_ns();
        ppoll(ends, (nfds_t)count + 1,
              unused ? &(struct timespec){.tv_nsec = wait_ns > 0 ? wait_ns : 0} : NULL, NULL);
        for (int i = 0; i <= count; i++) {
            if (!ends[i].revents)
                continue;
            if (read(ends[i].fd, reply, sizeof(reply)) <= 0)
                return 0;
            if (!i) {
                print_percentile();
            } else if (asked_ns[i]) {
                count_reply(now_ns() - asked_ns[i]);
                asked_ns[i] = 0;
                unused++;
            }
        }
    }
}
