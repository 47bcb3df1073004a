/* The columns before an event's own text, in each tracer's layout:
 *
 *   ftrace       my app-124 (  124) [000] d.h2. 8.957393: sched_waking: ...
 *   trace-cmd    my app-124 [000] 8.957393: sched_waking: ...
 *   latency      my app-124 0d.h2. 4971289us+: sched_waking: ...
 *   perf         my app 124/124 [000] 8.957393: sched:sched_waking: ...
 *
 * A name may hold anything, so the columns are read leftwards from the time. */
#ifndef SR_REPORT_IMPORT_TEXT_PREFIX_H
#define SR_REPORT_IMPORT_TEXT_PREFIX_H

#include "format/event.h"
#include "report/import/pattern.h"

struct sr_prefix {
    int64_t time_ns;
    uint32_t cpu;
    uint32_t tid, tgid;   /* SR_NO_TID if not shown. */
    struct sr_slice name; /* None unless it is whole. */
    enum sr_context context;
    struct sr_slice event; /* Without perf's subsystem. */
    const char *body;
    bool is_perf;
};

bool sr_prefix_parse(const char *line, struct sr_prefix *prefix);
/* What is wrong with a line that names a scheduler event and did not parse; otherwise NULL. */
const char *sr_prefix_advice(const char *line);

#endif
