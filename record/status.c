#include "record/status.h"

#include "record/host/clock.h"
#include "record/host/machine.h"

#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#define STATUS_INTERVAL_NS (200 * SR_MS)
#define RECOVERY_NS (5 * SR_SECOND) /* Without shedding, before saying that it is over. */
#define REPEAT_NS (10 * SR_SECOND)  /* Before the same refusal is said again. */
#define SLOW_OUTPUT_PERCENT 50

#define SHELL_SAFE "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,/:@%="

struct line {
    char text[2 * PATH_MAX];
    size_t length;
};

SR_PRINTF(2, 3) static void add(struct line *line, const char *format, ...)
{
    size_t room = sizeof(line->text) - line->length;
    va_list arguments;
    int length;

    va_start(arguments, format);
    length = vsnprintf(line->text + line->length, room, format, arguments);
    va_end(arguments);
    line->length += SR_MIN((size_t)SR_MAX(length, 0), room - 1);
}

static void add_count(struct line *line, uint64_t count, const char *noun)
{
    add(line, "%s %s%s", sr_show_count(count).text, noun, count == 1 ? "" : "s");
}

/* A command that can be pasted into a shell. */
static void add_next(struct line *line, const char *path)
{
    bool plain = !path[strspn(path, SHELL_SAFE)];

    add(line, " Next: " SR_REP_NAME);
    if (strcmp(path, SR_DEFAULT_OUTPUT) == 0)
        return;
    /* "./" keeps it from reading as an option or a command. */
    add(line, " %s%s", plain ? "" : "'", path[0] == '-' || !strpbrk(path, "./") ? "./" : "");
    for (; *path; path++)
        add(line, *path == '\'' ? "%c\\''" : "%c", *path);
    add(line, "%s", plain ? "" : "'");
}

static void add_loss(struct line *line, const struct sr_loss *loss)
{
    struct sr_loss_text lacks = sr_loss_describe(loss, false);

    add(line, "%s%s.", *lacks.text ? "; " : ", nothing lost", lacks.text);
}

static void add_extent(struct line *line, const struct sr_written *extent)
{
    add(line, "%s, ", sr_show_size(extent->bytes).text);
    add_count(line, extent->events, "event");
    add(line, " in %s", sr_show_time(extent->end_ns - extent->start_ns).text);
}

static const char *output_name(const struct sr_session *session)
{
    return sr_path_show(session->options->output);
}

#define TRIGGER_WORDS(constant, name, noun, deed, help) [SR_TRIGGER_##constant] = {noun, deed},

static const struct {
    const char *noun, *deed;
} trigger_words[SR_TRIGGER_KINDS] = {SR_TRIGGERS(TRIGGER_WORDS)};

static void add_flight_plan(struct line *line, const struct sr_session *session)
{
    const struct sr_options *options = session->options;

    add(line, "Recording the last %s in memory (at most %s). Saves to %s on ",
        sr_show_time(options->last_ns).text, sr_show_size(session->history_bytes).text,
        session->dry_run.path);
    for (int kind = 0; kind < SR_TRIGGER_KINDS; kind++)
        if (options->trigger_ns[kind])
            add(line, "%s over %s, or ", trigger_words[kind].noun,
                sr_show_time(options->trigger_ns[kind]).text);
    add(line, "kill -USR1 %d", (int)getpid());
}

void sr_status_say_started(struct sr_session *session)
{
    const struct sr_options *options = session->options;
    struct line line = {0};

    if (session->dry_run.outcome == SR_SAVE_CAPPED)
        sr_console_say(session->console, "warning: triggers will save nothing: %s",
                       session->dry_run.reason.message);
    /* A script that waits for this line has no need to if it gave the command. */
    if (options->quiet || (options->command && !session->flight))
        return;
    if (session->flight)
        add_flight_plan(&line, session);
    else if (options->duration_ns)
        add(&line, "Recording to %s for %s", output_name(session),
            sr_show_time(options->duration_ns).text);
    else
        add(&line, "Recording to %s until Ctrl-C", output_name(session));
    sr_console_say(session->console, "%s", line.text);
}

static void show_status(struct sr_session *session, const struct sr_capture_totals *totals,
                        int64_t now_ns)
{
    long long seconds = (now_ns - totals->start_ns) / SR_SECOND;
    struct line line = {0};

    if (seconds >= 3600)
        add(&line, "%lld:", seconds / 3600);
    add(&line, "%02lld:%02lld  ", seconds / 60 % 60, seconds % 60);
    add_count(&line, totals->events, "event");
    if (session->flight) {
        struct sr_flight_totals flight = sr_flight_totals(session->flight);

        add(&line, "  last %s in %s  %s saved%s", sr_show_time(flight.held_ns).text,
            sr_show_size(flight.held_bytes).text, sr_show_count(flight.saved).text,
            flight.is_saving ? ", saving" : "");
    } else {
        add(&line, "  %s", sr_show_size(totals->bytes).text);
    }
    add(&line, "  %s lost%s",
        sr_show_count(totals->lost - totals->lost_by_cause[SR_LOSS_MAP_FULL]).text,
        totals->shedding ? "  shedding" : "");
    sr_console_show_status(session->console, line.text);
}

