/* The command line. One table in options.c drives both parsing and --help. */
#ifndef SR_RECORD_CLI_OPTIONS_H
#define SR_RECORD_CLI_OPTIONS_H

#include "base/array.h"
#include "base/error.h"

#include <stdint.h>
#include <stdio.h>

#define SR_DEFAULT_OUTPUT "trace.sched"

typedef SR_ARRAY(uint32_t) sr_ids; /* Sorted, without repeats. */

struct sr_thresholds {
    int64_t delay_ns, blocked_ns;
};

/* Zero is "none", or capture's default. Text points into argv. */
struct sr_options {
    bool help, version, quiet, keep_root;
    const char *output;
    char *const *command;
    int64_t duration_ns;

    uint32_t classes;
    sr_ids cpus, tgids, tids;
    const char *work, *cgroup;
    bool no_stacks, verify_stacks;
    uint32_t max_stack, sample_hz;

    uint64_t ring_bytes, max_bytes, queue_bytes;
    uint32_t map_entries, threads;

    bool flight; /* The rest counts only with this. */
    int64_t last_ns, after_ns, cooldown_ns;
    uint64_t memory_bytes;
    bool has_default_memory, rotate;
    uint32_t max_saves;
    struct sr_thresholds triggers;
};

/* Free the options even if parsing fails. */
SR_MUST_CHECK bool sr_options_parse(int argc, char *const *argv, struct sr_options *options,
                                    struct sr_error *err);
void sr_options_free(struct sr_options *options);
void sr_options_print_help(FILE *stream);

#endif
