/* Which waits the file can vouch for. A tracer seldom says that it left out a CPU, or the start of
 * one, or most threads; and a thread that ran out of sight looks as if it had waited. So a survey
 * follows every wait to its end, and those that something could have hidden are marked unseen. */
#ifndef SR_REPORT_IMPORT_COVERAGE_H
#define SR_REPORT_IMPORT_COVERAGE_H

#include "report/import/intake.h"

struct sr_coverage;

struct sr_coverage *sr_coverage_new(const struct sr_intake *intake);
void sr_coverage_free(struct sr_coverage *coverage);

/* The survey. `index` numbers the events, and `letters` are a switch's. */
SR_MUST_CHECK bool sr_coverage_see(struct sr_coverage *coverage, const struct sr_event *event,
                                   uint64_t index, uint32_t letters, struct sr_error *err);
SR_MUST_CHECK bool sr_coverage_finish(struct sr_coverage *coverage, int64_t end_ns,
                                      struct sr_error *err);

/* Its results. */
uint32_t sr_coverage_cpu_count(const struct sr_coverage *coverage);
bool sr_coverage_is_left_out(const struct sr_coverage *coverage, uint32_t cpu);
/* One of those, and one that threads ran on if possible; or SR_NO_CPU. */
uint32_t sr_coverage_example_left_out(const struct sr_coverage *coverage);
/* Whether threads ran on the CPU before its first record, long after the others' first. */
bool sr_coverage_starts_late(const struct sr_coverage *coverage, uint32_t cpu);
/* Whether threads act as if their letters were shifted, where no idle task shows it. */
bool sr_coverage_finds_shift(const struct sr_coverage *coverage);
uint64_t sr_coverage_unchained_switches(const struct sr_coverage *coverage);
/* Marks the same event, when it comes again. False if it must be left out. */
bool sr_coverage_judge(struct sr_coverage *coverage, struct sr_event *event, uint64_t index);
/* Whether all that judging was sound. */
SR_MUST_CHECK bool sr_coverage_check(const struct sr_coverage *coverage, struct sr_error *err);

#endif
