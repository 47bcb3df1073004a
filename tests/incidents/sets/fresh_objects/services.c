/* services JOB [NUMBER...] */
#include "span.h"

#include <arpa/inet.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#define RECORD_SIZE 100
#define REQUEST "GET / HTTP/1.0\r\n\r\n"
#define REPLY "HTTP/1.0 200 OK\r\nContent-Length: 3\r\n\r\nok\n"

static int numbers[2];

static void check(int succeeded)
{
    if (!succeeded) {
        perror("services");
        exit(1);
    }
}

static void sleep_ms(int ms)
{
    usleep(ms * 1000);
}

/* For a call that must never return: if it does, the process ends and the stage notices. */
#define FOR_EVER(...)                  \
    do {                               \
        log_span("wait", now_ns(), 0); \
        __VA_ARGS__;                   \
        exit(1);                       \
    } while (0)

/* Mutexes */

pthread_mutex_t tariff_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
pthread_mutex_t counters_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;

static void *rate_calls(void *unused)
{
    for (;; sleep_ms(15)) {
        SPAN("wait", pthread_mutex_lock(&tariff_lock));
        pthread_mutex_unlock(&tariff_lock);
        pthread_mutex_lock(&counters_lock);
        pthread_mutex_unlock(&counters_lock);
    }
    return unused;
}

static void parse_tariffs(void)
{
    compute_us(120000);
}

static void publish_tariffs(void)
{
    pthread_mutex_lock(&tariff_lock);
    sleep_ms(400);
    pthread_mutex_unlock(&tariff_lock);
}

static void *reload(void *unused)
{
    for (;; sleep_ms(600)) {
        parse_tariffs();
        publish_tariffs();
    }
    return unused;
}

static void rating(void)
{
    spawn("rater", 4, rate_calls);
    spawn("reload", 1, reload);
}

static void *unregister_plugin(void *unused)
{
    FOR_EVER(pthread_mutex_lock(&registry_lock));
    return unused;
}

static void unload_plugins(void)
{
    pthread_t plugin;

    pthread_mutex_lock(&registry_lock);
    pthread_create(&plugin, NULL, unregister_plugin, NULL);
    pthread_setname_np(plugin, "plugin");
    FOR_EVER(pthread_join(plugin, NULL));
}

/* Range locks */

static int open_table(void)
{
    int fd = open("seats.tbl", O_RDWR | O_CREAT, 0600);

    check(fd >= 0);
    return fd;
}

static void lock_record(int fd, int command, short type, int record)
{
    struct flock range = {.l_type = type, .l_start = record * RECORD_SIZE, .l_len = RECORD_SIZE};

    check(fcntl(fd, command, &range) == 0);
}

static void hold_posix(void)
{
    lock_record(open_table(), F_SETLK, F_WRLCK, numbers[0]);
}

static void hold_ofd(void)
{
    lock_record(open_table(), F_OFD_SETLK, F_RDLCK, numbers[0]);
}

static void update_record(int fd, int record)
{
    lock_record(fd, F_SETLKW, F_WRLCK, record);
    lock_record(fd, F_SETLK, F_UNLCK, record);
}

static void reserve_seats(void)
{
    int fd = open_table();

    for (int i = 0; i < 150; i++, sleep_ms(20))
        update_record(fd, 0);
    FOR_EVER(update_record(fd, numbers[0]));
}

static void migrate_record(void)
{
    FOR_EVER(lock_record(open_table(), F_OFD_SETLKW, F_WRLCK, numbers[0]));
}

static void update_own_record(void)
{
    for (int fd = open_table();; sleep_ms(25))
        SPAN("request", update_record(fd, numbers[0]));
}

/* Unix sockets */

static const struct sockaddr_un agent_address = {AF_UNIX, "agent.sock"};

static int accept_one_client(void)
{
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);

    check(bind(fd, (const struct sockaddr *)&agent_address, sizeof(agent_address)) == 0);
    check(listen(fd, 1) == 0);
    return accept(fd, NULL, NULL);
}

static int connect_to_agent(void)
{
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);

    while (connect(fd, (const struct sockaddr *)&agent_address, sizeof(agent_address)) != 0)
        sleep_ms(10);
    return fd;
}

static void hung_agent(void)
{
    accept_one_client();
}

static void working_agent(void)
{
    char byte;

    for (int fd = accept_one_client(); read(fd, &byte, 1) == 1;)
        check(write(fd, &byte, 1) == 1);
}

static void ask_for_signature(int fd)
{
    char byte = 0;

    check(write(fd, &byte, 1) == 1 && read(fd, &byte, 1) == 1);
}

