#include "report/requests/reasons.h"

#include <string.h>

#define SHARES_OF_ONE 8
#define SHARES_OF_MANY 512

const char *const sr_reason_names[] = {"running", "lock", "cpu",       "quota",  "steal",
                                       "memory",  "io",   "interrupt", "queued", "thread",
                                       "sleep",   "wait", "unknown",   NULL};

/* The nodes that matter on the way to a leaf. Each may be SR_NO_NODE. */
struct path {
    uint32_t first;  /* What the request's thread did; or, in a queue, its next thread. */
    uint32_t last;   /* The last thread's own state. */
    uint32_t lock;   /* The last wait for a lock, */
    uint32_t holder; /* and the first thread after it. */
    uint32_t io;
    bool is_queued;
};

static bool is_sleep(const struct sr_node_key *key)
{
    return key->kind == SR_STEP_ASLEEP || key->kind == SR_STEP_IO;
}

static enum sr_role role_of(struct sr_tree *tree, const struct sr_node_key *key)
{
    struct sr_site site;

    if (key->kind == SR_STEP_LOCK)
        return SR_ROLE_LOCK;
    if (!is_sleep(key))
        return SR_ROLE_UNKNOWN;
    site = sr_tree_site(tree, key);
    return key->kind == SR_STEP_IO ? SR_ROLE_IO : sr_site_role(&site);
}

static struct path path_to(struct sr_tree *tree, uint32_t leaf)
{
    struct path path = {SR_NO_NODE, SR_NO_NODE, SR_NO_NODE, SR_NO_NODE, SR_NO_NODE, false};

    for (uint32_t id = leaf; id != SR_NO_NODE; id = sr_tree_key(tree, id)->parent) {
        const struct sr_node_key *key = sr_tree_key(tree, id);
        enum sr_role role = role_of(tree, key);

        path.is_queued |= key->kind == SR_STEP_QUEUED;
        if (key->tid == SR_NO_TID || key->kind == SR_STEP_QUEUED || key->kind == SR_STEP_RIVAL)
            continue;
        if (role == SR_ROLE_LOCK && path.lock == SR_NO_NODE) {
            path.lock = id;
            path.holder = path.first;
        }
        path.io = role == SR_ROLE_IO ? id : path.io;
        path.last = path.last == SR_NO_NODE ? id : path.last;
        path.first = id;
    }
    return path;
}

/* What a lock's holder did is the lock's doing; but a quota stops holders and waiters alike. */
static enum sr_reason reason_of(const struct sr_node_key *leaf, const struct path *path)
{
    if (leaf->cause == SR_CAUSE_THROTTLED)
        return SR_REASON_QUOTA;
    if (path->lock != SR_NO_NODE)
        return SR_REASON_LOCK;
    if (leaf->cause == SR_CAUSE_CPU_TAKEN || leaf->cause == SR_CAUSE_CPU_IDLE ||
        leaf->cause == SR_CAUSE_UNPREEMPTED)
        return SR_REASON_CPU;
    if (leaf->cause == SR_CAUSE_STEAL)
        return SR_REASON_STEAL;
    if (leaf->cause == SR_CAUSE_MEMORY)
        return SR_REASON_MEMORY;
    if (path->io != SR_NO_NODE)
        return SR_REASON_IO;
    if (leaf->cause == SR_CAUSE_IRQ || leaf->cause == SR_CAUSE_SOFTIRQ ||
        leaf->cause == SR_CAUSE_LATE_INTERRUPT)
        return SR_REASON_INTERRUPT;
    if (path->is_queued)
        return SR_REASON_QUEUED;
    if (leaf->cause == SR_CAUSE_UNKNOWN)
        return SR_REASON_UNKNOWN;
    if (path->first != path->last)
        return SR_REASON_THREAD;
    if (leaf->cause == SR_CAUSE_RUNNING)
        return SR_REASON_RUNNING;
    return leaf->cause == SR_CAUSE_TIMER || leaf->cause == SR_CAUSE_SLACK ? SR_REASON_SLEEP
                                                                          : SR_REASON_WAIT;
}

