/* Signals as a descriptor to wait on. No handler ever runs. */
#ifndef SR_RECORD_HOST_SIGNALS_H
#define SR_RECORD_HOST_SIGNALS_H

#include "base/error.h"

#include <signal.h>

/* Any signal that would have killed the process, but is none of those named here, both saves and
 * stops. */
enum sr_signal_effect {
    SR_SIGNAL_STOP = 1 << 0,    /* SIGINT or SIGTERM. */
    SR_SIGNAL_SAVE = 1 << 1,    /* SIGUSR1 or SIGUSR2. */
    SR_SIGNAL_SUSPEND = 1 << 2, /* SIGTSTP. */
    SR_SIGNAL_GIVE_UP = 1 << 3, /* SIGINT, SIGTERM or SIGQUIT, if it is not the first. */
};

struct sr_taken_signals {
    unsigned effects;
    const char *saving_signal, *stopping_signal; /* Their names, with those effects. */
};

struct sr_signals {
    int descriptor; /* Also readable when a child has ended. */
    sigset_t inherited_mask;
};

/* Call it before any thread starts. The signals stay blocked until the process exits, and so do
 * SIGPIPE and SIGXFSZ, which leaves the write that raised them to fail. */
SR_MUST_CHECK bool sr_signals_catch(struct sr_signals *signals, struct sr_error *err);
/* Those that have come since the last call. Never waits. */
struct sr_taken_signals sr_signals_take(const struct sr_signals *signals);
/* Stops the process as SIGTSTP would have, and returns when it is continued. */
void sr_signals_suspend(void);

/* For the time after recording has ended: a thread takes the signals from here on, and waits for
 * one that gives up. If the process is still there some seconds after that, it ends it with status
 * 1. `has_stopped` says that the first has come already. Call it once. */
void sr_signals_watch(const struct sr_signals *signals, bool has_stopped);
/* Makes the next signal give up, even if it is the first. */
void sr_signals_offer_to_give_up(void);
bool sr_signals_have_given_up(void);

#endif
