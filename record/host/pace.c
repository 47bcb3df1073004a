#include "record/host/pace.h"

#include "base/array.h"
#include "record/host/clock.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#define WORK_NS (1200 * SR_US)
#define REST_NS (300 * SR_US)
/* A rest makes events, and so more work. Where a sleep takes much of a CPU's time, as under
 * emulation, resting that often would leave none to catch up in. */
#define WORK_PER_SLEEP 20
#define REST_SIGNAL SIGURG /* It means nothing else to us, and does no harm by default. */

static atomic_bool is_pacing;
static _Atomic int64_t rest_from_ns, work_ns = WORK_NS;
static _Thread_local struct {
    timer_t timer;
    bool has_timer, is_armed;
    volatile sig_atomic_t is_working, is_resting;
} self;

static struct timespec timespec_of(int64_t ns)
{
    return (struct timespec){ns / SR_SECOND, ns % SR_SECOND};
}

static void set_timer(int64_t time_ns)
{
    self.is_armed = time_ns != 0;
    timer_settime(self.timer, TIMER_ABSTIME, &(struct itimerspec){.it_value = timespec_of(time_ns)},
                  NULL);
}

/* The first thread to work after a rest decides when the next is. */
static void await_rest(void)
{
    int64_t now_ns = sr_clock_now_ns(), from_ns = rest_from_ns, next_ns = now_ns + work_ns;

    if (now_ns >= from_ns + REST_NS &&
        atomic_compare_exchange_strong(&rest_from_ns, &from_ns, next_ns))
        from_ns = next_ns;
    set_timer(from_ns);
}

/* The time to work grows slowly, so that one disturbed sleep changes little. */
static void sleep_until(int64_t time_ns)
{
    struct timespec until = timespec_of(time_ns);
    int64_t before_ns = sr_clock_read_ns(CLOCK_THREAD_CPUTIME_ID), most_ns = work_ns * 5 / 4,
            wanted_ns;

    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
    wanted_ns = (sr_clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns) * WORK_PER_SLEEP;
    work_ns = SR_MAX(WORK_NS, SR_MIN(wanted_ns, most_ns));
}

static void rest(int signal_number)
{
    int64_t now_ns = sr_clock_now_ns(), from_ns = rest_from_ns;
    int saved_errno = errno;

    (void)signal_number;
    if (!self.is_working || !is_pacing)
        return;
    /* A system call can have kept the signal waiting. The others then rest longer too. */
    if (now_ns > from_ns)
        atomic_compare_exchange_strong(&rest_from_ns, &from_ns, now_ns);
    self.is_resting = true;
    do {
        from_ns = rest_from_ns;
        if (from_ns > sr_clock_now_ns())
            break;
        sleep_until(from_ns + REST_NS);
    } while (from_ns != rest_from_ns);
    self.is_resting = false;
    await_rest();
    errno = saved_errno;
}

static void catch_signal(void)
{
    sigaction(REST_SIGNAL, &(struct sigaction){.sa_handler = rest, .sa_flags = SA_RESTART}, NULL);
}

void sr_pace_set(bool is_on)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, catch_signal);
    is_pacing = is_on;
}

int64_t sr_pace_resting_offset(void)
{
    return (int64_t)((uintptr_t)&self.is_resting - (uintptr_t)__builtin_thread_pointer());
}

static bool make_timer(void)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = REST_SIGNAL};
    sigset_t signals;

    event._sigev_un._tid = gettid();
    sigemptyset(&signals);
    sigaddset(&signals, REST_SIGNAL);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
    return self.has_timer = timer_create(CLOCK_MONOTONIC, &event, &self.timer) == 0;
}

void sr_pace_begin(void)
{
    self.is_working = true;
    if (is_pacing && (self.has_timer || make_timer()))
        await_rest();
}

bool sr_pace_end(void)
{
    bool was_working = self.is_working;

    self.is_working = false;
    if (self.is_armed)
        set_timer(0);
    return was_working;
}

void sr_pace_forget(void)
{
    sr_pace_end();
    if (self.has_timer)
        timer_delete(self.timer);
    self.has_timer = false;
}
