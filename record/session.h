/* One recording, from the options to the closing line. Capture makes the trace's blocks; they go
 * either to the output or to the flight recorder. */
#ifndef SR_RECORD_SESSION_H
#define SR_RECORD_SESSION_H

#include "record/capture/capture.h"
#include "record/cli/console.h"
#include "record/cli/options.h"
#include "record/flight/flight.h"
#include "record/host/command.h"
#include "record/host/signals.h"
#include "record/output/output.h"

/* What is said once only, or not too often. */
struct sr_said {
    bool slow_output, short_of_memory;
    unsigned mishaps;
    int64_t no_flight_ns, capped_ns[2]; /* For triggers, and for signals. */
};

/* Set the first two, and zero the rest. */
struct sr_session {
    const struct sr_options *options;
    struct sr_messages *console;
    int exit_status; /* If every stage succeeded. */

    struct sr_user caller;
    const struct sr_user *owner; /* The caller under sudo, or NULL. */
    struct sr_signals signals;
    struct sr_child command;
    struct sr_trace_output *output;
    struct sr_flight *flight;
    struct sr_save_result dry_run;
    struct sr_capture *capture;

    uint64_t history_bytes; /* --memory, or less to fit the cgroup. */
    bool started, is_told_to_stop, is_ending, finished;
    int64_t status_due_ns, trim_due_ns;
    int64_t shedding_seen_ns; /* 0 if not shedding. */
    struct sr_said said;
};

/* Checks all that can be checked, and loads the hooks. Changes no file. */
SR_MUST_CHECK bool sr_session_open(struct sr_session *session, struct sr_error *err);
/* Turns the hooks on, and lets the command run. */
SR_MUST_CHECK bool sr_session_start(struct sr_session *session, struct sr_error *err);
/* Records until the command ends, the time or the room is up, or a signal says so. */
SR_MUST_CHECK bool sr_session_run(struct sr_session *session, struct sr_error *err);
/* Closes the trace, waits until it is on disk, and prints the closing line. */
SR_MUST_CHECK bool sr_session_finish(struct sr_session *session, struct sr_error *err);
/* Call it after any of the above. After a failure, it writes what it can and says what is left. */
void sr_session_close(struct sr_session *session);

#endif
