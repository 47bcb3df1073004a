#include "format/read/pass.h"

#include "format/read/gather.h"
#include "format/read/merge.h"

#include <string.h>

/* What becomes of the events of the round at hand. */
enum round_use {
    DELIVER,
    DISCARD, /* A later checkpoint, which says nothing new. */
    RESTATE, /* A checkpoint after damage, which may have taken threads' names. */
};

struct pass_state {
    int64_t start_ns;
    int64_t reached_ns; /* Where the next round should start. */
    enum round_use use;
    bool begun, ended;
    bool state_missing; /* The opening checkpoint was not whole. */
    bool damaged;       /* Since the last checkpoint. */
    size_t loss_count;
    struct sr_event losses[3];
};

struct sr_pass {
    struct sr_chunk_source source;
    uint64_t rounds_end;
    struct sr_gathered round;
    struct sr_merge merge;
    struct pass_state state;
};

bool sr_pass_new(const struct sr_chunk_source *source, const struct sr_trace_outline *outline,
                 struct sr_pass **out, struct sr_error *err)
{
    struct sr_pass *pass = calloc(1, sizeof(*pass));

    if (!pass)
        return sr_fail_memory(err);
    if (!sr_source_share(source, &pass->source, err)) {
        sr_pass_free(pass);
        return false;
    }
    pass->rounds_end = outline->rounds_end;
    pass->merge.source = &pass->source;
    pass->merge.decoding.schema = &outline->schema;
    *out = pass;
    return true;
}

void sr_pass_free(struct sr_pass *pass)
{
    if (!pass)
        return;
    sr_merge_free(&pass->merge);
    sr_array_free(&pass->round.groups);
    sr_source_close(&pass->source);
    free(pass);
}

void sr_pass_start(struct sr_pass *pass, const struct sr_segment *segment)
{
    sr_merge_stop(&pass->merge);
    pass->state =
        (struct pass_state){.start_ns = segment->start_ns, .reached_ns = segment->start_ns};
    pass->round.offset = pass->round.end = segment->offset;
}

static void add_entry(struct sr_pass *pass, struct sr_journal_entry entry)
{
    entry.position =
        (struct sr_pass_position){pass->round.offset, pass->round.end, pass->state.reached_ns};
    sr_journal_add(pass->source.journal, entry);
}

static void add_loss(struct pass_state *state, int64_t start_ns, int64_t end_ns)
{
    state->losses[state->loss_count++] = sr_damage_event(SR_NO_CPU, start_ns, end_ns, 0);
    state->damaged = true;
}

static void note_absence(struct sr_pass *pass, int64_t end_ns, const char *cause)
{
    struct sr_damage damage = {pass->round.offset, 0, pass->state.reached_ns, end_ns, cause};

    add_entry(pass, (struct sr_journal_entry){.kind = SR_JOURNAL_ABSENCE, .damage = damage});
}

static void skip_to(struct sr_pass *pass, int64_t time_ns)
{
    struct pass_state *state = &pass->state;

    if (time_ns > state->reached_ns)
        note_absence(pass, time_ns, "rounds are missing");
    if (time_ns > state->reached_ns || state->state_missing)
        add_loss(state, state->reached_ns, time_ns);
    state->state_missing = false;
    state->reached_ns = time_ns;
}

static void close_round(struct sr_pass *pass)
{
    struct sr_merge *merge = &pass->merge;
    struct pass_state *state = &pass->state;
    uint64_t unknown_events = merge->round.checkpoint ? 0 : merge->decoding.unknown_events;

    merge->decoding.unknown_events = 0;
    if (!state->begun)
        return;
    add_entry(pass,
              (struct sr_journal_entry){.kind = SR_JOURNAL_UNKNOWN,
                                        .unknown = {unknown_events, pass->round.unknown_chunks}});
    if (merge->round.checkpoint && state->use == DELIVER)
        state->state_missing = merge->damaged || !pass->round.whole;
    state->damaged |= merge->damaged;
}

