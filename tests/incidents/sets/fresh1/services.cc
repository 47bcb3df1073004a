// services MODE
#include "span.h"

#include <mutex>
#include <string>
#include <sys/socket.h>
#include <sys/un.h>

// audit and collector: a datagram socket, as syslog has.

static const sockaddr_un audit_log = {AF_UNIX, "audit.socket"};

static void send_audit_record(int fd)
{
    static const char record[300] = "";

    sendto(fd, record, sizeof(record), 0, (const sockaddr *)&audit_log, sizeof(audit_log));
}

static void *take_payments(void *)
{
    for (int fd = socket(AF_UNIX, SOCK_DGRAM, 0);; usleep(2000)) {
        compute_us(100);
        SPAN("wait", send_audit_record(fd));
    }
}

static void sign_record()
{
    compute_us(12000);
}

static void collect()
{
    int fd = socket(AF_UNIX, SOCK_DGRAM, 0);
    char record[300];

    bind(fd, (const sockaddr *)&audit_log, sizeof(audit_log));
    while (recv(fd, record, sizeof(record), 0) > 0)
        sign_record();
}

// ring: each teller moves money to the next account. They lock in no order.

static std::mutex accounts[3];
static pthread_barrier_t all_hold_one;

static void transfer_funds(long from, bool unlucky)
{
    std::lock_guard<std::mutex> source(accounts[from]);

    if (!unlucky)
        return;
    pthread_barrier_wait(&all_hold_one);
    compute_us(300);
    log_span("wait", now_ns(), 0);
    std::lock_guard<std::mutex> target(accounts[(from + 1) % 3]);
}

static void *tell(void *number)
{
    for (long long unlucky_ns = now_ns() + 3000 * MS;; usleep(7000))
        transfer_funds((long)number, now_ns() > unlucky_ns);
}

// quotes and transcoder: a service that shares one CPU with a batch job.

static void price_order()
{
    for (volatile int i = 0; i < 1000000; i++)
        continue;
}

static void *quote(void *)
{
    for (;;) {
        long long due_ns = now_ns() + 5 * MS;

        usleep(5000);
        price_order();
        log_span("request", due_ns, now_ns());
    }
}

static void encode_frame()
{
    compute_us(40000);
}

static void *transcode(void *)
{
    for (;;)
        encode_frame();
}

int main(int, char **argv)
{
    std::string mode = argv[1];

    pthread_barrier_init(&all_hold_one, nullptr, 3);
    if (mode == "audit")
        spawn("payment", 4, take_payments);
    if (mode == "collector")
        collect();
    if (mode == "ring")
        spawn("teller", 3, tell);
    if (mode == "quotes")
        spawn("quote", 4, quote);
    if (mode == "transcoder")
        spawn("encode", 6, transcode);
    pause();
}
