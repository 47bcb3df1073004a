/* Signals as a descriptor to wait on. No handler ever runs. */
#ifndef SR_RECORD_HOST_SIGNALS_H
#define SR_RECORD_HOST_SIGNALS_H

#include "base/error.h"

#include <signal.h>

enum sr_request {
    SR_REQUEST_STOP = 1 << 0,    /* SIGINT, SIGTERM, SIGQUIT, or SIGHUP unless under nohup. */
    SR_REQUEST_SAVE = 1 << 1,    /* SIGUSR1. */
    SR_REQUEST_SUSPEND = 1 << 2, /* SIGTSTP. */
};

struct sr_signals {
    int descriptor; /* Also readable when a child has ended. */
    sigset_t inherited_mask;
};

/* Call it before any thread starts. The signals stay blocked until the process exits, and so do
 * SIGPIPE and SIGXFSZ, which leaves the write that raised them to fail. */
SR_MUST_CHECK bool sr_signals_catch(struct sr_signals *signals, struct sr_error *err);
/* The requests since the last call. Never waits. */
unsigned sr_signals_take(const struct sr_signals *signals);
/* Stops the process as SIGTSTP would have, and returns when it is continued. */
void sr_signals_suspend(void);

#endif