static void tell_of_shedding(struct sr_session *session, bool shedding, int64_t now_ns)
{
    if (shedding && !session->shedding_seen_ns)
        sr_console_note(session->console,
                        "warning: cannot keep up; shedding stacks first, then lock and interrupt "
                        "events. The trace marks each gap");
    if (shedding) {
        session->shedding_seen_ns = now_ns;
    } else if (session->shedding_seen_ns && now_ns - session->shedding_seen_ns > RECOVERY_NS) {
        sr_console_note(session->console, "recovered; recording everything again");
        session->shedding_seen_ns = 0;
    }
}

static void tell_of_bounds(struct sr_session *session)
{
    const struct sr_options *options = session->options;
    struct sr_said *said = &session->said;

    if (session->output && !said->slow_output &&
        sr_output_backlog_percent(session->output) >= SLOW_OUTPUT_PERCENT) {
        sr_console_note(session->console,
                        "warning: %s is too slow; events are dropped whenever %s is waiting for it",
                        output_name(session), sr_show_size(options->queue_bytes).text);
        said->slow_output = true;
    }
    if (session->flight && !said->short_of_memory &&
        sr_flight_totals(session->flight).short_of_memory) {
        sr_console_note(
            session->console,
            "warning: at this rate %s holds only %s of the %s asked for; raise --memory",
            sr_show_size(session->history_bytes).text,
            sr_show_time(sr_flight_totals(session->flight).held_ns).text,
            sr_show_time(options->last_ns).text);
        said->short_of_memory = true;
    }
}

static void tell_of_mishap(struct sr_session *session)
{
    struct sr_whereabouts now;

    if (!session->output || sr_output_totals(session->output).mishaps == session->said.mishaps)
        return;
    now = sr_output_whereabouts(session->output);
    session->said.mishaps = now.mishaps;
    sr_console_note(session->console, "warning: %s was %s; recording goes on in %s",
                    now.mishaps == 1 ? output_name(session) : "the file", now.mishap, now.path);
}

void sr_status_update(struct sr_session *session)
{
    struct sr_capture_totals totals = sr_capture_totals(session->capture);
    int64_t now_ns = sr_clock_now_ns();

    tell_of_bounds(session);
    tell_of_mishap(session);
    tell_of_shedding(session, totals.shedding, now_ns);
    if (session->options->quiet || now_ns < session->status_due_ns)
        return;
    session->status_due_ns = now_ns + STATUS_INTERVAL_NS;
    if (sr_console_is_watched())
        show_status(session, &totals, now_ns);
}

static bool is_time_to_repeat(int64_t *said_ns)
{
    int64_t now_ns = sr_clock_now_ns();

    if (*said_ns && now_ns - *said_ns < REPEAT_NS)
        return false;
    *said_ns = now_ns;
    return true;
}

void sr_status_say_no_flight(struct sr_session *session, const char *signal_name)
{
    if (is_time_to_repeat(&session->said.no_flight_ns))
        sr_console_note(session->console,
                        "warning: %s saves nothing without the flight recorder (--last); "
                        "still recording",
                        signal_name);
}

static void add_request(struct line *line, const struct sr_flight_request *request)
{
    const struct sr_trigger *trigger = &request->trigger;

    add(line, " (");
    if (trigger->kind != SR_TRIGGER_SIGNAL)
        add(line, "thread %u %s for %s%s", trigger->tid, trigger_words[trigger->kind].deed,
            sr_show_time((int64_t)trigger->waited_ns).text, request->by_hand ? ", and " : "");
    add(line, "%s): ", request->by_hand ? request->by_hand : "");
}

static void say_written(struct sr_session *session, const struct sr_flight_request *request,
                        const struct sr_save_result *result)
{
    const struct sr_deletions *deletions = &result->deletions;
    struct line line = {0};

    add(&line, "Saved %s", result->path);
    add_request(&line, request);
    add_extent(&line, &result->extent);
    add_loss(&line, &result->extent.loss);
    if (deletions->count == 1)
        add(&line, " Deleted %s.", sr_path_name(deletions->last));
    else if (deletions->count)
        add(&line, " Deleted %s older saves.", sr_show_count(deletions->count).text);
    add_next(&line, result->path);
    sr_console_note(session->console, "%s", line.text);
}

