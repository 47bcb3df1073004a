/* Decides which stalls are worth a save: few in a storm, but never so few that a small stall hides
 * the outage after it. Zero it, and set the length. */
#ifndef SR_RECORD_FLIGHT_COOLDOWN_H
#define SR_RECORD_FLIGHT_COOLDOWN_H

#include "format/event.h"

#include <stdbool.h>

/* A wait past its threshold. One that is still going is offered again and again. */
struct sr_stall {
    int64_t time_ns;
    struct sr_trigger trigger;
    bool is_going;
};

struct sr_cooldown {
    int64_t length_ns;
    bool is_last_chance; /* The recording is about to end. */

    int64_t ends_ns;
    struct sr_trigger started_by;
    int64_t saved_ns[2]; /* The latest two times that a stall was saved, newest first. */
};

/* Whether to save it. `is_in_save` says that the save for the last stall will hold this moment. */
bool sr_cooldown_admit(struct sr_cooldown *cooldown, const struct sr_stall *stall, bool is_in_save);

/* Whether no save was made while it was past its threshold. */
bool sr_cooldown_is_unsaved(const struct sr_cooldown *cooldown, const struct sr_stall *stall);
/* Whether it will be saved if it goes on. A thread that hangs for good is saved twice. */
bool sr_cooldown_awaits(const struct sr_cooldown *cooldown, const struct sr_stall *stall);

static inline int64_t sr_stall_start_ns(const struct sr_stall *stall)
{
    return stall->time_ns - (int64_t)stall->trigger.waited_ns;
}

#endif
