/* A tracepoint's fields, as each binary format's table places them in a record. */
#ifndef SR_REPORT_IMPORT_BINARY_FIELDS_H
#define SR_REPORT_IMPORT_BINARY_FIELDS_H

#include "report/import/builder.h"

/* As in struct sr_tracer_record, but an object is still its address, and a birth its clone flags.
 */
enum sr_slot {
    SR_SLOT_TID,
    SR_SLOT_OTHER_TID,
    SR_SLOT_VALUE,
    SR_SLOT_OTHER_VALUE, /* For work, its function: the source turns that into the name. */
    SR_SLOT_NAME,
    SR_SLOT_OTHER_NAME,
    SR_SLOTS
};

#define SR_MAX_NAME_BYTES 128 /* Longer ones are cut. */

struct sr_tracepoint_fields {
    unsigned present; /* A bit for each slot. */
    uint64_t numbers[SR_SLOT_NAME];
    struct sr_slice names[SR_SLOTS - SR_SLOT_NAME];
};

/* Leaves a switch's state as the kernel's number. */
void sr_fields_fill(const struct sr_tracepoint_fields *fields, struct sr_builder *builder,
                    struct sr_tracer_record *record);

#endif
