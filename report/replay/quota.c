/* Cgroups, and the stretches in which their quotas held waiting threads.
 *
 * The kernel says that a thread is throttled, but never that it no longer is. A quota comes back at
 * a refill, and a queue that is in debt needs several, so the last refill before anything of that
 * queue ran is the one that freed it. */
#include "report/replay/machine.h"

#include <string.h>

#define MAX_DEPTH 32 /* The rest of a deeper path counts as one name. */

struct child_key {
    uint64_t parent_node, name_hash;
};

struct queue_key {
    uint32_t node, cpu;
};

/* When one cgroup's queue on one CPU was throttled. */
struct queue {
    uint64_t count;
    struct sr_window spans[SR_QUOTA_HISTORY]; /* A ring. The latest ends at INT64_MAX if open. */
};

void sr_quota_init(struct sr_replay *replay)
{
    replay->cgroup_by_path = SR_MAP(uint32_t, struct sr_live_cgroup *);
    replay->cgroup_by_parent = SR_MAP(struct child_key, struct sr_live_cgroup *);
    replay->throttled_queues = SR_MAP(struct queue_key, struct queue);
}

void sr_quota_free(struct sr_replay *replay)
{
    for (size_t i = 0; i < replay->cgroup_nodes.count; i++)
        free(replay->cgroup_nodes.items[i]);
    sr_array_free(&replay->cgroup_nodes);
    sr_array_free(&replay->cgroups);
    sr_map_free(&replay->cgroup_by_path);
    sr_map_free(&replay->cgroup_by_parent);
    sr_map_free(&replay->throttled_queues);
}

static struct sr_live_cgroup *find_child(struct sr_replay *replay, struct sr_live_cgroup *parent,
                                         const char *name, size_t length)
{
    struct child_key key = {parent ? parent->node : UINT64_MAX, sr_hash_bytes(name, length)};
    struct sr_live_cgroup **slot = sr_map_put(&replay->cgroup_by_parent, &key), *child;

    if (!slot || *slot)
        return slot ? *slot : NULL;
    child = calloc(1, sizeof(*child));
    if (!child || !sr_array_push(&replay->cgroup_nodes, child)) {
        free(child);
        return NULL;
    }
    child->parent = parent;
    child->node = (uint32_t)replay->cgroup_nodes.count - 1;
    return *slot = child;
}

static struct sr_live_cgroup *find_path(struct sr_replay *replay, const char *path)
{
    struct sr_live_cgroup *cgroup = find_child(replay, NULL, "", 0);

    for (int depth = 1; cgroup && *(path += strspn(path, "/")); depth++) {
        size_t length = depth < MAX_DEPTH ? strcspn(path, "/") : strlen(path);

        cgroup = find_child(replay, cgroup, path, length);
        path += length;
    }
    return cgroup;
}

struct sr_live_cgroup *sr_quota_cgroup(struct sr_replay *replay, uint32_t path)
{
    const char *text = sr_dict_string(sr_reader_dict(replay->reader), path);
    struct sr_live_cgroup **slot;

    if (!text)
        return NULL;
    slot = sr_map_put(&replay->cgroup_by_path, &path);
    if (slot && !*slot)
        *slot = find_path(replay, text);
    if (!sr_machine_check(replay, slot && *slot))
        return NULL;
    if (!(*slot)->seen.path) {
        (*slot)->seen.path = path;
        (*slot)->seen.index = (uint32_t)replay->cgroups.count;
        sr_machine_check(replay, sr_array_push(&replay->cgroups, *slot));
    }
    return *slot;
}

void sr_quota_apply(struct sr_replay *replay, const struct sr_event *event)
{
    bool is_refill = event->type == SR_EVENT_REFILL;
    struct sr_live_cgroup *cgroup =
        sr_quota_cgroup(replay, is_refill ? event->refill.cgroup : event->cgroup.path);

    if (cgroup && is_refill) {
        cgroup->refills_ns[cgroup->refill_count++ % SR_QUOTA_HISTORY] = replay->now_ns;
    } else if (cgroup) {
        cgroup->seen.quota_ns = event->cgroup.quota_ns;
        cgroup->seen.period_ns = event->cgroup.period_ns;
        cgroup->seen.weight = event->cgroup.weight;
        cgroup->seen.shares = event->cgroup.shares;
    }
}

