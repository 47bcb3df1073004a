#include "report/inspect/inspect.h"

const struct sr_command *const sr_inspect_commands[] = {&sr_info_command, &sr_check_command,
                                                        &sr_dump_command, NULL};
