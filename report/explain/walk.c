#include "report/explain/walk.h"

#include "report/explain/charge.h"
#include "report/replay/frames.h"

#include <string.h>

#define MAX_SHOWN_HOPS 8
#define MAX_SEEN_STAYS 16
/* Paths multiply where threads wake each other at random. Past this, new ones keep their ends. */
#define MAX_UNFOLDED_NODES 20000

struct sr_hop {
    int64_t from_ns;  /* It counts from here to the cursor. */
    int64_t floor_ns; /* The part of that bound which is not the start of a sleep. */
    int64_t sleep_end_ns;
    /* Whose history counts. With SR_NO_TID, the time goes straight to the node. */
    uint32_t tid;
    uint32_t sleeper_tid; /* Whose sleep bounds it; or SR_NO_TID. */
    uint32_t node, depth;
    uint32_t io_node; /* The first wait for I/O on the path; or SR_NO_NODE. */
    bool inferred, holds_lock;
    uint32_t lock, release_kernel_stack, release_user_stack;
    uint64_t lock_site;   /* Of the lock in user space that this thread let go of; or 0. */
    uint32_t lock_serial; /* Of that lock's object; or 0 if it is not known. */
    bool in_convoy;
    /* The later part of a whole wait: sleeps that timed out just before it share its waker. */
    struct {
        uint64_t site;
        uint32_t waker_tid;
        int64_t ran_ns;
        bool inferred;
    } retry;
    /* These two belong to the current history. */
    const struct sr_thread *thread;
    struct sr_stay *sleep;
};

static struct sr_hop *top(const struct sr_walk *walk)
{
    return &walk->hops.items[walk->hops.count - 1];
}

static bool push(struct sr_walk *walk, struct sr_hop hop)
{
    if (hop.node == SR_NO_NODE)
        return false;
    hop.from_ns = SR_MAX(hop.from_ns, hop.floor_ns);
    hop.tid = hop.thread ? hop.thread->tid : SR_NO_TID;
    if (hop.from_ns >= walk->cursor_ns)
        return true;
    if (hop.sleep)
        hop.sleep->followed = true;
    return sr_array_push(&walk->hops, hop);
}

static void pop(struct sr_walk *walk)
{
    struct sr_stay *sleep = top(walk)->sleep;

    walk->hops.count--;
    if (sleep && sleep != top(walk)->sleep)
        sleep->followed = false;
}

/* The node under which the next thread's time goes. Deep in a chain, one node stands for all. */
static uint32_t pass_through(struct sr_walk *walk, const struct sr_node_key *key, uint32_t depth,
                             struct sr_time_span span)
{
    struct sr_node_key fold = {.parent = key->parent, .kind = SR_STEP_FOLD, .tid = SR_NO_TID};
    uint32_t id = key->parent;
    struct sr_node *node;

    if (id == SR_NO_NODE)
        return sr_tree_visit(&walk->tree, key, span);
    if (sr_tree_key(&walk->tree, id)->kind != SR_STEP_FOLD) {
        if (depth < MAX_SHOWN_HOPS &&
            (walk->tree.nodes.count < MAX_UNFOLDED_NODES || sr_map_find(&walk->tree.nodes, key)))
            return sr_tree_visit(&walk->tree, key, span);
        id = sr_tree_visit(&walk->tree, &fold, span);
        if (id == SR_NO_NODE)
            return id;
        sr_tree_node(&walk->tree, id)->first_hop = depth;
    }
    node = sr_tree_node(&walk->tree, id);
    node->hops = SR_MAX(node->hops, depth + 1 - node->first_hop);
    return id;
}

/* One sleep, as the walk meets it. */
struct wait {
    const struct sr_charge *charge;
    struct sr_stay *sleep;
    const struct sr_lock_stay *lock; /* NULL unless it is for a kernel lock. */
    struct sr_time_span span;        /* The lock wait's, which can hold several sleeps. */
    struct sr_node_key key;
    struct sr_hop next; /* What all the hops that it pushes share. */
};

static struct sr_node_key wait_key(const struct sr_charge *charge, const struct sr_lock_stay *lock)
{
    const struct sr_stay *sleep = charge->stay;
    bool io = sleep->flags & SR_INTERVAL_IOWAIT;
    struct sr_node_key key;

