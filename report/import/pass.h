/* One pass over a tracer's text. Import makes two. The first is a survey: a trace's header, its
 * opening names and its gaps must all be written before the lines that tell of them. */
#ifndef SR_REPORT_IMPORT_PASS_H
#define SR_REPORT_IMPORT_PASS_H

#include "base/array.h"
#include "base/map.h"
#include "format/writer.h"
#include "report/import/bodies.h"
#include "report/import/callchain.h"
#include "report/import/unfold.h"
#include "report/input/progress.h"

/* Events wait this long for the stack that ftrace prints a few lines later. */
#define SR_IMPORT_BACKLOG 256
#define SR_IMPORT_MAX_WRAPPED_BYTES 512

struct sr_text_thread {
    uint32_t name, tgid;
    uint32_t first_name, first_tgid; /* Of the thread that held this tid at the start. */
    uint32_t column_name;            /* Its name in the first column. */
    bool is_first;                   /* That thread still holds it. */
    bool is_kernel, is_new, exiting;
    uint32_t woken_by_type, woken_on_cpu; /* Of its first waking since it was last seen to run. */
};

struct sr_text_cpu {
    uint32_t tid;                 /* What it runs; SR_NO_TID if not known. */
    int64_t last_ns, previous_ns; /* Of its last two lines; -1 if there were none. */
    uint64_t stack_owner;         /* The count of events after the one that a stack would be of. */
    size_t open_gap;              /* Its index, plus 1: the gap that this CPU's next line ends. */
    bool in_irq, in_softirq, in_timer;
    bool has_switched, ran_unseen;
    enum sr_context timer_context;
};

struct sr_text_gap {
    int64_t start_ns, end_ns; /* -1 is the trace's own start or end. */
    uint64_t count;
    uint32_t cpu;
    size_t order;
};

/* What a pass found out. */
struct sr_text_survey {
    struct sr_header header;
    const char *source;
    bool has_notes, has_flags;
    bool wakeups_stand_in; /* The text has sched_wakeup and no sched_waking. */
    int64_t first_ns, last_ns, noted_end_ns;
    int64_t slack_ns; /* How far out of order events come. */
    uint64_t events, events_by_type[SR_EVENT_TYPES];
    uint64_t other_events, skipped_lines, first_skipped_line;
    uint64_t broken_lines, unchained_switches, first_backward_line;
    uint64_t overwritten;
    const char *advice;
    SR_ARRAY(struct sr_text_gap) gaps;
    struct sr_map threads; /* Tid to struct sr_text_thread. */
};

struct sr_import_pass {
    struct sr_text_survey found;
    const struct sr_text_survey *survey; /* These two are NULL during the survey. */
    struct sr_writer *writer;
    size_t gaps_written;
    struct sr_dict *dict;
    struct sr_error *err;
    struct sr_unfolder unfolder;
    struct sr_text_cpu cpus[SR_MAX_CPUS];
    struct sr_map objects; /* A hash of a lock's or work item's address, to its id. */
    struct sr_event backlog[SR_IMPORT_BACKLOG];
    uint64_t queued;
    struct sr_callchain chain;
    uint64_t chain_owner;
    bool in_chain, is_perf;
    uint32_t noted_flags;
    /* A line that may go on in the next: joined as the breaks suggest, and the other way. */
    char wrapped[2][SR_IMPORT_MAX_WRAPPED_BYTES];
    uint64_t wrapped_line;
};

/* Each of these fills pass->err if it fails. */

/* scan.c: sorts lines into kinds. */
SR_MUST_CHECK bool sr_import_scan(struct sr_import_pass *pass, FILE *file,
                                  struct sr_progress *progress);
/* convert.c: makes events of a line. */
SR_MUST_CHECK bool sr_import_convert(struct sr_import_pass *pass, const struct sr_event_text *text);
/* emit.c: takes events to the survey or the writer. */
SR_MUST_CHECK bool sr_import_emit(struct sr_import_pass *pass, const struct sr_event *event);
SR_MUST_CHECK bool sr_import_flush(struct sr_import_pass *pass);
/* The event that made pass->queued this count, or NULL if it has left the backlog. */
struct sr_event *sr_import_queued(struct sr_import_pass *pass, uint64_t count);
/* Notes a gap, which the CPU's next line ends if `end_ns` is -1. */
SR_MUST_CHECK bool sr_import_gap(struct sr_import_pass *pass, struct sr_text_gap gap);

#endif
