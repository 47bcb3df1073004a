/* What ftrace repeats with every event, in text and in Perfetto's form, and a trace says once. */
#ifndef SR_REPORT_EXPORT_TASK_H
#define SR_REPORT_EXPORT_TASK_H

#include "report/replay/replay.h"

/* A thread as the kernel's own events name it. */
struct sr_task_label {
    const char *name;
    int32_t priority;
    char idle_name[24];
};

void sr_task_label_of(const struct sr_replay *replay, uint32_t tid, uint32_t cpu,
                      struct sr_task_label *label);
/* What an event's CPU was running, or SR_NO_TID. */
uint32_t sr_event_current_tid(const struct sr_replay *replay, const struct sr_event *event);
/* SR_CONTEXT_TASK for a type that does not record one. */
enum sr_context sr_event_context(const struct sr_event *event);

#endif
