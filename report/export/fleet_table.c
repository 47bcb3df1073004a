#include "report/export/fleet_table.h"

#include "base/system.h"
#include "report/files/output.h"
#include "report/input/clocks.h"
#include "report/print/rows.h"

#include <assert.h>
#include <string.h>
#include <zstd.h>

#define BLOCK_BYTES 32768

/* What every row starts with. report/files/existing.c knows a table by these. */
enum {
    HOST,
    TRACE,
    WALL_TIME,
    WALL_NS,
    LEADING_COLUMNS
};

static const struct sr_column leading[LEADING_COLUMNS] = {
    [HOST] = {.key = "host", .kind = SR_COLUMN_TEXT},
    [TRACE] = {.key = "trace", .kind = SR_COLUMN_TEXT},
    [WALL_TIME] = {.key = "wall_time", .kind = SR_COLUMN_TEXT},
    [WALL_NS] = {.key = "wall_ns", .kind = SR_COLUMN_INSTANT},
};

struct sr_fleet_table {
    const char *name;
    char *path;
    struct sr_output output;
    ZSTD_CCtx *packer;
    bool has_heading;
    struct sr_column columns[SR_MAX_COLUMNS + 1];
    size_t column_count, start_column; /* The second is 0 if rows have no time of their own. */
    /* Of the trace being read. */
    const struct sr_input *input;
    struct sr_row_sink sink;
    struct sr_console pending;
    struct sr_table *printer;
};

char *sr_fleet_path(const struct sr_call *call, const char *name, const char *suffix)
{
    size_t size = strlen(call->output_path) + strlen(name) + strlen(suffix) + 2;
    char *path = malloc(size);

    if (path)
        snprintf(path, size, "%s/%s%s", call->output_path, name, suffix);
    return path;
}

static bool fail_for_pending(struct sr_error *err)
{
    return sr_fail_errno(err, "cannot keep temporary rows in %s (TMPDIR names another folder)",
                         sr_temporary_folder());
}

static bool begin(void *context, const struct sr_column *columns, struct sr_error *err)
{
    struct sr_fleet_table *table = context;
    const struct sr_table_spec spec = {.columns = table->columns, .streams = true};

    assert(!table->printer);
    memcpy(table->columns, leading, sizeof(leading));
    for (table->column_count = LEADING_COLUMNS; columns->key || columns->title; columns++) {
        assert(table->column_count < SR_MAX_COLUMNS);
        if (columns->key && strcmp(columns->key, "start_ns") == 0)
            table->start_column = table->column_count;
        table->columns[table->column_count++] = *columns;
    }
    table->columns[table->column_count] = (struct sr_column){0};
    return sr_table_open(&table->pending, &spec, &table->printer, err);
}

static bool add(void *context, const struct sr_cell *cells, struct sr_error *err)
{
    const struct sr_fleet_table *table = context;
    const struct sr_input *input = table->input;
    struct sr_cell row[SR_MAX_COLUMNS] = {
        [HOST] = sr_cell_text(sr_header_get(input->header, "host")),
        [TRACE] = sr_cell_text(input->path),
    };
    const struct sr_cell *start = &row[table->start_column];
    struct sr_shown_instant date;
    int64_t wall_ns;

    memcpy(row + LEADING_COLUMNS, cells, (table->column_count - LEADING_COLUMNS) * sizeof(*cells));
    if (sr_wall_time(input->reader,
                     table->start_column && start->known ? input->start_ns + start->number
                                                         : input->from_ns,
                     &wall_ns)) {
        date = sr_show_date(wall_ns, 6);
        *strrchr(date.text, ' ') = '\0'; /* SQL's timestamps name no zone. */
        row[WALL_TIME] = sr_cell_text(date.text);
        row[WALL_NS] = sr_cell_int(wall_ns);
    }
    return sr_table_add(table->printer, row, err);
}

bool sr_fleet_table_open(const struct sr_call *call, const char *name, struct sr_fleet_table **out,
                         struct sr_error *err)
{
    struct sr_fleet_table *table = *out = calloc(1, sizeof(*table));

    if (!table || !(table->path = sr_fleet_path(call, name, ".csv.zst")) ||
        !(table->packer = ZSTD_createCCtx()))
        return sr_fail_memory(err);
    ZSTD_CCtx_setParameter(table->packer, ZSTD_c_checksumFlag, 1);
    /* Rows repeat their neighbours, and the default's 2 MiB for each table would add up. */
    ZSTD_CCtx_setParameter(table->packer, ZSTD_c_windowLog, 17);
    table->name = name;
    table->sink = (struct sr_row_sink){table, begin, add};
    table->pending = (struct sr_console){.file = sr_open_spool(), .format = SR_FORMAT_CSV};
    return (table->pending.file || fail_for_pending(err)) &&
           sr_output_open(call, table->path, SR_OUTPUT_BINARY, &table->output, err);
}

