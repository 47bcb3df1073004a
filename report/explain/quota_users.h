/* Who used up a quota. That was before the throttling, so it takes a pass of its own. */
#ifndef SR_REPORT_EXPLAIN_QUOTA_USERS_H
#define SR_REPORT_EXPLAIN_QUOTA_USERS_H

#include "report/explain/tree.h"

/* Fills `quota_users` of the tree's longest throttled nodes, of those that took `min_ns` or more.
 */
SR_MUST_CHECK bool sr_find_quota_users(struct sr_reader *reader, struct sr_tree *tree,
                                       int64_t min_ns, struct sr_error *err);

#endif
