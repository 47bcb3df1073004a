/* What rec says about a recording: as it starts, while it runs, and when it has ended. */
#ifndef SR_RECORD_STATUS_H
#define SR_RECORD_STATUS_H

#include "record/session.h"

void sr_status_say_started(struct sr_session *session);
/* Call it after each step: it redraws the status line, and tells of trouble as it begins. */
void sr_status_update(struct sr_session *session);
void sr_status_say_no_flight(struct sr_session *session, const char *signal_name);
/* The flight recorder's `report`, whose context is the session. */
void sr_status_say_saved(void *context, const struct sr_flight_request *request,
                         const struct sr_save_result *result);
void sr_status_say_finished(struct sr_session *session);
/* After a failure: what the file still holds, if anything. */
void sr_status_say_salvaged(struct sr_session *session);

#endif
