/* What the walk accumulates: one node for each distinct path of threads and waits. It holds ids,
 * since names can come late; steps.c and causes.c put it into words. */
#ifndef SR_REPORT_EXPLAIN_TREE_H
#define SR_REPORT_EXPLAIN_TREE_H

#include "base/map.h"
#include "report/explain/explanation.h"
#include "report/explain/history.h"
#include "report/spill/store.h"
#include "report/timing/rivals.h"

#define SR_NO_NODE UINT32_MAX
/* A thread is brief if it lived for under a thousandth of the window. Once they have many nodes,
 * more of them share nodes by name, with this tid; and in the end with this name too. */
#define SR_POOLED_TID SR_MAX_TIDS
#define SR_POOLED_NAME UINT32_MAX

enum sr_unwoken {
    SR_UNWOKEN_UNSEEN,
    SR_UNWOKEN_AT_END,
    SR_UNWOKEN_SIGNALLED, /* A signal ended its wait for a lock. */
};

struct sr_node_key {
    uint32_t parent; /* Precedes the node; or SR_NO_NODE. */
    uint32_t kind;   /* Of enum sr_step_kind. */
    uint32_t cause;  /* Of enum sr_cause_kind: what the node's own time is. */
    uint32_t tid, name;
    uint32_t kernel_stack, user_stack;
    /* Runnable, idle: the CPU. Throttled: the cgroup's path. Asleep: the task state. Lock: its
     * flags and name. Interrupts, devices, and waits that a work item ended: the work's class,
     * number and name. Unknown: the interval's flags. Unwoken: its number is of enum
     * sr_unwoken. Rival: its priority, its own priority and its cgroup's path. */
    uint32_t detail, number, label;
    struct sr_object_key object; /* Of a sleep, if it has a name. */
    uint32_t obstacle;           /* Of enum sr_obstacle. */
    uint32_t recorder;           /* The thread, or the interrupt, is rec's own. */
    uint32_t inferred;
    uint32_t has_owner; /* Of a sleep on a futex, which makes it a lock. */
    uint32_t in_convoy; /* The thread had itself queued for the lock that its parent waits for. */
    uint32_t brief;     /* Only for sr_tree_visit: no node's key has it. */
};

/* Time for which another CPU was idle during a wait. */
struct sr_idle_beside {
    int64_t ns, longest_ns;
    uint32_t cpu;           /* That of the longest stretch. */
    uint32_t barrier, list; /* To that CPU: an sr_barrier, and the affinity or the cpuset. */
};

struct sr_node {
    int64_t own_ns, ns; /* Without and with its children, once the tree is summed. */
    uint64_t count;
    int64_t reached_ns;           /* The start of the stretch that was last counted. */
    struct sr_time_span example;  /* The stretch that has most of the window. */
    struct sr_time_span longest;  /* Throttled: the longest stretch. */
    uint64_t quota_ns, period_ns; /* Also a runtime, a real-time budget or a slack. */
    struct sr_idle_beside allowed, barred;
    uint32_t id;
    uint32_t cgroup;          /* Runnable: its path. */
    uint32_t tid;             /* The key's; of a pool, that of its latest visit. */
    uint32_t first_hop, hops; /* Fold: the depth where it starts, and the most that it hides. */
    struct sr_rank rank;
    struct sr_who sender; /* Of a softirq, if it was always the same. */
    bool inferred;        /* It, or a node on the way to it. */
    char *work_name;
    char *quota_users;                 /* Throttled: who used the quota; or NULL. */
    uint32_t kernel_stack, user_stack; /* The key's; on a CPU, one that shows `frame`. */
    uint32_t frame;                    /* On a CPU: the function that it was in; or 0. */
};

enum sr_evidence {
    SR_SEEN_SAMPLED,
    SR_SEEN_PREEMPTED,
    SR_SEEN_RELEASING, /* The stack with which it woke a lock's waiter. */
};

struct sr_evidence_key {
    uint32_t node, evidence;
    uint32_t kernel_stack, user_stack;
};

struct sr_pool_member {
    uint32_t node, tid;
};

struct sr_tree {
    struct sr_classifier classifier;
    struct sr_map nodes;    /* A node's id is its index here. */
    struct sr_map evidence; /* To nanoseconds. */
    struct sr_cgroup_settings cgroups;
    struct sr_window window;
    uint64_t effort; /* Visits of nodes, and what costs as much. */
    int64_t brief_ns;
    size_t brief_nodes;
    uint32_t recent_nodes[64];    /* A cache: a walk goes round the same few, and keys are long. */
    struct sr_store pool_members; /* Of struct sr_pool_member, with repeats. */
};

struct sr_tree sr_tree_new(const struct sr_dict *dict, struct sr_window window);
void sr_tree_free(struct sr_tree *tree);

/* The key's node, added if need be, with a stretch counted. SR_NO_NODE if memory ran out. */
uint32_t sr_tree_visit(struct sr_tree *tree, const struct sr_node_key *key,
                       struct sr_time_span span);
SR_MUST_CHECK bool sr_tree_add_evidence(struct sr_tree *tree, struct sr_evidence_key key,
                                        int64_t ns);

/* Sums the nodes and chooses their stacks. False if memory ran out. */
SR_MUST_CHECK bool sr_tree_finish(struct sr_tree *tree);
/* Of a node that has stacks of its own. */
struct sr_site sr_tree_site(struct sr_tree *tree, const struct sr_node_key *key);

static inline const struct sr_node_key *sr_tree_key(const struct sr_tree *tree, uint32_t node)
{
    return sr_map_key_at(&tree->nodes, node);
}

static inline struct sr_node *sr_tree_node(const struct sr_tree *tree, uint32_t node)
{
    return sr_map_value_at(&tree->nodes, node);
}

/* NULL if the key has none. */
const char *sr_tree_name(const struct sr_dict *dict, uint32_t name);

/* These fill their part of an explanation from a finished tree. The first fails only if memory ran
 * out. */
SR_MUST_CHECK bool sr_tree_list_causes(const struct sr_tree *tree, struct sr_explanation *out);
SR_MUST_CHECK bool sr_tree_list_steps(struct sr_tree *tree, struct sr_explanation *out,
                                      struct sr_error *err);

/* For qsort: longest first, then oldest. So a parent comes before its children. */
struct sr_ranked {
    int64_t ns;
    uint32_t id;
};

int sr_ranked_compare(const void *a, const void *b);

#endif
