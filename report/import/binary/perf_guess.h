/* perf writes the tracepoints' formats last, so a file whose recorder was killed has only numbered
 * blobs. The scheduler's main events can still be told: sched_switch by its shape, which names the
 * running thread twice, and the others by theirs and by their numbers, which are next to its. */
#ifndef SR_REPORT_IMPORT_BINARY_PERF_GUESS_H
#define SR_REPORT_IMPORT_BINARY_PERF_GUESS_H

#include "report/import/binary/perf_file.h"

#define SR_PERF_LAYOUTS 12

/* Of one event. Zeroed, it has seen nothing. */
struct sr_perf_shape {
    uint32_t samples, about_itself;
    uint32_t fits[SR_PERF_LAYOUTS];
};

void sr_perf_shape_see(struct sr_perf_shape *shape, struct sr_bytes raw);
/* Adds the formats that the shapes of the file's events prove. */
void sr_perf_guess_formats(struct sr_perf_file *file, const struct sr_perf_shape *shapes);

#endif
