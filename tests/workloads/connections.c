/* Makes so many short TCP connections on loopback, with a wait at each end of each. */
#include <arpa/inet.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static int must(long result)
{
    if (result < 0) {
        perror("connections");
        exit(1);
    }
    return (int)result;
}

static void serve(int listener)
{
    int fd = must(accept(listener, NULL, NULL));
    char byte = 0;

    must(write(fd, &byte, 1));
    if (read(fd, &byte, 1) > 0)
        exit(1);
    close(fd);
}

/* It ends with a reset, so that no port is left waiting. */
static void call(const struct sockaddr_in *server)
{
    int fd = must(socket(AF_INET, SOCK_STREAM, 0));

    must(setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger)));
    must(connect(fd, (const void *)server, sizeof(*server)));
    must(read(fd, &(char){0}, 1));
    close(fd);
}

int main(int argc, char **argv)
{
    struct sockaddr_in server = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
    int listener = must(socket(AF_INET, SOCK_STREAM, 0)), child;
    long count = argc > 1 ? atol(argv[1]) : 1;

    must(bind(listener, (void *)&server, sizeof(server)));
    must(getsockname(listener, (void *)&server, &(socklen_t){sizeof(server)}));
    must(listen(listener, 8));
    child = must(fork());
    /* On one CPU the server would otherwise cut in, and answer before the client waits. */
    if (child)
        must(sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0}));
    else
        close(listener);
    while (count--) {
        if (child)
            serve(listener);
        else
            call(&server);
    }
    wait(NULL);
    return 0;
}
