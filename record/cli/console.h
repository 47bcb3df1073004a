/* Standard error: messages, and on a terminal a status line that they do not garble.
 * Any thread may print. */
#ifndef SR_RECORD_CLI_CONSOLE_H
#define SR_RECORD_CLI_CONSOLE_H

#include "base/error.h"

/* Zeroed is ready. */
struct sr_messages {
    /* A command prints here too, so the status takes the bottom row and the rest scrolls. */
    bool shared;
    /* Private. */
    bool showing;
};

/* Prints one line, after the program's name, with control bytes escaped. */
SR_PRINTF(2, 3) void sr_console_say(struct sr_messages *console, const char *format, ...);
/* The same, but drops the line rather than wait for a reader that has stalled. */
SR_PRINTF(2, 3) void sr_console_note(struct sr_messages *console, const char *format, ...);

/* Whether this is a terminal's foreground, and it is taking output. */
bool sr_console_is_watched(void);
void sr_console_show_status(struct sr_messages *console, const char *text);
void sr_console_clear_status(struct sr_messages *console);

#endif