static void name_party(const struct sr_tree *tree, const struct sr_replay *replay, uint32_t id,
                       struct sr_share *share)
{
    const struct sr_node *node = id == SR_NO_NODE ? NULL : sr_tree_node(tree, id);
    const struct sr_thread *thread;

    if (!node || node->tid == SR_NO_TID)
        return;
    thread = sr_replay_find_thread(replay, node->tid);
    share->party.tid = node->tid;
    share->party.tgid = thread ? thread->tgid : SR_NO_TID;
    share->party.name = sr_tree_key(tree, id)->name;
    share->stacks = (struct sr_stacks){node->kernel_stack, node->user_stack};
    share->inferred = node->inferred;
}

static void name_site(struct sr_tree *tree, uint32_t id, struct sr_share *share)
{
    const struct sr_node *node = id == SR_NO_NODE ? NULL : sr_tree_node(tree, id);
    struct sr_site site;

    if (!node)
        return;
    site = sr_tree_site(tree, sr_tree_key(tree, id));
    share->site = node->frame ? (struct sr_own_frames){1, {node->frame}, NULL} : site.own;
    if (share->site.count)
        share->function = sr_traits_of(&tree->classifier, share->site.frames[0], false).identity;
    share->what = site.what;
    share->object = sr_tree_key(tree, id)->object;
}

static struct sr_share share_of(struct sr_tree *tree, const struct sr_replay *replay, uint32_t leaf,
                                const struct path *path)
{
    const struct sr_node_key *key = sr_tree_key(tree, leaf);
    enum sr_reason reason = reason_of(key, path);
    double ns = (double)sr_tree_node(tree, leaf)->own_ns;
    struct sr_share share = {
        .party = {reason, SR_NO_TID, SR_NO_TID, 0, 0}, .ns = ns, .longest_ns = ns};

    if (reason == SR_REASON_QUOTA) {
        share.party.cgroup = key->detail;
    } else if (reason == SR_REASON_LOCK) {
        name_party(tree, replay, path->holder, &share);
        name_site(tree, path->lock, &share);
    } else if (reason == SR_REASON_CPU) {
        name_party(tree, replay, leaf, &share);
    } else if (reason == SR_REASON_IO) {
        name_site(tree, path->io, &share);
    } else if (reason == SR_REASON_QUEUED) {
        name_party(tree, replay, path->last, &share);
    } else if (reason == SR_REASON_THREAD) {
        name_party(tree, replay, path->last, &share);
        name_site(tree, path->first, &share);
    } else if (reason == SR_REASON_RUNNING || reason == SR_REASON_SLEEP ||
               reason == SR_REASON_WAIT) {
        name_site(tree, path->first, &share);
    }
    return share;
}

static int compare_shares(const void *left, const void *right)
{
    const struct sr_share *a = left, *b = right;

    if (a->ns != b->ns)
        return a->ns > b->ns ? -1 : 1;
    if (a->party.reason != b->party.reason)
        return a->party.reason < b->party.reason ? -1 : 1;
    return (a->party.tid > b->party.tid) - (a->party.tid < b->party.tid);
}

static void keep_largest(sr_shares *shares, size_t count)
{
    sr_array_sort(shares, compare_shares);
    shares->count = SR_MIN(shares->count, count);
}

/* Where a party is no thread, its function tells it from others. */
static bool is_same_share(const struct sr_share *a, const struct sr_share *b)
{
    return memcmp(&a->party, &b->party, sizeof(a->party)) == 0 &&
           (a->party.tid != SR_NO_TID || a->function == b->function);
}

