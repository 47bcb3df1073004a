/* Ties each of the subjects' waits to a request, a limit or a reclaim, and counts who else used
 * each disk meanwhile. */
#include "base/glob.h"
#include "base/units.h"
#include "report/replay/histogram.h"
#include "report/resources/tallies.h"
#include "sites/site.h"

#include <string.h>

/* The host's paging is stored once a second, and a request shows only when it completes. */
#define NEAR_NS (1200 * SR_MS)
/* From a completion to the waking that it causes, and from a limit's event to its switch. */
#define AT_ONCE_NS SR_MS
#define MAX_TALLIES 4096
#define MAX_REMEMBERED 16384
#define BY_THREAD 0x80000000U
#define NO_IO SR_IO_STAGES

/* Of a stack's frames, the match nearest the leaf counts. */
static const struct {
    const char *function;
    enum sr_stage_of_io stage;
} stages[] = {
    {"try_to_free_*pages", SR_IN_RECLAIM},
    {"try_to_compact_pages", SR_IN_RECLAIM},
    {"*mem_cgroup_handle_over_high", SR_IN_MEMORY_HIGH},
    {"do_swap_page", SR_IN_SWAP},
    {"shmem_swapin_*", SR_IN_SWAP},
    {"balance_dirty_pages*", SR_IN_DIRTY_PAGES},
    {"jbd2_log_wait_commit", SR_IN_JOURNAL},
    {"jbd2_complete_transaction", SR_IN_JOURNAL},
    {"__jbd2_log_wait_for_space", SR_IN_JOURNAL},
    {"wait_transaction_*", SR_IN_JOURNAL},
    {"start_this_handle", SR_IN_JOURNAL},
    {"xfs_log_force*", SR_IN_JOURNAL},
    {"xlog_grant_head_wait", SR_IN_JOURNAL},
    {"btrfs_commit_transaction", SR_IN_JOURNAL},
    {"btrfs_sync_log", SR_IN_JOURNAL},
    {"wait_current_trans", SR_IN_JOURNAL},
};

struct completion {
    int64_t time_ns; /* 0 for none. */
    struct sr_block block;
};

struct held_back {
    int64_t time_ns;
    struct sr_io_limit limit;
};

struct thread_state {
    struct completion last;
    struct held_back limits[SR_BLOCK_WRITE + 1];
    struct sr_reclaim high;
};

struct survey {
    const struct sr_resource_question *questions;
    size_t count;
    struct sr_resource_tallies tallies[SR_MAX_RESOURCE_QUESTIONS];
    struct sr_replay *replay;
    struct sr_classifier classifier;
    struct sr_map subjects; /* From an id to a bit for each question. */
    struct sr_map names, stages_of_stacks;
    bool failed;
};

static void *put(struct survey *survey, struct sr_map *map, const void *key, size_t most)
{
    void *value = map->count < most ? sr_map_put(map, key) : sr_map_find(map, key);

    survey->failed |= !value && map->count < most;
    return value;
}

/* Two ids of a file may have one text. */
static uint32_t same_name(struct survey *survey, uint32_t id)
{
    const char *text = sr_dict_string(survey->classifier.dict, id);
    uint32_t *first = text ? put(survey, &survey->names,
                                 &(uint64_t){sr_hash_bytes(text, strlen(text))}, MAX_REMEMBERED)
                           : NULL;

    if (first && !*first)
        *first = id;
    return first ? *first : text ? id : 0;
}

static uint32_t questions_about(const struct survey *survey, const struct sr_thread *thread)
{
    const uint32_t *of_process = thread ? sr_map_find(&survey->subjects, &thread->tgid) : NULL;
    const uint32_t *of_thread =
        thread ? sr_map_find(&survey->subjects, &(uint32_t){thread->tid | BY_THREAD}) : NULL;

    return (of_process ? *of_process : 0) | (of_thread ? *of_thread : 0);
}

static bool is_near(struct sr_window window, int64_t time_ns)
{
    return time_ns >= window.from_ns - NEAR_NS && time_ns - NEAR_NS < window.to_ns;
}

static int64_t latency_ns(const struct sr_block *block)
{
    return ((int64_t)block->queue_us + block->device_us) * SR_US;
}

