/* A value for each tid that is used, as a hash map would give, at the price of two loads. Every
 * record asks for two or three. Adding an entry moves the others. */
#ifndef SR_REPORT_IMPORT_TID_TABLE_H
#define SR_REPORT_IMPORT_TID_TABLE_H

#include "base/array.h"
#include "format/limits.h"

#include <string.h>

#define SR_TID_PAGE 128

/* Zeroed but for the size of its values, it is empty. */
struct sr_tid_table {
    size_t value_bytes;
    SR_ARRAY(uint32_t) tids; /* In the order in which they came. */
    SR_ARRAY(unsigned char) values;
    uint32_t *pages[SR_MAX_TIDS / SR_TID_PAGE]; /* Indexes, plus 1. */
};

static inline void *sr_tid_table_at(const struct sr_tid_table *table, size_t index)
{
    return table->values.items + index * table->value_bytes;
}

/* NULL if it is absent, or is no tid. */
static inline void *sr_tid_table_find(const struct sr_tid_table *table, uint32_t tid)
{
    const uint32_t *page = tid < SR_MAX_TIDS ? table->pages[tid / SR_TID_PAGE] : NULL;

    return page && page[tid % SR_TID_PAGE] ? sr_tid_table_at(table, page[tid % SR_TID_PAGE] - 1)
                                           : NULL;
}

/* Adds zeros for a tid that is absent. NULL if memory ran out. */
static inline void *sr_tid_table_add(struct sr_tid_table *table, uint32_t tid)
{
    uint32_t **page = &table->pages[tid / SR_TID_PAGE];

    if (!sr_array_reserve(&table->values, table->value_bytes) ||
        !sr_array_reserve(&table->tids, 1) ||
        (!*page && !(*page = calloc(SR_TID_PAGE, sizeof(**page)))))
        return NULL;
    table->tids.items[table->tids.count++] = tid;
    (*page)[tid % SR_TID_PAGE] = (uint32_t)table->tids.count;
    table->values.count += table->value_bytes;
    return memset(sr_tid_table_at(table, table->tids.count - 1), 0, table->value_bytes);
}

static inline void sr_tid_table_free(struct sr_tid_table *table)
{
    for (size_t i = 0; i < table->tids.count; i++) {
        free(table->pages[table->tids.items[i] / SR_TID_PAGE]);
        table->pages[table->tids.items[i] / SR_TID_PAGE] = NULL;
    }
    sr_array_free(&table->tids);
    sr_array_free(&table->values);
}

#endif