static const struct sr_live_cgroup *cgroup_of(const struct sr_live_thread *thread)
{
    return (const struct sr_live_cgroup *)thread->seen.cgroup;
}

/* The nearest cgroup with a quota, or else the thread's own. */
static const struct sr_live_cgroup *limit_of(const struct sr_live_thread *thread)
{
    for (const struct sr_live_cgroup *cgroup = cgroup_of(thread); cgroup; cgroup = cgroup->parent)
        if (cgroup->seen.quota_ns)
            return cgroup;
    return cgroup_of(thread);
}

struct refill {
    int64_t time_ns;
    const struct sr_live_cgroup *cgroup; /* NULL if there was none. */
};

/* The last refill of any quota above the thread that is after `after_ns` and not past `until_ns`.
 */
static struct refill last_refill(const struct sr_live_thread *thread, int64_t after_ns,
                                 int64_t until_ns)
{
    struct refill last = {after_ns, NULL};

    for (const struct sr_live_cgroup *cgroup = cgroup_of(thread); cgroup; cgroup = cgroup->parent) {
        for (uint64_t age = 1; age <= SR_MIN(cgroup->refill_count, SR_QUOTA_HISTORY); age++) {
            int64_t time_ns = cgroup->refills_ns[(cgroup->refill_count - age) % SR_QUOTA_HISTORY];

            if (time_ns > until_ns)
                continue;
            if (time_ns > last.time_ns)
                last = (struct refill){time_ns, cgroup};
            break;
        }
    }
    return last;
}

/* From Linux 6.18 a throttled queue goes on running threads, each until it throttles itself. */
static bool throttles_whole_queues(const struct sr_replay *replay)
{
    return !(sr_reader_header(replay->reader)->facts & SR_FACT_TASK_THROTTLING);
}

/* A quota does not hold these. */
static bool is_real_time(const struct sr_thread *thread)
{
    return thread->policy == SR_POLICY_FIFO || thread->policy == SR_POLICY_RR ||
           thread->policy == SR_POLICY_DEADLINE;
}

static struct queue *find_queue(const struct sr_replay *replay, const struct sr_live_thread *thread,
                                uint32_t cpu)
{
    const struct sr_live_cgroup *limit = limit_of(thread);

    if (!limit || !limit->has_queues || is_real_time(&thread->seen))
        return NULL;
    return sr_map_find(&replay->throttled_queues, &(struct queue_key){limit->node, cpu});
}

static struct sr_window *open_span(struct queue *queue)
{
    struct sr_window *span =
        queue && queue->count ? &queue->spans[(queue->count - 1) % SR_QUOTA_HISTORY] : NULL;

    return span && span->to_ns == INT64_MAX ? span : NULL;
}

static int64_t release_time(const struct sr_replay *replay, const struct sr_live_thread *thread,
                            int64_t since_ns)
{
    struct refill refill = last_refill(thread, since_ns, replay->now_ns);

    /* Without one, other CPUs gave back what they had not used, or the quota was lifted. */
    return refill.cgroup ? refill.time_ns : replay->now_ns;
}

void sr_quota_throttled(struct sr_replay *replay, const struct sr_live_thread *thread, uint32_t cpu)
{
    const struct sr_live_cgroup *limit = limit_of(thread);
    struct queue *queue;

    replay->throttling = true;
    if (!limit || !throttles_whole_queues(replay))
        return;
    queue = sr_map_put(&replay->throttled_queues, &(struct queue_key){limit->node, cpu});
    replay->cgroup_nodes.items[limit->node]->has_queues = true;
    if (sr_machine_check(replay, queue) && !open_span(queue))
        queue->spans[queue->count++ % SR_QUOTA_HISTORY] =
            (struct sr_window){replay->now_ns, INT64_MAX};
}

bool sr_quota_concerns(const struct sr_live_thread *thread)
{
    const struct sr_live_cgroup *limit = limit_of(thread);

    return thread->held != SR_NOT_HELD || (limit && limit->has_queues) ||
           sr_thread_is_depleted(thread);
}