static void add_request(struct sr_traffic *traffic, const struct sr_block *block)
{
    if (latency_ns(block) > traffic->slowest_queue_ns + traffic->slowest_device_ns) {
        traffic->slowest_queue_ns = block->queue_us * SR_US;
        traffic->slowest_device_ns = block->device_us * SR_US;
    }
    traffic->count++;
    traffic->read_bytes += block->op == SR_BLOCK_READ ? block->bytes : 0;
    traffic->written_bytes += block->op == SR_BLOCK_WRITE ? block->bytes : 0;
    traffic->queue_ns = sr_add_ns(traffic->queue_ns, block->queue_us * SR_US);
    traffic->device_ns = sr_add_ns(traffic->device_ns, block->device_us * SR_US);
}

static void count_use(struct survey *survey, struct sr_resource_tallies *tallies,
                      const struct sr_thread *thread, const struct sr_block *block, bool is_subject,
                      int64_t ns)
{
    const struct sr_thread *leader = thread && thread->leader ? thread->leader : thread;
    bool is_process = thread && !(thread->flags & SR_THREAD_KERNEL);
    uint32_t tgid = is_process ? thread->tgid : SR_NO_TID;
    uint32_t cgroup = same_name(survey, block->cgroup);
    const char *path = sr_dict_string(survey->classifier.dict, cgroup);
    bool has_cgroup = path && path[0] && path[1];
    struct sr_user_key key = {same_name(survey, block->device),
                              is_process ? same_name(survey, leader->name) : 0,
                              is_process ? 0 : cgroup, is_subject ? thread->tgid : 0};
    struct sr_user_tally *tally = put(survey, &tallies->users, &key, MAX_TALLIES);

    if (!tally)
        return;
    if (!tally->user.traffic.count)
        tally->user = (struct sr_disk_user){tgid, key.name, cgroup, .kernel = true};
    if (has_cgroup)
        tally->user.cgroup = cgroup;
    tally->user.kernel &= thread && !is_process;
    tally->user.several |= tally->user.tgid != tgid;
    tally->is_known |= thread || has_cgroup;
    tally->in_flight_ns = sr_add_ns(tally->in_flight_ns, ns);
    add_request(&tally->user.traffic, block);
}

static void see_block(struct survey *survey, const struct sr_event *event)
{
    const struct sr_block *block = &event->block;
    const struct sr_thread *thread = sr_replay_find_thread(survey->replay, block->tid);
    const struct sr_cpu *cpu = sr_replay_find_cpu(survey->replay, event->cpu);
    uint32_t about = questions_about(survey, thread);
    struct completion completion = {event->time_ns, *block};

    if (thread)
        ((struct thread_state *)thread->data)->last = completion;
    if (cpu)
        *(struct completion *)cpu->data = completion;
    for (size_t i = 0; i < survey->count; i++) {
        struct sr_window window = survey->questions[i].window;
        int64_t ns =
            sr_window_overlap(window, event->time_ns - latency_ns(block) - 1, event->time_ns);

        if (ns)
            count_use(survey, &survey->tallies[i], thread, block, about >> i & 1, ns);
        if (about >> i & 1 && block->op == SR_BLOCK_READ && is_near(window, event->time_ns))
            survey->tallies[i].read_near_bytes += block->bytes;
    }
}

static struct sr_candidate_tally *charge(struct survey *survey, size_t question,
                                         struct sr_candidate_key key, int64_t ns)
{
    struct sr_candidate_tally *tally;

    key.device = same_name(survey, key.device);
    key.cgroup = same_name(survey, key.cgroup);
    tally = put(survey, &survey->tallies[question].candidates, &key, MAX_TALLIES);
    if (tally)
        tally->ns = sr_add_ns(tally->ns, ns);
    return tally;
}

static void charge_memory(struct survey *survey, size_t question, const struct sr_reclaim *reclaim,
                          int64_t ns)
{
    struct sr_candidate_key key = {sr_resource_of_reclaim(reclaim->kind),
                                   .cgroup = reclaim->cgroup};
    struct sr_candidate_tally *tally = charge(survey, question, key, ns);

    if (tally)
        tally->limit_bytes = reclaim->limit_bytes;
}

