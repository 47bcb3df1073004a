/* Follows the speed of its CPU, which on a shared machine changes many times a second. Every few
 * milliseconds it times some fixed work that passes no tracepoint of ours or perf's. For each byte
 * of input it prints the mean since the last, in ns. */
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#define PERIOD_MS 8
#define EXCHANGES 60
#define INTERRUPTED 2 /* So many times the usual. */

static double now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static double time_exchanges(const int ends[2], int count)
{
    double start_ns = now_ns();
    char text[256] = "";

    for (int i = 0; i < count; i++) {
        int length = snprintf(text, sizeof(text), "%d %g", i, i * 0.37);

        if (write(ends[0], text, (size_t)length) != read(ends[1], text, sizeof(text)))
            _exit(1);
    }
    return now_ns() - start_ns;
}

int main(void)
{
    double total_ns = 0, count = 0, usual_ns = 1e9;
    int ends[2];
    char byte;

    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends))
        return 1;
    for (;;) {
        double ns;

        if (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, PERIOD_MS)) {
            if (read(STDIN_FILENO, &byte, 1) != 1)
                return 0;
            printf("%f\n", count ? usual_ns = total_ns / count : 0);
            fflush(stdout);
            total_ns = count = 0;
        }
        time_exchanges(ends, 3);
        ns = time_exchanges(ends, EXCHANGES);
        if (ns < INTERRUPTED * usual_ns) {
            total_ns += ns;
            count++;
        }
    }
}
