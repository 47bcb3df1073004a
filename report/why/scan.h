/* The summary's one pass over the trace. It keeps a few figures for each thread and each place
 * where one waits, and the worst case of each; suspects.c picks from those. */
#ifndef SR_REPORT_WHY_SCAN_H
#define SR_REPORT_WHY_SCAN_H

#include "base/map.h"
#include "base/units.h"
#include "report/input/input.h"
#include "report/inspect/trust.h"
#include "report/replay/histogram.h"
#include "report/replay/replay.h"

/* A shorter sleep is never a finding by itself. */
#define SR_LONG_WAIT_NS (20 * SR_MS)
#define SR_MIN_STUCK_NS (500 * SR_MS)

enum sr_symptom {
    SR_SYMPTOM_TRIGGER,
    SR_SYMPTOM_DELAY,
    SR_SYMPTOM_THROTTLED,
    SR_SYMPTOM_LOCK,
    SR_SYMPTOM_INTERRUPT,
    SR_SYMPTOM_IO,
    SR_SYMPTOM_BLOCKED,
    SR_SYMPTOM_MUTEX,
    SR_SYMPTOM_UNUSUAL,
    SR_SYMPTOM_STUCK,
    SR_SYMPTOM_STORM,
    SR_SYMPTOM_IDLE_LOOP,
    SR_SYMPTOMS
};

struct sr_stall_tally {
    uint64_t count;
    int64_t total_ns;
    struct sr_window worst;
    uint32_t tid, cpu; /* Of the worst. */
};

struct sr_stall_key {
    uint32_t symptom;
    uint32_t thread;         /* Its index; UINT32_MAX for an idle CPU. */
    uint32_t detail, number; /* A cgroup's path; an interrupt's class and number. */
};

struct sr_stalls {
    struct sr_stall_tally tally;
    struct sr_kernel_work work; /* The worst interrupt. */
};

enum sr_wait_class {
    SR_WAIT_SLEEP,
    SR_WAIT_TIMER,
    SR_WAIT_BLOCKED,
    SR_WAIT_IO,
};

struct sr_wait_key {
    uint32_t thread, wait_class;
    uint32_t kernel_stack, user_stack;
};

/* One thread's sleeps at one place. */
struct sr_waits {
    struct sr_histogram lengths;     /* Of whole sleeps that no timer ended. */
    struct sr_stall_tally all, slow; /* Slow is SR_LONG_WAIT_NS or more. */
    /* The thread that ends most of them, by majority vote, and the one that ended the worst. */
    const struct sr_thread *usual_waker, *worst_waker;
    uint64_t lead;
    uint64_t replies; /* The waker had last been woken by this thread. */
    bool throughout;  /* One sleep spans the whole window. */
    size_t place;     /* Its index in the map, plus one. */
};

/* The data of each thread of the scan's replay. */
struct sr_scanned {
    const struct sr_thread *last_waker;
    int64_t running_ns;
    size_t last_waits; /* An index into the map, plus one. */
    /* For suspects.c. */
    int64_t main_wait_ns, io_ns;
    size_t main_waits;
    /* The user stack that leads in time waiting for I/O, and by how much over all the others. */
    uint32_t io_stack;
    int64_t io_lead_ns;
    const struct sr_thread *ancestor; /* Of a short-lived thread: the first that is not. */
};

struct sr_scan {
    const struct sr_input *input;
    struct sr_replay *replay;
    struct sr_window window;
    struct sr_map stalls, waits;
    struct sr_trust trust;
    /* The flight recorder's reason for saving; its type is 0 if there is none. */
    struct sr_event trigger;
    struct sr_window triggering_stall;
};

/* Free the scan after a failure too. */
SR_MUST_CHECK bool sr_scan_run(const struct sr_input *input, struct sr_scan *out,
                               struct sr_error *err);
/* Once the suspects are listed, explaining them can have this memory. */
void sr_scan_free_tallies(struct sr_scan *scan);
void sr_scan_free(struct sr_scan *scan);

void sr_stall_tally_merge(struct sr_stall_tally *into, const struct sr_stall_tally *from);

static inline int64_t sr_stall_tally_worst_ns(const struct sr_stall_tally *tally)
{
    return tally->worst.to_ns - tally->worst.from_ns;
}

/* The two lines that open a summary. False if memory ran out. */
struct sr_findings;
SR_MUST_CHECK bool sr_scan_describe(const struct sr_scan *scan, struct sr_findings *out);

#endif
