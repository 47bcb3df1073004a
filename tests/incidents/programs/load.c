/* load MODE PORT CONNECTIONS THINK_MS LABEL REQUEST REPLY_END
 *
 * A client of a server on loopback, which logs a span for each request. Modes:
 *   blocking  A thread for each connection, which waits in read().
 *   paced     One thread that looks for replies on a tick, so that no server ever wakes it.
 *   distant   Paced, behind filler: see distant_network() in servers.py. */
#include "span.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdbool.h>

#define TICK_US 2000

struct connection {
    int fd;
    long long sent_ns; /* 0 between requests */
    long long due_ns;
    size_t length;
    char reply[4096]; /* Its end, if it is longer */
};

static struct sockaddr_in server = {.sin_family = AF_INET};
static const char *label, *request, *reply_end;
static long long think_ns;
static int socket_flags;

static void hang_up(struct connection *connection)
{
    close(connection->fd);
    connection->fd = 0;
}

static void send_request(struct connection *connection)
{
    if (!connection->fd) {
        connection->fd = socket(AF_INET, SOCK_STREAM | socket_flags, 0);
        connect(connection->fd, (struct sockaddr *)&server, sizeof(server));
    }
    long long start_ns = now_ns();

    if (send(connection->fd, request, strlen(request), MSG_NOSIGNAL) > 0)
        connection->sent_ns = start_ns;
    else if (errno != EAGAIN)
        hang_up(connection);
    connection->length = 0;
}

static void read_reply(struct connection *connection)
{
    size_t end_length = strlen(reply_end);
    char *reply = connection->reply;

    while (connection->sent_ns) {
        if (connection->length > sizeof(connection->reply) / 2) {
            memmove(reply, reply + connection->length - end_length, end_length);
            connection->length = end_length;
        }
        ssize_t got =
            read(connection->fd, reply + connection->length, sizeof(connection->reply) / 2);

        if (got < 0 && errno == EAGAIN)
            return;
        if (got <= 0) {
            hang_up(connection);
            connection->sent_ns = 0;
            return;
        }
        connection->length += got;
        if (memmem(reply, connection->length, reply_end, end_length)) {
            log_span(label, connection->sent_ns, now_ns());
            connection->sent_ns = 0;
            connection->due_ns = now_ns() + think_ns;
            if (memmem(reply, connection->length, "Connection: close", 17))
                hang_up(connection);
        }
    }
}

static void *run_blocking(void *unused)
{
    struct connection connection = {0};

    for (;;) {
        usleep(think_ns / 1000);
        send_request(&connection);
        read_reply(&connection);
    }
    return unused;
}

/* Datagrams to a socket of our own, which never reads them. */
static void send_filler(void)
{
    static const char filler[1400];
    static struct sockaddr_in self = {.sin_family = AF_INET};
    static int fd;
    socklen_t size = sizeof(self);

    if (!fd) {
        fd = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0);
        self.sin_addr = server.sin_addr;
        bind(fd, (struct sockaddr *)&self, size);
        getsockname(fd, (struct sockaddr *)&self, &size);
    }
    for (int i = 0; i < 2; i++)
        sendto(fd, filler, sizeof(filler), 0, (struct sockaddr *)&self, size);
}

static void run_paced(int count, bool distant)
{
    struct connection *connections = calloc(count, sizeof(*connections));

    socket_flags = SOCK_NONBLOCK;
    for (int i = 0; i < count; i++)
        connections[i].due_ns = now_ns() + think_ns * (i + 1) / count;
    for (;; usleep(TICK_US)) {
        bool filled = !distant;

        for (struct connection *each = connections; each < connections + count; each++) {
            read_reply(each);
            if (each->sent_ns || now_ns() < each->due_ns)
                continue;
            if (!filled)
                send_filler();
            filled = true;
            send_request(each);
        }
    }
}

int main(int argc, char **argv)
{
    if (argc != 8)
        return 2;
    server.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    server.sin_port = htons(atoi(argv[2]));
    think_ns = atoi(argv[4]) * MS;
    label = argv[5];
    request = argv[6];
    reply_end = argv[7];
    if (strcmp(argv[1], "blocking") != 0)
        run_paced(atoi(argv[3]), strcmp(argv[1], "distant") == 0);
    spawn("client", atoi(argv[3]), run_blocking);
    pause();
}
