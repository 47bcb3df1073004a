/* Counts of durations, in memory that grows only with their spread. A percentile is exact while
 * there are few values, and within 1/64 of the true one after that. Zeroed, it is empty. */
#ifndef SR_REPORT_REPLAY_HISTOGRAM_H
#define SR_REPORT_REPLAY_HISTOGRAM_H

#include "base/units.h"
#include "report/spill/store.h"

#include <stdint.h>

struct sr_histogram {
    uint64_t count;
    int64_t total_ns, min_ns, max_ns; /* The total saturates. */
    /* Up to 5, and set only while it is empty. Each step halves the memory and doubles the error.
     * Histograms that are merged must have the same. */
    uint8_t coarseness;
    /* Private. */
    bool wide;
    uint16_t first_bucket, bucket_count;
    void *cells; /* The values while they are few; then counts, of 16 bits until one needs 64. */
};

/* Both return false if memory ran out. Durations are never negative. */
SR_MUST_CHECK bool sr_histogram_add(struct sr_histogram *histogram, int64_t ns);
SR_MUST_CHECK bool sr_histogram_merge(struct sr_histogram *into, const struct sr_histogram *from);
/* Starts loading the cell that adding this duration will change. */
void sr_histogram_prefetch(const struct sr_histogram *histogram, int64_t ns);
void sr_histogram_free(struct sr_histogram *histogram);

/* Appends the cells to a store, which notes any failure. The caller keeps a copy of the struct. */
void sr_histogram_save(const struct sr_histogram *histogram, struct sr_store *store);
/* Gives that copy cells of its own, from where they were saved. Free it after a failure too. */
SR_MUST_CHECK bool sr_histogram_load(struct sr_histogram *copy, struct sr_store *store,
                                     uint64_t offset, struct sr_error *err);

/* The smallest value that at least `per_mille` thousandths of all do not exceed; 0 if empty. */
int64_t sr_histogram_percentile(const struct sr_histogram *histogram, unsigned per_mille);
/* How many values are below 2^power nanoseconds. Always exact. */
uint64_t sr_histogram_count_below(const struct sr_histogram *histogram, unsigned power);

#endif
