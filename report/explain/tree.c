#include "report/explain/tree.h"

#include "report/waits/vote.h"

#include <string.h>

#define MAX_BRIEF_NODES 2048
#define MAX_NAMED_POOLS 512

struct sr_tree sr_tree_new(const struct sr_dict *dict, struct sr_window window)
{
    return (struct sr_tree){.classifier = sr_classifier_new(dict),
                            .nodes = SR_MAP(struct sr_node_key, struct sr_node),
                            .evidence = SR_MAP(struct sr_evidence_key, int64_t),
                            .window = window,
                            .brief_ns = (window.to_ns - window.from_ns) / 1000};
}

void sr_tree_free(struct sr_tree *tree)
{
    for (uint32_t i = 0; i < tree->nodes.count; i++) {
        free(sr_tree_node(tree, i)->work_name);
        free(sr_tree_node(tree, i)->quota_users);
    }
    sr_map_free(&tree->nodes);
    sr_map_free(&tree->evidence);
    sr_array_free(&tree->cgroups.list);
    sr_classifier_free(&tree->classifier);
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

uint32_t sr_tree_visit(struct sr_tree *tree, const struct sr_node_key *key,
                       struct sr_time_span span)
{
    uint32_t *recent = &tree->recent_nodes[(key->parent * 5 + key->kind + key->tid * 17) %
                                           SR_COUNT(tree->recent_nodes)];
    bool is_recent =
        *recent < tree->nodes.count && memcmp(sr_tree_key(tree, *recent), key, sizeof(*key)) == 0;
    struct sr_node *node = is_recent ? sr_tree_node(tree, *recent) : put_node(tree, *key);

    tree->effort++;
    if (!node)
        return SR_NO_NODE;
    if (!node->count) {
        node->rank = sr_rank_of_run(NULL, 0);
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
    if (sr_window_overlap(tree->window, span.start_ns, span.end_ns) >
        sr_window_overlap(tree->window, node->example.start_ns, node->example.end_ns))
        node->example = span;
    *recent = node->id;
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

static bool choose_functions(struct sr_tree *tree)
{
    struct sr_vote vote = sr_vote_new(&tree->classifier);
    bool ok = true;

    for (size_t i = 0; ok && i < tree->evidence.count; i++) {
        const struct sr_evidence_key *seen = sr_map_key_at(&tree->evidence, i);

        /* A thread that wakes another is often preempted by it, in the system call that ends a
         * long computation. That stack says nothing about where the time went. */
        if (seen->evidence != SR_SEEN_PREEMPTED ||
            !sr_syscall_of(&tree->classifier, seen->kernel_stack))
            ok = sr_vote_cast(&vote, seen->node,
                              (struct sr_stacks){seen->kernel_stack, seen->user_stack},
                              *(const int64_t *)sr_map_value_at(&tree->evidence, i));
    }
    sr_vote_count(&vote);
    for (uint32_t id = 0; ok && id < tree->nodes.count; id++) {
        struct sr_choice choice = sr_vote_choice(&vote, id);
        struct sr_node *node = sr_tree_node(tree, id);

        if (choice.frame && !node->kernel_stack) {
            node->frame = choice.frame;
            node->kernel_stack = choice.stacks.kernel;
            node->user_stack = choice.stacks.user;
        }
    }
    sr_vote_free(&vote);
    return ok;
}

struct sr_site sr_tree_site(struct sr_tree *tree, const struct sr_node_key *key)
{
    bool asleep = key->kind == SR_STEP_ASLEEP || key->kind == SR_STEP_IO;
    struct sr_site site = sr_site_of(
        &tree->classifier, (struct sr_stacks){key->kernel_stack, key->user_stack},
        asleep ? (enum sr_task_state)key->detail : SR_TASK_SLEEPING, key->kind == SR_STEP_IO);

    if (key->has_owner)
        sr_site_see_owner(&site);
    return site;
}

bool sr_tree_finish(struct sr_tree *tree)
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
    return choose_functions(tree);
}

int sr_ranked_compare(const void *a, const void *b)
{
    const struct sr_ranked *left = a, *right = b;

    if (left->ns != right->ns)
        return left->ns > right->ns ? -1 : 1;
    return (left->id > right->id) - (left->id < right->id);
}