static bool start_round(struct sr_pass *pass, struct sr_error *err)
{
    struct sr_gathered *round = &pass->round;
    struct pass_state *state = &pass->state;
    bool opening =
        !state->begun && round->round.checkpoint && round->round.start_ns == state->start_ns;

    state->state_missing |= !state->begun && !opening;
    state->begun = true;
    skip_to(pass, round->round.start_ns);
    if (!round->whole)
        note_absence(pass, round->round.end_ns, "chunks are missing");
    if (!sr_merge_start(&pass->merge, round->round, round->groups.items, round->groups.count, err))
        return false;
    state->use = DELIVER;
    if (round->round.checkpoint) {
        if (!opening)
            state->use = state->damaged ? RESTATE : DISCARD;
        state->damaged = false;
    } else {
        if (!round->whole || pass->merge.damaged_blind)
            add_loss(state, round->round.start_ns, round->round.end_ns);
        state->reached_ns = round->round.end_ns;
    }
    state->damaged |= round->lacks_definitions;
    return true;
}

static bool next_round(struct sr_pass *pass, struct sr_error *err)
{
    const struct sr_chunk *round = &pass->round.round;
    int64_t end_ns = pass->source.status.end_ns;
    struct pass_state *state = &pass->state;

    close_round(pass);
    sr_merge_stop(&pass->merge);
    for (;;) {
        enum sr_lookup found = sr_gather_round(&pass->round, &pass->source, NULL, pass->rounds_end,
                                               state->reached_ns, err);

        if (found == SR_FAILED)
            return false;
        if (found == SR_MISSING) {
            skip_to(pass, end_ns);
            state->ended = true;
            return true;
        }
        if (round->start_ns >= state->reached_ns && round->end_ns <= end_ns)
            return start_round(pass, err);
        sr_source_note(&pass->source,
                       (struct sr_damage){pass->round.offset, pass->round.end - pass->round.offset,
                                          state->reached_ns, state->reached_ns,
                                          "a round is out of order"});
    }
}

/* Keeps the events that describe threads, CPUs and cgroups, as if they were found now. */
static size_t restate(struct sr_event *events, size_t count, int64_t now_ns)
{
    size_t kept = 0;

    for (size_t i = 0; i < count; i++) {
        struct sr_event event = events[i];

        event.type = event.type == SR_EVENT_FORK ? SR_EVENT_THREAD : event.type;
        event.time_ns = now_ns;
        event.cpu = SR_NO_CPU;
        if (event.type == SR_EVENT_THREAD || event.type == SR_EVENT_RENAME ||
            event.type == SR_EVENT_WHOLE_NAME || event.type == SR_EVENT_ATTRIBUTES ||
            event.type == SR_EVENT_CPU || event.type == SR_EVENT_CGROUP)
            events[kept++] = event;
    }
    return kept;
}

static bool next_run(struct sr_pass *pass, struct sr_event *events, size_t *count,
                     struct sr_error *err)
{
    struct pass_state *state = &pass->state;

    for (;;) {
        if (state->loss_count || state->ended) {
            *count = state->loss_count;
            memcpy(events, state->losses, *count * sizeof(*events));
            state->loss_count = 0;
            return true;
        }
        if (!sr_merge_next(&pass->merge, events, count, err))
            return false;
        if (!*count && !next_round(pass, err))
            return false;
        if (state->use == RESTATE)
            *count = restate(events, *count, state->reached_ns);
        if (*count && state->use != DISCARD)
            return true;
    }
}

void sr_pass_fill(struct sr_pass *pass, struct sr_journal *journal, bool as_many_as_fit)
{
    size_t count = 0;

    journal->entries.count = journal->event_count = 0;
    journal->error.kind = 0;
    pass->source.journal = journal;
    do {
        if (next_run(pass, &journal->events[journal->event_count], &count, &journal->error)) {
            add_entry(pass, (struct sr_journal_entry){.kind = SR_JOURNAL_RUN, .run_events = count});
            journal->event_count += count;
        }
        journal->is_last = !count || journal->error.kind;
    } while (as_many_as_fit && !journal->is_last &&
             journal->event_count + SR_MAX_RUN_EVENTS <= SR_JOURNAL_EVENTS);
}