static bool add_share(sr_shares *shares, struct sr_share share)
{
    for (struct sr_share *each = shares->items;
         shares->count && each < shares->items + shares->count; each++) {
        if (is_same_share(each, &share)) {
            share.ns += each->ns;
            if (share.longest_ns > each->longest_ns)
                *each = share;
            each->ns = share.ns;
            return true;
        }
    }
    if (shares->count == SHARES_OF_MANY)
        keep_largest(shares, SHARES_OF_MANY / 2);
    return sr_array_push(shares, share);
}

bool sr_reasons_of_tree(struct sr_tree *tree, const struct sr_replay *replay,
                        struct sr_reasons *out)
{
    sr_shares all = {0};
    bool ok = true;

    for (uint32_t id = 0; ok && id < tree->nodes.count; id++) {
        struct sr_share share;
        struct path path;

        if (!sr_tree_node(tree, id)->own_ns)
            continue;
        path = path_to(tree, id);
        share = share_of(tree, replay, id, &path);
        out->ns[share.party.reason] += share.ns;
        if (!path.is_queued && path.first != SR_NO_NODE &&
            role_of(tree, sr_tree_key(tree, path.first)) == SR_ROLE_WORK)
            out->idle_ns += share.ns;
        ok = add_share(&all, share);
    }
    keep_largest(&all, SHARES_OF_ONE);
    for (size_t i = 0; ok && i < all.count; i++)
        ok = sr_array_push(&out->shares, all.items[i]);
    sr_array_free(&all);
    return ok;
}

bool sr_reasons_add(struct sr_reasons *sum, const struct sr_reasons *more, double weight)
{
    for (size_t reason = 0; reason < SR_REASONS; reason++)
        sum->ns[reason] += more->ns[reason] * weight;
    sum->idle_ns += more->idle_ns * weight;
    for (size_t i = 0; i < more->shares.count; i++) {
        struct sr_share share = more->shares.items[i];

        share.ns *= weight;
        share.longest_ns *= weight;
        if (!add_share(&sum->shares, share))
            return false;
    }
    return true;
}

void sr_reasons_free(struct sr_reasons *reasons)
{
    sr_array_free(&reasons->shares);
}

double sr_reasons_total_ns(const struct sr_reasons *reasons)
{
    double ns = 0;

    for (size_t reason = 0; reason < SR_REASONS; reason++)
        ns += reasons->ns[reason];
    return ns;
}

/* A lock's holders are most often threads of one process, and it matters which. */
static bool go_together(const struct sr_share *a, const struct sr_share *b)
{
    return a == b || (a->party.reason == b->party.reason && a->party.reason != SR_REASON_LOCK &&
                      a->party.tgid != SR_NO_TID && a->party.tgid == b->party.tgid);
}

struct sr_lead sr_reasons_lead(const struct sr_reasons *reasons, enum sr_reason reason)
{
    const sr_shares *shares = &reasons->shares;
    struct sr_lead lead = {.reason = reason, .ns = reasons->ns[reason]};

    for (size_t i = 0; i < shares->count; i++) {
        const struct sr_share *share = &shares->items[i];
        double ns = 0;

        if (share->party.reason != reason)
            continue;
        for (size_t j = 0; j < shares->count; j++)
            ns += go_together(share, &shares->items[j]) ? shares->items[j].ns : 0;
        if (ns > lead.share_ns ||
            (lead.share && ns == lead.share_ns && share->ns > lead.share->ns)) {
            lead.share = share;
            lead.share_ns = ns;
        }
    }
    return lead;
}

void sr_reasons_rank(const struct sr_reasons *reasons, enum sr_reason order[SR_REASONS])
{
    for (enum sr_reason reason = 0; reason < SR_REASONS; reason++) {
        size_t place = reason;

        for (; place && reasons->ns[order[place - 1]] < reasons->ns[reason]; place--)
            order[place] = order[place - 1];
        order[place] = reason;
    }
}

struct sr_lead sr_reasons_main(const struct sr_reasons *reasons)
{
    enum sr_reason order[SR_REASONS];

    sr_reasons_rank(reasons, order);
    return sr_reasons_lead(reasons, *order);
}
