/* A table's insides, for the files that sort and print it. */
#ifndef SR_REPORT_PRINT_ROWS_H
#define SR_REPORT_PRINT_ROWS_H

#include "base/array.h"
#include "report/print/table.h"

#include <string.h>

#define SR_MAX_COLUMNS 64
#define SR_MAX_SORT_KEYS 8

/* A cell that owns its text. Text is one item, and a stack has several. */
struct sr_value {
    bool known;
    union {
        int64_t number; /* Also the count of items. */
        double real;
    };
    size_t items; /* Where they start in the table's text, each ending with a NUL. */
};

struct sr_sort_key {
    size_t column;
    bool descending;
};

struct sr_table {
    const struct sr_console *console;
    struct sr_table_spec spec;
    size_t column_count, row_count, row_limit;
    SR_ARRAY(struct sr_value) values; /* Row after row, of those that may yet be printed. */
    SR_ARRAY(char) text;
    SR_ARRAY(char) joined; /* Room for the longest cell's items, with separators. */
    struct sr_sort_key keys[SR_MAX_SORT_KEYS];
    size_t key_count;
    size_t widths[SR_MAX_COLUMNS]; /* In text; 0 hides the column. */
};

struct sr_row {
    const struct sr_table *table; /* Because qsort passes no context. */
    const struct sr_value *values;
};

#define SR_STACK_SEPARATOR " <- "

static inline size_t sr_rows_held(const struct sr_table *table)
{
    return table->values.count / table->column_count;
}

static inline bool sr_column_has_items(const struct sr_column *column)
{
    return column->kind == SR_COLUMN_TEXT || column->kind == SR_COLUMN_STACK;
}

static inline bool sr_column_is_real(const struct sr_column *column)
{
    return column->kind == SR_COLUMN_SHARE || column->kind == SR_COLUMN_REAL;
}

static inline const char *sr_first_item(const struct sr_table *table, const struct sr_value *value)
{
    return value->number ? table->text.items + value->items : "";
}

static inline const char *sr_next_item(const char *item)
{
    return item + strlen(item) + 1;
}

/* Valid until the next call. The separator is no longer than SR_STACK_SEPARATOR. */
const char *sr_join_items(const struct sr_table *table, const struct sr_value *value,
                          const char *separator);

SR_MUST_CHECK bool sr_sort_parse(struct sr_table *table, const char *text, struct sr_error *err);
/* The rows held, sorted; the caller frees them. NULL if memory ran out. */
struct sr_row *sr_rows_in_order(const struct sr_table *table);
/* Forgets the rows that are past the limit already. False if memory ran out. */
SR_MUST_CHECK bool sr_rows_keep_top(struct sr_table *table);

/* Chooses the widths: from the rows, or for a streamed table from the columns. */
void sr_aligned_measure(struct sr_table *table, const struct sr_row *rows, size_t count);
void sr_aligned_put_titles(const struct sr_table *table);
void sr_aligned_put_row(const struct sr_table *table, const struct sr_value *values);

#endif
