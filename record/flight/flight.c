#include "record/flight/flight.h"

#include "base/units.h"
#include "record/output/history.h"

#include <string.h>

#define MAX_WAITING 2

/* A trigger can be heard of a little after the round that holds it. */
#define TRIGGER_LAG_NS SR_SECOND
/* The switch that ends a wait is timed a little after its trigger. */
#define LEAST_AFTER_NS SR_MS
/* Requests this close share a save, even without --after. */
#define LEAST_SHARING_NS (500 * SR_MS)
/* A stall that is still going is offered at least this often. */
#define OFFER_INTERVAL_NS (2 * SR_SECOND)

struct pending_save {
    struct sr_flight_request request;
    int64_t stall_start_ns, time_ns; /* Of the request that it is named for. */
    int64_t from_ns, until_ns;
    int64_t latest_ns, shared_until_ns; /* The last request in it, and the last that may join. */
    uint64_t worst_ns;
};

struct sr_flight {
    struct sr_flight_options options;
    struct sr_block_history history;
    struct sr_cooldown cooldown;
    /* The oldest stall that waits for the cool-down to end: its start, and when it was offered. */
    int64_t awaited_from_ns, awaited_seen_ns;
    struct pending_save waiting[MAX_WAITING]; /* Oldest first. */
    size_t waiting_count;
    bool has_been_asked;
    struct sr_save *save;
    struct sr_flight_request saving;
    struct sr_flight_totals totals;
};

bool sr_flight_open(const struct sr_flight_options *options, struct sr_save_result *dry_run,
                    struct sr_flight **out, struct sr_error *err)
{
    struct sr_flight *flight;

    *dry_run = (struct sr_save_result){0};
    if (!sr_save_dry_run(&options->save, dry_run, err))
        return false;
    flight = calloc(1, sizeof(*flight));
    if (!flight)
        return sr_fail_memory(err);
    flight->options = *options;
    flight->cooldown.length_ns = options->cooldown_ns;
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

static bool keep_block(void *context, const struct sr_output_block *block, struct sr_error *err)
{
    struct sr_flight *flight = context;

    return block->closes || sr_history_add(&flight->history, block, err);
}

struct sr_sink sr_flight_sink(struct sr_flight *flight)
{
    return (struct sr_sink){keep_block, flight};
}

/* The save that a request would share, or NULL. Sharing ends, or a storm would put it off forever.
 */
static struct pending_save *find_shared(struct sr_flight *flight, int64_t time_ns)
{
    struct pending_save *last;

    if (!flight->waiting_count)
        return NULL;
    last = &flight->waiting[flight->waiting_count - 1];
    return time_ns <= last->shared_until_ns || flight->save || flight->waiting_count == MAX_WAITING
               ? last
               : NULL;
}

static struct pending_save *plan_save(struct sr_flight *flight, int64_t time_ns)
{
    const struct sr_flight_options *options = &flight->options;
    struct pending_save *pending = find_shared(flight, time_ns);
    int64_t until_ns;