void sr_fleet_table_free(struct sr_fleet_table *table)
{
    if (!table)
        return;
    sr_table_free(table->printer);
    if (table->pending.file)
        fclose(table->pending.file);
    ZSTD_freeCCtx(table->packer);
    sr_output_close(&table->output);
    free(table->path);
    free(table);
}

const struct sr_row_sink *sr_fleet_table_start(struct sr_fleet_table *table,
                                               const struct sr_input *input)
{
    sr_table_free(table->printer);
    table->printer = NULL;
    table->input = input;
    rewind(table->pending.file);
    return &table->sink;
}

bool sr_fleet_table_check(const struct sr_fleet_table *table, struct sr_error *err)
{
    return (fflush(table->pending.file) == 0 && !ferror(table->pending.file)) ||
           fail_for_pending(err);
}

static bool pack(struct sr_fleet_table *table, ZSTD_inBuffer text, ZSTD_EndDirective directive,
                 struct sr_error *err)
{
    char block[BLOCK_BYTES];
    size_t left;

    do {
        ZSTD_outBuffer packed = {block, sizeof(block), 0};

        left = ZSTD_compressStream2(table->packer, &packed, &text, directive);
        if (ZSTD_isError(left))
            return sr_fail(err, SR_SYSTEM, "cannot compress %s: %s", table->path,
                           ZSTD_getErrorName(left));
        if (fwrite(block, 1, packed.pos, table->output.file) != packed.pos)
            return sr_fail_errno(err, "cannot write %s", table->path);
    } while (text.pos < text.size || (directive != ZSTD_e_continue && left));
    return true;
}

/* Only the first trace's is written. It gets a block of its own, so that a short look at the file
 * finds it. */
static bool take_heading(struct sr_fleet_table *table, struct sr_error *err)
{
    char line[SR_MAX_COLUMNS * 64];

    rewind(table->pending.file);
    if (!fgets(line, sizeof(line), table->pending.file))
        return fail_for_pending(err);
    if (table->has_heading)
        return true;
    table->has_heading = true;
    return pack(table, (ZSTD_inBuffer){line, strlen(line), 0}, ZSTD_e_flush, err);
}

bool sr_fleet_table_keep(struct sr_fleet_table *table, struct sr_error *err)
{
    FILE *pending = table->pending.file;
    char block[BLOCK_BYTES];
    off_t left;

    assert(table->printer);
    if (!sr_table_finish(table->printer, err) || !sr_fleet_table_check(table, err))
        return false;
    left = ftello(pending);
    if (!take_heading(table, err))
        return false;
    for (left -= ftello(pending); left > 0; left -= BLOCK_BYTES) {
        size_t size = (size_t)SR_MIN(left, BLOCK_BYTES);

        if (fread(block, 1, size, pending) != size)
            return fail_for_pending(err);
        if (!pack(table, (ZSTD_inBuffer){block, size, 0}, ZSTD_e_continue, err))
            return false;
    }
    return true;
}

static const char *sql_type(const struct sr_column *column)
{
    if (column->key == leading[WALL_TIME].key)
        return "TIMESTAMP(6)";
    if (sr_column_has_items(column))
        return "TEXT";
    if (sr_column_is_real(column))
        return "DOUBLE PRECISION";
    if (column->kind == SR_COLUMN_WIDE_ID)
        return "NUMERIC(20, 0)";
    return column->kind == SR_COLUMN_BOOL ? "BOOLEAN" : "BIGINT";
}

/* ClickHouse takes an empty cell for 0 unless its column says NULL. */
void sr_fleet_table_put_schema(const struct sr_fleet_table *table, FILE *file)
{
    fprintf(file, "\nCREATE TABLE %s (", table->name);
    for (size_t i = 0; i < table->column_count; i++) {
        const struct sr_column *column = &table->columns[i];

        if (column->key && !(column->flags & SR_COLUMN_LEFT_OUT))
            fprintf(file, "%s\n    \"%s\" %s NULL", i ? "," : "", column->key, sql_type(column));
    }
    fputs("\n);\n", file);
}

bool sr_fleet_table_finish(struct sr_fleet_table *table, struct sr_error *err)
{
    return pack(table, (ZSTD_inBuffer){"", 0, 0}, ZSTD_e_end, err) &&
           (fflush(table->output.file) == 0 || sr_fail_errno(err, "cannot write %s", table->path));
}

bool sr_fleet_table_commit(struct sr_fleet_table *table, struct sr_error *err)
{
    return sr_output_commit(&table->output, err);
}
