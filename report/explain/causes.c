/* The flat list of causes: the tree's leaves, merged across the paths that led to them. */
#include "report/explain/tree.h"

#include <string.h>

const char *const sr_cause_names[] = {
    "running", "cpu_taken", "cpu_idle",    "throttled",      "irq",         "softirq",
    "lock",    "io",        "timer",       "sleep",          "unknown",     "queued",
    "steal",   "memory",    "timer_slack", "late_interrupt", "unpreempted", NULL,
};

struct cause_key {
    uint32_t kind, tid, name;
    uint32_t number; /* Of an interrupt. */
    uint32_t kernel_stack, user_stack;
    uint32_t inferred;
};

struct cause_total {
    int64_t ns, best_ns;
    uint32_t node; /* The one whose stack stands for all. */
};

/* The node that names a leaf's culprit; SR_NO_NODE if that is neither thread nor interrupt. */
static uint32_t culprit_of(const struct sr_tree *tree, uint32_t leaf)
{
    const struct sr_node_key *key = sr_tree_key(tree, leaf);

    switch (key->kind) {
    case SR_STEP_TIMER:
    case SR_STEP_DEVICE:
    case SR_STEP_UNWOKEN:
        return key->parent;
    case SR_STEP_IDLE:
    case SR_STEP_STEAL:
    case SR_STEP_UNKNOWN:
        return SR_NO_NODE;
    default:
        return leaf;
    }
}

static bool is_interrupt(uint32_t cause)
{
    return cause == SR_CAUSE_IRQ || cause == SR_CAUSE_SOFTIRQ;
}

/* Whatever the next thread did meanwhile, a request in a queue was queued. */
static uint32_t cause_of(const struct sr_tree *tree, uint32_t leaf)
{
    const struct sr_node_key *root = sr_tree_key(tree, leaf);

    while (root->parent != SR_NO_NODE)
        root = sr_tree_key(tree, root->parent);
    return root->kind == SR_STEP_QUEUED ? SR_CAUSE_QUEUED : sr_tree_key(tree, leaf)->cause;
}

static bool add_leaf(const struct sr_tree *tree, uint32_t leaf, struct sr_map *totals)
{
    uint32_t id = culprit_of(tree, leaf);
    struct cause_key key = {.kind = cause_of(tree, leaf), .tid = SR_NO_TID};
    int64_t ns = sr_tree_node(tree, leaf)->own_ns;
    struct cause_total *total;

    if (id != SR_NO_NODE && is_interrupt(key.kind)) {
        key.name = sr_tree_key(tree, id)->label;
        key.number = sr_tree_key(tree, id)->number;
    } else if (id != SR_NO_NODE) {
        const struct sr_node_key *culprit = sr_tree_key(tree, id);

        key.tid = culprit->tid;
        key.name = culprit->name;
        key.kernel_stack = culprit->kernel_stack;
        key.user_stack = culprit->user_stack;
        key.inferred = sr_tree_node(tree, id)->inferred;
    }
    total = sr_map_put(totals, &key);
    if (!total)
        return false;
    total->ns += ns;
    if (ns > total->best_ns) {
        total->best_ns = ns;
        total->node = id;
    }
    return true;
}

static bool add_cause(const struct sr_tree *tree, const struct cause_key *key,
                      const struct cause_total *total, struct sr_explanation *out)
{
    struct sr_cause cause = {.kind = (enum sr_cause_kind)key->kind,
                             .ns = total->ns,
                             .tid = key->tid == SR_POOLED_TID ? SR_NO_TID : key->tid,
                             .inferred = key->inferred};

    if (total->node != SR_NO_NODE) {
        const struct sr_node *node = sr_tree_node(tree, total->node);
        const char *name = node->work_name ? node->work_name
                                           : sr_tree_name(sr_reader_dict(out->reader), key->name);

        cause.name = strdup(name ? name : "");
        cause.kernel_stack = node->kernel_stack;
        cause.user_stack = node->user_stack;
        if (!cause.name)
            return false;
    }
    out->causes.items[out->causes.count++] = cause;
    return true;
}

bool sr_tree_list_causes(const struct sr_tree *tree, struct sr_explanation *out)
{
    struct sr_map totals = SR_MAP(struct cause_key, struct cause_total);
    SR_ARRAY(struct sr_ranked) order = {0};
    bool ok = true;

    for (uint32_t i = 0; ok && i < tree->nodes.count; i++)
        ok = !sr_tree_node(tree, i)->own_ns || add_leaf(tree, i, &totals);
    for (size_t i = 0; ok && i < totals.count; i++) {
        const struct cause_total *total = sr_map_value_at(&totals, i);

        ok = sr_array_push(&order, (struct sr_ranked){total->ns, (uint32_t)i});
    }
    sr_array_sort(&order, sr_ranked_compare);
    ok = ok && sr_array_reserve(&out->causes, order.count);
    for (size_t i = 0; ok && i < order.count; i++) {
        size_t index = order.items[i].id;

        ok = add_cause(tree, sr_map_key_at(&totals, index), sr_map_value_at(&totals, index), out);
    }
    sr_array_free(&order);
    sr_map_free(&totals);
    return ok;
}
