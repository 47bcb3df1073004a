/* Takes a trace's blocks without ever blocking, and writes them on a thread of its own.
 * The file gets its name once its first round is in it. Call everything from one thread. */
#ifndef SR_RECORD_OUTPUT_OUTPUT_H
#define SR_RECORD_OUTPUT_OUTPUT_H

#include "record/output/destination.h"

struct sr_output_options {
    const char *path;
    const struct sr_user *owner;
    uint64_t max_bytes; /* The file never grows past this; 0 for no limit. */
    uint64_t queue_bytes;
};

struct sr_trace_output;

SR_MUST_CHECK bool sr_output_open(const struct sr_output_options *options,
                                  struct sr_trace_output **out, struct sr_error *err);
/* If a write is still stuck, its thread and memory are left for the process's exit. */
void sr_output_free(struct sr_trace_output *output);

/* The sink fails once a write has. It takes blocks however long the queue is: the caller stops
 * making them while the backlog is 100 or more. */
struct sr_sink sr_output_sink(struct sr_trace_output *output);
unsigned sr_output_backlog_percent(void *context);

/* Until this, blocks only queue. */
SR_MUST_CHECK bool sr_output_start(struct sr_trace_output *output, struct sr_error *err);

/* Whether it is time to finish, so as to stay within max_bytes. Rounds that still do not fit are
 * left out, and the file is closed after the last that did. */
bool sr_output_is_full(const struct sr_trace_output *output);

/* Says that no more blocks will come. True once all are written and flushed, or a write failed. */
bool sr_output_drain(struct sr_trace_output *output, int64_t max_wait_ns);
/* Fails if a write has. */
SR_MUST_CHECK bool sr_output_check(struct sr_trace_output *output, struct sr_error *err);

struct sr_output_totals {
    struct sr_written written; /* Stays empty until the file has its name. */
    uint64_t queued_bytes;
    unsigned mishaps;
    bool wants_segment; /* The file's bytes were lost, and a new one can only start with that. */
};

struct sr_output_totals sr_output_totals(struct sr_trace_output *output);
struct sr_whereabouts sr_output_whereabouts(struct sr_trace_output *output);
/* Only until sr_output_start. */
const struct sr_file *sr_output_file(const struct sr_trace_output *output);

#endif
