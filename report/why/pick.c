#include "report/why/pick.h"

#include "base/units.h"
#include "report/replay/select.h"

/* How far around the moment of interest to look for the ends of a stall. */
#define REACH_NS (5 * SR_SECOND)

struct stalls {
    struct sr_window open, longest, longest_sleep;
    bool is_urgent; /* Then what it met while it was an ordinary thread is not the question. */
    uint32_t tid;   /* That it had during the longest. */
};

struct search {
    const struct sr_input *input;
    struct sr_window near;
    const struct sr_replay *replay;
    struct sr_picked_stall *best;
    uint32_t best_index;
};

static int64_t length_of(struct sr_window window)
{
    return window.to_ns - window.from_ns;
}

static bool beats(const struct search *search, struct sr_window window, struct sr_window best)
{
    return length_of(window) > length_of(best) &&
           sr_window_overlap(search->near, window.from_ns, window.to_ns);
}

static bool on_interval(void *context, const struct sr_interval *interval)
{
    const struct search *search = context;
    struct stalls *stalls = interval->thread->data;
    struct sr_window span = {SR_MAX(interval->since_ns, search->input->start_ns), interval->end_ns};

    if (interval->state == SR_RUNNING || interval->state == SR_UNKNOWN ||
        !sr_filter_has_cpu(&search->input->call->filter, interval->cpu))
        return true;
    if (!stalls->is_urgent && sr_rank_is_urgent(sr_rank_of_wait(interval->thread, span.from_ns)))
        *stalls = (struct stalls){.is_urgent = true};
    else if (stalls->is_urgent && interval->thread->priority >= SR_FIRST_FAIR_PRIORITY)
        return true;
    if (interval->state == SR_SLEEPING || interval->state == SR_BLOCKED) {
        bool cut = interval->flags & SR_INTERVAL_FOUND ||
                   interval->since_ns < search->input->start_ns ||
                   (interval->flags & SR_INTERVAL_CUT_END && span.to_ns == search->input->end_ns);

        if (beats(search, span, stalls->longest_sleep))
            stalls->longest_sleep = span;
        if (stalls->is_urgent && interval->wake && interval->wake->due.time_ns)
            span.from_ns = SR_MAX(span.from_ns, interval->wake->due.time_ns);
        else if (cut || (interval->wake && interval->wake->timer))
            return true;
    }
    if (span.from_ns != stalls->open.to_ns)
        stalls->open.from_ns = span.from_ns;
    stalls->open.to_ns = span.to_ns;
    if (beats(search, stalls->open, stalls->longest)) {
        stalls->longest = stalls->open;
        stalls->tid = interval->thread->tid;
    }
    return true;
}

static void consider(struct search *search, const struct sr_thread *thread)
{
    struct sr_picked_stall *best = search->best;
    const struct stalls *stalls = thread->data;
    struct sr_picked_stall pick = {.question = {.tid = stalls->tid, .window = stalls->longest},
                                   .matches = ++best->matches,
                                   .ordinary = !length_of(stalls->longest)};

    if (pick.ordinary) {
        pick.question.tid = thread->tid;
        pick.question.window = length_of(stalls->longest_sleep)
                                   ? stalls->longest_sleep
                                   : (struct sr_window){thread->start_ns, thread->end_ns};
    }
    /* Of equals, the first. */
    if (pick.matches == 1 || pick.ordinary < best->ordinary ||
        (pick.ordinary == best->ordinary &&
         length_of(pick.question.window) + (thread->index < search->best_index) >
             length_of(best->question.window))) {
        *best = pick;
        search->best_index = thread->index;
    }
}

static bool on_gone(void *context, const struct sr_thread *thread)
{
    struct search *search = context;

    if (sr_window_overlap(search->near, thread->start_ns, thread->end_ns) &&
        sr_filter_has_thread(&search->input->call->filter, search->replay, thread))
        consider(search, thread);
    return true;
}

bool sr_pick_stall(const struct sr_input *input, struct sr_window near, struct sr_picked_stall *out,
                   struct sr_error *err)
{
    struct search search = {.input = input, .near = near, .best = out};
    const struct sr_observer observer = {.context = &search,
                                         .thread_data_bytes = sizeof(struct stalls),
                                         .releases_threads = true,
                                         .interval = on_interval,
                                         .gone = on_gone};
    /* A window that the user gave is used as it is, so its stalls need not be seen whole. */
    int64_t reach_ns =
        input->call->filter.from.clock || input->call->filter.to.clock ? 0 : REACH_NS;
    struct sr_window span = {SR_MAX(near.from_ns - reach_ns, 0), near.to_ns + reach_ns};
    struct sr_replay *replay = sr_replay_new(input->reader, &observer);
    bool ok;

    *out = (struct sr_picked_stall){0};
    search.replay = replay;
    ok = replay ? sr_replay_run(replay, span, err) : sr_fail_memory(err);
    sr_replay_free(replay);
    if (ok && !out->matches)
        return sr_fail(err, SR_USAGE, "no thread matches%s; '" SR_REP_NAME " threads' lists them",
                       length_of(near) < input->end_ns - input->start_ns ? " at that time" : "");
    return ok;
}
