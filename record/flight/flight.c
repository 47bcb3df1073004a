#include "record/flight/flight.h"

#include "base/units.h"
#include "record/flight/history.h"

#include <string.h>

#define MAX_WAITING 2

/* A trigger can be heard of a little after the round that holds it. */
#define TRIGGER_LAG_NS SR_SECOND

struct sr_flight {
    struct sr_flight_options options;
    struct sr_history history;
    struct sr_flight_request waiting[MAX_WAITING]; /* Oldest first. */
    size_t waiting_count;
    struct sr_save *save;
    struct sr_flight_request saving;
    int64_t cool_at_ns;
    struct sr_flight_totals totals;
};

bool sr_flight_open(const struct sr_flight_options *options, struct sr_save_result *rehearsal,
                    struct sr_flight **out, struct sr_error *err)
{
    struct sr_flight *flight;

    *rehearsal = (struct sr_save_result){0};
    if (!sr_save_rehearse(&options->save, rehearsal, err))
        return false;
    flight = calloc(1, sizeof(*flight));
    if (!flight)
        return sr_fail_memory(err);
    flight->options = *options;
    *out = flight;
    return true;
}

void sr_flight_free(struct sr_flight *flight)
{
    if (!flight)
        return;
    sr_save_free(flight->save);
    sr_history_free(&flight->history);
    free(flight);
}

static bool keep_piece(void *context, const struct sr_piece *piece, struct sr_error *err)
{
    struct sr_flight *flight = context;

    return piece->closes || sr_history_add(&flight->history, piece, err);
}

struct sr_sink sr_flight_sink(struct sr_flight *flight)
{
    return (struct sr_sink){keep_piece, flight};
}

bool sr_flight_request(struct sr_flight *flight, const struct sr_flight_request *request)
{
    bool by_hand = request->trigger.kind == SR_TRIGGER_SIGNAL;

    if (flight->waiting_count == MAX_WAITING ||
        (!by_hand && (flight->waiting_count || request->time_ns < flight->cool_at_ns))) {
        flight->totals.passed_over++;
        return false;
    }
    if (!by_hand)
        flight->cool_at_ns = request->time_ns + flight->options.cooldown_ns;
    flight->waiting[flight->waiting_count++] = *request;
    return true;
}

static void report(struct sr_flight *flight, const struct sr_save_result *result)
{
    flight->totals.saved += result->outcome == SR_SAVE_WRITTEN;
    flight->totals.failed += result->outcome == SR_SAVE_FAILED;
    flight->totals.passed_over += result->outcome == SR_SAVE_CAPPED;
    flight->options.report(flight->options.report_context, &flight->saving, result);
}

/* True if no save is being written any more. */
static bool collect_save(struct sr_flight *flight, int64_t max_wait_ns)
{
    const struct sr_save_result *result =
        flight->save ? sr_save_wait(flight->save, max_wait_ns) : NULL;

    if (result) {
        report(flight, result);
        sr_save_free(flight->save);
        flight->save = NULL;
    }
    return !flight->save;
}

static int64_t stall_start_ns(const struct sr_flight_request *request)
{
    return request->time_ns - (int64_t)request->trigger.waited_ns;
}

static int64_t window_start_ns(const struct sr_flight *flight,
                               const struct sr_flight_request *request)
{
    return SR_MIN(request->time_ns - flight->options.last_ns, stall_start_ns(request));
}

static void start_save(struct sr_flight *flight)
{
    const struct sr_flight_request *request = &flight->saving;
    struct sr_save_options options = flight->options.save;
    struct sr_save_result result = {.outcome = SR_SAVE_FAILED};
    int64_t until_ns;
    struct sr_kept_piece *first;

    flight->saving = flight->waiting[0];
    memmove(flight->waiting, flight->waiting + 1, --flight->waiting_count * sizeof(*request));
    if (request->trigger.kind == SR_TRIGGER_SIGNAL)
        options.max_files *= 2;
    first = sr_history_seek(&flight->history, window_start_ns(flight, request));
    until_ns = request->time_ns + flight->options.after_ns;

    if (!first || first->piece.start_ns > request->time_ns)
        sr_error_set(&result.reason, SR_SYSTEM,
                     "that moment was no longer in memory when its turn came; raise --memory");
    else if (sr_save_start(&options, first, until_ns, &flight->save, &result.reason))
        return;
    report(flight, &result);
}

static bool is_over_memory(const struct sr_flight *flight)
{
    return flight->history.second_segment &&
           flight->history.memory_bytes > flight->options.memory_bytes;
}

/* The newest moment that would go if history were cut to fit its memory now. */
static int64_t next_to_go_ns(const struct sr_flight *flight)
{
    uint64_t left_bytes = flight->history.memory_bytes;
    const struct sr_kept_piece *kept = flight->history.first;

    while (kept->next &&
           (left_bytes > flight->options.memory_bytes || !kept->piece.starts_segment)) {
        left_bytes -= sr_piece_memory_bytes(kept);
        kept = kept->next;
    }
    return kept->piece.start_ns;
}

static bool is_due(const struct sr_flight *flight, const struct sr_flight_request *request)
{
    int64_t held_ns = flight->history.last->piece.end_ns;

    if (held_ns > request->time_ns + flight->options.after_ns)
        return true;
    /* The stall itself matters more than the moment after it. */
    return held_ns > request->time_ns && is_over_memory(flight) &&
           next_to_go_ns(flight) > stall_start_ns(request);
}

static void trim(struct sr_flight *flight)
{
    struct sr_history *history = &flight->history;
    int64_t held_ns = history->last->piece.end_ns;
    int64_t window_ns = held_ns - flight->options.last_ns;
    int64_t wanted_ns =
        SR_MIN(window_ns, held_ns - flight->options.longest_stall_ns) - TRIGGER_LAG_NS;

    if (flight->waiting_count)
        wanted_ns = SR_MIN(wanted_ns, window_start_ns(flight, &flight->waiting[0]));
    while (history->second_segment) {
        int64_t left_from_ns = history->second_segment->piece.start_ns;

        if (left_from_ns > wanted_ns && !is_over_memory(flight))
            break;
        flight->totals.short_of_memory |= left_from_ns > window_ns;
        sr_history_drop_segment(history);
    }
}

void sr_flight_tend(struct sr_flight *flight)
{
    if (!flight->history.first)
        return;
    if (collect_save(flight, 0) && flight->waiting_count && is_due(flight, &flight->waiting[0]))
        start_save(flight);
    trim(flight);
}

bool sr_flight_wants_segment(const struct sr_flight *flight)
{
    return flight->history.open_segment_bytes >= flight->options.memory_bytes / SR_FLIGHT_SEGMENTS;
}

bool sr_flight_drain(struct sr_flight *flight, int64_t max_wait_ns)
{
    while (collect_save(flight, max_wait_ns)) {
        if (!flight->waiting_count)
            return true;
        start_save(flight);
    }
    return false;
}

struct sr_flight_totals sr_flight_totals(const struct sr_flight *flight)
{
    const struct sr_history *history = &flight->history;
    struct sr_flight_totals totals = flight->totals;

    totals.held_bytes = history->memory_bytes;
    if (history->first)
        totals.held_ns = history->last->piece.end_ns - history->first->piece.start_ns;
    return totals;
}
