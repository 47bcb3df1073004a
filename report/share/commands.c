#include "report/share/commands.h"

const struct sr_command *const sr_share_commands[] = {
    &sr_cut_command,
    &sr_redact_command,
    NULL,
};
