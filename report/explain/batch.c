#include "report/explain/batch.h"

#include "report/explain/stages.h"

/* So many cases may each take enough effort for a wait that a thread or two stand behind, even once
 * the spare effort is used up. The later parts of a trace are walked first, and would leave none.
 */
#define ASSURED_CASES 500
#define ASSURED_EFFORT 32
#define EFFORT_OF_BEGINNING 4
/* One walk may take one part in so many of the spare effort. */
#define GREEDIEST_SHARE 8

enum stage {
    UNBEGUN,
    WALKING,
    DONE,
    APART, /* It needs passes of its own. */
};

struct job {
    struct sr_window window; /* What is left to explain. */
    enum stage stage;
    struct sr_walk *walk;
    const char *name;
};

struct progress {
    struct sr_reader *reader;
    const struct sr_batch *batch;
    struct job *jobs; /* One for each case. */
    uint64_t spare_effort;
    struct sr_history history;
    SR_ARRAY(struct sr_time_span) wanted;
    int64_t until_ns;
    struct sr_classifier classifier; /* Lent to each walk in turn: they meet the same frames. */
};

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

static int compare_starts(const void *a, const void *b)
{
    const struct sr_time_span *left = a, *right = b;

    return (left->start_ns > right->start_ns) - (left->start_ns < right->start_ns);
}

static void join_wanted(struct progress *progress)
{
    struct sr_time_span *spans = progress->wanted.items;
    size_t kept = 0;

    sr_array_sort(&progress->wanted, compare_starts);
    for (size_t i = 0; i < progress->wanted.count; i++) {
        if (!kept || spans[i].start_ns > spans[kept - 1].end_ns)
            spans[kept++] = spans[i];
        spans[kept - 1].end_ns = SR_MAX(spans[kept - 1].end_ns, spans[i].end_ns);
    }
    progress->wanted.count = kept;
}

/* Lists what the jobs need of the last segment that any needs. False if all are over. */
static bool plan_pass(struct progress *progress)
{
    const struct sr_batch *batch = progress->batch;
    int64_t from_ns, to_ns = 0;

    for (size_t i = 0; i < batch->count; i++)
        if (is_open(&progress->jobs[i]))
            to_ns = SR_MAX(to_ns, progress->jobs[i].window.to_ns);
    from_ns = sr_reach_of_segment(progress->reader, to_ns);
    progress->until_ns = to_ns;
    progress->wanted.count = 0;
    for (size_t i = 0; i < batch->count; i++) {
        const struct job *job = &progress->jobs[i];
        struct sr_time_span span = {SR_MAX(job->window.from_ns, from_ns), job->window.to_ns};

        if (!is_open(job) || span.start_ns >= span.end_ns)
            continue;
        progress->wanted.items[progress->wanted.count++] = span;
        if (job->stage == UNBEGUN)
            progress->until_ns = SR_MAX(progress->until_ns, batch->cases[i].until_ns);
    }
    join_wanted(progress);
    return progress->wanted.count != 0;
}

static bool deliver(const struct sr_batch *batch, size_t index, bool explained,
                    struct sr_explanation *explanation, struct sr_error *err)
{
    bool ok = explained
                  ? batch->explained(batch->context, index, explanation) || sr_fail_memory(err)
                  : err->kind == SR_USAGE;

    sr_explanation_free(explanation);
    return ok;
}

static bool begin(struct progress *progress, size_t index)
{
    uint32_t tid = progress->batch->cases[index].question.tid;
    struct job *job = &progress->jobs[index];
    struct sr_explanation begun;

    job->stage = APART;
    if (!sr_explanation_begin_shared(&progress->history, tid, job->window, &begun))
        return true;
    job->stage = WALKING;
    job->name = begun.name;
    job->walk = calloc(1, sizeof(*job->walk));
    return job->walk &&
           sr_walk_start(job->walk, sr_reader_dict(progress->reader), tid, job->window);
}

static bool conclude(struct progress *progress, size_t index, struct sr_error *err)
{
    const struct sr_case *one = &progress->batch->cases[index];
    struct job *job = &progress->jobs[index];
    struct sr_explanation out = {
        .reader = progress->reader, .tid = one->question.tid, .name = job->name};

    job->stage = DONE;
    return deliver(progress->batch, index,
                   one->is_optional ? sr_explanation_finish_briefly(job->walk, &out, err)
                                    : sr_explanation_finish(job->walk, &out, err),
                   &out, err);
}