    if (lock) {
        key = sr_charge_lock_key(charge, lock);
        if (key.kernel_stack)
            return key;
    } else {
        key = sr_charge_key(charge, io ? SR_STEP_IO : SR_STEP_ASLEEP,
                            io ? SR_CAUSE_IO : SR_CAUSE_SLEEP);
        key.detail = sleep->task_state;
        key.label = sleep->source_class == SR_WORK_ITEM ? sleep->source_name : 0;
    }
    key.has_owner = !lock && sleep->holder && sleep->object.kind == SR_OBJECT_FUTEX;
    if (!lock && (sleep->object.name || sleep->object.port)) {
        key.object = sleep->object;
        key.object.serial = 0;
        key.object.flags &= ~(uint32_t)SR_OBJECT_SENT_LAST;
    }
    key.kernel_stack = sleep->kernel_stack;
    key.user_stack = sleep->user_stack;
    return key;
}

/* Ends the path at the sleeper itself: no thread had a hand in this part of its sleep. */
static bool push_end(struct sr_walk *walk, const struct wait *wait, enum sr_step_kind kind,
                     int64_t floor_ns)
{
    const struct sr_stay *sleep = wait->sleep;
    struct sr_node_key key = {.kind = kind, .cause = wait->key.cause, .tid = SR_NO_TID};
    struct sr_interruption source = {.span = sleep->span, .work_class = SR_WORK_NONE};
    struct sr_hop hop = wait->next;

    if (kind == SR_STEP_SOFTIRQ) {
        key.cause = SR_CAUSE_SOFTIRQ;
    } else if (key.cause == SR_CAUSE_SLEEP && hop.io_node != SR_NO_NODE) {
        /* Whoever finishes an I/O is idle until the device answers, and is not to blame. */
        key = (struct sr_node_key){
            .parent = hop.io_node, .kind = SR_STEP_DEVICE, .cause = SR_CAUSE_IO, .tid = SR_NO_TID};
        hop.node = sr_charge_visit_work(wait->charge, key, &source);
        hop.floor_ns = floor_ns;
        return push(walk, hop);
    } else if (key.cause == SR_CAUSE_SLEEP && kind == SR_STEP_TIMER) {
        key.cause = SR_CAUSE_TIMER;
    }
    if (kind == SR_STEP_UNWOKEN && sleep->waker)
        source.number = SR_UNWOKEN_SIGNALLED;
    else if (kind == SR_STEP_UNWOKEN &&
             sleep->span.end_ns >=
                 sr_reader_status(sr_replay_reader(walk->history->replay))->end_ns)
        source.number = SR_UNWOKEN_AT_END;
    else if (kind == SR_STEP_DEVICE || kind == SR_STEP_SOFTIRQ)
        source = (struct sr_interruption){.span = sleep->span,
                                          .work_class = (enum sr_work_class)sleep->source_class,
                                          .number = sleep->source_number,
                                          .name = sleep->source_name};
    key.parent = sr_tree_visit(&walk->tree, &wait->key, wait->span);
    if (key.parent == SR_NO_NODE)
        return false;
    hop.node = sr_charge_visit_work(wait->charge, key, &source);
    hop.floor_ns = floor_ns;
    return push(walk, hop);
}

static bool push_thread(struct sr_walk *walk, const struct wait *wait, struct sr_hop hop)
{
    /* The first wait for I/O on a path is never folded away: time may come back to it. */
    if (wait->key.kind == SR_STEP_IO && hop.io_node == SR_NO_NODE)
        hop.node = hop.io_node = sr_tree_visit(&walk->tree, &wait->key, wait->span);
    else
        hop.node = pass_through(walk, &wait->key, hop.depth - 1, wait->span);
    return push(walk, hop);
}

static void note_release(struct sr_hop *hop, const struct sr_stay *sleep)
{
    hop->holds_lock = true;
    hop->release_kernel_stack = sleep->waker_kernel_stack;
    hop->release_user_stack = sleep->waker_user_stack;
}

/* Whoever wakes a lock's waiter was holding the lock. If that thread had waited for it too, then
 * until its turn came the lock was with the one that woke it, and so on back. */
