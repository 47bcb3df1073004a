#include "report/inspect/inspect.h"

const struct sr_command *const sr_inspect_commands[] = {&sr_dump_command, NULL};
