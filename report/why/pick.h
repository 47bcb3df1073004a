/* Turns what the user typed into a thread and a window. */
#ifndef SR_REPORT_WHY_PICK_H
#define SR_REPORT_WHY_PICK_H

#include "report/explain/explanation.h"
#include "report/input/input.h"

struct sr_picked_stall {
    struct sr_question question;
    size_t matches; /* Threads that the filters selected. */
    bool ordinary;  /* It had no stall, so this is its longest sleep, or its life. */
};

/* Of the selected threads, the one with the longest stall that touches `near`, and that stall. A
 * stall is time off CPU, less any sleep that a timer ends or the trace's edge cuts. */
SR_MUST_CHECK bool sr_pick_stall(const struct sr_input *input, struct sr_window near,
                                 struct sr_picked_stall *out, struct sr_error *err);

#endif
