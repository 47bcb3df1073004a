/* A table as aligned text. */
#include "base/instant.h"
#include "base/units.h"
#include "report/print/rows.h"
#include "report/print/text.h"

#include <inttypes.h>

#define GAP 2
#define FRAME_INDENT 4
#define ROOMY_TEXT_WIDTH 28 /* Text is cut to this before any column is dropped. */
#define MIN_TEXT_WIDTH 8
#define MAX_PADDED_WIDTH 100 /* Longer text pushes its own row aside, and not every row. */

struct shown {
    char text[48];
};

static void show_number(enum sr_column_kind kind, const struct sr_stored_cell *value,
                        struct shown *shown)
{
    char *text = shown->text;
    const size_t size = sizeof(shown->text);
    int64_t number = value->number;
    uint64_t magnitude = number < 0 ? -(uint64_t)number : (uint64_t)number;
    const char *sign = number < 0 ? "-" : "";

    if (kind == SR_COLUMN_COUNT)
        snprintf(text, size, "%s%s", sign, sr_show_count(magnitude).text);
    else if (kind == SR_COLUMN_TIME)
        snprintf(text, size, "%s", sr_show_time(number).text);
    else if (kind == SR_COLUMN_INSTANT)
        snprintf(text, size, "%s", sr_show_instant(number).text);
    else if (kind == SR_COLUMN_SIZE)
        snprintf(text, size, "%s%s", sign, sr_show_size(magnitude).text);
    else if (kind == SR_COLUMN_BOOL)
        snprintf(text, size, "%s", number ? "yes" : "no");
    else if (kind == SR_COLUMN_WIDE_ID)
        snprintf(text, size, "%" PRIu64, (uint64_t)number);
    else if (kind == SR_COLUMN_SHARE)
        snprintf(text, size, "%.1f%%", value->real * 100);
    else if (kind == SR_COLUMN_REAL)
        snprintf(text, size, "%.2f", value->real);
    else
        snprintf(text, size, "%" PRId64, number);
}

static const char *show(const struct sr_table *table, size_t index,
                        const struct sr_stored_cell *value, struct shown *shown)
{
    const struct sr_column *column = &table->spec.columns[index];

    if (!value->known || (sr_column_has_items(column) && value->number == 0))
        return "-";
    if (sr_column_has_items(column))
        return sr_join_items(table, value,
                             column->kind == SR_COLUMN_STACK ? SR_STACK_SEPARATOR : ",");
    show_number(column->kind, value, shown);
    return shown->text;
}

static bool is_blank(const struct sr_table *table, size_t index, const struct sr_stored_cell *value)
{
    const struct sr_column *column = &table->spec.columns[index];

    if (!value->known)
        return true;
    if (sr_column_is_real(column))
        return value->real == 0;
    return column->kind == SR_COLUMN_TEXT ? !*sr_first_item(value) : value->number == 0;
}

static bool is_in_text(const struct sr_column *column)
{
    return column->title && !(column->flags & SR_COLUMN_LEFT_OUT);
}

static bool is_in_line(const struct sr_column *column)
{
    return is_in_text(column) && !(column->flags & SR_COLUMN_BELOW);
}

struct measures {
    const struct sr_table *table;
    size_t widths[SR_MAX_COLUMNS];
    bool has_any[SR_MAX_COLUMNS];
};

static bool measure_row(void *context, const void *record, struct sr_error *err)
{
    struct measures *measures = context;
    const struct sr_table *table = measures->table;
    const struct sr_row *row = record;

    (void)err;
    for (size_t i = 0; i < table->column_count; i++) {
        struct shown shown;

        if (!is_in_line(&table->spec.columns[i]))
            continue;

        size_t needed = sr_text_width(show(table, i, &row->values[i], &shown));

        measures->widths[i] = SR_MAX(measures->widths[i], needed);
        measures->has_any[i] |= !is_blank(table, i, &row->values[i]);
    }
    return true;
}

static size_t streamed_width(const struct sr_column *column)
{
    static const size_t usual[] = {
        [SR_COLUMN_TEXT] = 15,    [SR_COLUMN_ID] = 7,      [SR_COLUMN_COUNT] = 9,
        [SR_COLUMN_TIME] = 8,     [SR_COLUMN_SIZE] = 8,    [SR_COLUMN_BOOL] = 3,
        [SR_COLUMN_INSTANT] = 12, [SR_COLUMN_SHARE] = 6,   [SR_COLUMN_REAL] = 7,
        [SR_COLUMN_STACK] = 30,   [SR_COLUMN_OBJECT] = 30,
    };

    return column->width ? column->width : usual[column->kind];
}

static bool is_too_wide(const struct sr_table *table)
{
    size_t total = 0;

    for (size_t i = 0; i < table->column_count; i++)
        if (table->widths[i])
            total += table->widths[i] + (total ? GAP : 0);
    return total > table->console->width;
}

