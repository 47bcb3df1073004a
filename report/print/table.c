#include "base/system.h"
#include "base/units.h"
#include "report/print/rows.h"
#include "report/print/text.h"

#include <assert.h>
#include <inttypes.h>

#define DEFAULT_TEXT_ROWS 20

static size_t row_limit(const struct sr_console *console, const struct sr_table_spec *spec)
{
    if (console->top)
        return console->top;
    if (console->format != SR_FORMAT_TEXT)
        return SIZE_MAX;
    if (spec->text_rows)
        return spec->text_rows;
    return spec->streams ? SIZE_MAX : DEFAULT_TEXT_ROWS;
}

static bool choose_order(struct sr_table *table, struct sr_error *err)
{
    const char *asked = table->spec.secondary ? NULL : table->console->sort;
    const char *sort = asked ? asked : table->spec.sort;

    if (asked && table->spec.streams)
        return sr_fail(err, SR_USAGE, "--sort does not apply: these rows come in time order");
    return !sort || sr_sort_parse(table, sort, err);
}

bool sr_table_open(const struct sr_console *console, const struct sr_table_spec *spec,
                   struct sr_table **out, struct sr_error *err)
{
    struct sr_table *table = calloc(1, sizeof(*table));

    if (!table)
        return sr_fail_memory(err);
    table->console = console;
    table->spec = *spec;
    table->row_limit = row_limit(console, spec);
    while (spec->columns[table->column_count].key || spec->columns[table->column_count].title)
        table->column_count++;
    assert(table->column_count > 0 && table->column_count <= SR_MAX_COLUMNS);
    if (!choose_order(table, err) ||
        (console->sink && !spec->secondary &&
         !console->sink->begin(console->sink->context, spec->columns, err))) {
        sr_table_free(table);
        return false;
    }
    *out = table;
    return true;
}

void sr_table_free(struct sr_table *table)
{
    if (!table)
        return;
    sr_array_free(&table->held);
    sr_runs_free(&table->runs);
    sr_array_free(&table->joined);
    free(table);
}

static bool is_data(const struct sr_column *column)
{
    return column->key && !(column->flags & SR_COLUMN_LEFT_OUT);
}

static void put_json_list(const struct sr_column *column, const struct sr_stored_cell *value,
                          struct sr_json *json)
{
    const char *item = sr_first_item(value);

    sr_json_array(json, column->key);
    for (int64_t i = 0; i < value->number; i++, item = sr_next_item(item))
        sr_json_text(json, NULL, item);
    sr_json_end(json);
}

static void put_json_object(const struct sr_column *column, const struct sr_stored_cell *value,
                            struct sr_json *json)
{
    sr_json_object(json, column->key);
    sr_json_text(json, "kind", sr_first_item(value));
    sr_json_text(json, "name", sr_next_item(sr_first_item(value)));
    sr_json_end(json);
}

static void put_json_row(const struct sr_table *table, const struct sr_stored_cell *values,
                         struct sr_json *json)
{
    sr_json_object(json, NULL);
    for (size_t i = 0; i < table->column_count; i++) {
        const struct sr_column *column = &table->spec.columns[i];

        if (!is_data(column))
            continue;
        if (!values[i].known)
            sr_json_null(json, column->key);
        else if (column->kind == SR_COLUMN_TEXT)
            sr_json_text(json, column->key, sr_first_item(&values[i]));
        else if (column->kind == SR_COLUMN_OBJECT)
            put_json_object(column, &values[i], json);
        else if (sr_column_has_items(column))
            put_json_list(column, &values[i], json);
        else if (sr_column_is_real(column))
            sr_json_real(json, column->key, values[i].real);
        else if (column->kind == SR_COLUMN_BOOL)
            sr_json_bool(json, column->key, values[i].number != 0);
        else if (column->kind == SR_COLUMN_WIDE_ID)
            sr_json_uint(json, column->key, (uint64_t)values[i].number);
        else
            sr_json_int(json, column->key, values[i].number);
    }
    sr_json_end(json);
}

