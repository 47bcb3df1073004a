/* What `babeltrace2 --clock-seconds` prints of a CTF trace, from LTTng or from perf:
 *
 *   [17.000000123] (+0.000001000) web-3 sched_waking: { cpu_id = 1 }, { comm = "a", tid = 7 }
 *
 * It has the kernel's fields, so it is put into the kernel's words, and read as those. */
#ifndef SR_REPORT_IMPORT_TEXT_CTF_H
#define SR_REPORT_IMPORT_TEXT_CTF_H

#include <stdbool.h>

#define SR_MAX_CTF_LINE_BYTES 1024

/* False if the line is not one of those. */
bool sr_ctf_reword(const char *line, char text[SR_MAX_CTF_LINE_BYTES]);

#endif
