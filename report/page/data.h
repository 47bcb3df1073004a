/* Writes the JSON that web/trace.js reads. Instants count from the start of the trace.
 *
 * A table is [[keys], [row], [row]...], and the values of a key that starts with "@" are names.
 * A name is one more than its index in the page's list of them, and 0 is none. Long runs of numbers
 * are text: each is base-64 digits, lowest first, with five bits of it and a sixth if more follow.
 */
#ifndef SR_REPORT_PAGE_DATA_H
#define SR_REPORT_PAGE_DATA_H

#include "base/map.h"
#include "format/codec/bytes.h"
#include "report/print/json.h"

#define SR_MAX_DIGITS 13

struct sr_page_data {
    struct sr_json json;
    uint64_t most_bytes;
    int64_t origin_ns;
    bool out_of_memory;
    size_t name_bytes; /* What the names will take. */
    /* Private. */
    int64_t start; /* In the file. */
    struct sr_dict *names;
    struct sr_map name_numbers; /* By id in `names`. */
    struct sr_buffer digits;
};

/* `file` must be seekable. Free the data after a failure too. */
SR_MUST_CHECK bool sr_data_start(struct sr_page_data *data, FILE *file, uint64_t most_bytes,
                                 int64_t origin_ns);
void sr_data_free(struct sr_page_data *data);
uint64_t sr_data_size(const struct sr_page_data *data);

/* That many hundredths of the page. */
static inline uint64_t sr_data_share(const struct sr_page_data *data, unsigned percent)
{
    return data->most_bytes / 100 * percent;
}

/* 0 for NULL. A long name is cut, and once names fill their share, all new ones read alike. */
uint32_t sr_data_add_name(struct sr_page_data *data, const char *text);
/* After the last name has been added. */
void sr_data_write_names(struct sr_page_data *data);

/* Starts a table. `keys` are separated by spaces. */
void sr_data_table(struct sr_page_data *data, const char *name, const char *keys);
/* These write a value into an open array. */
void sr_data_name(struct sr_page_data *data, const char *text);
void sr_data_instant(struct sr_page_data *data, int64_t time_ns);
/* Null for UINT32_MAX, which is no thread and no CPU. */
void sr_data_id(struct sr_page_data *data, uint32_t id);
/* Text cut to a length that a page can show. */
void sr_data_text(struct sr_page_data *data, const char *key, const char *text);

static inline char *sr_store_digits(char *out, uint64_t number)
{
    const char *digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

    for (; number >= 32; number >>= 5)
        *out++ = digits[32 | (number & 31)];
    *out++ = digits[number];
    return out;
}

/* These gather a run of numbers, and the last writes it. A sign is the lowest bit. */
void sr_data_number(struct sr_page_data *data, uint64_t number);
void sr_data_signed(struct sr_page_data *data, int64_t number);
void sr_data_end_numbers(struct sr_page_data *data, const char *key);

/* Indexes of `count` values, largest first, which the caller frees; NULL if memory ran out. */
size_t *sr_rank(const void *context, size_t count, int64_t (*value)(const void *, size_t));

#endif