/* Narrows the widest text, a cell at a time, until the table fits or all text is at the floor. */
static void narrow_text(struct sr_table *table, size_t floor)
{
    while (is_too_wide(table)) {
        size_t *widest = NULL;

        for (size_t i = 0; i < table->column_count; i++)
            if (sr_column_has_items(&table->spec.columns[i]) &&
                table->widths[i] > (widest ? *widest : floor))
                widest = &table->widths[i];
        if (!widest)
            return;
        *widest = SR_MIN(*widest - 1, SR_MAX(table->console->width, floor));
    }
}

static void fit(struct sr_table *table)
{
    size_t natural[SR_MAX_COLUMNS];

    memcpy(natural, table->widths, sizeof(natural));
    for (size_t i = table->column_count; i-- > 0;) {
        if (!(table->spec.columns[i].flags & SR_COLUMN_OPTIONAL))
            continue;
        narrow_text(table, ROOMY_TEXT_WIDTH);
        if (!is_too_wide(table))
            return;
        natural[i] = 0;
        memcpy(table->widths, natural, sizeof(natural));
    }
    narrow_text(table, MIN_TEXT_WIDTH);
}

bool sr_aligned_measure(struct sr_table *table, struct sr_error *err)
{
    struct measures measures = {.table = table};
    bool streams = table->spec.streams;

    if (!streams && !sr_rows_visit(table, measure_row, &measures, err))
        return false;
    for (size_t i = 0; i < table->column_count; i++) {
        const struct sr_column *column = &table->spec.columns[i];
        size_t width = streams ? streamed_width(column) : SR_MAX(measures.widths[i], 1);

        if (!is_in_line(column) ||
            (!streams && column->flags & SR_COLUMN_IF_ANY && !measures.has_any[i]))
            continue;
        if (!table->console->width)
            width = SR_MIN(width, MAX_PADDED_WIDTH);
        table->widths[i] = SR_MAX(width, strlen(column->title));
    }
    if (table->console->width)
        fit(table);
    return true;
}

/* Padding is owed until more text follows, so that no line ends in spaces. */
struct line {
    size_t owed;
    size_t filled;
};

static bool is_last(const struct sr_table *table, size_t index)
{
    while (++index < table->column_count)
        if (table->widths[index])
            return false;
    return true;
}

static void put_cell(const struct sr_table *table, size_t index, const char *text,
                     struct line *line)
{
    const struct sr_console *console = table->console;
    bool is_text = sr_column_has_items(&table->spec.columns[index]);
    size_t width = table->widths[index], needed = sr_text_width(text), room = needed;

    if (!is_text && needed < width)
        line->owed += width - needed;
    if (needed) {
        sr_put_spaces(console->file, line->owed);
        line->filled += line->owed;
        line->owed = 0;
    }
    if (is_text && console->width)
        room = is_last(table, index) && line->filled + width < console->width
                   ? console->width - line->filled
                   : width;
    if (room < needed)
        needed = sr_put_clipped(console->file, text, room);
    else
        sr_put_text(console->file, text);
    line->filled += needed;
    line->owed += GAP + (is_text && needed < width ? width - needed : 0);
}

void sr_aligned_put_titles(const struct sr_table *table)
{
    struct line line = {0};

    sr_console_style(table->console, SR_STYLE_BOLD);
    for (size_t i = 0; i < table->column_count; i++)
        if (table->widths[i])
            put_cell(table, i, table->spec.columns[i].title, &line);
    sr_console_style(table->console, SR_STYLE_PLAIN);
    putc('\n', table->console->file);
}

static void put_frames(const struct sr_table *table, const struct sr_stored_cell *value)
{
    const struct sr_console *console = table->console;
    const char *item = sr_first_item(value);

    for (int64_t i = 0; i < value->number; i++, item = sr_next_item(item)) {
        sr_put_spaces(console->file, FRAME_INDENT);
        sr_put_clipped(console->file, item,
                       console->width ? console->width - FRAME_INDENT : SIZE_MAX);
        putc('\n', console->file);
    }
}

void sr_aligned_put_row(const struct sr_table *table, const struct sr_stored_cell *values)
{
    struct line line = {0};
    struct shown shown;
    bool has_frames = false;

    for (size_t i = 0; i < table->column_count; i++)
        if (table->widths[i])
            put_cell(table, i, show(table, i, &values[i], &shown), &line);
    putc('\n', table->console->file);

    for (size_t i = 0; i < table->column_count; i++) {
        const struct sr_column *column = &table->spec.columns[i];

        if (!is_in_text(column) || !(column->flags & SR_COLUMN_BELOW) ||
            is_blank(table, i, &values[i]))
            continue;
        if (has_frames)
            fprintf(table->console->file, "%*s--\n", FRAME_INDENT, "");
        put_frames(table, &values[i]);
        has_frames = true;
    }
    if (has_frames && !table->spec.streams)
        putc('\n', table->console->file);
}
