/* A table's insides, for the files that sort and print it. */
#ifndef SR_REPORT_PRINT_ROWS_H
#define SR_REPORT_PRINT_ROWS_H

#include "base/array.h"
#include "report/print/table.h"
#include "report/spill/runs.h"

#include <string.h>

#define SR_MAX_COLUMNS 128
#define SR_MAX_SORT_KEYS 8

/* A cell that owns its text. Text is one item, and a stack has several. */
struct sr_stored_cell {
    bool known;
    uint32_t items; /* How far past this value they start. Each ends with a NUL. */
    union {
        int64_t number; /* Also the count of items. */
        double real;
    };
};

/* Its values' items follow them, so a row can be moved as bytes. */
struct sr_row {
    uint64_t size;
    struct sr_stored_cell values[];
};

struct sr_sort_key {
    size_t column;
    bool descending;
};

struct sr_table {
    const struct sr_console *console;
    struct sr_table_spec spec;
    size_t column_count, row_count, row_limit;
    /* The rows that may yet be printed: the latest one after another, and the rest in runs. */
    SR_ARRAY(unsigned char) held;
    size_t held_count;
    struct sr_runs runs;
    bool cannot_spill;
    bool has_bar;
    size_t bar;            /* Where a held row lies that a new one must beat to be printed. */
    SR_ARRAY(char) joined; /* Room for the longest cell's items, with separators. */
    struct sr_sort_key keys[SR_MAX_SORT_KEYS];
    size_t key_count;
    size_t widths[SR_MAX_COLUMNS]; /* In text; 0 hides the column. */
};

#define SR_STACK_SEPARATOR " <- "

static inline bool sr_column_has_items(const struct sr_column *column)
{
    return column->kind == SR_COLUMN_TEXT || column->kind == SR_COLUMN_STACK ||
           column->kind == SR_COLUMN_OBJECT;
}

static inline bool sr_column_is_real(const struct sr_column *column)
{
    return column->kind == SR_COLUMN_SHARE || column->kind == SR_COLUMN_REAL;
}

static inline const char *sr_first_item(const struct sr_stored_cell *value)
{
    return value->number ? (const char *)value + value->items : "";
}

static inline const char *sr_next_item(const char *item)
{
    return item + strlen(item) + 1;
}

/* Valid until the next call. The separator is no longer than SR_STACK_SEPARATOR. */
const char *sr_join_items(const struct sr_table *table, const struct sr_stored_cell *value,
                          const char *separator);

SR_MUST_CHECK bool sr_sort_parse(struct sr_table *table, const char *text, struct sr_error *err);
int sr_sort_compare(const struct sr_table *table, const struct sr_row *a, const struct sr_row *b);

/* Copies cells to a row just past those held, where it lasts until the next call. NULL if memory
 * ran out. */
const struct sr_row *sr_rows_draft(struct sr_table *table, const struct sr_cell *cells);
/* Keeps the draft, unless it is sure to be past the limit. */
SR_MUST_CHECK bool sr_rows_keep_draft(struct sr_table *table, struct sr_error *err);
/* Visits each struct sr_row within the limit, in order. It can be repeated. */
SR_MUST_CHECK bool sr_rows_visit(struct sr_table *table, sr_record_visitor *visit, void *context,
                                 struct sr_error *err);

/* Chooses the widths: from the rows, or for a streamed table from the columns. */
SR_MUST_CHECK bool sr_aligned_measure(struct sr_table *table, struct sr_error *err);
void sr_aligned_put_titles(const struct sr_table *table);
void sr_aligned_put_row(const struct sr_table *table, const struct sr_stored_cell *values);

#endif
