/* Passes over all the requests of a trace. */
#ifndef SR_REPORT_REQUESTS_SCAN_H
#define SR_REPORT_REQUESTS_SCAN_H

#include "report/input/input.h"
#include "report/replay/replay.h"
#include "report/requests/request.h"

/* Which requests count: those that touch the window, and that began or ended on a thread, and ended
 * on a CPU, that the filter selects. */
struct sr_request_choice {
    struct sr_window window;
    const struct sr_filter *filter;
    const char *name; /* A glob; or NULL. */
};

struct sr_request_scan {
    struct sr_input *input;
    struct sr_request_choice choice;
    uint64_t left_out; /* Of the last pass, because too many were open. */
};

static inline bool sr_input_has_requests(const struct sr_input *input)
{
    return input->header->classes & SR_CLASS_REQUEST;
}

/* Visits every request, with `selected` set. A visit that fails sets `err`, or else memory ran
 * out. */
SR_MUST_CHECK bool sr_request_scan(struct sr_request_scan *scan, sr_request_visitor *visit,
                                   void *context, struct sr_error *err);

/* Gives `visit` each event from the checkpoint before the window to its end, until it is false,
 * which means that memory ran out. */
SR_MUST_CHECK bool sr_request_read_events(struct sr_reader *reader, struct sr_window window,
                                          bool (*visit)(void *context, const struct sr_event *),
                                          void *context, struct sr_error *err);

/* Gives a tracker the checkpoint of a pass that starts at that time, which a replay keeps to
 * itself. */
SR_MUST_CHECK bool sr_request_read_checkpoint(struct sr_reader *reader, int64_t from_ns,
                                              struct sr_request_tracker *tracker,
                                              struct sr_error *err);

#endif