static bool follow_lock(struct sr_walk *walk, const struct wait *wait)
{
    const struct sr_hop *current = top(walk);
    const struct sr_stay *sleep = wait->sleep;
    const struct sr_dict *dict = sr_reader_dict(sr_replay_reader(walk->history->replay));
    bool was_released = sleep->waker && !sr_stack_sends_signal(dict, sleep->waker_kernel_stack);
    struct sr_hop hop = wait->next;

    hop.thread = was_released ? sleep->waker : wait->lock->owner;
    if (!hop.thread)
        return push_end(walk, wait, SR_STEP_UNWOKEN, 0);
    hop.holds_lock = true;
    hop.lock = wait->lock->lock;
    hop.inferred = !was_released;
    if (was_released)
        note_release(&hop, sleep);
    if (!current->holds_lock || current->lock != hop.lock)
        return push_thread(walk, wait, hop);
    hop.from_ns = current->from_ns;
    hop.sleeper_tid = SR_NO_TID;
    hop.node = current->node;
    hop.depth = current->depth;
    return push(walk, hop);
}

/* A work item or a packet splits the sleep: first it waits for whoever asks for that work, then
 * for the work to be done. The later part goes on top. */
static bool follow_work(struct sr_walk *walk, const struct wait *wait)
{
    const struct sr_stay *sleep = wait->sleep;
    struct sr_hop before = wait->next, after = wait->next;

    before.thread = sleep->queuer;
    before.inferred = sleep->source_class == SR_WORK_SOFTIRQ;
    /* A sleep that reaches the history's edge may turn out to have begun earlier. */
    if ((sleep->queued_ns > before.from_ns || before.from_ns <= walk->history->held.from_ns) &&
        !(before.thread ? push_thread(walk, wait, before)
                        : push_end(walk, wait, SR_STEP_DEVICE, 0)))
        return false;
    if (!sleep->waker)
        return push_end(walk, wait, SR_STEP_SOFTIRQ, sleep->queued_ns);
    after.thread = sleep->waker;
    after.floor_ns = sleep->queued_ns;
    return push_thread(walk, wait, after);
}

static struct sr_site site_of(struct sr_walk *walk, const struct sr_stay *sleep)
{
    bool iowait = sleep->flags & SR_INTERVAL_IOWAIT;
    const uint32_t key[] = {sleep->kernel_stack, sleep->user_stack,
                            1 + 2U * sleep->task_state + iowait};
    struct sr_met_site *met = &walk->met_sites[(key[0] + key[1]) % SR_COUNT(walk->met_sites)];
    struct sr_site site;

    if (memcmp(met->key, key, sizeof(key)) != 0) {
        memcpy(met->key, key, sizeof(key));
        met->site = sr_site_of(&walk->tree.classifier, (struct sr_stacks){key[0], key[1]},
                               (enum sr_task_state)sleep->task_state, iowait);
    }
    site = met->site;
    if (sleep->holder && sleep->object.kind == SR_OBJECT_FUTEX)
        sr_site_see_owner(&site);
    return site;
}

static bool last_waited_at(struct sr_walk *walk, const struct sr_thread *thread, uint64_t site)
{
    struct sr_thread_past *past = thread->data;

    for (size_t i = sr_track_rank(&past->stays, walk->cursor_ns), seen = 0;
         i-- && seen < MAX_SEEN_STAYS; seen++)
        if (sr_stay_is_asleep(&past->stays.items[i]) &&
            site_of(walk, &past->stays.items[i]).identity == site)
            return true;
    return false;
}

/* As with a kernel lock, each holder in turn goes under the one wait, so a convoy is no staircase.
 */
static bool follow_user_lock(struct sr_walk *walk, const struct wait *wait,
                             const struct sr_hop *current, struct sr_hop hop, uint64_t site)
{
    uint32_t serial = wait->sleep->object.serial;

    hop.lock_site = site;
    hop.lock_serial = serial;
    hop.in_convoy = last_waited_at(walk, hop.thread, site);
    /* One place can take several locks, as a transfer between two accounts does. */
    if (current->lock_site != site ||
        (serial && current->lock_serial && serial != current->lock_serial))
        return push_thread(walk, wait, hop);
    hop.node = current->node;
    hop.depth = current->depth;
    return push(walk, hop);
}

