/* Exact figures by key, in bounded memory: a map that moves its entries to temporary files when it
 * is full, and adds the parts up at the end. For keys that pair two things, as those are many. */
#ifndef SR_REPORT_SPILL_TOTALS_H
#define SR_REPORT_SPILL_TOTALS_H

#include "base/map.h"
#include "report/spill/runs.h"

#define SR_TOTALS_LEAST_BYTES (1U << 20)
#define SR_TOTALS_MOST_BYTES (16U << 20)
#define SR_TOTALS_BYTES_A_THREAD 2048

struct sr_totals {
    struct sr_map map;
    void (*add)(void *figures, const void *more);
    size_t max_bytes;
    struct sr_error error; /* Why a put failed, if its kind is set. */
    /* Private. */
    size_t max_entries;
    uint64_t spilled;
    struct sr_runs runs;
};

/* Empty totals, which must stay in place once used. */
#define SR_TOTALS(key_type, figures_type, add_figures)         \
    ((struct sr_totals){.map = SR_MAP(key_type, figures_type), \
                        .add = (add_figures),                  \
                        .max_bytes = SR_TOTALS_LEAST_BYTES})

typedef bool sr_totals_visitor(void *context, const void *key, const void *figures,
                               struct sr_error *err);

/* An `add` for figures that are one duration. */
void sr_totals_add_ns(void *total_ns, const void *more_ns);

/* A part of the key's figures, to add to; it starts as zeros. NULL after a failure. */
void *sr_totals_put(struct sr_totals *totals, const void *key);
/* Adds figures to the key's. */
SR_MUST_CHECK bool sr_totals_add(struct sr_totals *totals, const void *key, const void *figures,
                                 struct sr_error *err);
/* Visits each key once, in the order in which they were first put. Leaves the totals empty, also
 * when it or a visit fails. */
SR_MUST_CHECK bool sr_totals_drain(struct sr_totals *totals, sr_totals_visitor *visit,
                                   void *context, struct sr_error *err);
void sr_totals_free(struct sr_totals *totals);

/* So that memory follows a trace's threads, and not its length. */
static inline void sr_totals_allow_for(struct sr_totals *totals, size_t threads)
{
    size_t counted = SR_MIN(threads, SR_TOTALS_MOST_BYTES / SR_TOTALS_BYTES_A_THREAD);

    totals->max_bytes = SR_MAX(totals->max_bytes, counted * SR_TOTALS_BYTES_A_THREAD);
}

#endif
