#include "record/session.h"

#include "record/host/clock.h"
#include "record/host/machine.h"
#include "record/host/privilege.h"
#include "record/status.h"

#include <fcntl.h>
#include <malloc.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define MAX_STEP_NS SR_SECOND
#define TRIM_INTERVAL_NS (30 * SR_SECOND)
#define COMMAND_GRACE_NS (500 * SR_MS)
#define DRAIN_POLL_NS (50 * SR_MS)
#define DRAIN_PATIENCE_NS SR_SECOND

/* Roughly what rec needs beside its rings and history. */
#define OWN_BYTES (16U << 20)
#define OWN_BYTES_WITH_STACKS (64U << 20)

#define LEAST_HISTORY_BYTES (1U << 20)
/* Each segment costs a checkpoint of every thread. */
#define SHORTEST_SEGMENT_NS (100 * SR_MS)

#define BUDGET_PPM 20000
#define FLIGHT_BUDGET_PPM 10000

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

static int64_t flight_segment_ns(const struct sr_options *options)
{
    return SR_MAX(options->last_ns / SR_FLIGHT_SEGMENTS, SHORTEST_SEGMENT_NS);
}

static bool open_flight(struct sr_session *session, struct sr_error *err)
{
    const struct sr_options *options = session->options;
    struct sr_flight_options flight = {
        .save = {.pattern = options->output,
                 .owner = session->owner,
                 .max_files = options->max_saves,
                 .rotates = options->rotate},
        .last_ns = options->last_ns,
        .after_ns = options->after_ns,
        .longest_stall_ns = sr_options_longest_trigger_ns(options),
        .cooldown_ns = options->cooldown_ns,
        .segment_ns = flight_segment_ns(options),
        .memory_bytes = options->memory_bytes,
        .report = sr_status_say_saved,
        .report_context = session,
    };

    session->history_bytes = options->memory_bytes;
    return sr_flight_open(&flight, &session->dry_run, &session->flight, err);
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

static bool accept_trigger(void *context, int64_t time_ns, const struct sr_trigger *trigger,
                           bool is_going)
{
    struct sr_session *session = context;

    return sr_flight_offer(session->flight, &(struct sr_stall){time_ns, *trigger, is_going});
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
        .requests = options->requests.items,
        .request_count = options->requests.count,
        .tgids = {options->tgids.items, options->tgids.count},
        .tids = {options->tids.items, options->tids.count},
        .names = options->names.items,
        .name_count = options->names.count,
        .cgroup = options->cgroup,
        .ring_bytes = options->ring_bytes,
        .map_entries = options->map_entries,
        .lanes = options->threads,
        .budget_ppm = options->budget_ppm ? options->budget_ppm
                      : session->flight   ? FLIGHT_BUDGET_PPM
                                          : BUDGET_PPM,
        .no_stacks = options->no_stacks,
        .verify_stacks = options->verify_stacks,
        .max_stack = options->max_stack,
        .sample_hz = options->sample_hz,
        .command_tgid = (uint32_t)session->command.tgid,
        .warn = warn,
        .warn_context = session,
    };

    memcpy(capture.trigger_ns, options->trigger_ns, sizeof(capture.trigger_ns));
    if (session->flight) {
        capture.sink = sr_flight_sink(session->flight);
        capture.accept_trigger = accept_trigger;
        capture.trigger_context = session;
        capture.no_index = true;
        capture.round_events = round_events_within(options->memory_bytes);
        capture.segment_ns = flight_segment_ns(options);
        capture.round_limit_ns = sr_flight_round_limit_ns;
    } else {
        capture.sink = sr_output_sink(session->output);
        capture.round_events = round_events_within(options->max_bytes);
        capture.backlog_percent = sr_output_backlog_percent;
    }
    /* The kernel makes a huge page without a break, for a millisecond that any thread on that CPU
     * may have to wait. The command is forked already, and so keeps its own setting. */
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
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
           sr_probes_check(&options->requests, err) &&
           (options->flight ? open_flight(session, err) : open_output(session, err)) &&
           sr_signals_catch(&session->signals, err) && prepare_command(session, err) &&
           open_capture(session, err);
}

