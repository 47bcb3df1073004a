/* rep requests. */
#ifndef SR_REPORT_REQUESTS_COMMAND_H
#define SR_REPORT_REQUESTS_COMMAND_H

#include "report/cli/command.h"

extern const struct sr_command sr_requests_command;

#endif
