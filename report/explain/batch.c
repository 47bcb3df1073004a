#include "report/explain/batch.h"

#include "report/explain/stages.h"

/* Each has a tree, which may take megabytes. */
#define MAX_WALKS 16

enum stage {
    UNBEGUN,
    WALKING,
    DONE,
    APART, /* It needs passes of its own. */
};

struct job {
    const struct sr_case *one;
    struct sr_window window; /* What is left to explain. */
    enum stage stage;
    struct sr_walk walk;
};

struct batch {
    struct sr_reader *reader;
    struct sr_history history;
    struct job jobs[MAX_WALKS]; /* In the order of their windows' starts. */
    size_t job_count;
    struct sr_time_span wanted[MAX_WALKS];
    size_t wanted_count;
};

static int compare_cases(const void *a, const void *b)
{
    const struct sr_case *left = a, *right = b;

    if (left->question.window.from_ns != right->question.window.from_ns)
        return left->question.window.from_ns < right->question.window.from_ns ? -1 : 1;
    return (left->order > right->order) - (left->order < right->order);
}

static bool is_open(const struct job *job)
{
    return job->stage == UNBEGUN || job->stage == WALKING;
}

int64_t sr_reach_of_segment(const struct sr_reader *reader, int64_t to_ns)
{
    const struct sr_reader_status *status = sr_reader_status(reader);
    size_t count = status->segment_count;

    while (count > 1 && status->segments[count - 1].start_ns + SR_HISTORY_MARGIN_NS >= to_ns)
        count--;
    return count > 1 ? status->segments[count - 1].start_ns + SR_HISTORY_MARGIN_NS : 0;
}

/* Lists what the jobs need of the last segment that any needs. False if all are over. */
static bool plan_pass(struct batch *batch)
{
    struct sr_time_span *last = NULL;
    int64_t from_ns, to_ns = 0;

    for (size_t i = 0; i < batch->job_count; i++)
        if (is_open(&batch->jobs[i]))
            to_ns = SR_MAX(to_ns, batch->jobs[i].window.to_ns);
    from_ns = sr_reach_of_segment(batch->reader, to_ns);
    batch->wanted_count = 0;
    for (const struct job *job = batch->jobs; job < batch->jobs + batch->job_count; job++) {
        struct sr_time_span span = {SR_MAX(job->window.from_ns, from_ns), job->window.to_ns};

        if (!is_open(job) || span.start_ns >= span.end_ns)
            continue;
        if (!last || span.start_ns > last->end_ns)
            *(last = &batch->wanted[batch->wanted_count++]) = span;
        last->end_ns = SR_MAX(last->end_ns, span.end_ns);
    }
    return last != NULL;
}

static bool settle(const struct sr_case *one, bool explained, const struct sr_error *err)
{
    if (!explained)
        sr_explanation_free(one->explanation);
    return explained || err->kind == SR_USAGE;
}

/* Takes a job as far as the history at hand goes. */
static bool advance(struct batch *batch, struct job *job, struct sr_error *err)
{
    const struct sr_history *history = &batch->history;
    struct sr_explanation *explanation = job->one->explanation;
    bool explained;

    if (!is_open(job) || job->window.to_ns <= history->held.from_ns)
        return true;
    if (job->stage == UNBEGUN) {
        job->stage =
            sr_explanation_begin_shared(history, job->one->question.tid, job->window, explanation)
                ? WALKING
                : APART;
        if (job->stage == APART)
            return true;
        if (!sr_walk_start(&job->walk, sr_reader_dict(batch->reader), explanation->tid,
                           job->window))
            return sr_fail_memory(err);
    }
    if (!sr_walk_back(&job->walk, history))
        return sr_fail_memory(err);
    job->window.to_ns = job->walk.cursor_ns;
    if (job->walk.cursor_ns > job->walk.window.from_ns)
        return true;
    job->stage = DONE;
    explained = sr_explanation_finish(&job->walk, explanation, err);
    sr_walk_free(&job->walk);
    return settle(job->one, explained, err);
}

static bool walk_together(struct batch *batch, struct sr_error *err)
{
    while (plan_pass(batch)) {
        if (!sr_history_load(&batch->history, batch->reader, batch->wanted, batch->wanted_count,
                             batch->wanted[batch->wanted_count - 1].end_ns, SR_HISTORY_BYTES, err))
            return false;
        do {
            for (size_t i = 0; i < batch->job_count; i++)
                if (!advance(batch, &batch->jobs[i], err))
                    return false;
        } while (sr_history_go_back(&batch->history));
    }
    return true;
}

static bool explain_some(struct sr_reader *reader, const struct sr_case *cases, size_t count,
                         struct sr_error *err)
{
    struct batch batch = {.reader = reader, .job_count = count};
    bool ok;

    for (size_t i = 0; i < count; i++) {
        struct sr_window window = sr_question_window(reader, &cases[i].question);

        batch.jobs[i] = (struct job){.one = &cases[i],
                                     .window = window,
                                     .stage = window.from_ns < window.to_ns ? UNBEGUN : APART};
    }
    ok = walk_together(&batch, err);
    sr_history_free(&batch.history);
    for (size_t i = 0; i < count; i++) {
        sr_walk_free(&batch.jobs[i].walk);
        if (ok && batch.jobs[i].stage == APART)
            ok = settle(&cases[i],
                        sr_explain(reader, &cases[i].question, cases[i].explanation, err), err);
    }
    return ok;
}

bool sr_explain_all(struct sr_reader *reader, struct sr_case *cases, size_t count,
                    struct sr_error *err)
{
    for (size_t i = 0; i < count; i++)
        cases[i].order = i;
    if (count)
        qsort(cases, count, sizeof(*cases), compare_cases);
    for (size_t first = 0; first < count; first += MAX_WALKS)
        if (!explain_some(reader, cases + first, SR_MIN(count - first, MAX_WALKS), err))
            return false;
    return true;
}
