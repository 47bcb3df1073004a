#include "record/session.h"

#include "record/capture/machine.h"
#include "record/cli/status.h"
#include "record/host/clock.h"
#include "record/host/privilege.h"

#include <fcntl.h>
#include <malloc.h>
#include <unistd.h>

#define MAX_STEP_NS SR_SECOND
#define TRIM_INTERVAL_NS (30 * SR_SECOND)
#define COMMAND_GRACE_NS (500 * SR_MS)
#define DRAIN_POLL_NS (50 * SR_MS)
#define DRAIN_PATIENCE_NS SR_SECOND

/* Roughly what rec needs beside its rings and history. */
#define OWN_BYTES (16U << 20)
#define OWN_BYTES_WITH_STACKS (64U << 20)

#define ROUNDS_IN_BOUND 16
#define EVENT_BYTES 4 /* In a file, roughly. */
#define MIN_ROUND_EVENTS 1000

static void warn(void *context, const char *message)
{
    struct sr_session *session = context;

    sr_console_note(session->console, "warning: %s", message);
}

/* Otherwise the trace could become descriptor 2, and messages would be written into it. */
static bool fill_standard_descriptors(struct sr_error *err)
{
    for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++) {
        if (fcntl(descriptor, F_GETFD) < 0 && open("/dev/null", O_RDONLY) < 0)
            return sr_fail_errno(err, "cannot open /dev/null");
    }
    return true;
}

static bool open_output(struct sr_session *session, struct sr_error *err)
{
    const struct sr_options *options = session->options;
    struct sr_output_options output = {
        .path = options->output,
        .owner = session->owner,
        .max_bytes = options->max_bytes,
        .queue_bytes = options->queue_bytes,
    };

    if (!sr_output_open(&output, &session->output, err))
        return false;
    if (sr_file_shares(sr_output_file(session->output), STDERR_FILENO))
        return sr_fail(err, SR_USAGE,
                       "messages would be mixed into the trace; send standard error elsewhere");
    return true;
}

static bool open_flight(struct sr_session *session, struct sr_error *err)
{
    const struct sr_options *options = session->options;
    struct sr_flight_options flight = {
        .save = {options->output, session->owner, options->max_saves},
        .last_ns = options->last_ns,
        .after_ns = options->after_ns,
        .longest_stall_ns = SR_MAX(options->triggers.delay_ns, options->triggers.blocked_ns),
        .cooldown_ns = options->cooldown_ns,
        .memory_bytes = options->memory_bytes,
        .report = sr_status_say_saved,
        .report_context = session,
    };

    return sr_flight_open(&flight, &session->rehearsal, &session->flight, err);
}

static bool prepare_command(struct sr_session *session, struct sr_error *err)
{
    struct sr_command_options command = {
        .words = session->options->command,
        .user = session->owner,
        .signal_mask = &session->signals.inherited_mask,
        .output_to_stderr =
            session->output && sr_file_shares(sr_output_file(session->output), STDOUT_FILENO),
    };

    session->console->shared = command.words != NULL;
    return !command.words || sr_command_prepare(&command, &session->command, err);
}

static bool accept_trigger(void *context, int64_t time_ns, const struct sr_trigger *trigger)
{
    struct sr_session *session = context;

    if (sr_flight_request(session->flight, &(struct sr_flight_request){time_ns, *trigger}))
        return true;
    if (trigger->kind == SR_TRIGGER_SIGNAL)
        warn(session, "SIGUSR1 is passed over, since two saves are waiting already");
    return false;
}

/* Keeps rounds small beside a bound on bytes, which can only be kept a round at a time. */
static uint64_t round_events_within(uint64_t bound_bytes)
{
    return bound_bytes ? SR_MAX(bound_bytes / ROUNDS_IN_BOUND / EVENT_BYTES, MIN_ROUND_EVENTS) : 0;
}

static bool open_capture(struct sr_session *session, struct sr_error *err)
{
    const struct sr_options *options = session->options;
    struct sr_capture_options capture = {
        .classes = options->classes,
        .cpus = {options->cpus.items, options->cpus.count},
        .work = options->work,
        .tgids = {options->tgids.items, options->tgids.count},
        .tids = {options->tids.items, options->tids.count},
        .cgroup = options->cgroup,
        .ring_bytes = options->ring_bytes,
        .map_entries = options->map_entries,
        .lanes = options->threads,
        .no_stacks = options->no_stacks,
        .verify_stacks = options->verify_stacks,
        .max_stack = options->max_stack,
        .sample_hz = options->sample_hz,
        .command_tgid = (uint32_t)session->command.tgid,
        .delay_trigger_ns = options->triggers.delay_ns,
        .blocked_trigger_ns = options->triggers.blocked_ns,
        .warn = warn,
        .warn_context = session,
    };

    if (session->flight) {
        capture.sink = sr_flight_sink(session->flight);
        capture.accept_trigger = accept_trigger;
        capture.trigger_context = session;
        capture.no_index = true;
        capture.round_events = round_events_within(options->memory_bytes);
        capture.segment_ns = SR_MAX(options->last_ns / SR_FLIGHT_SEGMENTS, SR_SECOND / 2);
    } else {
        capture.sink = sr_output_sink(session->output);
        capture.round_events = round_events_within(options->max_bytes);
        capture.backlog_percent = sr_output_backlog_percent;
    }
    sr_privilege_use();
    return sr_capture_open(&capture, &session->capture, err);
}

bool sr_session_open(struct sr_session *session, struct sr_error *err)
{
    const struct sr_options *options = session->options;

    if (!options->keep_root && sr_privilege_find_caller(&session->caller))
        session->owner = &session->caller;
    /* Opening a FIFO waits for its reader, so signals keep their usual effect until then. */
    return fill_standard_descriptors(err) &&
           sr_privilege_check(!options->no_stacks, warn, session, err) &&
           (options->flight ? open_flight(session, err) : open_output(session, err)) &&
           sr_signals_catch(&session->signals, err) && prepare_command(session, err) &&
           open_capture(session, err);
}

