#include "report/explain/tree.h"

#include "report/why/place.h"

#include <string.h>

#define MAX_BRIEF_NODES 2048
#define MAX_NAMED_POOLS 512

struct sr_tree sr_tree_new(struct sr_window window)
{
    return (struct sr_tree){.nodes = SR_MAP(struct sr_node_key, struct sr_node),
                            .evidence = SR_MAP(struct sr_evidence_key, int64_t),
                            .brief_ns = (window.to_ns - window.from_ns) / 1000};
}

void sr_tree_free(struct sr_tree *tree)
{
    for (uint32_t i = 0; i < tree->nodes.count; i++) {
        free(sr_tree_node(tree, i)->work_name);
        free(sr_tree_node(tree, i)->spenders);
    }
    sr_map_free(&tree->nodes);
    sr_map_free(&tree->evidence);
    sr_store_free(&tree->pool_members);
}

const char *sr_tree_name(const struct sr_dict *dict, uint32_t name)
{
    return name == SR_POOLED_NAME ? "[short-lived]" : sr_dict_string(dict, name);
}

/* NULL if memory ran out. */
static struct sr_node *put_node(struct sr_tree *tree, struct sr_node_key key)
{
    bool brief = key.brief;
    size_t count = tree->nodes.count;
    struct sr_node *node;

    key.brief = false;
    if (brief && tree->brief_nodes >= MAX_BRIEF_NODES && !sr_map_find(&tree->nodes, &key)) {
        key.tid = SR_POOLED_TID;
        if (tree->brief_nodes >= MAX_BRIEF_NODES + MAX_NAMED_POOLS &&
            !sr_map_find(&tree->nodes, &key))
            key.name = SR_POOLED_NAME;
    }
    node = sr_map_put(&tree->nodes, &key);
    tree->brief_nodes += brief && tree->nodes.count > count;
    return node;
}

uint32_t sr_tree_visit(struct sr_tree *tree, const struct sr_node_key *key, struct sr_span span)
{
    struct sr_node *node = put_node(tree, *key);

    if (!node)
        return SR_NO_NODE;
    if (!node->count) {
        node->id = (uint32_t)tree->nodes.count - 1;
        node->inferred = key->inferred ||
                         (key->parent != SR_NO_NODE && sr_tree_node(tree, key->parent)->inferred);
    }
    if (node->tid != key->tid && sr_tree_key(tree, node->id)->tid == SR_POOLED_TID &&
        !sr_store_append(&tree->pool_members, &(struct sr_pool_member){node->id, key->tid},
                         sizeof(struct sr_pool_member)))
        return SR_NO_NODE;
    node->tid = key->tid;
    if (!node->count || node->reached_ns != span.start_ns)
        node->count++;
    node->reached_ns = span.start_ns;
    return node->id;
}

bool sr_tree_add_evidence(struct sr_tree *tree, struct sr_evidence_key key, int64_t ns)
{
    int64_t *total_ns;

    if (!key.kernel_stack && !key.user_stack)
        return true;
    total_ns = sr_map_put(&tree->evidence, &key);
    if (total_ns)
        *total_ns += ns;
    return total_ns != NULL;
}

struct vote_key {
    uint64_t function; /* A hash of its name. */
    uint64_t node;
};

struct vote {
    int64_t ns;
    size_t last_voter; /* Plus one. Recursion votes once. */
    size_t height;     /* Frames between it and the root. */
    int64_t best_ns;
    uint32_t frame, kernel_stack, user_stack;
};

static bool cast_votes(struct sr_tree *tree, const struct sr_dict *dict, size_t voter,
                       struct sr_map *votes)
{
    const struct sr_evidence_key *seen = sr_map_key_at(&tree->evidence, voter);
    int64_t ns = *(const int64_t *)sr_map_value_at(&tree->evidence, voter);
    const struct sr_stack *stack = sr_dict_stack(dict, seen->user_stack);

    /* A thread that wakes another is often preempted by it, in the system call that ends a long
     * computation. That stack says nothing about where the time went. */
    if (seen->evidence == SR_SEEN_PREEMPTED && sr_place_syscall(dict, seen->kernel_stack))
        return true;
    if (!stack)
        stack = sr_dict_stack(dict, seen->kernel_stack);
    if (!stack || !stack->depth)
        return true;
    sr_tree_node(tree, seen->node)->seen_ns += ns;
    for (size_t i = 0; i < stack->depth; i++) {
        const char *name = sr_place_telling_name(dict, stack->frames[i]);
        struct vote *vote;

        if (!name)
            continue;
        vote = sr_map_put(votes, &(struct vote_key){sr_hash_bytes(name, strlen(name)), seen->node});
        if (!vote)
            return false;
        if (vote->last_voter == voter + 1)
            continue;
        vote->last_voter = voter + 1;
        vote->ns += ns;
        if (ns > vote->best_ns)
            *vote = (struct vote){vote->ns,         voter + 1,          stack->depth - i, ns,
                                  stack->frames[i], seen->kernel_stack, seen->user_stack};
    }
    return true;
}

/* Glimpses of a running thread land all over its helpers. What it was doing is the innermost
 * function that most of them share. */
static bool choose_functions(struct sr_tree *tree, const struct sr_dict *dict)
{
    struct sr_map votes = SR_MAP(struct vote_key, struct vote);
    bool ok = true;

    for (size_t i = 0; ok && i < tree->evidence.count; i++)
        ok = cast_votes(tree, dict, i, &votes);
    for (size_t i = 0; ok && i < votes.count; i++) {
        const struct vote_key *key = sr_map_key_at(&votes, i);
        const struct vote *vote = sr_map_value_at(&votes, i);
        struct sr_node *node = sr_tree_node(tree, (uint32_t)key->node);

        if (vote->ns < node->seen_ns / 6 * 5 || vote->height <= node->frame_height)
            continue;
        node->frame = vote->frame;
        node->frame_height = vote->height;
        node->kernel_stack = vote->kernel_stack;
        node->user_stack = vote->user_stack;
    }
    sr_map_free(&votes);
    return ok;
}

bool sr_tree_finish(struct sr_tree *tree, const struct sr_dict *dict)
{
    for (uint32_t i = (uint32_t)tree->nodes.count; i--;) {
        const struct sr_node_key *key = sr_tree_key(tree, i);
        struct sr_node *node = sr_tree_node(tree, i);

        node->ns += node->own_ns;
        node->kernel_stack = key->kernel_stack;
        node->user_stack = key->user_stack;
        if (key->parent != SR_NO_NODE)
            sr_tree_node(tree, key->parent)->ns += node->ns;
    }
    return choose_functions(tree, dict);
}

int sr_ranked_compare(const void *a, const void *b)
{
    const struct sr_ranked *left = a, *right = b;

    if (left->ns != right->ns)
        return left->ns > right->ns ? -1 : 1;
    return (left->id > right->id) - (left->id < right->id);
}
