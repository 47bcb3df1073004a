/* The command line. One table in options.c drives both parsing and --help. */
#ifndef SR_RECORD_CLI_OPTIONS_H
#define SR_RECORD_CLI_OPTIONS_H

#include "base/array.h"
#include "base/error.h"
#include "format/triggers.h"
#include "record/requests/spec.h"

#include <stdint.h>
#include <stdio.h>

#define SR_DEFAULT_OUTPUT "trace.sched"

typedef SR_ARRAY(uint32_t) sr_ids; /* Sorted, without repeats. */

typedef SR_ARRAY(const char *) sr_texts;

/* Zero is "none", or capture's default. Text points into argv. */
struct sr_options {
    bool help, version, quiet, keep_root;
    const char *output;
    char *const *command;
    int64_t duration_ns;

    uint32_t classes;
    sr_ids cpus, tgids, tids;
    sr_texts names;
    const char *work, *cgroup;
    sr_request_specs requests;
    bool no_stacks, verify_stacks;
    uint32_t max_stack, sample_hz;

    uint64_t ring_bytes, max_bytes, queue_bytes;
    uint32_t map_entries, threads, budget_ppm;

    bool flight; /* The rest counts only with this. */
    int64_t last_ns, after_ns, cooldown_ns;
    uint64_t memory_bytes;
    bool has_default_memory, rotate;
    uint32_t max_saves;
    int64_t trigger_ns[SR_TRIGGER_KINDS];
};

/* Free the options even if parsing fails. */
SR_MUST_CHECK bool sr_options_parse(int argc, char *const *argv, struct sr_options *options,
                                    struct sr_error *err);
void sr_options_free(struct sr_options *options);
/* 0 if there is no trigger. */
int64_t sr_options_longest_trigger_ns(const struct sr_options *options);
void sr_options_print_help(FILE *stream);

#endif
