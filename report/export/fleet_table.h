/* One table of a fleet's export: the rows of a report for many traces, in one NAME.csv.zst. A
 * trace's rows wait in a temporary file until they are kept, so one that fails leaves none. */
#ifndef SR_REPORT_EXPORT_FLEET_TABLE_H
#define SR_REPORT_EXPORT_FLEET_TABLE_H

#include "report/input/input.h"
#include "report/print/table.h"

struct sr_fleet_table;

/* The call and the name must outlive the table. */
SR_MUST_CHECK bool sr_fleet_table_open(const struct sr_call *call, const char *name,
                                       struct sr_fleet_table **out, struct sr_error *err);
void sr_fleet_table_free(struct sr_fleet_table *table);

/* Drops the rows that were not kept, and gives what takes those of this trace. */
const struct sr_row_sink *sr_fleet_table_start(struct sr_fleet_table *table,
                                               const struct sr_input *input);
/* Fails if the temporary file did, which is no fault of the trace. */
SR_MUST_CHECK bool sr_fleet_table_check(const struct sr_fleet_table *table, struct sr_error *err);
SR_MUST_CHECK bool sr_fleet_table_keep(struct sr_fleet_table *table, struct sr_error *err);

/* These need rows of one trace to have been kept, even if there were none. */
void sr_fleet_table_put_schema(const struct sr_fleet_table *table, FILE *file);
/* Writes the last bytes, so that committing can hardly fail for one table and not the others. */
SR_MUST_CHECK bool sr_fleet_table_finish(struct sr_fleet_table *table, struct sr_error *err);
SR_MUST_CHECK bool sr_fleet_table_commit(struct sr_fleet_table *table, struct sr_error *err);

/* Of a file in the call's output folder, for the caller to free; NULL if memory ran out. */
char *sr_fleet_path(const struct sr_call *call, const char *name, const char *suffix);

#endif
