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
    bool quiet; /* Set it if the command reports damage and loss itself. */
};

/* Opens call->files.items[index]. A window that misses the trace fails with SR_USAGE. */
SR_MUST_CHECK bool sr_input_open(const struct sr_call *call, size_t index, struct sr_input **out,
                                 struct sr_error *err);
/* Warns if the file is unfinished, or if reading met damage or loss. Accepts NULL. */
void sr_input_close(struct sr_input *input);
/* For a command that prints to a terminal while it reads. */
void sr_input_hide_progress(struct sr_input *input);

/* Whether the window holds an instant. The trace's last instant belongs to a window that
 * reaches it. */
static inline bool sr_input_covers(const struct sr_input *input, int64_t time_ns)
{
    return time_ns >= input->from_ns && (time_ns < input->to_ns || input->to_ns == input->end_ns);
}

#endif