void sr_quota_running(struct sr_replay *replay, const struct sr_live_thread *thread, uint32_t cpu)
{
    struct sr_window *span = open_span(find_queue(replay, thread, cpu));

    if (span)
        span->to_ns = release_time(replay, thread, span->from_ns);
}

static const struct sr_replay_cgroup *holder(const struct sr_live_thread *thread,
                                             const struct sr_throttling *hold)
{
    const struct sr_live_cgroup *cgroup = last_refill(thread, hold->start_ns, hold->end_ns).cgroup;

    if (!cgroup)
        cgroup = limit_of(thread);
    return cgroup ? &cgroup->seen : NULL;
}

/* The first of a queue's throttled stretches that reaches past `after_ns`; empty if none does. */
static struct sr_window next_span(const struct sr_replay *replay,
                                  const struct sr_live_thread *thread, uint32_t cpu,
                                  int64_t after_ns)
{
    const struct queue *queue = find_queue(replay, thread, cpu);

    for (uint64_t age = queue ? SR_MIN(queue->count, SR_QUOTA_HISTORY) : 0; age; age--) {
        struct sr_window span = queue->spans[(queue->count - age) % SR_QUOTA_HISTORY];

        if (span.to_ns == INT64_MAX)
            span.to_ns = release_time(replay, thread, span.from_ns);
        if (span.to_ns > SR_MAX(after_ns, span.from_ns))
            return span;
    }
    return (struct sr_window){0, 0};
}

bool sr_quota_shared_hold(const struct sr_replay *replay, const struct sr_live_thread *thread,
                          uint32_t cpu, struct sr_window window, struct sr_throttling *hold)
{
    struct sr_window span = next_span(replay, thread, cpu, window.from_ns);

    /* A thread that came after a refill may have found the queue freed, and merely empty. */
    if (span.to_ns && last_refill(thread, span.from_ns, window.from_ns).cgroup)
        span = next_span(replay, thread, cpu, span.to_ns);
    if (!sr_window_overlap(window, span.from_ns, span.to_ns))
        return false;
    *hold = (struct sr_throttling){.start_ns = SR_MAX(span.from_ns, window.from_ns),
                                   .end_ns = SR_MIN(span.to_ns, window.to_ns),
                                   .inferred = true};
    hold->cgroup = holder(thread, hold);
    return true;
}

/* When the hold ended that the thread itself showed as its wait began. */
static int64_t observed_end(const struct sr_replay *replay, const struct sr_live_thread *thread)
{
    const struct sr_move *move = thread->moves.count ? thread->moves.items : NULL;
    int64_t since_ns = thread->open.since_ns;
    struct sr_window span =
        next_span(replay, thread, move ? move->from_cpu : thread->open.cpu, since_ns);

    if (sr_window_holds(span, since_ns))
        return move ? SR_MIN(span.to_ns, move->time_ns) : span.to_ns;
    /* A waking shows only the queue that the thread was last on, which need not hold it. */
    if (thread->held == SR_HELD_AT_WAKING && (move || !throttles_whole_queues(replay)) &&
        !last_refill(thread, since_ns, replay->now_ns).cgroup)
        return since_ns;
    return release_time(replay, thread, since_ns);
}

struct sr_throttling sr_quota_own_hold(const struct sr_replay *replay,
                                       const struct sr_live_thread *thread, uint32_t switch_flags)
{
    struct sr_window wait = {thread->open.since_ns, replay->now_ns};
    struct sr_throttling shared, hold = {.start_ns = wait.from_ns, .end_ns = wait.from_ns};

    if (sr_thread_is_depleted(thread))
        return (struct sr_throttling){.start_ns = wait.from_ns,
                                      .end_ns = SR_MIN(thread->replenished_ns, wait.to_ns),
                                      .depleted = true};
    if (thread->held != SR_NOT_HELD) {
        hold.end_ns = observed_end(replay, thread);
    } else if (switch_flags & SR_SWITCH_NEXT_THROTTLED && throttles_whole_queues(replay) &&
               !sr_quota_shared_hold(replay, thread, thread->open.cpu, wait, &shared)) {
        hold.end_ns = last_refill(thread, wait.from_ns, wait.to_ns).time_ns;
        hold.inferred = true;
    }
    if (hold.end_ns > hold.start_ns)
        hold.cgroup = holder(thread, &hold);
    return hold;
}
