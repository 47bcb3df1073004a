/* Holds a table's rows until they are printed: the top few in memory, or all in sorted runs. */
#include "report/print/rows.h"

#include "report/print/frames.h"

#include <math.h>

#define SPARE_ROWS 256
#define MAX_HELD_BYTES (8U << 20)

struct place {
    const struct sr_table *table; /* Because qsort passes no context. */
    const struct sr_row *row;
};

static struct sr_row *row_at(const struct sr_table *table, size_t offset)
{
    return (struct sr_row *)(table->held.items + offset);
}

static struct sr_row *draft(const struct sr_table *table)
{
    return row_at(table, table->held.count);
}

static const char *item_of(const struct sr_cell *cell, size_t index, struct sr_frame_label *label)
{
    if (cell->dict)
        return sr_stack_name_at(cell->dict, (uint32_t)cell->number, index, label);

    const char *text = cell->names ? cell->names[index] : cell->text;

    return text ? text : "";
}

static bool copy_items(struct sr_table *table, const struct sr_cell *cell, size_t column)
{
    size_t count = cell->text ? 1 : (size_t)cell->number;
    size_t start = (size_t)draft(table)->size, end = start;

    if (cell->dict)
        count = sr_stack_depth(cell->dict, (uint32_t)cell->number);
    draft(table)->values[column].number = (int64_t)count;
    draft(table)->values[column].items =
        (uint32_t)(start - sizeof(struct sr_row) - column * sizeof(struct sr_stored_cell));
    for (size_t i = 0; i < count; i++) {
        struct sr_frame_label label;
        const char *item = item_of(cell, i, &label);
        size_t size = strlen(item) + 1;

        if (!sr_array_reserve(&table->held, end + size + sizeof(uint64_t)))
            return false;
        memcpy((char *)draft(table) + end, item, size);
        end += size;
    }
    draft(table)->size = end;
    return sr_array_reserve(&table->joined, end - start + count * strlen(SR_STACK_SEPARATOR));
}

static bool copy_cell(struct sr_table *table, const struct sr_cell *cell, size_t index)
{
    const struct sr_column *column = &table->spec.columns[index];
    struct sr_stored_cell *value = &draft(table)->values[index];

    if (!cell->known || column->flags & SR_COLUMN_LEFT_OUT)
        return true;
    value->known = !sr_column_is_real(column) || isfinite(cell->real);
    if (sr_column_has_items(column))
        return copy_items(table, cell, index);
    if (sr_column_is_real(column))
        value->real = cell->real;
    else
        value->number = cell->number;
    return true;
}

const struct sr_row *sr_rows_draft(struct sr_table *table, const struct sr_cell *cells)
{
    size_t size = sizeof(struct sr_row) + table->column_count * sizeof(struct sr_stored_cell);
    struct sr_row *row;

    if (!sr_array_reserve(&table->held, size))
        return NULL;
    memset(draft(table), 0, size);
    draft(table)->size = size;
    for (size_t i = 0; i < table->column_count; i++)
        if (!copy_cell(table, &cells[i], i))
            return NULL;
    for (row = draft(table); row->size % sizeof(uint64_t); row->size++)
        ((char *)row)[row->size] = 0;
    return row;
}

const char *sr_join_items(const struct sr_table *table, const struct sr_stored_cell *value,
                          const char *separator)
{
    const char *item = sr_first_item(value);
    char *end = table->joined.items;

    if (value->number <= 1)
        return item;
    for (int64_t i = 0; i < value->number; i++, item = sr_next_item(item)) {
        for (const char *from = i ? separator : ""; *from; from++)
            *end++ = *from;
        for (const char *from = item; *from; from++)
            *end++ = *from;
    }
    *end = '\0';
    return table->joined.items;
}

static int compare_places(const void *left, const void *right)
{
    const struct place *a = left, *b = right;
    int order = sr_sort_compare(a->table, a->row, b->row);

    return order ? order : (a->row > b->row) - (a->row < b->row);
}

static bool visit_held(const struct sr_table *table, sr_record_visitor *visit, void *context,
                       struct sr_error *err)
{
    struct place *places = calloc(table->held_count + 1, sizeof(*places));
    bool done = true;

    if (!places)
        return sr_fail_memory(err);
    for (size_t i = 0, offset = 0; i < table->held_count; offset += (size_t)places[i++].row->size)
        places[i] = (struct place){table, row_at(table, offset)};
    qsort(places, table->held_count, sizeof(*places), compare_places);
    for (size_t i = 0; done && i < SR_MIN(table->held_count, table->row_limit); i++)
        done = visit(context, places[i].row, err);
    free(places);
    return done;
}

static bool hold_copy(void *context, const void *record, struct sr_error *err)
{
    struct sr_table *table = context;
    size_t size = (size_t)((const struct sr_row *)record)->size;

    if (!sr_array_reserve(&table->held, size))
        return sr_fail_memory(err);
    memcpy(draft(table), record, size);
    table->bar = table->held.count;
    table->held.count += size;
    table->held_count++;
    return true;
}

static bool keep_top(struct sr_table *table, struct sr_error *err)
{
    struct sr_table before = *table;
    bool done;

    memset(&table->held, 0, sizeof(table->held));
    table->held_count = 0;
    table->has_bar = done = visit_held(&before, hold_copy, table, err);
    sr_array_free(&before.held);
    return done;
}

static int compare_in_runs(const void *table, const void *a, const void *b)
{
    return sr_sort_compare(table, a, b);
}

static bool spill(struct sr_table *table, struct sr_error *err)
{
    bool done;

    table->runs.rules = (struct sr_run_rules){.compare = compare_in_runs, .context = table};
    done =
        visit_held(table, sr_runs_take, &table->runs, err) && sr_runs_end_batch(&table->runs, err);
    table->held.count = table->held_count = 0;
    table->has_bar = false;
    return done;
}

bool sr_rows_keep_draft(struct sr_table *table, struct sr_error *err)
{
    if (table->has_bar && sr_sort_compare(table, draft(table), row_at(table, table->bar)) >= 0)
        return true;
    table->held.count += (size_t)draft(table)->size;
    if (++table->held_count > SPARE_ROWS &&
        (table->held_count - SPARE_ROWS) / 2 >= table->row_limit)
        return keep_top(table, err);
    if (table->held.count < MAX_HELD_BYTES || table->cannot_spill)
        return true;
    table->cannot_spill = !table->runs.count && !sr_runs_are_possible();
    return table->cannot_spill || spill(table, err);
}

bool sr_rows_visit(struct sr_table *table, sr_record_visitor *visit, void *context,
                   struct sr_error *err)
{
    if (!table->runs.count)
        return visit_held(table, visit, context, err);
    return spill(table, err) && sr_runs_visit(&table->runs, table->row_limit, visit, context, err);
}
