/* The parts of a page's JSON, which data.c puts together and page/trace.js reads. A table is
 * [[keys], [row], [row]...], and instants count from the start of the trace. Each part stays within
 * a share of the page's size. Those that take no `err` fail only if memory ran out. */
#ifndef SR_REPORT_PAGE_DATA_H
#define SR_REPORT_PAGE_DATA_H

#include "report/page/page.h"

struct sr_page_data {
    struct sr_page *page;
    struct sr_json json;
    int64_t start;        /* In its file. */
    struct sr_map places; /* The index of each sr_place that the page has. */
};

/* Starts a table. `keys` are separated by spaces. */
void sr_data_table(struct sr_page_data *data, const char *name, const char *keys);
void sr_data_instant(struct sr_page_data *data, const char *key, int64_t time_ns);
/* Text cut to a length that a page can show. */
void sr_data_text(struct sr_page_data *data, const char *key, const char *text);
uint64_t sr_data_size(const struct sr_page_data *data);

/* Indexes of `count` values, largest first, which the caller frees; NULL if memory ran out. */
size_t *sr_rank(const void *context, size_t count, int64_t (*value)(const void *, size_t));

/* In this order: each needs the choices of those before it. */
void sr_data_write_findings(struct sr_page_data *data);
SR_MUST_CHECK bool sr_data_write_requests(struct sr_page_data *data, struct sr_error *err);
SR_MUST_CHECK bool sr_data_write_tables(struct sr_page_data *data);
SR_MUST_CHECK bool sr_data_write_waits(struct sr_page_data *data, struct sr_error *err);
SR_MUST_CHECK bool sr_data_write_tracks(struct sr_page_data *data);

#endif