/* The thread to follow from a sleep that timed out; or NULL. Notes the sleep for the one before. */
static const struct sr_thread *retried_for(struct sr_walk *walk, const struct sr_stay *sleep,
                                           const struct sr_site *site)
{
    struct sr_hop *hop = top(walk);
    const struct sr_thread *waker = sleep->waker ? sleep->waker : sleep->queuer;
    bool goes_on = hop->retry.site == site->identity && hop->retry.ran_ns <= SR_MAX_RETRY_NS;

    hop->retry.ran_ns = 0;
    if (goes_on && sleep->ending == SR_ENDED_BY_TIMER)
        return sr_history_thread(walk->history, hop->retry.waker_tid, walk->cursor_ns);
    hop->retry.site =
        waker && site->what && sr_site_role(site) != SR_ROLE_PAUSE ? site->identity : 0;
    hop->retry.waker_tid = waker ? waker->tid : SR_NO_TID;
    hop->retry.inferred = !sleep->waker;
    return NULL;
}

static bool is_of_holder(const struct sr_stay *sleep, const struct sr_thread *thread)
{
    return thread &&
           (sr_object_has_owner(sleep->object.kind) ? thread == sleep->holder
                                                    : thread->tgid == sleep->holder->tgid);
}

/* The object shows who had it, though that one did not end the sleep. It had it until it let go,
 * and only the rest is the waker's. The later part goes on top. */
static bool follow_holder(struct sr_walk *walk, struct wait *wait, const struct sr_thread *waker,
                          uint64_t site)
{
    const struct sr_stay *sleep = wait->sleep;
    const struct sr_hop current = *top(walk);
    struct sr_hop before = wait->next, after = wait->next;

    before.thread = sleep->holder;
    before.inferred = !sr_object_has_owner(sleep->object.kind);
    if (!follow_user_lock(walk, wait, &current, before, site))
        return false;
    if (sleep->released_ns >= walk->cursor_ns)
        return true;
    after.thread = waker;
    after.floor_ns = sleep->released_ns;
    return waker ? follow_user_lock(walk, wait, &current, after, site)
                 : push_end(walk, wait, SR_STEP_UNWOKEN, sleep->released_ns);
}

/* A runtime's or a server's own wait is not the futex or the descriptor that it is built on. */
static bool names_wait(const struct sr_site *site, enum sr_object_kind kind)
{
    if (site->mechanism == SR_BY_GIL || site->mechanism == SR_BY_DATABASE_LOCK)
        return false;
    return site->mechanism != SR_BY_CLIENT || sr_object_is_socket(kind);
}

static bool follow_sleep(struct sr_walk *walk, const struct sr_charge *charge,
                         struct sr_stay *sleep)
{
    const struct sr_hop *current = top(walk);
    struct sr_thread_past *past = charge->thread->data;
    struct sr_site site = site_of(walk, sleep);
    bool on_lock = sr_site_role(&site) == SR_ROLE_LOCK, signalled;
    const struct sr_thread *waker;
    int64_t ignored_ns = 0;
    struct wait wait = {
        .charge = charge,
        .sleep = sleep,
        .lock = sr_track_look(&past->locks, &ignored_ns, walk->cursor_ns),
        .next = {.from_ns = SR_MAX(current->from_ns, sleep->span.start_ns),
                 .sleep_end_ns = sleep->span.end_ns,
                 .sleeper_tid = charge->thread->tid,
                 .depth = current->depth + 1,
                 .io_node = current->io_node,
                 .sleep = sleep},
    };

