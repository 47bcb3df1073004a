/* Makes events of records that come in order of time. A tracer repeats names in every record and
 * leaves much unsaid, so this follows each thread and each CPU. */
#ifndef SR_REPORT_IMPORT_EVENTS_H
#define SR_REPORT_IMPORT_EVENTS_H

#include "report/import/intake.h"

struct sr_event_sink {
    /* `record` is NULL for an event that was inferred. The event may be changed. */
    bool (*take)(void *context, struct sr_event *event, const struct sr_tracer_record *record,
                 struct sr_error *err);
    void *context;
};

struct sr_events;

struct sr_events *sr_events_new(const struct sr_intake *intake, struct sr_event_sink sink);
void sr_events_free(struct sr_events *events);
SR_MUST_CHECK bool sr_events_take(struct sr_events *events, const struct sr_tracer_record *record,
                                  struct sr_error *err);

/* After the last record: the threads that held each tid at the start. False past the last one.
 * The tid is SR_NO_TID if nothing is known of that one. */
bool sr_events_first_holder(const struct sr_events *events, size_t index,
                            struct sr_thread_facts *facts);

#endif
