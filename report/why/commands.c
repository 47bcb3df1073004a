#include "report/why/commands.h"

#include "report/requests/command.h"

const struct sr_command *const sr_why_commands[] = {&sr_summary_command, &sr_why_command,
                                                    &sr_waits_command,   &sr_requests_command,
                                                    &sr_diff_command,    NULL};
