/* perf's callchains. They are addresses, so they need each process's mappings as they were at the
 * time, which a first walk collects. A user frame becomes a binary and an offset in it, as in a
 * recording of our own. */
#ifndef SR_REPORT_IMPORT_BINARY_PERF_STACKS_H
#define SR_REPORT_IMPORT_BINARY_PERF_STACKS_H

#include "report/import/binary/perf_file.h"

#include <time.h>

/* Of mappings, forks and execs. User frames after the last that fits have no binary. */
#define SR_PERF_MAX_CHANGES (1U << 20)

struct sr_perf_stacks;

/* `written_at` is the file's time, or 0. NULL if memory ran out. */
struct sr_perf_stacks *sr_perf_stacks_new(struct sr_perf_file *file, time_t written_at);
void sr_perf_stacks_free(struct sr_perf_stacks *stacks);

/* These return false if memory ran out. The first walk gives every record. */
SR_MUST_CHECK bool sr_perf_stacks_see(struct sr_perf_stacks *stacks,
                                      const struct sr_perf_record *record);
SR_MUST_CHECK bool sr_perf_stacks_take(struct sr_perf_stacks *stacks,
                                       const struct sr_perf_sample *sample, uint32_t misc,
                                       struct sr_stack_pair *pair);
/* After the last sample: names the frames of the binaries that are at hand. */
SR_MUST_CHECK bool sr_perf_stacks_name(struct sr_perf_stacks *stacks);

/* After the first walk. */
void sr_perf_stacks_settle(struct sr_perf_stacks *stacks);
struct sr_address_namer sr_perf_stacks_namer(struct sr_perf_stacks *stacks);

#endif
