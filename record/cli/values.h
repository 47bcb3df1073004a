/* The kinds of value that options take. Each function stores into a field of the type it names. */
#ifndef SR_RECORD_CLI_VALUES_H
#define SR_RECORD_CLI_VALUES_H

#include "base/option.h"

/* The argument has been through sr_argument_read. */
typedef bool sr_value_store(const struct sr_argument *argument, void *field, struct sr_error *err);

/* By the option's kind: bool, const char *, uint32_t, or 64 bits for a time or a size. */
sr_value_store sr_value_plain;
sr_value_store sr_value_texts;   /* sr_texts, which it adds to */
sr_value_store sr_value_rate;    /* uint32_t, where "off" and 0 give SR_SAMPLING_OFF */
sr_value_store sr_value_budget;  /* uint32_t, in millionths, where "off" gives SR_BUDGET_OFF */
sr_value_store sr_value_ids;     /* sr_ids, which it adds to */
sr_value_store sr_value_classes; /* uint32_t, which it adds to */
sr_value_store sr_value_trigger; /* int64_t by kind, where the lower of two holds */
sr_value_store sr_value_request; /* sr_request_specs, which it adds to */

#endif
