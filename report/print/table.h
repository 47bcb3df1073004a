/* The row printer: aligned text that fits the terminal, JSON or CSV, with --sort and --top.
 *
 *     static const struct sr_column columns[] = {
 *         {.key = "tid", .title = "TID", .kind = SR_COLUMN_ID},
 *         {.key = "max_ns", .title = "WORST", .kind = SR_COLUMN_TIME},
 *         {0},
 *     };
 *     const struct sr_table_spec spec = {.key = "threads", .columns = columns, .sort = "max"};
 *
 *     sr_table_open(&call->out, &spec, &table, err)
 *     sr_table_add(table, (struct sr_cell[]){sr_cell_int(tid), sr_cell_int(max_ns)}, err)
 *     sr_table_finish(table, err)
 *     sr_table_free(table)
 *
 * --sort takes keys, with or without "_ns", or titles, separated by commas. Amounts sort largest
 * first, and ids, instants and text smallest first; a key may end in ":asc" or ":desc". Nulls
 * come last, and rows that tie keep the order in which they were added. */
#ifndef SR_REPORT_PRINT_TABLE_H
#define SR_REPORT_PRINT_TABLE_H

#include "report/print/console.h"
#include "report/print/json.h"

enum sr_column_kind {
    SR_COLUMN_TEXT,    /* sr_cell_text */
    SR_COLUMN_ID,      /* sr_cell_int, as are the next six. 14233 */
    SR_COLUMN_COUNT,   /* 14,233 */
    SR_COLUMN_TIME,    /* 79.5 ms */
    SR_COLUMN_INSTANT, /* 0.613250 s: from the start of the trace. */
    SR_COLUMN_SIZE,    /* 1.25 MiB */
    SR_COLUMN_BOOL,
    SR_COLUMN_WIDE_ID, /* An id of 64 bits, without a sign. */
    SR_COLUMN_SHARE,   /* sr_cell_real: 0.891 in JSON and CSV, 89.1% in text. */
    SR_COLUMN_REAL,    /* sr_cell_real */
    SR_COLUMN_STACK,   /* sr_cell_stack or sr_cell_names: "a <- b" in text, "a;b" in CSV. */
    SR_COLUMN_OBJECT,  /* sr_cell_names, of a kind and a name: {"kind", "name"} in JSON. */
};

enum sr_column_flags {
    SR_COLUMN_OPTIONAL = 1 << 0, /* Text drops these, last first, to fit the terminal. */
    SR_COLUMN_IF_ANY = 1 << 1,   /* Text drops it if each row shown is null, zero or empty. */
    SR_COLUMN_BELOW = 1 << 2,    /* Text prints a stack under its row, one frame a line. */
    SR_COLUMN_LEFT_OUT = 1 << 3, /* In no format: only a sink sees its cell. */
};

struct sr_column {
    const char *key;   /* In JSON and CSV; NULL for text only. */
    const char *title; /* In text; NULL for JSON and CSV only. A column with neither ends a list. */
    enum sr_column_kind kind;
    unsigned flags;
    size_t width; /* In streamed text, where rows cannot be measured first. 0 is the kind's own. */
};

/* A zeroed cell is null: "-" in text, null in JSON, empty in CSV. */
struct sr_cell {
    bool known;
    int64_t number;
    double real;
    const char *text;
    const struct sr_dict *dict; /* With a stack id in `number`. */
    const char *const *names;   /* With their count in `number`. */
};

#define sr_cell_null() ((struct sr_cell){0})
#define sr_cell_int(value) sr_cell_int_if(true, value)
#define sr_cell_int_if(is_known, value) \
    ((struct sr_cell){.known = (is_known), .number = (int64_t)(value)})
#define sr_cell_real(value) ((struct sr_cell){.known = true, .real = (value)})
#define sr_cell_stack(its_dict, stack) \
    ((struct sr_cell){.known = true, .dict = (its_dict), .number = (stack)})
#define sr_cell_names(list, count) \
    ((struct sr_cell){.known = true, .names = (list), .number = (int64_t)(count)})

/* Null for NULL. */
static inline struct sr_cell sr_cell_text(const char *text)
{
    return (struct sr_cell){.known = text != NULL, .text = text};
}

struct sr_table_spec {
    const char *key; /* JSON is {"key": [rows]}. */
    const struct sr_column *columns;
    const char *sort;  /* Without --sort. NULL keeps the order of adding. */
    size_t text_rows;  /* Shown in text without --top. 0 is 20; SIZE_MAX is all. */
    const char *empty; /* What text says in place of no rows. */
    /* Prints each row as it is added, unsorted; JSON is then one object a line. */
    bool streams;
    /* Not the command's main table: --sort does not apply. */
    bool secondary;
    /* An open object, for JSON that holds more than this table; an open array, if it streams.
     * Ignored in other formats. */
    struct sr_json *json;
};

/* Gets the main table of a command: its columns, then its rows as they are added, unsorted. */
struct sr_row_sink {
    void *context;
    bool (*begin)(void *context, const struct sr_column *columns, struct sr_error *err);
    bool (*add)(void *context, const struct sr_cell *cells, struct sr_error *err);
};

struct sr_table;

/* Fails with SR_USAGE for a wrong --sort, so open a table before a long read. Prints nothing.
 * The console and the columns must outlive the table. */
SR_MUST_CHECK bool sr_table_open(const struct sr_console *console, const struct sr_table_spec *spec,
                                 struct sr_table **out, struct sr_error *err);
void sr_table_free(struct sr_table *table);

/* Takes a cell for each column, and copies what they point to. */
SR_MUST_CHECK bool sr_table_add(struct sr_table *table, const struct sr_cell *cells,
                                struct sr_error *err);
/* Whether a streamed table has printed its --top rows, so that the caller may stop. */
bool sr_table_is_full(const struct sr_table *table);
/* Sorts and prints. Text says how many rows it left out. */
SR_MUST_CHECK bool sr_table_finish(struct sr_table *table, struct sr_error *err);

#endif
