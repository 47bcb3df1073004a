/* One replay for several table commands and one other observer, which then cannot disagree.
 *
 * Each command runs as it does alone. Where it would replay the trace it joins the pass, and the
 * next command starts. The last one sets the replay going, and they finish in reverse order. */
#ifndef SR_REPORT_TABLES_SHARED_PASS_H
#define SR_REPORT_TABLES_SHARED_PASS_H

#include "report/print/table.h"
#include "report/replay/replay.h"

#define SR_MAX_SHARED_TABLES 8

struct sr_call;
struct sr_command;
struct sr_survey;

/* A command that replays once, through a survey. It gets no options, and no filter but the window.
 */
struct sr_shared_table {
    const struct sr_command *command;
    struct sr_row_sink sink;
};

struct sr_shared_pass_spec {
    const struct sr_shared_table *tables;
    size_t table_count;
    struct sr_observer observer;
    /* Gets the observer's context after the replay, before any table has a row. */
    bool (*replayed)(void *context, struct sr_error *err);
    /* Set before the first callback. The caller frees it, after a failure too. */
    struct sr_replay **replay;
};

/* Replays call->lent_input whole. */
SR_MUST_CHECK bool sr_shared_pass_run(const struct sr_call *call,
                                      const struct sr_shared_pass_spec *spec, struct sr_error *err);

/* For a survey whose call has a pass. Returns once the replay is over. */
SR_MUST_CHECK bool sr_shared_pass_join(struct sr_survey *survey, const struct sr_observer *observer,
                                       struct sr_error *err);

#endif
