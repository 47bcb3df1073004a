/* Between a trace's times and the clocks that people use. */
#ifndef SR_REPORT_INPUT_CLOCKS_H
#define SR_REPORT_INPUT_CLOCKS_H

#include "base/instant.h"
#include "format/reader.h"

/* Gives the time as events have it. SR_CLOCK_AFTER counts from `from_ns`. */
SR_MUST_CHECK bool sr_instant_resolve(const struct sr_instant *instant,
                                      const struct sr_reader *reader, int64_t from_ns,
                                      int64_t *time_ns, struct sr_error *err);

/* Unix time in nanoseconds of an event's time. False if the trace has no wall clock. */
bool sr_wall_time(const struct sr_reader *reader, int64_t time_ns, int64_t *wall_ns);

#endif
