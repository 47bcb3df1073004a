#include "report/tables/commands.h"

const struct sr_command *const sr_table_commands[] = {
    &sr_threads_command, &sr_latency_command,  &sr_cpus_command,  &sr_wakeups_command,
    &sr_stacks_command,  &sr_kwork_command,    &sr_locks_command, &sr_io_command,
    &sr_noise_command,   &sr_timehist_command, &sr_map_command,   NULL,
};