void sr_status_say_saved(void *context, const struct sr_flight_request *request,
                         const struct sr_save_result *result)
{
    struct sr_session *session = context;
    int64_t *capped_ns = &session->said.capped_ns[request->by_hand != NULL];
    struct line line = {0};

    if (result->outcome != SR_SAVE_CAPPED)
        *capped_ns = 0;
    else if (!is_time_to_repeat(capped_ns))
        return;
    if (result->outcome != SR_SAVE_WRITTEN) {
        add(&line, result->outcome == SR_SAVE_FLAWED ? "not saved as asked" : "not saved");
        add_request(&line, request);
        sr_console_note(session->console, "%s%s", line.text, result->reason.message);
    }
    if (result->outcome == SR_SAVE_WRITTEN || result->outcome == SR_SAVE_FLAWED)
        say_written(session, request, result);
}

static void add_cost(struct line *line, const struct sr_capture_totals *totals)
{
    add(line, " Cost: %s of CPU, %s in hooks, %s of memory.",
        sr_show_time(sr_clock_read_ns(CLOCK_PROCESS_CPUTIME_ID)).text,
        sr_show_time((int64_t)totals->hook_ns).text, sr_show_size(sr_machine_peak_memory()).text);
    if (totals->probes.hits) {
        add(line, " Probes: ");
        add_count(line, totals->probes.requests, "request");
        add(line, ", ");
        add_count(line, totals->probes.hits, "hit");
        add(line, " of about %s, %s of the time in hooks.",
            sr_show_time((int64_t)(totals->probes.trap_ns / totals->probes.hits)).text,
            sr_show_time((int64_t)totals->probes.trap_ns).text);
    } else if (totals->probes.files) {
        add(line, " No probe of --request was hit.");
    }
}

static void add_flight_ending(struct line *line, const struct sr_session *session,
                              const struct sr_capture_totals *totals)
{
    struct sr_flight_totals flight = sr_flight_totals(session->flight);

    add(line, "Saved ");
    add_count(line, flight.saved, "file");
    if (flight.flawed)
        add(line, ", %s of them not as asked", sr_show_count(flight.flawed).text);
    if (flight.failed)
        add(line, ", failed to save %s", sr_show_count(flight.failed).text);
    if (flight.passed_over) {
        add(line, ", passed over ");
        add_count(line, flight.passed_over, "trigger");
    }
    add(line, ": ");
    add_count(line, totals->events, "event");
    add(line, " in %s", sr_show_time(totals->written_ns - totals->start_ns).text);
}

/* What the kernel withholds, no option can bring back. */
static bool is_worth_breaking_quiet(const struct sr_loss *loss)
{
    return loss->scheduling.gaps || loss->detail.gaps || loss->escapes ||
           loss->shed_stacks > loss->stacks / 10;
}

static void say_displaced(struct sr_session *session, const struct sr_whereabouts *now)
{
    struct line line = {0};

    add(&line, "the trace is not in %s: the file was %s while it was being written. ",
        output_name(session), now->mishap);
    if (!now->written.bytes)
        add(&line, "None of it could be kept");
    else
        add(&line, "%s is in %s", now->lacks_start ? "Its start is lost, and the rest" : "It",
            now->path);
    sr_console_say(session->console, "%s", line.text);
}

static void say_flight_finished(struct sr_session *session)
{
    struct sr_capture_totals totals = sr_capture_totals(session->capture);
    struct line line = {0};

    if (session->options->quiet && !is_worth_breaking_quiet(&totals.loss))
        return;
    add_flight_ending(&line, session, &totals);
    add_loss(&line, &totals.loss);
    add_cost(&line, &totals);
    sr_console_say(session->console, "%s", line.text);
}

static void say_output_finished(struct sr_session *session)
{
    struct sr_capture_totals totals = sr_capture_totals(session->capture);
    struct sr_whereabouts now = sr_output_whereabouts(session->output);
    struct line line = {0};

    if (now.mishaps)
        say_displaced(session, &now);
    if (!now.written.bytes || (session->options->quiet && !is_worth_breaking_quiet(&totals.loss)))
        return;
    add(&line, "%s%s: ", sr_path_show(now.path),
        sr_output_is_full(session->output) ? " reached --max-size" : "");
    add_extent(&line, &now.written);
    if (!now.mishaps || *sr_loss_describe(&now.written.loss, false).text)
        add_loss(&line, &now.written.loss);
    else
        add(&line, ".");
    add_cost(&line, &totals);
    if (!now.is_stream)
        add_next(&line, now.path);
    sr_console_say(session->console, "%s", line.text);
}

void sr_status_say_finished(struct sr_session *session)
{
    if (session->flight)
        say_flight_finished(session);
    else
        say_output_finished(session);
}

void sr_status_say_salvaged(struct sr_session *session)
{
    struct sr_whereabouts now = sr_output_whereabouts(session->output);
    struct line line = {0};

    if (!now.written.bytes)
        return;
    add(&line, "what was written to %s is still readable: ", sr_path_show(now.path));
    add_extent(&line, &now.written);
    add(&line, ".");
    if (!now.is_stream)
        add_next(&line, now.path);
    sr_console_say(session->console, "%s", line.text);
}
