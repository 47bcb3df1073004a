/* Between rep dump's choice of events and its printing of them. */
#ifndef SR_REPORT_INSPECT_DUMP_H
#define SR_REPORT_INSPECT_DUMP_H

#include "format/schema.h"
#include "report/input/input.h"
#include "report/print/table.h"
#include "report/replay/replay.h"

struct sr_dump {
    const struct sr_call *call;
    struct sr_input *input;
    const char *host;
    uint64_t types; /* A bit for each; 0 is all. */
    bool stacks;
    size_t rows;
    struct sr_table *table; /* For CSV. */
};

SR_MUST_CHECK bool sr_dump_begin(struct sr_dump *dump, struct sr_error *err);
SR_MUST_CHECK bool sr_dump_put(const struct sr_dump *dump, const struct sr_replay *replay,
                               const struct sr_event *event, struct sr_error *err);

#endif