static void see_reclaim(struct survey *survey, const struct sr_event *event)
{
    struct sr_reclaim reclaim = event->reclaim;
    const struct sr_thread *thread = sr_replay_find_thread(survey->replay, reclaim.tid);
    int64_t from_ns =
        event->time_ns - (int64_t)SR_MIN(reclaim.duration_ns, (uint64_t)event->time_ns);
    uint32_t about = questions_about(survey, thread);

    reclaim.cgroup = same_name(survey, reclaim.cgroup);
    if (about && reclaim.kind == SR_RECLAIM_HIGH)
        ((struct thread_state *)thread->data)->high = reclaim;
    for (size_t i = 0; i < survey->count; i++) {
        struct sr_resource_tallies *tallies = &survey->tallies[i];
        int64_t ns = sr_window_overlap(survey->questions[i].window, from_ns, event->time_ns);

        if (!(about >> i & 1) || !is_near(survey->questions[i].window, event->time_ns))
            continue;
        if (reclaim.kind != SR_RECLAIM_COMPACTION)
            tallies->reclaim_near = reclaim;
        tallies->freed_near_bytes += reclaim.bytes;
        tallies->stage_ns[SR_IN_RECLAIM] = sr_add_ns(tallies->stage_ns[SR_IN_RECLAIM], ns);
        charge_memory(survey, i, &reclaim, ns);
    }
}

static void see_paging(struct survey *survey, const struct sr_event *event)
{
    for (size_t i = 0; i < survey->count; i++) {
        struct sr_paging *sum = &survey->tallies[i].paging_near;

        if (!is_near(survey->questions[i].window, event->time_ns))
            continue;
        if (!sum->total_bytes || event->paging.available_bytes < sum->available_bytes)
            sum->available_bytes = event->paging.available_bytes;
        sum->total_bytes = event->paging.total_bytes;
        sum->evicted_bytes += event->paging.evicted_bytes;
        sum->reread_bytes += event->paging.reread_bytes;
    }
}

static bool on_event(void *context, const struct sr_event *event)
{
    struct survey *survey = context;
    const struct sr_thread *thread;

    if (event->type == SR_EVENT_BLOCK)
        see_block(survey, event);
    else if (event->type == SR_EVENT_RECLAIM)
        see_reclaim(survey, event);
    else if (event->type == SR_EVENT_PAGING)
        see_paging(survey, event);
    else if (event->type == SR_EVENT_IO_LIMIT && event->io_limit.op <= SR_BLOCK_WRITE &&
             (thread = sr_replay_find_thread(survey->replay, event->io_limit.tid)))
        ((struct thread_state *)thread->data)->limits[event->io_limit.op] =
            (struct held_back){event->time_ns, event->io_limit};
    return !survey->failed;
}

static uint32_t read_stage(struct survey *survey, uint32_t stack_id)
{
    const struct sr_dict *dict = survey->classifier.dict;
    const struct sr_stack *stack = sr_dict_stack(dict, stack_id);
    enum sr_role role = sr_mechanisms[sr_kernel_mechanism(&survey->classifier, stack_id)].role;

    for (size_t i = 0; stack && i < stack->depth; i++) {
        const struct sr_frame *frame = sr_dict_frame(dict, stack->frames[i]);
        const char *name = frame ? sr_dict_string(dict, frame->name) : NULL;

        for (size_t row = 0; name && row < SR_COUNT(stages); row++)
            if (sr_glob_matches(stages[row].function, name))
                return stages[row].stage;
    }
    return role == SR_ROLE_IO || role == SR_ROLE_UNKNOWN ? SR_IN_REQUEST : NO_IO;
}

static uint32_t stage_of(struct survey *survey, uint32_t stack)
{
    uint32_t *known = put(survey, &survey->stages_of_stacks, &stack, MAX_REMEMBERED);

    if (known && !*known)
        *known = read_stage(survey, stack) + 1;
    return known ? *known - 1 : read_stage(survey, stack);
}

static const struct sr_block *last_since(const struct sr_thread *thread, int64_t since_ns)
{
    const struct thread_state *state = thread ? thread->data : NULL;

    return state && state->last.time_ns > SR_MAX(since_ns, 0) ? &state->last.block : NULL;
}

