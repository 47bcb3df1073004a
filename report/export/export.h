/* The formats of rep export. Each streams: its memory follows threads and stacks, not events.
 * The caller checks the file for write errors. */
#ifndef SR_REPORT_EXPORT_EXPORT_H
#define SR_REPORT_EXPORT_EXPORT_H

#include "report/input/input.h"
#include "report/replay/replay.h"

enum sr_pprof_kind {
    SR_PROFILE_OFF_CPU,
    SR_PROFILE_DELAY,
    SR_PROFILE_ON_CPU,
};

SR_MUST_CHECK bool sr_export_perfetto(struct sr_input *input, FILE *file, struct sr_error *err);
SR_MUST_CHECK bool sr_export_ftrace(struct sr_input *input, FILE *file, struct sr_error *err);
SR_MUST_CHECK bool sr_export_pprof(struct sr_call *call, enum sr_pprof_kind profile, FILE *file,
                                   struct sr_error *err);
/* Writes the folder that -o names. A file that cannot be read is reported, and left out. */
SR_MUST_CHECK bool sr_export_fleet(struct sr_call *call, struct sr_error *err);

/* A thread as the kernel's own events name it. */
struct sr_task_label {
    const char *name;
    int32_t priority;
    uint32_t tgid; /* SR_NO_TID if not known. */
    char idle_name[24];
};

void sr_task_label_of(const struct sr_replay *replay, uint32_t tid, uint32_t cpu,
                      struct sr_task_label *label);
/* What an event's CPU was running, or SR_NO_TID. */
uint32_t sr_event_current_tid(const struct sr_replay *replay, const struct sr_event *event);
/* SR_CONTEXT_TASK for a type that does not record one. */
enum sr_context sr_event_context(const struct sr_event *event);

#endif
