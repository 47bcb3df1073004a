/* Runs a long pass ahead of its reader, on a second thread, through a ring of journals. A short
 * pass runs on the caller's thread, as does any that has only one CPU or cannot get a thread. */
#ifndef SR_FORMAT_READ_READ_AHEAD_H
#define SR_FORMAT_READ_READ_AHEAD_H

#include "format/read/pass.h"

struct sr_read_ahead;

/* NULL if memory ran out. Only this may use the pass, which must outlive it. */
struct sr_read_ahead *sr_read_ahead_new(struct sr_pass *pass);
void sr_read_ahead_free(struct sr_read_ahead *ahead);

/* Drops what was read ahead, and starts the pass at that segment. */
void sr_read_ahead_start(struct sr_read_ahead *ahead, const struct sr_segment *segment);
/* The next journal, valid until either call. None follows the last. */
const struct sr_journal *sr_read_ahead_next(struct sr_read_ahead *ahead);

#endif