    wait.span = wait.lock ? wait.lock->span : sleep->span;
    wait.key = wait_key(charge, wait.lock);
    if (!names_wait(&site, (enum sr_object_kind)sleep->object.kind))
        wait.key.object = (struct sr_object_key){0};
    if (wait.lock)
        return follow_lock(walk, &wait);
    signalled = sleep->waker &&
                sr_stack_sends_signal(walk->tree.classifier.dict, sleep->waker_kernel_stack);
    waker = signalled ? NULL : sleep->waker;
    if (sleep->holder && sleep->holder != charge->thread && !is_of_holder(sleep, waker) &&
        (on_lock || (sr_site_role(&site) == SR_ROLE_WRITE && sleep->ending == SR_ENDED_UNSEEN)))
        return follow_holder(walk, &wait, waker, site.identity);
    if (on_lock && signalled)
        return push_end(walk, &wait, SR_STEP_UNWOKEN, 0);
    wait.next.thread = retried_for(walk, sleep, &site);
    wait.next.inferred = wait.next.thread && current->retry.inferred;
    if (sleep->queued_ns >= 0 && (sleep->waker || sleep->source_class == SR_WORK_SOFTIRQ))
        return follow_work(walk, &wait);
    if (sleep->waker)
        wait.next.thread = sleep->waker;
    /* Its lock events were lost, or the kernel has none. */
    if (sleep->waker && sr_site_is_kernel_lock(&site))
        note_release(&wait.next, sleep);
    if (wait.next.thread)
        return on_lock ? follow_user_lock(walk, &wait, current, wait.next, site.identity)
                       : push_thread(walk, &wait, wait.next);
    if (sleep->ending == SR_ENDED_UNSEEN)
        return push_end(walk, &wait, SR_STEP_UNWOKEN, 0);
    return push_end(walk, &wait,
                    sleep->ending == SR_ENDED_BY_TIMER ? SR_STEP_TIMER : SR_STEP_DEVICE, 0);
}

/* Before a thread exists, it waits for its parent. */
static bool follow_birth(struct sr_walk *walk, const struct sr_charge *charge)
{
    struct sr_node_key key = sr_charge_key(charge, SR_STEP_UNBORN, SR_CAUSE_UNKNOWN);
    struct sr_hop *hop = top(walk);

    hop->node = pass_through(walk, &key, hop->depth, charge->span);
    hop->depth++;
    hop->thread = hop->thread->parent;
    hop->tid = hop->thread->tid;
    hop->holds_lock = hop->inferred = hop->in_convoy = false;
    hop->lock_site = hop->retry.site = 0;
    return hop->node != SR_NO_NODE;
}

static bool charge_stay(const struct sr_charge *charge)
{
    switch (charge->stay ? charge->stay->state : SR_UNKNOWN) {
    case SR_RUNNING:
        return sr_charge_running(charge);
    case SR_RUNNABLE:
        return sr_charge_runnable(charge);
    case SR_THROTTLED:
        return sr_charge_throttled(charge);
    default:
        return sr_charge_unknown(charge);
    }
}

/* Moves the cursor back, or pushes a hop that will. */
static bool step_back(struct sr_walk *walk)
{
    struct sr_hop *hop = top(walk);
    struct sr_stay *stay = NULL;
    struct sr_charge charge = {
        .tree = &walk->tree,
        .history = walk->history,
        .span = {SR_MAX(hop->from_ns, walk->history->held.from_ns), walk->cursor_ns},
        .parent = hop->node,
        .inferred = hop->inferred,
        .holds_lock = hop->holds_lock,
        .in_convoy = hop->in_convoy,
        .release_kernel_stack = hop->release_kernel_stack,
        .release_user_stack = hop->release_user_stack,
    };

    if (hop->tid == SR_NO_TID) {
        sr_tree_node(&walk->tree, hop->node)->own_ns += charge.span.end_ns - charge.span.start_ns;
        walk->cursor_ns = charge.span.start_ns;
        return true;
    }
    if (!hop->thread)
        hop->thread = sr_history_thread(walk->history, hop->tid, walk->cursor_ns + 1);
    charge.thread = hop->thread;
    if (hop->thread && hop->thread->forked && walk->cursor_ns <= hop->thread->start_ns) {
        if (walk->hops.count == 1) {
            walk->window.from_ns = walk->cursor_ns;
            return true;
        }
        if (hop->thread->parent)
            return follow_birth(walk, &charge);
    } else if (hop->thread) {
        struct sr_thread_past *past = hop->thread->data;

        stay = sr_track_look(&past->stays, &charge.span.start_ns, walk->cursor_ns);
    }
    charge.stay = stay;
    /* A timeout that is only one try of a longer wait goes with that wait. */
    if (stay && stay->due_ns && stay->due_ns < walk->cursor_ns && !stay->followed &&
        !(hop->retry.site && hop->retry.site == site_of(walk, stay).identity)) {
        walk->cursor_ns = charge.span.start_ns = SR_MAX(charge.span.start_ns, stay->due_ns);
        return sr_charge_late(&charge);
    }
    /* Only a deadlock, or contradictory events, lead back into a sleep. */
    if (stay && sr_stay_is_asleep(stay) && !stay->followed)
        return follow_sleep(walk, &charge, stay);
    if (!stay || stay->state != SR_RUNNABLE)
        hop->retry.ran_ns += charge.span.end_ns - charge.span.start_ns;
    walk->cursor_ns = charge.span.start_ns;
    return charge_stay(&charge);
}

