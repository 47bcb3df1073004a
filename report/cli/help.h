/* --help, made from the same rows that drive dispatch and parsing. */
#ifndef SR_REPORT_CLI_HELP_H
#define SR_REPORT_CLI_HELP_H

#include "report/cli/command.h"

struct sr_area {
    const char *heading; /* NULL continues the one before. */
    const struct sr_command *const *commands;
};

void sr_help_overview(const struct sr_console *out, const struct sr_area *areas, size_t count);
void sr_help_command(const struct sr_console *out, const struct sr_command *command);

#endif
