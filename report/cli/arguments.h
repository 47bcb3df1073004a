/* From the words of a command line to a call. */
#ifndef SR_REPORT_CLI_ARGUMENTS_H
#define SR_REPORT_CLI_ARGUMENTS_H

#include "report/cli/command.h"

#define SR_DEFAULT_FILE "trace.sched"

struct sr_shared_option {
    struct sr_option option;
    unsigned takes; /* The bit of enum sr_takes that offers it. */
    bool (*apply)(struct sr_call *call, const char *value, struct sr_error *err);
};

extern const struct sr_shared_option sr_shared_options[]; /* Ends with a NULL name. */
extern const struct sr_option sr_help_flag;

/* Fills a call whose command is set. Stops early, with *wants_help, at -h or --help. */
SR_MUST_CHECK bool sr_arguments_parse(struct sr_call *call, int count, char *const words[],
                                      bool *wants_help, struct sr_error *err);

#endif