    if (!pending) {
        pending = &flight->waiting[flight->waiting_count++];
        *pending = (struct pending_save){
            .request.trigger.kind = SR_TRIGGER_SIGNAL,
            .stall_start_ns = time_ns,
            .time_ns = time_ns,
            .from_ns = time_ns - options->last_ns,
            .shared_until_ns = time_ns + SR_MAX(2 * options->after_ns, LEAST_SHARING_NS),
        };
    }
    until_ns = SR_MIN(time_ns + options->after_ns, pending->shared_until_ns);
    pending->until_ns = SR_MAX(pending->until_ns, SR_MAX(until_ns, time_ns + LEAST_AFTER_NS));
    pending->latest_ns = SR_MAX(pending->latest_ns, time_ns);
    flight->has_been_asked = true;
    return pending;
}

void sr_flight_ask(struct sr_flight *flight, int64_t time_ns, const char *cause)
{
    plan_save(flight, time_ns)->request.by_hand = cause;
}

static void keep_history_for(struct sr_flight *flight, const struct sr_stall *stall)
{
    if (stall->time_ns > flight->awaited_seen_ns ||
        sr_stall_start_ns(stall) < flight->awaited_from_ns)
        flight->awaited_from_ns = sr_stall_start_ns(stall);
    flight->awaited_seen_ns = stall->time_ns;
}

bool sr_flight_offer(struct sr_flight *flight, const struct sr_stall *stall)
{
    struct sr_cooldown *cooldown = &flight->cooldown;
    struct pending_save *pending = find_shared(flight, stall->time_ns);
    bool is_unsaved = sr_cooldown_is_unsaved(cooldown, stall);
    bool is_in_save = pending && stall->time_ns < pending->until_ns;
    bool admitted = sr_cooldown_admit(
        cooldown, stall, is_in_save && pending->request.trigger.kind != SR_TRIGGER_SIGNAL);

    if (admitted) {
        pending = plan_save(flight, stall->time_ns);
        pending->request.trigger = stall->trigger;
        pending->time_ns = stall->time_ns;
        pending->stall_start_ns = sr_stall_start_ns(stall);
        pending->from_ns = SR_MIN(pending->from_ns, pending->stall_start_ns);
    }
    /* An old hang is in every save, and must not make each of them the worst. */
    if (admitted ||
        (is_in_save && (is_unsaved || stall->trigger.tid == pending->request.trigger.tid)))
        pending->worst_ns = SR_MAX(pending->worst_ns, stall->trigger.waited_ns);
    if (sr_cooldown_awaits(cooldown, stall))
        keep_history_for(flight, stall);
    flight->totals.passed_over += !admitted && is_unsaved && !is_in_save && !stall->is_going;
    return admitted;
}

void sr_flight_expect_end(struct sr_flight *flight)
{
    flight->cooldown.is_last_chance = true;
}

bool sr_flight_has_been_asked(const struct sr_flight *flight)
{
    return flight->has_been_asked;
}

void sr_flight_set_memory(struct sr_flight *flight, uint64_t memory_bytes)
{
    flight->options.memory_bytes = memory_bytes;
}

int64_t sr_flight_round_limit_ns(void *context, int64_t from_ns)
{
    const struct sr_flight *flight = context;
    int64_t limit_ns = flight->history.open_segment_ns + flight->options.segment_ns;

    if (!flight->history.first || limit_ns <= from_ns)
        limit_ns = from_ns + flight->options.segment_ns;
    for (size_t i = 0; i < flight->waiting_count; i++) {
        if (flight->waiting[i].until_ns > from_ns)
            limit_ns = SR_MIN(limit_ns, flight->waiting[i].until_ns);
    }
    return limit_ns;
}

static void report(struct sr_flight *flight, const struct sr_save_result *result)
{
    flight->totals.saved += result->outcome == SR_SAVE_WRITTEN || result->outcome == SR_SAVE_FLAWED;
    flight->totals.flawed += result->outcome == SR_SAVE_FLAWED;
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

static void start_save(struct sr_flight *flight)
{
    struct pending_save pending = flight->waiting[0];
    struct sr_kept_block *first = sr_history_seek(&flight->history, pending.from_ns);
    struct sr_save_options options = flight->options.save;
    struct sr_save_result result = {.outcome = SR_SAVE_FAILED};

    memmove(flight->waiting, flight->waiting + 1, --flight->waiting_count * sizeof(pending));
    flight->saving = pending.request;
    options.worth = (struct sr_save_worth){pending.worst_ns, pending.request.by_hand != NULL};
    options.may_divert = flight->totals.flawed < options.max_files;

    if (!first || first->block.start_ns > pending.time_ns) {
        sr_error_set(&result.reason, SR_SYSTEM,
                     "that moment was no longer in memory when its turn came; raise --memory");
        report(flight, &result);
        /* A later signal that shared this save can still have its own. */
        if (!first || first->block.start_ns > pending.latest_ns || !pending.request.by_hand)
            return;
        flight->saving.trigger = (struct sr_trigger){.kind = SR_TRIGGER_SIGNAL};
    }
    if (!sr_save_start(&options, first, pending.until_ns, &flight->save, &result.reason))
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
    const struct sr_kept_block *kept = flight->history.first;

    while (kept->next &&
           (left_bytes > flight->options.memory_bytes || !kept->block.starts_segment)) {
        left_bytes -= sr_block_memory_bytes(kept);
        kept = kept->next;
    }
    return kept->block.start_ns;
}

static bool is_due(const struct sr_flight *flight, const struct pending_save *pending)
{
    int64_t held_ns = flight->history.last->block.end_ns;

    if (held_ns >= pending->until_ns)
        return true;
    /* The stall itself matters more than the moment after it. */
    return held_ns > pending->latest_ns && is_over_memory(flight) &&
           next_to_go_ns(flight) > pending->stall_start_ns;
}

static void trim(struct sr_flight *flight)
{
    struct sr_block_history *history = &flight->history;
    int64_t held_ns = history->last->block.end_ns;
    int64_t window_ns = held_ns - flight->options.last_ns;
    int64_t wanted_ns =
        SR_MIN(window_ns, held_ns - flight->options.longest_stall_ns) - TRIGGER_LAG_NS;

    for (size_t i = 0; i < flight->waiting_count; i++)
        wanted_ns = SR_MIN(wanted_ns, flight->waiting[i].from_ns);
    if (held_ns < flight->awaited_seen_ns + OFFER_INTERVAL_NS)
        wanted_ns = SR_MIN(wanted_ns, flight->awaited_from_ns);
    while (history->second_segment) {
        int64_t left_from_ns = history->second_segment->block.start_ns;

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
    const struct sr_block_history *history = &flight->history;
    struct sr_flight_totals totals = flight->totals;

    totals.is_saving = flight->save != NULL;
    totals.held_bytes = history->memory_bytes;
    if (history->first)
        totals.held_ns = history->last->block.end_ns - history->first->block.start_ns;
    return totals;
}
