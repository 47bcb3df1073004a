/* A trace named on the command line: found, unwrapped and opened, with the call's window.
 * Reading it shows progress on a terminal, and notes loss for the closing warning. */
#ifndef SR_REPORT_INPUT_INPUT_H
#define SR_REPORT_INPUT_INPUT_H

#include "format/reader.h"
#include "report/cli/command.h"

struct sr_input {
    const struct sr_call *call;
    const char *path; /* As typed; "-" is standard input. */
    const char *name; /* For messages. */
    struct sr_reader *reader;
    struct sr_dict *dict;
    const struct sr_header *header;
    /* All four are times as events have them. The window [from_ns, to_ns) is --from and --to,
     * clipped to the trace; without them it is the trace. */
    int64_t start_ns, end_ns;
    int64_t from_ns, to_ns;
    bool is_converted, was_damaged; /* From another tracer's file, and whether that was. */
    uint32_t sampled; /* The flags of the window's `sampled` events, as far as it has been read. */
    bool quiet;       /* Set it if the command reports damage and loss itself. */
};

/* Opens call->files.items[index]. A window that misses the trace fails with SR_USAGE. */
SR_MUST_CHECK bool sr_input_open(const struct sr_call *call, size_t index, struct sr_input **out,
                                 struct sr_error *err);
/* Warns if the file is unfinished, or if reading met damage or loss. Accepts NULL. */
void sr_input_close(struct sr_input *input);
/* For a command that prints to a terminal while it reads. */
void sr_input_hide_progress(struct sr_input *input);

/* Reads the window's names, for a command that prints stacks as it goes: a frame's name can come
 * later in the file than its first use. */
SR_MUST_CHECK bool sr_input_load_names(struct sr_input *input, struct sr_error *err);
/* Gives `visit` the events of the window's checkpoint, which a replay keeps to itself, until it
 * returns false. */
SR_MUST_CHECK bool sr_input_visit_checkpoint(struct sr_input *input,
                                             bool (*visit)(void *context, const struct sr_event *),
                                             void *context, struct sr_error *err);

/* The time that one sample stands for; 0 if the trace does not say. */
int64_t sr_sample_period_ns(const struct sr_header *header);

/* Whether the window holds an instant. The trace's last instant belongs to a window that
 * reaches it. */
static inline bool sr_input_covers(const struct sr_input *input, int64_t time_ns)
{
    return time_ns >= input->from_ns && (time_ns < input->to_ns || input->to_ns == input->end_ns);
}

/* Whether the stretch of a `sampled` event reaches into the window. */
static inline bool sr_input_meets_sampling(const struct sr_input *input,
                                           const struct sr_event *event)
{
    return event->time_ns < input->to_ns &&
           event->time_ns + (int64_t)event->sampled.duration_ns > input->from_ns;
}

#endif