/* The request that a sleep was for: its thread's own; that of a journal's thread that woke it; or
 * the one whose completion did. A writer that is slowed has only its earlier pages to show. */
static const struct sr_block *awaited_by(const struct survey *survey,
                                         const struct sr_interval *sleep, uint32_t stage)
{
    const struct sr_wake *wake = sleep->wake;
    const struct sr_cpu *cpu = wake ? sr_replay_find_cpu(survey->replay, wake->cpu) : NULL;
    const struct completion *here = cpu ? cpu->data : NULL;
    const struct sr_block *found = last_since(sleep->thread, sleep->since_ns);

    if (!found && wake && wake->waker && (wake->waker->flags & SR_THREAD_KERNEL))
        found = last_since(wake->waker, sleep->since_ns);
    if (!found && here && !wake->timer && (sleep->flags & SR_INTERVAL_IOWAIT) &&
        here->time_ns > SR_MAX(sleep->since_ns, wake->time_ns - AT_ONCE_NS))
        found = &here->block;
    if (!found && stage == SR_IN_DIRTY_PAGES)
        found = last_since(sleep->thread->leader, 0);
    return found;
}

/* A limit may be holding others' requests, and not the one that this thread slept through. */
static const struct sr_io_limit *limit_on(const struct sr_interval *sleep,
                                          const struct sr_block *awaited, uint32_t stage)
{
    const struct thread_state *state = sleep->thread->data;
    bool reads =
        stage == SR_IN_SWAP || (stage == SR_IN_REQUEST && awaited && awaited->op == SR_BLOCK_READ);
    bool is_known = awaited || stage != SR_IN_REQUEST;

    if (awaited && stage != SR_IN_DIRTY_PAGES &&
        latency_ns(awaited) > (sleep->end_ns - sleep->since_ns) / 2)
        return NULL;
    for (uint32_t op = SR_BLOCK_READ; op <= SR_BLOCK_WRITE; op++) {
        const struct held_back *held = &state->limits[op];

        if (held->time_ns && held->time_ns <= sleep->since_ns &&
            sleep->since_ns - held->time_ns < AT_ONCE_NS &&
            (!is_known || reads == (op == SR_BLOCK_READ)))
            return &held->limit;
    }
    return NULL;
}

static void charge_sleep(struct survey *survey, size_t question, const struct sr_interval *sleep,
                         uint32_t stage, int64_t ns)
{
    const struct sr_block *awaited = awaited_by(survey, sleep, stage);
    const struct sr_io_limit *limit = limit_on(sleep, awaited, stage);
    struct sr_reclaim high = ((const struct thread_state *)sleep->thread->data)->high;
    struct sr_candidate_key key = {SR_RESOURCE_DEVICE, .device = awaited ? awaited->device : 0};
    /* A network file system's fault has no request. */
    bool faults = (!awaited || awaited->op == SR_BLOCK_READ) &&
                  sr_kernel_mechanism(&survey->classifier, sleep->kernel_stack) == SR_BY_PAGE_FAULT;
    struct sr_candidate_tally *tally;

    if (stage == SR_IN_MEMORY_HIGH) {
        high.kind = SR_RECLAIM_HIGH;
        charge_memory(survey, question, &high, ns);
        return;
    }
    if (limit)
        key = (struct sr_candidate_key){SR_RESOURCE_IO_LIMIT, limit->device, limit->cgroup,
                                        limit->op};
    else if (!awaited && sleep->object)
        key.device = sleep->object->device;
    tally = charge(survey, question, key, ns);
    if (!tally)
        return;
    if (limit) {
        tally->limit_bytes = limit->bytes_per_s;
        tally->limit_ops = limit->ops_per_s;
    } else if (stage == SR_IN_SWAP) {
        tally->swapping_ns = sr_add_ns(tally->swapping_ns, ns);
    } else if (stage == SR_IN_REQUEST && (faults || (awaited && awaited->op == SR_BLOCK_READ))) {
        tally->reading_ns = sr_add_ns(tally->reading_ns, ns);
        tally->faulting_ns = sr_add_ns(tally->faulting_ns, faults ? ns : 0);
    }
    /* One that only happened to complete beside the waking shows the disk, and no more. */
    if (awaited && (awaited->tid == sleep->thread->tid ||
                    latency_ns(awaited) < sleep->end_ns - sleep->since_ns + AT_ONCE_NS))
        add_request(&tally->awaited, awaited);
}

