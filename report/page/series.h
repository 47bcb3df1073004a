/* The cases behind a table or a graph, in bounded memory, so that the page can sum them for any
 * stretch and any threads.
 *
 * Each case is a record of its own until the series is full. Then those of one thread and subject
 * that end in one slot of time share a record, which still has the longest exactly, and the slots
 * widen as need be. If one slot for the whole window is not enough, the least records are folded:
 * they lose their thread or their subject, and then both. Counts and totals are never lost. */
#ifndef SR_REPORT_PAGE_SERIES_H
#define SR_REPORT_PAGE_SERIES_H

#include "report/page/data.h"
#include "report/replay/replay.h"

#define SR_SUBJECT_WORDS 5
/* For a thread, or for all the words of a subject but the first, which must have few values. */
#define SR_FOLDED (UINT32_MAX - 1)
#define SR_RECENT_RECORDS 256

struct sr_series_key {
    uint32_t thread; /* Or SR_NO_THREAD. */
    uint32_t subject[SR_SUBJECT_WORDS];
    uint64_t slot; /* Private. */
};

struct sr_series_case {
    struct sr_window span;
    int64_t ns; /* What it counts for. */
    uint32_t cpu;
    int64_t extras[2]; /* Summed, if the series has them. */
};

struct sr_series_record {
    uint64_t count;
    int64_t total_ns;
    struct sr_series_case longest; /* Its extras are those of all. */
    struct sr_window others;       /* Where the rest lie. */
};

struct sr_recent_record {
    struct sr_series_key key;
    size_t number; /* One more than its index. */
};

struct sr_series_part {
    struct sr_map records;
    size_t most_records;
    unsigned slot_shift;
    uint64_t elapsed_ns; /* Up to the latest end: cases can come late. */
    int64_t floor_ns, unadmitted_ns;
    struct sr_recent_record recent[SR_RECENT_RECORDS];
};

/* Set the first four members, and zero the rest. */
struct sr_series {
    struct sr_window window;
    bool keeps_threads; /* Folding takes the subject first. */
    bool is_timeless;   /* It has one slot from the start. */
    bool has_extras;
    /* The second is for cases near a finding, so that they need not be as coarse as the rest. */
    struct sr_series_part parts[2];
};

void sr_series_start(struct sr_series *series, uint64_t most_bytes);
void sr_series_free(struct sr_series *series);
/* False if memory ran out. */
SR_MUST_CHECK bool sr_series_add(struct sr_series *series, const struct sr_series_key *key,
                                 const struct sr_series_case *one, bool is_near_finding);

size_t sr_series_count(const struct sr_series *series);
const struct sr_series_key *sr_series_key_at(const struct sr_series *series, size_t index);
const struct sr_series_record *sr_series_record_at(const struct sr_series *series, size_t index);

/* Writes the values of one subject into an open row. */
typedef void sr_subject_writer(void *context, const uint32_t *subject);

/* Its subjects become a table with those keys, and its records numbers: the far ones first. */
void sr_series_write(const struct sr_series *series, struct sr_page_data *data, const char *name,
                     const char *keys, sr_subject_writer *write_subject, void *context);

#endif
