#include "report/import/binary/fields.h"

#include "base/array.h"

/* A value that does not fit stays out of range. */
static uint32_t narrow(uint64_t number)
{
    return number <= UINT32_MAX || number == UINT64_MAX ? (uint32_t)number : UINT32_MAX - 1;
}

void sr_fields_fill(const struct sr_tracepoint_fields *fields, struct sr_builder *builder,
                    struct sr_tracer_record *record)
{
    uint64_t value = fields->numbers[SR_SLOT_VALUE];
    bool has_value = fields->present >> SR_SLOT_VALUE & 1;

    for (size_t i = 0; i < 2; i++) {
        struct sr_slice name = fields->names[i];

        if (fields->present >> (SR_SLOT_TID + i) & 1)
            record->tids[i] = narrow(fields->numbers[SR_SLOT_TID + i]);
        record->values[i] = narrow(fields->numbers[SR_SLOT_VALUE + i]);
        name.size = SR_MIN(name.size, SR_MAX_NAME_BYTES);
        record->names[i] = sr_builder_name(builder, name);
    }
    switch (record->type) {
    case SR_EVENT_WAKING:
    case SR_EVENT_WAKEUP_NEW:
    case SR_EVENT_WAKEUP:
        record->values[0] = has_value ? record->values[0] : SR_NO_CPU;
        break;
    case SR_EVENT_FORK:
        record->values[0] = has_value ? sr_birth_of(value) : SR_BIRTH_UNTOLD;
        break;
    case SR_EVENT_WORK_QUEUE:
    case SR_EVENT_WORK_START:
    case SR_EVENT_WORK_END:
    case SR_RECORD_WORK_ACTIVATE:
    case SR_EVENT_LOCK_BEGIN:
    case SR_EVENT_LOCK_END:
        record->values[0] = sr_builder_object(builder, value);
        break;
    default:
        break;
    }
}