/* History grows slowly, so otherwise the first sign of this would be the out-of-memory killer. */
static void check_room_for_history(struct sr_session *session)
{
    uint64_t history_bytes = session->options->memory_bytes,
             limit_bytes = sr_machine_memory_limit();
    uint64_t other_bytes = sr_capture_totals(session->capture).all_rings_bytes +
                           (session->options->no_stacks ? OWN_BYTES : OWN_BYTES_WITH_STACKS);

    if (history_bytes + other_bytes > limit_bytes)
        sr_console_say(session->console,
                       "warning: %s of history and about %s more may not fit this cgroup's memory "
                       "limit, %s; lower --memory",
                       sr_show_size(history_bytes).text, sr_show_size(other_bytes).text,
                       sr_show_size(limit_bytes).text);
}

bool sr_session_start(struct sr_session *session, struct sr_error *err)
{
    if (session->flight)
        check_room_for_history(session);
    if (!sr_capture_start(session->capture, err))
        return false;
    sr_status_say_started(session);
    session->started = (!session->command.tgid || sr_command_release(&session->command, err)) &&
                       (!session->output || sr_output_start(session->output, err));
    return session->started;
}

static bool save_by_hand(struct sr_session *session, struct sr_error *err)
{
    if (session->flight)
        return sr_capture_mark_signal(session->capture, err);
    warn(session, "SIGUSR1 saves nothing without the flight recorder (--last); still recording");
    return true;
}

/* Otherwise each of malloc's arenas stays at the peak of the worst burst in weeks. */
static void give_back_memory(struct sr_session *session)
{
    int64_t now_ns = sr_clock_now_ns();

    if (now_ns < session->trim_due_ns)
        return;
    session->trim_due_ns = now_ns + TRIM_INTERVAL_NS;
    malloc_trim(0);
}

static bool tend(struct sr_session *session, struct sr_error *err)
{
    give_back_memory(session);
    if (!session->flight)
        return sr_output_check(session->output, err);
    sr_flight_tend(session->flight);
    if (sr_flight_wants_segment(session->flight))
        sr_capture_break_segment(session->capture);
    return true;
}

static int64_t time_left_ns(const struct sr_session *session)
{
    if (!session->options->duration_ns)
        return INT64_MAX;
    return sr_capture_totals(session->capture).start_ns + session->options->duration_ns -
           sr_clock_now_ns();
}

static bool is_over(struct sr_session *session)
{
    if (session->command.tgid && sr_command_wait(&session->command, 0)) {
        session->exit_status = session->command.status;
        return true;
    }
    return time_left_ns(session) <= 0 || (session->output && sr_output_is_full(session->output));
}

bool sr_session_run(struct sr_session *session, struct sr_error *err)
{
    unsigned requests = 0;

    while (!(requests & SR_REQUEST_STOP) && !is_over(session)) {
        int64_t max_wait_ns = SR_MAX(0, SR_MIN(time_left_ns(session), MAX_STEP_NS));

        if (!sr_capture_step(session->capture, session->signals.descriptor, max_wait_ns, err) ||
            !tend(session, err))
            return false;
        sr_status_update(session);
        requests = sr_signals_take(&session->signals);
        if (requests & SR_REQUEST_SAVE && !save_by_hand(session, err))
            return false;
        if (requests & SR_REQUEST_SUSPEND) {
            sr_console_clear_status(session->console);
            sr_signals_suspend();
        }
    }
    return true;
}

static bool drain(struct sr_session *session)
{
    return session->flight ? sr_flight_drain(session->flight, DRAIN_POLL_NS)
                           : sr_output_drain(session->output, DRAIN_POLL_NS);
}

/* False if the user gave up. Signals often come twice, so only one after the notice counts. */
static bool await_writes(struct sr_session *session)
{
    int64_t notice_ns = sr_clock_now_ns() + DRAIN_PATIENCE_NS;
    bool told = false;

    while (!drain(session)) {
        if (sr_signals_take(&session->signals) & SR_REQUEST_STOP && told)
            return false;
        if (!told && sr_clock_now_ns() >= notice_ns) {
            sr_console_note(session->console, "recording has ended; waiting for the output to take "
                                              "the rest (Ctrl-C or SIGTERM gives up)");
            told = true;
        }
    }
    return true;
}

bool sr_session_finish(struct sr_session *session, struct sr_error *err)
{
    sr_console_clear_status(session->console);
    if (!sr_capture_finish(session->capture, err))
        return false;
    session->finished = true;
    sr_command_stop(&session->command);
    if (!await_writes(session))
        return sr_fail(err, SR_SYSTEM, "gave up waiting for the output");
    if (session->output && !sr_output_check(session->output, err))
        return false;

    session->started = false;
    if (session->flight && sr_flight_totals(session->flight).failed)
        session->exit_status = EXIT_FAILURE;
    sr_status_say_finished(session);
    return true;
}

void sr_session_close(struct sr_session *session)
{
    struct sr_command *command = &session->command;

    if (!session->finished)
        sr_command_stop(command);
    sr_capture_close(session->capture);
    if (session->started && !session->finished)
        await_writes(session);
    if (session->started && session->output)
        sr_status_say_salvaged(session);
    sr_output_free(session->output);
    sr_flight_free(session->flight);
    if (!sr_command_wait(command, COMMAND_GRACE_NS))
        sr_console_say(session->console, "the command (process %d) is still running after SIGTERM",
                       (int)command->tgid);
}
