#include "report/requests/walks.h"

#include "report/explain/batch.h"
#include "report/explain/stages.h"

/* Each has a tree. Only walks that outlast a slice of history count. */
#define MAX_OPEN_WALKS 32

struct job {
    struct sr_studied *studied;
    struct sr_walk *walk; /* While it is under way. */
    size_t legs_left;     /* The last of them is the one being walked. */
    uint32_t parent;      /* Of that leg's nodes. */
    bool is_before_birth; /* The rest of that leg has gone to the thread that had it before. */
    bool is_done;
};

struct study {
    struct sr_reader *reader;
    struct sr_history history;
    SR_ARRAY(struct job) jobs; /* By their requests' starts. */
    SR_ARRAY(struct sr_time_span) wanted;
    size_t open_walks;
};

static const struct sr_request *request_of(const struct job *job)
{
    return &job->studied->route.request;
}

static const struct sr_leg *leg_of(const struct job *job)
{
    return &job->studied->route.legs.items[job->legs_left - 1];
}

/* A request of no length has one nanosecond to explain. */
static int64_t cursor_of(const struct job *job)
{
    return job->walk ? job->walk->cursor_ns
                     : SR_MAX(request_of(job)->end_ns, request_of(job)->start_ns + 1);
}

static int compare_jobs(const void *left, const void *right)
{
    const struct sr_request *a = request_of(left), *b = request_of(right);

    if (a->start_ns != b->start_ns)
        return a->start_ns < b->start_ns ? -1 : 1;
    return sr_request_compare(a, b);
}

/* Lists what the jobs need of one segment: the last that any walk under way needs, or else the last
 * that any job does. */
static void plan_pass(struct study *study)
{
    struct sr_time_span *last = NULL;
    int64_t from_ns, to_ns = INT64_MIN;

    for (size_t i = 0; i < study->jobs.count; i++)
        if (study->open_walks ? study->jobs.items[i].walk != NULL : !study->jobs.items[i].is_done)
            to_ns = SR_MAX(to_ns, cursor_of(&study->jobs.items[i]));
    from_ns = sr_reach_of_segment(study->reader, to_ns);
    study->wanted.count = 0;
    for (size_t i = 0; i < study->jobs.count; i++) {
        const struct job *job = &study->jobs.items[i];
        struct sr_time_span span = {SR_MAX(request_of(job)->start_ns, from_ns), cursor_of(job)};

        if (job->is_done || span.start_ns >= span.end_ns || span.end_ns > to_ns)
            continue;
        if (!last || span.start_ns > last->end_ns)
            *(last = &study->wanted.items[study->wanted.count++]) = span;
        last->end_ns = SR_MAX(last->end_ns, span.end_ns);
    }
}

static uint32_t add_node(const struct study *study, struct job *job, struct sr_node_key key)
{
    const struct sr_thread *thread =
        key.tid == SR_NO_TID ? NULL : sr_history_thread(&study->history, key.tid, cursor_of(job));

    key.name = thread ? thread->name : 0;
    return sr_tree_visit(&job->walk->tree, &key,
                         (struct sr_time_span){leg_of(job)->start_ns, cursor_of(job)});
}

/* Time in a queue is what the next thread did meanwhile, since that kept it from the request. */
static bool start_leg(const struct study *study, struct job *job)
{
    const struct sr_leg *leg = leg_of(job);
    uint32_t node;

    job->parent = SR_NO_NODE;
    job->is_before_birth = false;
    if (leg->start_ns >= cursor_of(job))
        return true;
    if (leg->kind == SR_LEG_QUEUED) {
        job->parent = add_node(study, job,
                               (struct sr_node_key){.parent = SR_NO_NODE,
                                                    .kind = SR_STEP_QUEUED,
                                                    .cause = SR_CAUSE_QUEUED,
                                                    .tid = leg->from_tid});
        if (job->parent == SR_NO_NODE)
            return false;
    }
    node = job->parent;
    if (leg->tid == SR_NO_TID) {
        node = add_node(study, job,
                        (struct sr_node_key){.parent = job->parent,
                                             .kind = SR_STEP_UNWOKEN,
                                             .cause = SR_CAUSE_UNKNOWN,
                                             .tid = SR_NO_TID,
                                             .number = SR_UNWOKEN_AT_END});
        if (node == SR_NO_NODE)
            return false;
    }
    sr_walk_turn(job->walk, leg->tid, leg->start_ns, node, leg->kind == SR_LEG_UNMARKED);
    return true;
}

/* A thread that is made for a request did not exist when the leg began. */
static bool pass_birth(const struct study *study, struct job *job)
{
    const struct sr_leg *leg = leg_of(job);
    uint32_t tid = job->is_before_birth ? SR_NO_TID : leg->from_tid, node = job->parent;

    job->is_before_birth = true;
    if (tid == SR_NO_TID)
        node = add_node(study, job,
                        (struct sr_node_key){.parent = job->parent,
                                             .kind = SR_STEP_UNKNOWN,
                                             .cause = SR_CAUSE_UNKNOWN,
                                             .tid = job->parent == SR_NO_NODE ? leg->tid : tid});
    sr_walk_turn(job->walk, tid, leg->start_ns, node, leg->kind == SR_LEG_UNMARKED);
    return tid != SR_NO_TID || node != SR_NO_NODE;
}

