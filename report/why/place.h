/* What a stack says about a thread. Frames can be named late, so ask after the replay. */
#ifndef SR_REPORT_WHY_PLACE_H
#define SR_REPORT_WHY_PLACE_H

#include "report/print/frames.h"

/* What a long wait at a place means. */
enum sr_habit {
    SR_HABIT_UNKNOWN,
    SR_HABIT_EVENTS,    /* Waiting for any of several things: an event loop. */
    SR_HABIT_PATIENT,   /* For a child, a signal, a person or the clock. */
    SR_HABIT_CONDITION, /* On a futex, for work or for an answer. */
    SR_HABIT_MUTEX,     /* For a lock in user space, or on a file. */
    SR_HABIT_KERNEL_LOCK,
};

struct sr_wait_place {
    const char *what; /* "pipe read", "futex"; NULL without a stack. */
    enum sr_habit habit;
};

struct sr_wait_place sr_place_wait(const struct sr_dict *dict, uint32_t kernel_stack,
                                   uint32_t user_stack);

/* The function that best says why a thread waited: the program's own, above its libraries and
 * its wrappers for sleeping. For a kernel thread, one of the kernel's. NULL if there is none. */
const char *sr_place_function(const struct sr_dict *dict, uint32_t kernel_stack,
                              uint32_t user_stack, struct sr_frame_label *label);

/* The system call that a kernel stack is in, or NULL. */
const char *sr_place_syscall(const struct sr_dict *dict, uint32_t kernel_stack);

/* The frame's function, unless it has no name, or is part of a system library or of the kernel's
 * scheduling and tracing. */
const char *sr_place_telling_name(const struct sr_dict *dict, uint32_t id);

/* For `rep redact`, whose pseudonyms must lead to the same findings. A library for which this is
 * true becomes "system-N", and a function "function-N" followed by its role. */
bool sr_place_is_system_library(const char *file_name);

struct sr_role {
    char text[32];
};

struct sr_role sr_place_role(const char *function);
/* Of the role that a text starts with; 0 for none. */
size_t sr_place_role_length(const char *text);

#endif
