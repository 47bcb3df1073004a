/* The commands that describe the file, and not the system that it recorded. */
#ifndef SR_REPORT_INSPECT_INSPECT_H
#define SR_REPORT_INSPECT_INSPECT_H

#include "report/cli/command.h"

extern const struct sr_command sr_info_command, sr_check_command, sr_dump_command;

#endif
