#include "record/host/signals.h"

#include "base/array.h"

#include <sys/signalfd.h>
#include <unistd.h>

static const struct {
    int number;
    unsigned request;
} meanings[] = {
    {SIGINT, SR_REQUEST_STOP},
    {SIGTERM, SR_REQUEST_STOP},
    {SIGQUIT, SR_REQUEST_STOP},
    {SIGHUP, SR_REQUEST_STOP},
    {SIGUSR1, SR_REQUEST_SAVE},
    {SIGTSTP, SR_REQUEST_SUSPEND},
    {SIGCHLD, 0},
};

bool sr_signals_catch(struct sr_signals *signals, struct sr_error *err)
{
    struct sigaction hangup;
    sigset_t set;

    sigemptyset(&set);
    for (size_t i = 0; i < SR_COUNT(meanings); i++)
        sigaddset(&set, meanings[i].number);
    /* Only this one is left ignored: shells ignore SIGINT in background jobs, yet scripts send it.
     */
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler == SIG_IGN)
        sigdelset(&set, SIGHUP);
    /* If it came ignored, the kernel would discard the command's status. */
    signal(SIGCHLD, SIG_DFL);

    signals->descriptor = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    if (signals->descriptor < 0)
        return sr_fail_errno(err, "cannot listen for signals");
    sigaddset(&set, SIGPIPE);
    sigaddset(&set, SIGXFSZ);
    sigaddset(&set, SIGTTOU);
    pthread_sigmask(SIG_BLOCK, &set, &signals->inherited_mask);
    return true;
}

unsigned sr_signals_take(const struct sr_signals *signals)
{
    struct signalfd_siginfo info;
    unsigned requests = 0;

    while (read(signals->descriptor, &info, sizeof(info)) == sizeof(info)) {
        for (size_t i = 0; i < SR_COUNT(meanings); i++) {
            if (meanings[i].number == (int)info.ssi_signo)
                requests |= meanings[i].request;
        }
    }
    return requests;
}

void sr_signals_suspend(void)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGTSTP);
    raise(SIGTSTP);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
}