static bool walk_on(struct progress *progress, size_t index, struct sr_error *err)
{
    struct job *job = &progress->jobs[index];
    struct sr_walk *walk = job->walk;
    uint64_t before = walk->tree.effort;

    if (progress->batch->cases[index].is_optional)
        walk->most_effort =
            ASSURED_EFFORT + SR_MIN(before + progress->spare_effort,
                                    progress->batch->spare_effort / GREEDIEST_SHARE);
    if (!sr_walk_back(walk, &progress->history))
        return sr_fail_memory(err);
    if (walk->most_effort)
        progress->spare_effort -=
            SR_MIN(walk->tree.effort - before + (before ? 0 : EFFORT_OF_BEGINNING),
                   progress->spare_effort);
    job->window.to_ns = walk->cursor_ns;
    if (walk->cursor_ns <= walk->window.from_ns)
        return conclude(progress, index, err);
    if (walk->most_effort && walk->tree.effort >= walk->most_effort)
        job->stage = DONE;
    return true;
}

static void drop_walk(struct job *job)
{
    if (job->walk)
        sr_walk_free(job->walk);
    free(job->walk);
    job->walk = NULL;
}

/* Takes a job as far as the history at hand goes. */
static bool advance(struct progress *progress, size_t index, struct sr_error *err)
{
    struct job *job = &progress->jobs[index];
    bool ok;

    if (!is_open(job) || job->window.to_ns <= progress->history.held.from_ns)
        return true;
    if (!progress->spare_effort && index >= ASSURED_CASES &&
        progress->batch->cases[index].is_optional) {
        job->stage = DONE;
        drop_walk(job);
        return true;
    }
    if (job->stage == UNBEGUN && !begin(progress, index))
        return sr_fail_memory(err);
    if (job->stage == APART)
        return true;
    job->walk->tree.classifier = progress->classifier;
    ok = walk_on(progress, index, err);
    progress->classifier = job->walk->tree.classifier;
    job->walk->tree.classifier = sr_classifier_new(progress->classifier.dict);
    if (job->stage == DONE)
        drop_walk(job);
    return ok;
}

static bool walk_together(struct progress *progress, struct sr_error *err)
{
    while (plan_pass(progress)) {
        if (!sr_history_load(&progress->history, progress->reader, progress->wanted.items,
                             progress->wanted.count, progress->until_ns, SR_HISTORY_BYTES, err))
            return false;
        do {
            for (size_t i = 0; i < progress->batch->count; i++)
                if (!advance(progress, i, err))
                    return false;
        } while (sr_history_go_back(&progress->history));
    }
    return true;
}

static bool explain_apart(const struct progress *progress, size_t index, struct sr_error *err)
{
    const struct sr_case *one = &progress->batch->cases[index];
    struct sr_explanation out;

    return progress->jobs[index].stage != APART || one->is_optional ||
           deliver(progress->batch, index, sr_explain(progress->reader, &one->question, &out, err),
                   &out, err);
}

bool sr_explain_all(struct sr_reader *reader, const struct sr_batch *batch, struct sr_error *err)
{
    struct progress progress = {.reader = reader,
                                .batch = batch,
                                .jobs = calloc(batch->count + 1, sizeof(struct job)),
                                .spare_effort = batch->spare_effort,
                                .classifier = sr_classifier_new(sr_reader_dict(reader))};
    bool ok =
        (progress.jobs && sr_array_reserve(&progress.wanted, batch->count)) || sr_fail_memory(err);

    for (size_t i = 0; ok && i < batch->count; i++) {
        struct sr_window window = sr_question_window(reader, &batch->cases[i].question);

        progress.jobs[i] = (struct job){.window = window,
                                        .stage = window.from_ns < window.to_ns ? UNBEGUN : APART};
    }
    ok = ok && walk_together(&progress, err);
    sr_history_free(&progress.history);
    for (size_t i = 0; progress.jobs && i < batch->count; i++) {
        drop_walk(&progress.jobs[i]);
        ok = ok && explain_apart(&progress, i, err);
    }
    sr_classifier_free(&progress.classifier);
    sr_array_free(&progress.wanted);
    free(progress.jobs);
    return ok;
}