static void log_in_once(void)
{
    int fd = connect_to_agent();

    sleep_ms(3000);
    FOR_EVER(ask_for_signature(fd));
}

static void log_in_at_times(void)
{
    for (int fd = connect_to_agent();; sleep_ms(700)) {
        SPAN("request", ask_for_signature(fd));
        check(write(STDOUT_FILENO, "signed\n", 7) == 7);
    }
}

/* TCP and UDP */

static int open_port(int type, int port, int is_server)
{
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
    int fd = socket(AF_INET, type, 0);

    if (is_server)
        check(bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0);
    else
        check(connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0);
    return fd;
}

static int listener;

static void search_addresses(void)
{
    if (numbers[1])
        sleep_ms(numbers[1]);
}

static void *serve_http(void *unused)
{
    for (char request[2000];;) {
        int fd = accept(listener, NULL, NULL);

        if (read(fd, request, sizeof(request)) > 0) {
            search_addresses();
            send(fd, REPLY, strlen(REPLY), MSG_NOSIGNAL);
        }
        close(fd);
    }
    return unused;
}

/* PORT DELAY_MS */
static void http_server(void)
{
    listener = open_port(SOCK_STREAM, numbers[0], 1);
    check(listen(listener, 64) == 0);
    spawn("http", 6, serve_http);
}

static void call_service(int port)
{
    int fd = open_port(SOCK_STREAM, port, 0);
    char reply[100];

    check(write(fd, REQUEST, strlen(REQUEST)) > 0 && read(fd, reply, sizeof(reply)) > 0);
    close(fd);
}

static void *plan_routes(void *unused)
{
    for (;; sleep_ms(40)) {
        call_service(numbers[0]);
        SPAN("wait", call_service(numbers[1]));
    }
    return unused;
}

/* QUICK_PORT SLOW_PORT */
static void dispatch(void)
{
    spawn("planner", 3, plan_routes);
}

static void scan_zone(void)
{
    compute_us(250000);
}

static void resolver(void)
{
    int fd = open_port(SOCK_DGRAM, numbers[0], 1);

    for (int count = 1;; count++) {
        struct sockaddr_in client;
        socklen_t size = sizeof(client);
        char byte;

        check(recvfrom(fd, &byte, 1, 0, (struct sockaddr *)&client, &size) == 1);
        if (count % 10 == 0)
            scan_zone();
        sendto(fd, &byte, 1, 0, (struct sockaddr *)&client, size);
    }
}

static void resolve_host(int fd)
{
    char byte = 0;

    /* Refused until the resolver has its port. */
    while (send(fd, &byte, 1, 0) != 1 || recv(fd, &byte, 1, 0) != 1)
        sleep_ms(10);
}

static void relay(void)
{
    for (int fd = open_port(SOCK_DGRAM, numbers[0], 0);; sleep_ms(30))
        SPAN("wait", resolve_host(fd));
}

/* Children */

static pid_t start_child(const char *label, void (*job)(void))
{
    pid_t pid = fork();

    if (pid == 0) {
        pthread_setname_np(pthread_self(), label);
        log_span(label, 1, 1);
        job();
        _exit(0);
    }
    return pid;
}

static void stay_idle(void)
{
    pause();
}

static void lay_out_pages(void)
{
    compute_us(300000);
}

static void print_statement(void)
{
    waitpid(start_child("typeset", lay_out_pages), NULL, 0);
}

static void statements(void)
{
    start_child("watchdog", stay_idle);
    for (int count = 1;; count++, sleep_ms(20))
        if (count % 30 == 0)
            SPAN("wait", print_statement());
}

static void supervise(void)
{
    waitpid(start_child("worker", log_in_at_times), NULL, 0);
}

int main(int argc, char **argv)
{
#define JOB(function)       \
    {                       \
#function, function \
    }
    static const struct {
        const char *name;
        void (*run)(void);
    } jobs[] = {
        JOB(rating),        JOB(unload_plugins), JOB(hold_posix),        JOB(hold_ofd),
        JOB(reserve_seats), JOB(migrate_record), JOB(update_own_record), JOB(hung_agent),
        JOB(working_agent), JOB(log_in_once),    JOB(http_server),       JOB(dispatch),
        JOB(resolver),      JOB(relay),          JOB(statements),        JOB(supervise),
    };

    for (int i = 2; i < argc && i < 4; i++)
        numbers[i - 2] = atoi(argv[i]);
    for (size_t i = 0; argc > 1 && i < sizeof(jobs) / sizeof(*jobs); i++) {
        if (strcmp(argv[1], jobs[i].name) == 0) {
            jobs[i].run();
            pause();
        }
    }
    return 2;
}