/* History grows slowly, so otherwise the first sign of this would be the out-of-memory killer. */
static void check_room_for_history(struct sr_session *session)
{
    uint64_t history_bytes = session->history_bytes, limit_bytes = sr_machine_memory_limit();
    uint64_t other_bytes = sr_capture_totals(session->capture).all_rings_bytes +
                           (session->options->no_stacks ? OWN_BYTES : OWN_BYTES_WITH_STACKS);
    uint64_t room_bytes = limit_bytes - SR_MIN(other_bytes, limit_bytes);

    /* A save that waits for the disk holds as much again. */
    if (session->options->has_default_memory && history_bytes > room_bytes / 2) {
        session->history_bytes = history_bytes = SR_MAX(room_bytes / 2, LEAST_HISTORY_BYTES);
        sr_flight_set_memory(session->flight, history_bytes);
    }
    if (history_bytes > room_bytes)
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

static bool save_by_hand(struct sr_session *session, const char *cause, struct sr_error *err)
{
    int64_t now_ns = sr_clock_now_ns();

    sr_flight_ask(session->flight, now_ns, cause);
    return sr_capture_mark_signal(session->capture, now_ns, err);
}

/* Without a trigger or a save, being told to stop can only mean that this is the moment. */
static bool would_save_nothing(const struct sr_session *session)
{
    return !sr_options_longest_trigger_ns(session->options) &&
           !sr_flight_has_been_asked(session->flight);
}

static bool heed_signals(struct sr_session *session, struct sr_error *err)
{
    struct sr_taken_signals taken = sr_signals_take(&session->signals);

    session->is_told_to_stop |= (taken.effects & SR_SIGNAL_STOP) != 0;
    if (taken.effects & SR_SIGNAL_SUSPEND) {
        sr_console_clear_status(session->console);
        sr_signals_suspend();
    }
    if (!session->flight) {
        if (taken.effects & SR_SIGNAL_SAVE && !session->is_told_to_stop)
            sr_status_say_no_flight(session, taken.saving_signal);
        return true;
    }
    if (taken.effects & SR_SIGNAL_SAVE)
        return save_by_hand(session, taken.saving_signal, err);
    return !(taken.effects & SR_SIGNAL_STOP && would_save_nothing(session)) ||
           save_by_hand(session, taken.stopping_signal, err);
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
    if (!session->flight) {
        if (sr_output_totals(session->output).wants_segment)
            sr_capture_break_segment(session->capture);
        return sr_output_check(session->output, err);
    }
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
    while (!session->is_told_to_stop && !is_over(session)) {
        int64_t max_wait_ns = SR_MAX(0, SR_MIN(time_left_ns(session), MAX_STEP_NS));

        if (!sr_capture_step(session->capture, session->signals.descriptor, max_wait_ns, err) ||
            !tend(session, err))
            return false;
        sr_status_update(session);
        if (!heed_signals(session, err))
            return false;
    }
    /* A command can ask for a save as its last act. */
    return heed_signals(session, err);
}

static void begin_ending(struct sr_session *session)
{
    if (!session->is_ending)
        sr_signals_watch(&session->signals, session->is_told_to_stop);
    session->is_ending = true;
}

static bool drain(struct sr_session *session)
{
    return session->flight ? sr_flight_drain(session->flight, DRAIN_POLL_NS)
                           : sr_output_drain(session->output, DRAIN_POLL_NS);
}

/* False if the user gave up. Even so the output gets a moment, which is enough unless it is stuck.
 */
static bool await_writes(struct sr_session *session)
{
    int64_t notice_ns = sr_clock_now_ns() + DRAIN_PATIENCE_NS;
    bool told = false;

    while (!drain(session)) {
        if (sr_clock_now_ns() < notice_ns)
            continue;
        if (sr_signals_have_given_up())
            return false;
        if (!told) {
            sr_signals_offer_to_give_up();
            sr_console_note(session->console, "recording has ended; waiting for the output to take "
                                              "the rest (Ctrl-C or SIGTERM gives up)");
            told = true;
        }
    }
    return true;
}

static bool is_all_in_place(struct sr_session *session)
{
    struct sr_flight_totals totals;

    if (!session->flight)
        return !sr_output_totals(session->output).mishaps;
    totals = sr_flight_totals(session->flight);
    return !totals.failed && !totals.flawed;
}

bool sr_session_finish(struct sr_session *session, struct sr_error *err)
{
    begin_ending(session);
    sr_console_clear_status(session->console);
    if (session->flight)
        sr_flight_expect_end(session->flight);
    if (!sr_capture_finish(session->capture, err))
        return false;
    session->finished = true;
    sr_command_stop(&session->command);
    if (!await_writes(session))
        return sr_fail(err, SR_SYSTEM, "gave up waiting for the output");
    if (session->output && !sr_output_check(session->output, err))
        return false;

    session->started = false;
    if (!is_all_in_place(session))
        session->exit_status = EXIT_FAILURE;
    sr_status_say_finished(session);
    return true;
}

void sr_session_close(struct sr_session *session)
{
    struct sr_child *command = &session->command;

    if (session->started)
        begin_ending(session);
    if (session->started && !session->finished && session->flight)
        sr_flight_ask(session->flight, sr_capture_totals(session->capture).written_ns,
                      "the failure");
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
