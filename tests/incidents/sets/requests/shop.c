/* A request computes for a while under a lock. With SHOP_CHECKPOINTS set, a thread takes that lock
 * now and then.
 *
 *   shop PORT     A thread reads each connection, and queues its requests for two workers.
 *   shop flood N  Marks N empty requests.
 *   shop hog      Computes for two fifths of the time.
 *
 * As a Redis module, it adds the command SHOP.GET. */
#include "schedrec.h"
#include "span.h"

#include <arpa/inet.h>

#define REQUEST_US 3000

struct order {
    long long start_ns, id;
    int client;
};

static pthread_rwlock_t stock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static int queue[2];

void look_up(void)
{
    pthread_rwlock_rdlock(&stock);
    compute_us(REQUEST_US);
    pthread_rwlock_unlock(&stock);
}

void write_checkpoint(void)
{
    pthread_rwlock_wrlock(&stock);
    SPAN("hold", usleep(80000));
    pthread_rwlock_unlock(&stock);
}

static void *checkpoint(void *unused)
{
    for (;; usleep(400000))
        write_checkpoint();
    return unused;
}

static void start_checkpoints(void)
{
    if (getenv("SHOP_CHECKPOINTS"))
        spawn("checkpoint", 1, checkpoint);
}

static int (*reply)(void *context, const char *text);

static int get(void *context, void **arguments, int count)
{
    (void)arguments;
    (void)count;
    look_up();
    return reply(context, "ok");
}

/* A module's context starts with the function that finds all others. */
int RedisModule_OnLoad(void *context)
{
    int (*find)(const char *, void *) = *(void **)context;
    void (*describe)(void *, const char *, int, int);
    int (*add)(void *, const char *, void *, const char *, int, int, int);

    find("RedisModule_SetModuleAttribs", &describe);
    find("RedisModule_CreateCommand", &add);
    find("RedisModule_ReplyWithSimpleString", &reply);
    describe(context, "shop", 1, 1);
    start_checkpoints();
    return add(context, "shop.get", get, "readonly", 0, 0, 0);
}

static void *work(void *unused)
{
    for (struct order order; read(queue[0], &order, sizeof(order)) > 0;) {
        long long end_ns;

        SCHEDREC_RESUME(order.id);
        look_up();
        end_ns = now_ns();
        SCHEDREC_END(order.id);
        log_span("request", order.start_ns, end_ns);
        write(order.client, "ok\n", 3);
    }
    return unused;
}

static void *read_requests(void *client)
{
    static _Atomic long long last_id;
    struct order order = {.client = (int)(long)client};

    for (char byte; read(order.client, &byte, 1) > 0;) {
        order.id = ++last_id;
        SCHEDREC_BEGIN(order, order.id);
        order.start_ns = now_ns();
        SCHEDREC_LEAVE(order.id);
        write(queue[1], &order, sizeof(order));
    }
    return NULL;
}

static void serve(int port)
{
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    pthread_t reader;

    if (pipe(queue) || bind(listener, (struct sockaddr *)&address, sizeof(address)) ||
        listen(listener, 16))
        exit(1);
    spawn("worker", 2, work);
    start_checkpoints();
    for (;;)
        pthread_create(&reader, NULL, read_requests, (void *)(long)accept(listener, NULL, NULL));
}

static void flood(long count)
{
    long long start_ns = now_ns();

    for (long id = 0; id < count; id++) {
        SCHEDREC_BEGIN(empty, id);
        SCHEDREC_END(id);
        if (id % 1000 == 0)
            usleep(500);
    }
    log_span("flood", start_ns, now_ns());
}

void crunch(void)
{
    compute_us(200000);
}

int main(int argc, char **argv)
{
    if (argc == 3)
        flood(atol(argv[2]));
    else if (strcmp(argv[1], "hog") != 0)
        serve(atoi(argv[1]));
    else
        for (;; usleep(300000))
            crunch();
    return 0;
}
