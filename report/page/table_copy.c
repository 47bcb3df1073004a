#include "report/page/table_copy.h"

#include "report/words/phrase.h"

#include <assert.h>
#include <string.h>

/* A cell is kept as a number: its own, a share in millionths, or the id of its text. */
#define NULL_CELL INT64_MIN
#define MILLION 1e6

static const char *key_of(const struct sr_column *column)
{
    return column->key ? column->key : column->title;
}

static bool is_text(const struct sr_column *column)
{
    return column->kind == SR_COLUMN_TEXT || column->kind == SR_COLUMN_STACK;
}

static bool begin(void *context, const struct sr_column *columns, struct sr_error *err)
{
    struct sr_table_copy *copy = context;

    for (const char *key = copy->keys; *key; key += strspn(key, " ")) {
        size_t length = strcspn(key, " "), at = 0;

        while (strncmp(key_of(&columns[at]), key, length) != 0 || key_of(&columns[at])[length])
            at++;
        assert(copy->width < SR_MAX_COPIED_COLUMNS);
        copy->chosen[copy->width] = at;
        copy->kept_columns[copy->width++] = columns[at];
        key += length;
    }
    copy->texts = sr_dict_new();
    return copy->texts || sr_fail_memory(err);
}

static int64_t rank_of_row(const void *context, size_t row)
{
    const struct sr_table_copy *copy = context;

    return copy->cells.items[row * copy->width];
}

static size_t row_count(const struct sr_table_copy *copy)
{
    return copy->width ? copy->cells.count / copy->width : 0;
}

static bool keep_most_rows(struct sr_table_copy *copy)
{
    size_t count = row_count(copy), row_bytes = copy->width * sizeof(int64_t), *order;
    int64_t *kept;

    if (count <= copy->most_rows)
        return true;
    order = sr_rank(copy, count, rank_of_row);
    kept = order ? malloc(copy->most_rows * row_bytes) : NULL;
    for (size_t i = 0; kept && i < copy->most_rows; i++)
        memcpy(&kept[i * copy->width], &copy->cells.items[order[i] * copy->width], row_bytes);
    free(order);
    if (!kept)
        return false;
    memcpy(copy->cells.items, kept, copy->most_rows * row_bytes);
    free(kept);
    copy->cells.count = copy->most_rows * copy->width;
    copy->left_out += count - copy->most_rows;
    return true;
}

/* 0 if memory ran out. Frames are joined as in rep's CSV. */
static uint32_t add_text(struct sr_table_copy *copy, const struct sr_cell *cell)
{
    struct sr_phrase phrase = {0};
    char *joined;
    uint32_t id;

    if (cell->text)
        return sr_dict_add_string(copy->texts, cell->text, SIZE_MAX);
    for (int64_t i = 0; cell->names && i < cell->number; i++)
        sr_say(&phrase, "%s%s", i ? ";" : "", cell->names[i]);
    if (!sr_phrase_take(&phrase, &joined))
        return 0;
    id = sr_dict_add_string(copy->texts, joined ? joined : "", SIZE_MAX);
    free(joined);
    return id;
}

static bool add_cell(struct sr_table_copy *copy, const struct sr_column *column,
                     const struct sr_cell *cell)
{
    int64_t value = cell->number;

    if (!cell->known)
        value = NULL_CELL;
    else if (column->kind == SR_COLUMN_SHARE)
        value = (int64_t)(SR_MIN(cell->real, MILLION) * MILLION + 0.5);
    else if (is_text(column) && !(value = add_text(copy, cell)))
        return false;
    return sr_array_push(&copy->cells, value);
}

static bool add(void *context, const struct sr_cell *cells, struct sr_error *err)
{
    struct sr_table_copy *copy = context;

    if (copy->threads ? !sr_thread_set_has(copy->threads, (uint32_t)cells[copy->chosen[0]].number)
                      : copy->keeps_order && row_count(copy) == copy->most_rows) {
        copy->left_out++;
        return true;
    }
    for (size_t i = 0; i < copy->width; i++)
        if (!add_cell(copy, &copy->kept_columns[i], &cells[copy->chosen[i]]))
            return sr_fail_memory(err);
    return row_count(copy) / 2 < copy->most_rows || keep_most_rows(copy) || sr_fail_memory(err);
}

struct sr_row_sink sr_table_copy_sink(struct sr_table_copy *copy)
{
    return (struct sr_row_sink){copy, begin, add};
}

static void write_cell(const struct sr_table_copy *copy, const struct sr_column *column,
                       int64_t value, struct sr_page_data *data)
{
    if (is_text(column))
        sr_data_name(data,
                     value == NULL_CELL ? NULL : sr_dict_string(copy->texts, (uint32_t)value));
    else if (value == NULL_CELL)
        sr_json_null(&data->json, NULL);
    else if (column->kind == SR_COLUMN_SHARE)
        sr_json_real(&data->json, NULL, (double)value / MILLION);
    else if (column->kind == SR_COLUMN_BOOL)
        sr_json_bool(&data->json, NULL, value != 0);
    else
        sr_json_int(&data->json, NULL, value);
}

void sr_table_copy_write(struct sr_table_copy *copy, struct sr_page_data *data)
{
    char keys[SR_MAX_COPIED_COLUMNS * 32] = "";

    data->out_of_memory |= !keep_most_rows(copy);
    for (size_t i = 0, used = 0; i < copy->width; i++, used = strlen(keys))
        snprintf(keys + used, sizeof(keys) - used, "%s%s ",
                 is_text(&copy->kept_columns[i]) ? "@" : "", key_of(&copy->kept_columns[i]));
    sr_json_object(&data->json, copy->name);
    sr_json_uint(&data->json, "left_out", copy->left_out);
    sr_data_table(data, "rows", keys);
    for (size_t row = 0; row < row_count(copy); row++) {
        sr_json_array(&data->json, NULL);
        for (size_t i = 0; i < copy->width; i++)
            write_cell(copy, &copy->kept_columns[i], copy->cells.items[row * copy->width + i],
                       data);
        sr_json_end(&data->json);
    }
    sr_json_end(&data->json);
    sr_json_end(&data->json);
}

void sr_table_copy_free(struct sr_table_copy *copy)
{
    sr_array_free(&copy->cells);
    sr_dict_free(copy->texts);
    copy->texts = NULL;
}
