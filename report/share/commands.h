/* The commands that make a trace fit to hand to someone else. */
#ifndef SR_REPORT_SHARE_COMMANDS_H
#define SR_REPORT_SHARE_COMMANDS_H

#include "report/cli/command.h"

extern const struct sr_command sr_cut_command;
extern const struct sr_command sr_redact_command;

#endif
