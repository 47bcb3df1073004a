#include "report/explain/explanation.h"

#include "base/instant.h"
#include "base/units.h"
#include "report/explain/outcome.h"
#include "report/explain/quota_users.h"
#include "report/explain/resources.h"
#include "report/explain/stages.h"
#include "report/explain/words/cgroups.h"
#include "report/explain/words/sentence.h"
#include "report/resources/words.h"

#define FIRST_STRETCH_NS (2 * SR_SECOND)

struct query {
    struct sr_reader *reader;
    uint32_t tid;
    size_t history_bytes;
    struct sr_window window;
    struct sr_history history;
    struct sr_walk walk;
};

static bool load(struct query *query, int64_t to_ns, int64_t length_ns, int64_t until_ns,
                 struct sr_error *err)
{
    struct sr_time_span wanted = {SR_MAX(query->window.from_ns, to_ns - length_ns), to_ns};

    return sr_history_load(&query->history, query->reader, &wanted, 1, until_ns,
                           query->history_bytes, err);
}

/* The sleep that the thread is in at the window's end, if the pass did not see it out. */
static struct sr_stay *unfinished_sleep(const struct sr_history *history,
                                        const struct sr_thread *thread, int64_t to_ns)
{
    struct sr_thread_past *past = thread->data;
    int64_t pass_end_ns = sr_replay_totals(history->replay)->end_ns, ignored_ns = 0;
    struct sr_stay *stay = sr_track_look(&past->stays, &ignored_ns, to_ns);

    return stay && sr_stay_is_asleep(stay) && stay->span.end_ns == pass_end_ns &&
                   pass_end_ns < sr_reader_status(sr_replay_reader(history->replay))->end_ns
               ? stay
               : NULL;
}

/* Whoever ends the last sleep is on the path, however much later that is. */
static bool see_sleep_out(struct query *query, const struct sr_thread *thread, struct sr_error *err)
{
    int64_t to_ns = query->window.to_ns;
    struct sr_stay *stay = unfinished_sleep(&query->history, thread, to_ns), outcome;
    bool needs_history;

    if (!stay)
        return true;
    if (!sr_sleep_outcome(query->reader, query->tid, to_ns - 1, &outcome, &needs_history, err))
        return false;
    if (needs_history)
        return load(query, to_ns, FIRST_STRETCH_NS, outcome.span.end_ns, err);
    stay->span.end_ns = SR_MAX(stay->span.end_ns, outcome.span.end_ns);
    stay->ending = outcome.ending;
    stay->source_class = outcome.source_class;
    stay->source_number = outcome.source_number;
    stay->source_name = outcome.source_name;
    return true;
}

static uint32_t name_at(const struct sr_thread *thread, int64_t to_ns)
{
    struct sr_thread_past *past = thread->data;
    const struct sr_stay *stay = sr_track_look(&past->stays, &(int64_t){0}, to_ns);

    return stay && stay->name ? stay->name : thread->name;
}

static bool no_such_thread(const struct sr_explanation *out, struct sr_error *err)
{
    int64_t start_ns = sr_reader_header(out->reader)->start_ns;

    return sr_fail(err, SR_USAGE, "there is no thread %lu from %s to %s", (unsigned long)out->tid,
                   sr_show_instant(out->window.from_ns - start_ns).text,
                   sr_show_instant(out->window.to_ns - start_ns).text);
}

/* Loads the last stretch of the window in which the thread lives, and ends the window there. */
static bool load_last_stretch(struct query *query, struct sr_explanation *out, struct sr_error *err)
{
    for (int64_t to_ns = query->window.to_ns, length_ns = FIRST_STRETCH_NS;
         to_ns > query->window.from_ns;) {
        const struct sr_thread *thread;

        if (!load(query, to_ns, length_ns, to_ns, err))
            return false;
        thread = sr_history_thread(&query->history, query->tid, to_ns);
        if (thread && thread->exited && thread->end_ns < to_ns) {
            to_ns = thread->end_ns;
            length_ns = FIRST_STRETCH_NS;
        } else if (!thread) {
            to_ns = SR_MIN(query->history.held.from_ns,
                           sr_replay_totals(query->history.replay)->start_ns);
            length_ns = SR_MIN(length_ns, INT64_MAX / 4) * 2;
        } else {
            out->name = sr_dict_string(sr_reader_dict(query->reader), name_at(thread, to_ns));
            query->window.to_ns = to_ns;
            return see_sleep_out(query, thread, err);
        }
    }
    return no_such_thread(out, err);
}

