/* All that a page shows. gather.c fills it in one replay, and data.c writes it as JSON. */
#ifndef SR_REPORT_PAGE_PAGE_H
#define SR_REPORT_PAGE_PAGE_H

#include "base/map.h"
#include "report/findings/findings.h"
#include "report/page/track.h"
#include "report/replay/histogram.h"
#include "report/replay/select.h"
#include "report/replay/thread_log.h"
#include "report/spill/totals.h"

/* Bin n holds the delays from 2^(n + 10) ns to twice that, and bin 0 the shorter ones too. */
#define SR_DELAY_BIN_POWER 10
#define SR_HEAT_COLUMNS 150

/* The kind of a wait is its state, or this: a wait for work, or one that outlasts the trace. */
#define SR_WAIT_IDLE SR_STATES

/* A CPU's tracks follow each other in this order. */
enum sr_cpu_track {
    SR_TRACK_USE,
    SR_TRACK_IRQ,
    SR_TRACK_SOFTIRQ,
};

/* How often something happened, and its longest case. */
struct sr_cases {
    uint64_t count;
    int64_t total_ns, max_ns;
    int64_t start_ns, end_ns;
    uint32_t thread; /* One more than its index; 0 for none. */
    uint32_t cpu;
};

struct sr_page_thread {
    bool has_track;
    size_t track;
    int64_t state_ns[SR_STATES];
    uint64_t voluntary, involuntary, migrations;
    struct sr_histogram delays;
    struct sr_cases worst_delay;
};

/* A thread that is gone. */
struct sr_page_row {
    struct sr_thread_record thread;
    struct sr_page_thread figures;
    int64_t interest;
};

struct sr_page_cpu {
    bool has_tracks;
    size_t track;
    int64_t use_ns[SR_USES];
    uint64_t switches;
};

struct sr_wait_key {
    uint32_t thread, kind;
    struct sr_place place;
};

struct sr_heat_key {
    uint32_t column, bin;
};

/* Kernel work by class and name, or lock waits by flags and stack. */
struct sr_cases_key {
    uint32_t group, id;
};

struct sr_loss_key {
    uint32_t cpu, cause, sched, slot;
};

/* Names that the page refers to by index. Equal ones share an index. */
struct sr_page_names {
    struct sr_dict *dict;
    struct sr_map indexes; /* By id in `dict`. */
    size_t bytes;
};

struct sr_page {
    struct sr_input *input;
    uint64_t most_bytes; /* For the data. */
    struct sr_findings findings;

    struct sr_replay *replay;
    struct sr_timeline timeline; /* It has a focus for each finding shown. */
    struct sr_map focuses;       /* By tid: a bit for each focus whose own thread it is. */
    SR_ARRAY(struct sr_page_row) rows;
    SR_ARRAY(size_t) spare_tracks; /* Of threads that have no row. */
    uint64_t unlisted_threads;
    sr_thread_set listed;
    struct sr_page_names names;
    uint64_t events;
    int64_t column_ns;
    struct sr_map work_names;   /* The index of each name met so far. */
    struct sr_map object_names; /* The same, by sr_object_key. */
    size_t object_bytes;
    struct sr_totals waits;                  /* Nanoseconds, by sr_wait_key. */
    struct sr_map heat, work, locks, losses; /* Of sr_cases. */
};

/* Needs `input` and `most_bytes`, and the rest zeroed. Free the page after a failure too. */
SR_MUST_CHECK bool sr_page_gather(struct sr_page *page, struct sr_error *err);
void sr_page_free(struct sr_page *page);

/* `file` must be seekable, and its errors are left in it. Gives up detail to stay within the
 * page's size. */
SR_MUST_CHECK bool sr_page_write_data(struct sr_page *page, FILE *file, struct sr_error *err);

/* One more than the name's index; 0 if memory ran out. A long name is cut. */
uint32_t sr_page_add_name(struct sr_page *page, const char *text);
const char *sr_page_name_at(const struct sr_page *page, size_t index);

/* threads.c. Both return false if memory ran out. The first is the observer's `gone`. */
bool sr_page_on_gone(void *context, const struct sr_thread *thread);
/* Sorts the rows, the most active first, and gives up any past `count`. */
SR_MUST_CHECK bool sr_page_keep_rows(struct sr_page *page, size_t count);

void sr_cases_merge(struct sr_cases *into, const struct sr_cases *from);

#endif
