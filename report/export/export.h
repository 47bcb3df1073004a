/* The formats of rep export. Each streams: its memory follows threads and stacks, not events.
 * The caller checks the file for write errors. */
#ifndef SR_REPORT_EXPORT_EXPORT_H
#define SR_REPORT_EXPORT_EXPORT_H

#include "report/input/input.h"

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

#endif
