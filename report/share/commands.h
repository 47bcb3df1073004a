/* The commands that make a trace fit to hand to someone else. */
#ifndef SR_REPORT_SHARE_COMMANDS_H
#define SR_REPORT_SHARE_COMMANDS_H

#include "report/cli/output.h"

extern const struct sr_command sr_html_command;
extern const struct sr_command sr_cut_command;
extern const struct sr_command sr_redact_command;

/* Says on the log what was written, followed by `remark`. */
void sr_share_note_written(const struct sr_call *call, const struct sr_output *output,
                           const char *remark);

#endif
