/* The fields of each event type, for code that treats all types alike: the column codec,
 * `rep dump`, `rep redact`. */
#ifndef SR_FORMAT_SCHEMA_H
#define SR_FORMAT_SCHEMA_H

#include "format/event.h"

#include <stdbool.h>
#include <stddef.h>

#define SR_MAX_EVENT_FIELDS 8

/* The kind also says what secret a field can be. `rep redact` has a rule for each. */
enum sr_field_kind {
    SR_FIELD_NUMBER, /* A time, a size, a serial number: it tells nothing of the host's owner. */
    SR_FIELD_SIGNED, /* The same, as an int32_t. */
    SR_FIELD_CHOICE, /* An index into `names`. */
    SR_FIELD_FLAGS,  /* Bit n is names[n]. */
    SR_FIELD_TID,    /* Below SR_MAX_TIDS, or SR_NO_TID. */
    SR_FIELD_CPU,    /* Below SR_MAX_CPUS, or SR_NO_CPU. */
    SR_FIELD_STACK,
    SR_FIELD_PRIVATE_NUMBER, /* One that a program chose. Redaction makes it 0. */
    /* The rest are string ids. A string lives while a queued event or a checkpoint has it. */
    SR_FIELD_THREAD_NAME,
    SR_FIELD_CGROUP_PATH,
    SR_FIELD_KERNEL_NAME,
    SR_FIELD_IRQ_NAME,
    SR_FIELD_CPU_LIST,
    SR_FIELD_FILE_PATH,
    SR_FIELD_DEVICE_NAME,
    SR_FIELD_OBJECT_NAME, /* A path, an address and port, or a label. */
    SR_FIELD_LABEL,       /* Any other text that a program or its user chose. */
};

/* What a column's value is expected to be. Its code is what remains to be said. */
enum sr_predictor {
    SR_PREDICT_NOTHING,  /* The code is the value. */
    SR_PREDICT_PREVIOUS, /* The code is the step from the column's last value, zigzagged. */
    SR_PREDICT_RUNNING,  /* 0 is the last switch's next_tid; otherwise see codec/column.h. */
    SR_PREDICT_WOKEN,    /* Likewise, the last waking's tid. */
    SR_PREDICTORS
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

/* Indexed by type. A number that is no type has no name and no fields. */
extern const struct sr_event_schema sr_schema[SR_EVENT_TYPES];

static inline bool sr_is_event_type(uint32_t number)
{
    return number < SR_EVENT_TYPES && sr_schema[number].name;
}

/* 0 if there is none. */
uint32_t sr_event_type_called(const char *name);

/* Each ends with NULL. sr_class_names is indexed by bit. */
extern const char *const sr_class_names[];
extern const char *const sr_task_state_names[];
extern const char *const sr_block_op_names[];
extern const char *const sr_context_names[];
extern const char *const sr_loss_cause_names[];
extern const char *const sr_sampled_names[];
extern const char *const sr_softirq_names[];
extern const char *const sr_trigger_names[];
extern const char *const sr_object_kind_names[];
extern const char *const sr_object_flag_names[];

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

/* Of its kernel stack, which its user stack follows; or NULL. */
static inline uint32_t *sr_event_stacks(struct sr_event *event)
{
    for (const struct sr_field *field = sr_schema[event->type].fields; field->name; field++)
        if (field->kind == SR_FIELD_STACK)
            return &event->words[(field->offset - offsetof(struct sr_event, words)) / 4];
    return NULL;
}

/* Its index in an event's `words`. */
static inline unsigned sr_field_word(const struct sr_field *field)
{
    return (unsigned)((field->offset - offsetof(struct sr_event, words)) / sizeof(uint32_t));
}

#endif
