/* The fields of each event type, for code that treats all types alike: the column codec,
 * `rep dump`, `rep redact`. */
#ifndef SR_FORMAT_SCHEMA_H
#define SR_FORMAT_SCHEMA_H

#include "format/event.h"

#include <stdbool.h>
#include <stddef.h>

#define SR_MAX_EVENT_FIELDS 8

enum sr_field_kind {
    SR_FIELD_NUMBER,
    SR_FIELD_SIGNED, /* An int32_t. */
    SR_FIELD_CHOICE, /* An index into `names`. */
    SR_FIELD_FLAGS,  /* Bit n is names[n]. */
    SR_FIELD_TID,    /* Below SR_MAX_TIDS, or SR_NO_TID. */
    SR_FIELD_CPU,    /* Below SR_MAX_CPUS, or SR_NO_CPU. */
    SR_FIELD_STACK,
    /* The rest are string ids. */
    SR_FIELD_THREAD_NAME,
    SR_FIELD_CGROUP_PATH,
    SR_FIELD_KERNEL_NAME,
    SR_FIELD_CPU_LIST,
};

struct sr_field {
    const char *name;
    enum sr_field_kind kind;
    unsigned offset, size;    /* In struct sr_event; the size is 4 or 8. */
    unsigned predictor;       /* How the writer codes the column. */
    const char *const *names; /* Ends with NULL. */
};

struct sr_event_schema {
    const char *name;
    uint32_t event_class; /* An sr_class, or 0 for what rec itself finds. */
    struct sr_field fields[SR_MAX_EVENT_FIELDS + 1]; /* Ends with a NULL name. */
};

/* Indexed by type; entry 0 has no name. */
extern const struct sr_event_schema sr_schema[SR_EVENT_TYPES];

/* Each ends with NULL. sr_class_names is indexed by bit. */
extern const char *const sr_class_names[];
extern const char *const sr_task_state_names[];
extern const char *const sr_context_names[];
extern const char *const sr_loss_cause_names[];
extern const char *const sr_softirq_names[];

/* The name at `index` of such a list, or NULL if the list is shorter. */
const char *sr_name_at(const char *const *names, uint64_t index);
/* The index of `name` in such a list, or -1. */
int sr_name_find(const char *const *names, const char *name);

uint64_t sr_field_get(const struct sr_field *field, const struct sr_event *event);
void sr_field_set(const struct sr_field *field, struct sr_event *event, uint64_t value);

static inline bool sr_field_is_string(const struct sr_field *field)
{
    return field->kind >= SR_FIELD_THREAD_NAME;
}

#endif
