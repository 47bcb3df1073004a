/* --sort: the keys, and the order that they give. */
#include "report/print/rows.h"

#include <strings.h>

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static bool equals(const char *word, size_t size, const char *name, const char *name_suffix)
{
    return name && strncasecmp(word, name, size) == 0 && strcmp(name + size, name_suffix) == 0;
}

static bool is_sortable(const struct sr_column *column)
{
    return !(column->flags & SR_COLUMN_LEFT_OUT);
}

/* Keys come before titles, so that a title never hides a key. */
static bool find_column(const struct sr_table *table, const char *word, size_t size, size_t *found)
{
    for (int by_title = 0; by_title <= 1; by_title++) {
        for (*found = 0; *found < table->column_count; ++*found) {
            const struct sr_column *column = &table->spec.columns[*found];
            const char *name = by_title ? column->title : column->key;

            if (size && is_sortable(column) &&
                (equals(word, size, name, "") || equals(word, size, name, "_ns")))
                return true;
        }
    }
    return false;
}

static bool fail_for_key(const struct sr_table *table, const char *word, size_t size,
                         struct sr_error *err)
{
    char keys[512] = "";

    for (size_t i = 0; i < table->column_count; i++) {
        const struct sr_column *column = &table->spec.columns[i];
        size_t used = strlen(keys);

        if (column->key && is_sortable(column))
            snprintf(keys + used, sizeof(keys) - used, "%s%s", used ? ", " : "", column->key);
    }
    return sr_fail(err, SR_USAGE, "--sort: '%.*s' is not a column. Use %s; each may end in %s",
                   (int)SR_MIN(size, 64), word, keys, ":asc or :desc");
}

static bool is_amount(enum sr_column_kind kind)
{
    return kind != SR_COLUMN_TEXT && kind != SR_COLUMN_ID && kind != SR_COLUMN_INSTANT &&
           kind != SR_COLUMN_STACK && kind != SR_COLUMN_WIDE_ID && kind != SR_COLUMN_OBJECT;
}

static bool add_key(struct sr_table *table, const char *word, size_t size, struct sr_error *err)
{
    size_t name_size = strcspn(word, ":,");
    struct sr_sort_key key;

    name_size = SR_MIN(name_size, size);
    if (!find_column(table, word, name_size, &key.column))
        return fail_for_key(table, word, size, err);
    if (name_size == size)
        key.descending = is_amount(table->spec.columns[key.column].kind);
    else if (equals(word + name_size, size - name_size, ":asc", ""))
        key.descending = false;
    else if (equals(word + name_size, size - name_size, ":desc", ""))
        key.descending = true;
    else
        return fail_for_key(table, word, size, err);
    if (table->key_count == SR_MAX_SORT_KEYS)
        return sr_fail(err, SR_USAGE, "--sort takes at most %d columns", SR_MAX_SORT_KEYS);
    table->keys[table->key_count++] = key;
    return true;
}

bool sr_sort_parse(struct sr_table *table, const char *text, struct sr_error *err)
{
    for (;;) {
        text += strspn(text, " ");

        size_t size = strcspn(text, ","), trimmed = size;

        while (trimmed && text[trimmed - 1] == ' ')
            trimmed--;
        if (!add_key(table, text, trimmed, err))
            return false;
        if (!text[size])
            return true;
        text += size + 1;
    }
}

static int compare_items(const struct sr_stored_cell *a, const struct sr_stored_cell *b)
{
    const char *item_a = sr_first_item(a), *item_b = sr_first_item(b);

    for (int64_t i = 0; i < a->number && i < b->number; i++) {
        int order = strcmp(item_a, item_b);

        if (order)
            return COMPARE(order, 0);
        item_a = sr_next_item(item_a);
        item_b = sr_next_item(item_b);
    }
    return COMPARE(a->number, b->number);
}

static int compare_by(const struct sr_table *table, struct sr_sort_key key,
                      const struct sr_stored_cell *a, const struct sr_stored_cell *b)
{
    const struct sr_column *column = &table->spec.columns[key.column];
    int order;

    if (!a->known || !b->known)
        return b->known - a->known;
    if (sr_column_has_items(column))
        order = compare_items(a, b);
    else if (sr_column_is_real(column))
        order = COMPARE(a->real, b->real);
    else
        order = COMPARE(a->number, b->number);
    return key.descending ? -order : order;
}

int sr_sort_compare(const struct sr_table *table, const struct sr_row *a, const struct sr_row *b)
{
    for (size_t i = 0; i < table->key_count; i++) {
        struct sr_sort_key key = table->keys[i];
        int order = compare_by(table, key, &a->values[key.column], &b->values[key.column]);

        if (order)
            return order;
    }
    return 0;
}