static bool walk_window(struct query *query, struct sr_error *err)
{
    struct sr_walk *walk = &query->walk;

    if (!sr_walk_start(walk, sr_reader_dict(query->reader), query->tid, query->window))
        return sr_fail_memory(err);
    for (;;) {
        struct sr_history *history = &query->history;
        int64_t held_ns, until_ns, to_ns = history->held.to_ns;

        do {
            if (!sr_walk_back(walk, history))
                return sr_fail_memory(err);
            if (walk->cursor_ns <= walk->window.from_ns)
                return true;
        } while (sr_history_go_back(history));
        held_ns = to_ns - walk->cursor_ns;
        /* A long sleep's stack and its lock's holder can be told well after it began. */
        until_ns = SR_MIN(sr_walk_sleeps_end(walk), walk->cursor_ns + FIRST_STRETCH_NS);
        /* Asking for more than fits costs only the time to read it. */
        if (!load(query, walk->cursor_ns, SR_MIN(held_ns, INT64_MAX / 4) * 2, until_ns, err))
            return false;
    }
}

static bool conclude(struct sr_walk *walk, bool may_seek, struct sr_explanation *out,
                     struct sr_error *err)
{
    struct sr_tree *tree = &walk->tree;
    struct sr_phrase sentence = {0};

    if (walk->window.from_ns >= walk->window.to_ns)
        return no_such_thread(out, err);
    out->window = walk->window;
    if (may_seek && !sr_find_quota_users(out->reader, tree,
                                         (out->window.to_ns - out->window.from_ns) / 100, err))
        return false;
    if (!sr_tree_finish(tree) || !sr_tree_list_causes(tree, out))
        return sr_fail_memory(err);
    if (!sr_tree_list_steps(tree, out, err) || (may_seek && !sr_explain_resource(out, err)))
        return false;
    if (!sr_note_cgroups(&tree->cgroups, out))
        return sr_fail_memory(err);
    sr_say_explanation(&sentence, out, out->window.to_ns - out->window.from_ns);
    sr_say(&sentence, ".");
    sr_say_resource_cause(&sentence, sr_reader_dict(out->reader), &out->resource);
    sr_say_resource_time(&sentence, sr_reader_dict(out->reader), &out->resource);
    return sr_phrase_take(&sentence, &out->sentence) || sr_fail_memory(err);
}

bool sr_explanation_finish(struct sr_walk *walk, struct sr_explanation *out, struct sr_error *err)
{
    return conclude(walk, true, out, err);
}

bool sr_explanation_finish_briefly(struct sr_walk *walk, struct sr_explanation *out,
                                   struct sr_error *err)
{
    return conclude(walk, false, out, err);
}

struct sr_window sr_question_window(const struct sr_reader *reader,
                                    const struct sr_question *question)
{
    return (struct sr_window){SR_MAX(question->window.from_ns, sr_reader_header(reader)->start_ns),
                              SR_MIN(question->window.to_ns, sr_reader_status(reader)->end_ns)};
}

bool sr_explain(struct sr_reader *reader, const struct sr_question *question,
                struct sr_explanation *out, struct sr_error *err)
{
    struct query query = {
        .reader = reader,
        .tid = question->tid,
        .history_bytes = question->history_bytes ? question->history_bytes : SR_HISTORY_BYTES,
        .window = sr_question_window(reader, question),
        .history.subject_tid = question->tid,
    };
    bool ok;

    *out = (struct sr_explanation){.reader = reader, .tid = query.tid, .window = query.window};
    ok = load_last_stretch(&query, out, err) && walk_window(&query, err);
    sr_history_free(&query.history);
    ok = ok && sr_explanation_finish(&query.walk, out, err);
    sr_walk_free(&query.walk);
    return ok;
}

bool sr_explanation_begin_shared(const struct sr_history *history, uint32_t tid,
                                 struct sr_window window, struct sr_explanation *out)
{
    const struct sr_thread *thread = sr_history_thread(history, tid, window.to_ns);

    if (!thread || thread->end_ns < window.to_ns || unfinished_sleep(history, thread, window.to_ns))
        return false;
    *out = (struct sr_explanation){
        .reader = sr_replay_reader(history->replay), .tid = tid, .window = window};
    out->name = sr_dict_string(sr_reader_dict(out->reader), name_at(thread, window.to_ns));
    return true;
}
