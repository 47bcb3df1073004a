/* The command after "--". It is forked first and held, so that it inherits none of the recorder's
 * threads, memory, limits or priority, and runs only once recording has begun. */
#ifndef SR_RECORD_HOST_COMMAND_H
#define SR_RECORD_HOST_COMMAND_H

#include "base/error.h"
#include "record/host/user.h"

#include <signal.h>
#include <stdint.h>

struct sr_command_options {
    char *const *words;
    const struct sr_user *user; /* NULL to stay this user. */
    const sigset_t *signal_mask;
    bool output_to_stderr; /* Standard output has the trace. */
};

/* Zeroed is no command. */
struct sr_child {
    pid_t tgid; /* 0 once it has ended. */
    int status; /* As a shell gives it: 128 plus the signal, if one killed it. */
    /* Private. */
    const char *name;
    bool held;
    int channel;
};

/* Call it before any thread starts. Fails if there is no such program. */
SR_MUST_CHECK bool sr_command_prepare(const struct sr_command_options *options,
                                      struct sr_child *command, struct sr_error *err);
/* Returns once the program runs. */
SR_MUST_CHECK bool sr_command_release(struct sr_child *command, struct sr_error *err);
/* True, with the status set, if it has ended within the time. */
bool sr_command_wait(struct sr_child *command, int64_t max_wait_ns);
/* Sends SIGTERM to a command that runs; one that is held ends without running. */
void sr_command_stop(struct sr_child *command);

#endif
