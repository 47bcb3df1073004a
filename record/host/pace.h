/* Rec's threads outrank everything, so that an overloaded host cannot starve them. In return they
 * rest together after each millisecond or so of work, and whoever they had kept from a CPU gets a
 * turn. A timer's signal makes them, since the long jobs are inside libraries. */
#ifndef SR_RECORD_HOST_PACE_H
#define SR_RECORD_HOST_PACE_H

#include <stdbool.h>
#include <stdint.h>

/* For all threads, from when each next begins to work. It starts off. */
void sr_pace_set(bool is_on);

/* Around this thread's work, in which a system call that cannot be restarted may be interrupted.
 * Ending returns whether it had begun. */
void sr_pace_begin(void);
bool sr_pace_end(void);
/* Before the thread exits. */
void sr_pace_forget(void);

/* From a thread's pointer to an int that says whether it is resting, for the hooks to read. */
int64_t sr_pace_resting_offset(void);

#endif
