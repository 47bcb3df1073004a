/* The commands that give answers, not tables. */
#ifndef SR_REPORT_WHY_COMMANDS_H
#define SR_REPORT_WHY_COMMANDS_H

#include "report/cli/command.h"

extern const struct sr_command sr_summary_command, sr_why_command, sr_waits_command,
    sr_diff_command;

#endif
