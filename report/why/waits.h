/* The rows of `rep waits`, for another report that has read a ledger. */
#ifndef SR_REPORT_WHY_WAITS_H
#define SR_REPORT_WHY_WAITS_H

#include "report/print/table.h"
#include "report/waits/ledger.h"

extern const struct sr_column sr_waits_columns[];

/* Adds them to a table of those columns, first the waits that hold work up. Unless `row_ids` is
 * NULL, it gets for each edge that has waits the "id" of its row. */
SR_MUST_CHECK bool sr_waits_list(const struct sr_ledger *ledger, struct sr_table *table,
                                 uint32_t *row_ids, struct sr_error *err);

#endif