static void put_csv_value(const struct sr_table *table, const struct sr_column *column,
                          const struct sr_stored_cell *value)
{
    FILE *file = table->console->file;

    if (sr_column_has_items(column))
        sr_put_csv(file, sr_join_items(table, value, ";"));
    else if (sr_column_is_real(column))
        fprintf(file, "%.6f", value->real);
    else if (column->kind == SR_COLUMN_BOOL)
        fputs(value->number ? "true" : "false", file);
    else if (column->kind == SR_COLUMN_WIDE_ID)
        sr_put_unsigned(file, (uint64_t)value->number);
    else
        sr_put_signed(file, value->number);
}

/* Without values, it prints the keys. */
static void put_csv_row(const struct sr_table *table, const struct sr_stored_cell *values)
{
    FILE *file = table->console->file;
    size_t printed = 0;

    for (size_t i = 0; i < table->column_count; i++) {
        const struct sr_column *column = &table->spec.columns[i];

        if (!is_data(column))
            continue;
        if (printed++)
            putc_unlocked(',', file);
        if (!values)
            sr_put_csv(file, column->key);
        else if (values[i].known)
            put_csv_value(table, column, &values[i]);
    }
    putc_unlocked('\n', file);
}

static bool put_heading(struct sr_table *table, struct sr_error *err)
{
    if (table->console->format == SR_FORMAT_CSV) {
        put_csv_row(table, NULL);
    } else if (table->console->format == SR_FORMAT_TEXT && table->row_count) {
        if (!sr_aligned_measure(table, err))
            return false;
        sr_aligned_put_titles(table);
    } else if (table->console->format == SR_FORMAT_TEXT) {
        sr_print_line(table->console->file, "%s",
                      table->spec.empty ? table->spec.empty : "Nothing to show.");
    }
    return true;
}

struct printer {
    const struct sr_table *table;
    struct sr_json *json;
};

static bool put_row(void *context, const void *record, struct sr_error *err)
{
    const struct printer *printer = context;
    const struct sr_table *table = printer->table;
    const struct sr_row *row = record;

    if (table->console->format == SR_FORMAT_JSON)
        put_json_row(table, row->values, printer->json);
    else if (table->console->format == SR_FORMAT_CSV)
        put_csv_row(table, row->values);
    else
        sr_aligned_put_row(table, row->values);
    return sr_console_check(table->console, err);
}

bool sr_table_is_full(const struct sr_table *table)
{
    return table->spec.streams && table->row_count >= table->row_limit;
}

bool sr_table_add(struct sr_table *table, const struct sr_cell *cells, struct sr_error *err)
{
    const struct sr_row_sink *sink = table->console->sink;

    if (sink)
        return table->spec.secondary || sink->add(sink->context, cells, err);
    if (sr_table_is_full(table))
        return true;

    const struct sr_row *row = sr_rows_draft(table, cells);

    if (!row)
        return sr_fail_memory(err);
    table->row_count++;
    if (!table->spec.streams)
        return sr_rows_keep_draft(table, err);

    struct sr_json json = {.file = table->console->file};

    return (table->row_count > 1 || put_heading(table, err)) &&
           put_row(&(struct printer){table, table->spec.json ? table->spec.json : &json}, row, err);
}

static void put_left_out(const struct sr_table *table, size_t count)
{
    sr_console_style(table->console, SR_STYLE_DIM);
    fprintf(table->console->file, "... and %s more (--top all)", sr_show_count(count).text);
    sr_console_style(table->console, SR_STYLE_PLAIN);
    putc('\n', table->console->file);
}

static bool put_rows(struct sr_table *table, struct sr_error *err)
{
    struct sr_json whole = {.file = table->console->file};
    struct sr_json *json = table->spec.json ? table->spec.json : &whole;
    bool is_json = table->console->format == SR_FORMAT_JSON;

    if (is_json && json == &whole)
        sr_json_object(json, NULL);
    if (is_json)
        sr_json_array(json, table->spec.key);
    if (!put_heading(table, err) ||
        !sr_rows_visit(table, put_row, &(struct printer){table, json}, err))
        return false;
    if (is_json)
        sr_json_end(json);
    if (is_json && json == &whole)
        sr_json_end(json);
    if (table->console->format == SR_FORMAT_TEXT && table->row_limit < table->row_count)
        put_left_out(table, table->row_count - table->row_limit);
    return true;
}

bool sr_table_finish(struct sr_table *table, struct sr_error *err)
{
    if (table->console->sink)
        return true;

    bool done =
        table->spec.streams ? table->row_count || put_heading(table, err) : put_rows(table, err);

    return done && sr_console_check(table->console, err);
}