/* Finds each hop's sleep in a new history, which may show more of it. */
static void resume(struct sr_walk *walk)
{
    walk->hops.items[0].thread = NULL;
    for (size_t i = 1; i < walk->hops.count; i++) {
        struct sr_hop *hop = &walk->hops.items[i];
        const struct sr_thread *sleeper;

        hop->thread = NULL;
        hop->sleep = NULL;
        hop->from_ns = SR_MAX(hop[-1].from_ns, hop->floor_ns);
        if (hop->sleeper_tid == SR_NO_TID)
            continue;
        sleeper = sr_history_thread(walk->history, hop->sleeper_tid, walk->cursor_ns);
        if (sleeper) {
            struct sr_thread_past *past = sleeper->data;

            hop->sleep = sr_track_look(&past->stays, &hop->from_ns, walk->cursor_ns);
        }
        if (!hop->sleep || !sr_stay_is_asleep(hop->sleep) ||
            hop->sleep->span.end_ns == walk->cursor_ns) {
            walk->hops.count = i;
            return;
        }
        hop->sleep->followed = true;
    }
}

bool sr_walk_start(struct sr_walk *walk, const struct sr_dict *dict, uint32_t tid,
                   struct sr_window window)
{
    *walk = (struct sr_walk){
        .tree = sr_tree_new(dict, window), .window = window, .cursor_ns = window.to_ns};
    return sr_array_push(&walk->hops, (struct sr_hop){.from_ns = window.from_ns,
                                                      .tid = tid,
                                                      .sleeper_tid = SR_NO_TID,
                                                      .node = SR_NO_NODE,
                                                      .io_node = SR_NO_NODE});
}

void sr_walk_turn(struct sr_walk *walk, uint32_t tid, int64_t from_ns, uint32_t node, bool inferred)
{
    walk->window.from_ns = from_ns;
    walk->hops.count = 1;
    *walk->hops.items = (struct sr_hop){.from_ns = from_ns,
                                        .tid = tid,
                                        .sleeper_tid = SR_NO_TID,
                                        .node = node,
                                        .io_node = SR_NO_NODE,
                                        .inferred = inferred};
}

bool sr_walk_back(struct sr_walk *walk, const struct sr_history *history)
{
    walk->history = history;
    /* Its load may have brought names. */
    memset(walk->met_sites, 0, sizeof(walk->met_sites));
    if (!sr_cgroup_settings_read(&walk->tree.cgroups, history->replay))
        return false;
    resume(walk);
    while (walk->cursor_ns > SR_MAX(walk->window.from_ns, history->held.from_ns) &&
           (!walk->most_effort || walk->tree.effort < walk->most_effort)) {
        if (walk->cursor_ns <= top(walk)->from_ns)
            pop(walk);
        else if (!step_back(walk))
            return false;
    }
    /* The history may serve another walk. */
    for (size_t i = 1; i < walk->hops.count; i++) {
        if (walk->hops.items[i].sleep)
            walk->hops.items[i].sleep->followed = false;
    }
    return true;
}

int64_t sr_walk_sleeps_end(const struct sr_walk *walk)
{
    int64_t end_ns = walk->cursor_ns;

    for (size_t i = 1; i < walk->hops.count; i++)
        end_ns = SR_MAX(end_ns, walk->hops.items[i].sleep_end_ns);
    return end_ns;
}

void sr_walk_free(struct sr_walk *walk)
{
    sr_tree_free(&walk->tree);
    sr_array_free(&walk->hops);
}
