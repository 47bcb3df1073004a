/* Puts a node of the tree into words. */
#ifndef SR_REPORT_EXPLAIN_WORDS_DESCRIBE_H
#define SR_REPORT_EXPLAIN_WORDS_DESCRIBE_H

#include "report/explain/tree.h"
#include "report/words/phrase.h"

/* Fills the step's `what` and `function`, by which steps are merged. */
SR_MUST_CHECK bool sr_describe_node(struct sr_tree *tree, const struct sr_node_key *key,
                                    const struct sr_node *node, struct sr_step *step);
/* Fills `detail` and `note`, from the sum of the nodes that were merged, and the number of
 * CPUs that they were queued on. */
SR_MUST_CHECK bool sr_describe_total(const struct sr_dict *dict, const struct sr_node_key *key,
                                     const struct sr_node *total, uint32_t cpu_count,
                                     struct sr_step *step);

#endif
