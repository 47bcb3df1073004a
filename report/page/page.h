/* Makes a page's data, in stages that each write their part as soon as they have it:
 *
 *   findings.c      the ledger's pass: findings, their occurrences, and `rep waits`
 *   explanations.c  a pass for the walks: of the findings, and of the waits in long_waits.c
 *   requests.c      the slowest requests, if any were recorded
 *   gather.c        one pass for rep's tables, the series behind them, and the timeline
 *   track_text.c    the timeline, in the room that is left */
#ifndef SR_REPORT_PAGE_PAGE_H
#define SR_REPORT_PAGE_PAGE_H

#include "report/explain/batch.h"
#include "report/findings/findings.h"
#include "report/page/data.h"
#include "report/page/track.h"

/* The most that each part may take, in hundredths of the page. No trace fills them all. */
enum sr_page_share {
    SR_SHARE_FINDINGS = 8,
    SR_SHARE_EXPLANATIONS = 14,
    SR_SHARE_REQUESTS = 6,
    SR_SHARE_THREADS = 30,
    SR_SHARE_TABLE = 2, /* Each of the others. */
    SR_SHARE_LARGE_SERIES = 4,
    SR_SHARE_SMALL_SERIES = 2,
    SR_SHARE_STACKS = 10,
    SR_SHARE_OBJECTS = 4,
    SR_SHARE_GAPS = 2,
};

typedef SR_ARRAY(struct sr_case) sr_cases;

struct sr_page {
    struct sr_input *input; /* Lent to its call. */
    struct sr_window window;
    struct sr_page_data data;
    struct sr_findings findings;
    sr_cases cases;              /* To explain: first one for each finding shown, in order. */
    uint64_t wait_count;         /* A measure of the trace's size. */
    struct sr_timeline timeline; /* It has a focus for each finding shown. */
    struct sr_map focuses;       /* By tid: a bit for each focus whose own thread it is. */
    struct sr_map places;        /* The index of each struct sr_stacks that the page has. */
};

/* `file` must be seekable, and its errors are left in it. Gives up detail to stay within the size.
 */
SR_MUST_CHECK bool sr_page_write_data(struct sr_input *input, FILE *file, uint64_t most_bytes,
                                      struct sr_error *err);

/* The stages, in order. */
SR_MUST_CHECK bool sr_page_write_findings(struct sr_page *page, struct sr_error *err);
SR_MUST_CHECK bool sr_page_write_explanations(struct sr_page *page, struct sr_error *err);
SR_MUST_CHECK bool sr_page_write_requests(struct sr_page *page, struct sr_error *err);
SR_MUST_CHECK bool sr_page_gather(struct sr_page *page, struct sr_error *err);
void sr_page_write_tracks(struct sr_page *page);

uint64_t sr_page_explanation_bytes(const struct sr_page_data *data);
/* Writes an explanation into an open row: its sentence, then its longest steps as numbers. */
void sr_page_write_tree(struct sr_page_data *data, const struct sr_explanation *why,
                        size_t most_steps);

#endif