static bool begin(struct study *study, struct job *job)
{
    struct sr_studied *studied = job->studied;
    struct sr_window window = {request_of(job)->start_ns, cursor_of(job)};
    const struct sr_thread *thread =
        sr_history_thread(&study->history, request_of(job)->end_tid, window.to_ns);

    studied->tgid = thread ? thread->tgid : SR_NO_TID;
    studied->thread_name = thread ? thread->name : 0;
    studied->process_name = thread && thread->leader ? thread->leader->name : studied->thread_name;
    job->walk = calloc(1, sizeof(*job->walk));
    if (!job->walk)
        return false;
    study->open_walks++;
    job->legs_left = studied->route.legs.count;
    return sr_walk_start(job->walk, sr_reader_dict(study->reader), SR_NO_TID, window) &&
           start_leg(study, job);
}

static void drop_walk(struct study *study, struct job *job)
{
    if (!job->walk)
        return;
    sr_walk_free(job->walk);
    free(job->walk);
    job->walk = NULL;
    study->open_walks--;
}

static bool conclude(struct study *study, struct job *job, struct sr_error *err)
{
    struct sr_studied *studied = job->studied;
    const struct sr_request *request = request_of(job);
    struct sr_walk *walk = job->walk;
    bool ok;

    walk->window.from_ns = request->start_ns;
    if (studied->explanation) {
        *studied->explanation = (struct sr_explanation){
            .reader = study->reader,
            .tid = request->end_tid,
            .name = sr_dict_string(sr_reader_dict(study->reader), studied->thread_name)};
        ok = studied->is_brief ? sr_explanation_finish_briefly(walk, studied->explanation, err)
                               : sr_explanation_finish(walk, studied->explanation, err);
    } else {
        ok = sr_tree_finish(&walk->tree) || sr_fail_memory(err);
    }
    ok = ok && (sr_reasons_of_tree(&walk->tree, study->history.replay, &studied->reasons) ||
                sr_fail_memory(err));
    job->is_done = true;
    drop_walk(study, job);
    return ok;
}

/* Takes a job as far as the history at hand goes. */
static bool advance(struct study *study, struct job *job, struct sr_error *err)
{
    const struct sr_window held = study->history.held;
    bool ok = true;

    if (job->is_done || cursor_of(job) <= held.from_ns || cursor_of(job) > held.to_ns ||
        (!job->walk && study->open_walks == MAX_OPEN_WALKS))
        return true;
    if (!job->walk)
        ok = begin(study, job);
    while (ok && cursor_of(job) > request_of(job)->start_ns) {
        if (cursor_of(job) <= held.from_ns)
            return true;
        if (cursor_of(job) <= leg_of(job)->start_ns) {
            job->legs_left--;
            ok = start_leg(study, job);
        } else if (cursor_of(job) <= job->walk->window.from_ns) {
            ok = pass_birth(study, job);
        } else {
            ok = sr_walk_back(job->walk, &study->history);
        }
    }
    return ok ? conclude(study, job, err) : sr_fail_memory(err);
}

static bool walk_all(struct study *study, size_t history_bytes, struct sr_error *err)
{
    for (plan_pass(study); study->wanted.count; plan_pass(study)) {
        if (!sr_history_load(
                &study->history, study->reader, study->wanted.items, study->wanted.count,
                study->wanted.items[study->wanted.count - 1].end_ns, history_bytes, err))
            return false;
        do {
            for (size_t i = study->jobs.count; i--;)
                if (!advance(study, &study->jobs.items[i], err))
                    return false;
        } while (sr_history_go_back(&study->history));
    }
    return true;
}

bool sr_requests_study(struct sr_reader *reader, struct sr_studied *const *requests, size_t count,
                       size_t history_bytes, struct sr_error *err)
{
    struct study study = {.reader = reader};
    SR_ARRAY(struct sr_route *) routes = {0};
    bool ok = sr_array_reserve(&study.wanted, count);

    for (size_t i = 0; ok && i < count; i++)
        ok = sr_array_push(&routes, &requests[i]->route) &&
             sr_array_push(&study.jobs, (struct job){.studied = requests[i]});
    sr_array_sort(&study.jobs, compare_jobs);
    ok = (ok || sr_fail_memory(err)) && sr_routes_trace(reader, routes.items, routes.count, err) &&
         walk_all(&study, history_bytes ? history_bytes : SR_HISTORY_BYTES, err);
    for (size_t i = 0; i < study.jobs.count; i++)
        drop_walk(&study, &study.jobs.items[i]);
    sr_history_free(&study.history);
    sr_array_free(&study.jobs);
    sr_array_free(&study.wanted);
    sr_array_free(&routes);
    return ok;
}

void sr_studied_free(struct sr_studied *studied)
{
    sr_array_free(&studied->route.legs);
    sr_reasons_free(&studied->reasons);
}