static bool on_interval(void *context, const struct sr_interval *interval)
{
    struct survey *survey = context;
    uint32_t about, stage;

    if (interval->state != SR_BLOCKED &&
        (interval->state != SR_SLEEPING || !(interval->flags & SR_INTERVAL_IOWAIT)))
        return true;
    about = questions_about(survey, interval->thread);
    stage = about ? stage_of(survey, interval->kernel_stack) : NO_IO;
    /* A reclaim's own event has all its time. */
    for (size_t i = 0; stage != NO_IO && stage != SR_IN_RECLAIM && i < survey->count; i++) {
        int64_t *stage_ns = &survey->tallies[i].stage_ns[stage];
        int64_t ns =
            sr_window_overlap(survey->questions[i].window, interval->start_ns, interval->end_ns);

        if (about >> i & 1 && ns) {
            *stage_ns = sr_add_ns(*stage_ns, ns);
            charge_sleep(survey, i, interval, stage, ns);
        }
    }
    return !survey->failed;
}

static struct sr_window enrol(struct survey *survey)
{
    struct sr_window span = {INT64_MAX, 0};

    for (size_t i = 0; i < survey->count; i++) {
        const struct sr_resource_question *question = &survey->questions[i];

        survey->tallies[i].candidates = SR_MAP(struct sr_candidate_key, struct sr_candidate_tally);
        survey->tallies[i].users = SR_MAP(struct sr_user_key, struct sr_user_tally);
        span.from_ns = SR_MIN(span.from_ns, SR_MAX(question->window.from_ns - NEAR_NS, 0));
        span.to_ns = SR_MAX(span.to_ns, sr_add_ns(question->window.to_ns, NEAR_NS));
        for (size_t n = 0; n < question->id_count; n++) {
            uint32_t key = question->ids[n] | (question->by_thread ? BY_THREAD : 0);
            uint32_t *bits = put(survey, &survey->subjects, &key, SIZE_MAX);

            if (bits && question->ids[n] != SR_NO_TID)
                *bits |= 1U << i;
        }
    }
    return span;
}

bool sr_find_resources(struct sr_reader *reader, const struct sr_resource_question *questions,
                       size_t count, struct sr_resource *answers, struct sr_error *err)
{
    struct survey survey = {.questions = questions,
                            .count = count,
                            .classifier = sr_classifier_new(sr_reader_dict(reader)),
                            .subjects = SR_MAP(uint32_t, uint32_t),
                            .names = SR_MAP(uint64_t, uint32_t),
                            .stages_of_stacks = SR_MAP(uint32_t, uint32_t)};
    const struct sr_observer observer = {.context = &survey,
                                         .thread_data_bytes = sizeof(struct thread_state),
                                         .cpu_data_bytes = sizeof(struct completion),
                                         .releases_threads = true,
                                         .interval = on_interval,
                                         .event = on_event};
    struct sr_window span;
    bool ok;

    memset(answers, 0, count * sizeof(*answers));
    if (!count || !(sr_reader_header(reader)->classes & (SR_CLASS_BLOCK | SR_CLASS_MEMORY)))
        return true;
    span = enrol(&survey);
    survey.replay = sr_replay_new(reader, &observer);
    ok = survey.replay && !survey.failed ? sr_replay_run(survey.replay, span, err)
                                         : sr_fail_memory(err);
    for (size_t i = 0; i < count; i++) {
        ok = ok && (sr_resource_conclude(&survey.tallies[i], questions[i].window, &answers[i]) ||
                    sr_fail_memory(err));
        sr_map_free(&survey.tallies[i].candidates);
        sr_map_free(&survey.tallies[i].users);
    }
    sr_replay_free(survey.replay);
    sr_classifier_free(&survey.classifier);
    sr_map_free(&survey.subjects);
    sr_map_free(&survey.names);
    sr_map_free(&survey.stages_of_stacks);
    return ok;
}
