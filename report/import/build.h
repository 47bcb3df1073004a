/* The builder's parts. builder.c takes records in and sorts them. Two passes then go over them in
 * order of time: a survey, since a trace's header, its opening names and its doubts must be written
 * before the records that tell of them, and one that writes. */
#ifndef SR_REPORT_IMPORT_BUILD_H
#define SR_REPORT_IMPORT_BUILD_H

#include "base/array.h"
#include "base/map.h"
#include "report/import/builder.h"
#include "report/import/letters.h"
#include "report/import/merger.h"

struct sr_thread_hint {
    uint32_t name, tgid;
};

/* What the records say in any order. */
struct sr_intake {
    struct sr_origin origin;
    struct sr_dict *dict;
    struct sr_merger *records;
    struct sr_map hints;           /* By tid. */
    int64_t first_ns[SR_MAX_CPUS]; /* Of each CPU's records; -1 if it has none. */
    uint64_t counts[SR_RECORD_TYPES];
    uint32_t classes[SR_MAX_BUFFERS];
    uint64_t idle_left, idle_left_asleep;
    struct sr_dialect dialect;
};

struct sr_passes;

/* passes.c. The intake and the outcome must outlive the result. */
struct sr_passes *sr_passes_new(struct sr_intake *intake, struct sr_import_totals *outcome,
                                struct sr_progress *progress);
void sr_passes_free(struct sr_passes *passes);
SR_MUST_CHECK bool sr_passes_survey(struct sr_passes *passes, struct sr_error *err);
SR_MUST_CHECK bool sr_passes_write(struct sr_passes *passes,
                                   const struct sr_writer_options *options, struct sr_error *err);

#endif
