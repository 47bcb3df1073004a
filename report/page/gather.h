/* The page's own observer of the pass that it shares with rep's tables, for the files that make it
 * up. Callbacks return false if memory ran out; writers note that in the page's data. */
#ifndef SR_REPORT_PAGE_GATHER_H
#define SR_REPORT_PAGE_GATHER_H

#include "report/page/page.h"
#include "report/page/series.h"
#include "report/replay/select.h"
#include "report/requests/request.h"

/* Bin n holds the delays from 2^(n + 10) ns to twice that; the first and the last hold the rest. */
#define SR_DELAY_BIN_POWER 10
#define SR_DELAY_BINS 32
#define SR_HEAT_COLUMNS 120
#define SR_FOCUS_SLOTS 4096

struct sr_page_thread {
    bool has_track;
    size_t track;
    int64_t lifetime_ns, active_ns;
    uint32_t delays[SR_DELAY_BINS];
};

struct sr_page_cpu {
    bool has_tracks;
    size_t track; /* Of its use. Those of its interrupts and its softirqs follow. */
};

/* A thread that is gone. */
struct sr_page_row {
    struct sr_page_thread own;
    uint32_t index, tid, first_tid;
    uint32_t first_name, process_name;
    int64_t start_ns, interest;
};

struct sr_heat_cell {
    uint64_t count;
    struct sr_window longest;
    int64_t longest_ns;
    uint32_t thread;
};

enum sr_page_series {
    SR_SERIES_DELAYS,
    SR_SERIES_OFF_CPU,
    SR_SERIES_SAMPLES,
    SR_SERIES_WORK,
    SR_SERIES_LOCKS,
    SR_SERIES_IO,
    SR_SERIES_REQUESTS,
    SR_PAGE_SERIES
};

struct sr_gathering {
    struct sr_page *page;
    struct sr_replay *replay;
    uint64_t span_bytes; /* What is left of the page, for the timeline and what goes with it. */

    /* threads.c */
    SR_ARRAY(struct sr_page_row) rows;
    SR_ARRAY(size_t) spare_tracks; /* Of threads that have no row. */
    sr_thread_set listed;
    /* spans.c: the page's name for each. */
    struct sr_map work_names, object_names;
    size_t object_bytes;
    uint64_t waits_seen;
    /* cases.c */
    struct sr_series series[SR_PAGE_SERIES];
    struct sr_request_tracker requests;
    unsigned focus_shift;
    bool in_focus[SR_FOCUS_SLOTS];
    int64_t column_ns;
    struct sr_heat_cell heat[SR_HEAT_COLUMNS][SR_DELAY_BINS];
    /* gaps.c */
    struct sr_map gaps, last_sampled;
};

/* threads.c: which threads have rows. The first two give tracks at first sight, or NULL. */
struct sr_page_thread *sr_page_thread_of(struct sr_gathering *gathering,
                                         const struct sr_thread *thread);
struct sr_page_cpu *sr_page_cpu_of(struct sr_gathering *gathering, const struct sr_cpu *cpu);
bool sr_page_see_gone(void *context, const struct sr_thread *thread);
void sr_page_write_rows(struct sr_gathering *gathering);

/* spans.c: what the rows show. */
void sr_spans_start(struct sr_gathering *gathering);
void sr_spans_allow(struct sr_gathering *gathering, uint64_t bytes);
bool sr_spans_see_interval(struct sr_gathering *gathering, const struct sr_interval *interval);
bool sr_spans_see_cpu_interval(void *context, const struct sr_cpu_interval *interval);
bool sr_spans_see_work(struct sr_gathering *gathering, const struct sr_work_run *run);

/* cases.c: what tables and graphs sum when they are narrowed. */
void sr_cases_start(struct sr_gathering *gathering);
bool sr_cases_see_interval(struct sr_gathering *gathering, const struct sr_interval *interval);
bool sr_cases_see_delay(void *context, const struct sr_delay *delay);
bool sr_cases_see_work(struct sr_gathering *gathering, const struct sr_work_run *run);
bool sr_cases_see_skipped(void *context, const struct sr_skipped_runs *runs);
bool sr_cases_see_lock(void *context, const struct sr_lock_wait *wait);
bool sr_cases_see_sample(void *context, const struct sr_thread *thread,
                         const struct sr_event *event);
bool sr_cases_see_event(void *context, const struct sr_event *event);
/* After the places. */
void sr_cases_write(struct sr_gathering *gathering);

/* places.c: the stacks of the spans and the cases. */
void sr_places_write(struct sr_gathering *gathering);

/* gaps.c: where the trace is incomplete or estimated, and why. */
void sr_gaps_start(struct sr_gathering *gathering);
SR_MUST_CHECK bool sr_gaps_read_checkpoint(struct sr_gathering *gathering, struct sr_error *err);
bool sr_gaps_see_sampling(struct sr_gathering *gathering, const struct sr_event *event);
bool sr_gaps_see_loss(void *context, const struct sr_event *event);
bool sr_gaps_see_anomaly(void *context, const struct sr_anomaly *anomaly);
void sr_gaps_write(struct sr_gathering *gathering);

#endif
