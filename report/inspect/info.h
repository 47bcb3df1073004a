/* The forms of rep info. */
#ifndef SR_REPORT_INSPECT_INFO_H
#define SR_REPORT_INSPECT_INFO_H

#include "report/inspect/census.h"
#include "report/print/table.h"

/* Both are negative if there is none. */
double sr_info_budget_percent(const struct sr_census *census);
double sr_info_cost_percent(const struct sr_census *census);
void sr_info_put_text(const struct sr_census *census);

/* A counter that belongs to no CPU; null if the trace lacks it. */
struct sr_cell sr_info_counter(const struct sr_census *census, enum sr_counter_kind kind);

#endif
