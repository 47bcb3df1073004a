/* One line on a terminal that shows how far a long read has got. */
#ifndef SR_REPORT_FILES_PROGRESS_H
#define SR_REPORT_FILES_PROGRESS_H

#include "report/cli/command.h"

struct sr_progress {
    const struct sr_call *call; /* NULL shows nothing. */
    const char *name;
    uint64_t size;
    int64_t due_ns;
    bool shown;
};

struct sr_progress sr_progress_of(const struct sr_call *call, const char *name, uint64_t size);
/* Reads the clock, so call it for each batch and not for each event. */
void sr_progress_update(struct sr_progress *progress, uint64_t offset);
void sr_progress_erase(struct sr_progress *progress);

#endif
