/* What the builder has taken in, for the passes over it. */
#ifndef SR_REPORT_IMPORT_INTAKE_H
#define SR_REPORT_IMPORT_INTAKE_H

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

#endif
