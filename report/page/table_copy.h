/* Takes the rows of one of rep's tables from its command, and writes some of their columns into the
 * page, under rep's keys. */
#ifndef SR_REPORT_PAGE_TABLE_COPY_H
#define SR_REPORT_PAGE_TABLE_COPY_H

#include "report/page/data.h"
#include "report/print/table.h"
#include "report/replay/select.h"

#define SR_MAX_COPIED_COLUMNS 24

/* Set the first five members, and zero the rest. */
struct sr_table_copy {
    const char *name;
    /* Separated by spaces; a title stands for a column without a key. If there are too many rows,
     * those with the most in the first column are kept, or with `keeps_order` the first. */
    const char *keys;
    size_t most_rows;
    bool keeps_order;
    const sr_thread_set *threads; /* If set, only rows whose first column is one of these. */
    /* Private. */
    struct sr_column kept_columns[SR_MAX_COPIED_COLUMNS];
    size_t chosen[SR_MAX_COPIED_COLUMNS], width;
    SR_ARRAY(int64_t) cells;
    struct sr_dict *texts;
    uint64_t left_out;
};

/* The copy must stay in place. */
struct sr_row_sink sr_table_copy_sink(struct sr_table_copy *copy);
/* Writes {rows: a table, left_out: a count}. */
void sr_table_copy_write(struct sr_table_copy *copy, struct sr_page_data *data);
void sr_table_copy_free(struct sr_table_copy *copy);

#endif
