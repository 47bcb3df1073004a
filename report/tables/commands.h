/* The reports that are tables of what the replay yields. docs/tables.md defines each figure. */
#ifndef SR_REPORT_TABLES_COMMANDS_H
#define SR_REPORT_TABLES_COMMANDS_H

#include "report/cli/command.h"

extern const struct sr_command sr_threads_command, sr_latency_command, sr_cpus_command,
    sr_wakeups_command, sr_stacks_command, sr_kwork_command, sr_locks_command, sr_io_command,
    sr_noise_command, sr_timehist_command, sr_map_command;

#endif
