#include "record/host/signals.h"

#include "base/array.h"
#include "record/host/thread.h"

#include <poll.h>
#include <stdatomic.h>
#include <sys/signalfd.h>
#include <unistd.h>

/* timeout(1) and sudo can deliver one request as two signals, this close together at most. */
#define REPEAT_NS (50 * SR_MS)
/* After giving up, for the last messages; standard error may be as stuck as the output. */
#define EXIT_PATIENCE_SECONDS 4

#define SAVE_AND_STOP (SR_SIGNAL_SAVE | SR_SIGNAL_STOP)
#define NAMED(signal) #signal, signal

struct meaning {
    const char *name;
    int number;
    unsigned effects;
};

static const struct meaning meanings[] = {
    {NAMED(SIGINT), SR_SIGNAL_STOP | SR_SIGNAL_GIVE_UP},
    {NAMED(SIGTERM), SR_SIGNAL_STOP | SR_SIGNAL_GIVE_UP},
    {NAMED(SIGQUIT), SAVE_AND_STOP | SR_SIGNAL_GIVE_UP},
    {NAMED(SIGUSR1), SR_SIGNAL_SAVE},
    {NAMED(SIGUSR2), SR_SIGNAL_SAVE},
    {NAMED(SIGTSTP), SR_SIGNAL_SUSPEND},
    {NAMED(SIGCHLD), 0},
};

/* With the real-time ones, all others that kill, but for those that report a fault of our own. */
static const struct meaning fatal[] = {
    {NAMED(SIGHUP), SAVE_AND_STOP},    {NAMED(SIGABRT), SAVE_AND_STOP},
    {NAMED(SIGALRM), SAVE_AND_STOP},   {NAMED(SIGIO), SAVE_AND_STOP},
    {NAMED(SIGPROF), SAVE_AND_STOP},   {NAMED(SIGPWR), SAVE_AND_STOP},
    {NAMED(SIGSTKFLT), SAVE_AND_STOP}, {NAMED(SIGVTALRM), SAVE_AND_STOP},
    {NAMED(SIGXCPU), SAVE_AND_STOP},
};

static struct meaning meaning_of(int number)
{
    for (size_t i = 0; i < SR_COUNT(meanings); i++) {
        if (meanings[i].number == number)
            return meanings[i];
    }
    for (size_t i = 0; i < SR_COUNT(fatal); i++) {
        if (fatal[i].number == number)
            return fatal[i];
    }
    return (struct meaning){"a real-time signal", number, SAVE_AND_STOP};
}

/* As under nohup. */
static void add_unless_ignored(sigset_t *set, int number)
{
    struct sigaction action;

    if (sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_IGN)
        sigaddset(set, number);
}

bool sr_signals_catch(struct sr_signals *signals, struct sr_error *err)
{
    sigset_t set;

    sigemptyset(&set);
    /* Even if they came ignored: shells ignore SIGINT in background jobs, yet scripts send it. */
    for (size_t i = 0; i < SR_COUNT(meanings); i++)
        sigaddset(&set, meanings[i].number);
    for (size_t i = 0; i < SR_COUNT(fatal); i++)
        add_unless_ignored(&set, fatal[i].number);
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
        add_unless_ignored(&set, number);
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

struct sr_taken_signals sr_signals_take(const struct sr_signals *signals)
{
    struct signalfd_siginfo info;
    struct sr_taken_signals taken = {0};

    while (read(signals->descriptor, &info, sizeof(info)) == sizeof(info)) {
        struct meaning meaning = meaning_of((int)info.ssi_signo);

        taken.effects |= meaning.effects;
        if (meaning.effects & SR_SIGNAL_SAVE)
            taken.saving_signal = meaning.name;
        if (meaning.effects & SR_SIGNAL_STOP)
            taken.stopping_signal = meaning.name;
    }
    return taken;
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

/* Static, since its thread outlives every caller. */
static struct {
    struct sr_signals signals;
    struct sr_thread_handle thread;
    _Atomic int64_t counts_from_ns;
    atomic_bool has_given_up;
} watch;

static void count_from(int64_t time_ns)
{
    int64_t before_ns = watch.counts_from_ns;

    while (time_ns < before_ns &&
           !atomic_compare_exchange_weak(&watch.counts_from_ns, &before_ns, time_ns)) {
    }
}

/* The main thread may be busy or stuck, and could not tell when a signal came. */
static void *run_watch(void *unused)
{
    (void)unused;
    while (!watch.has_given_up) {
        poll(&(struct pollfd){.fd = watch.signals.descriptor, .events = POLLIN}, 1, -1);
        if (!(sr_signals_take(&watch.signals).effects & SR_SIGNAL_GIVE_UP))
            continue;
        watch.has_given_up = sr_clock_now_ns() >= watch.counts_from_ns;
        count_from(sr_clock_now_ns() + REPEAT_NS);
    }
    sleep(EXIT_PATIENCE_SECONDS);
    _exit(EXIT_FAILURE);
}

void sr_signals_watch(const struct sr_signals *signals, bool has_stopped)
{
    struct sr_error ignored;
    sigset_t set;

    watch.signals = *signals;
    watch.counts_from_ns = has_stopped ? sr_clock_now_ns() + REPEAT_NS : INT64_MAX;
    if (sr_thread_begin(&watch.thread, "rec-signals", run_watch, NULL, &ignored))
        return;
    /* Then the kernel gives up for us. */
    sigemptyset(&set);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
}

void sr_signals_offer_to_give_up(void)
{
    count_from(sr_clock_now_ns());
}

bool sr_signals_have_given_up(void)
{
    return watch.has_given_up;
}
