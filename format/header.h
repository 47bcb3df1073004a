/* What a trace says about itself. Every segment repeats it. */
#ifndef SR_FORMAT_HEADER_H
#define SR_FORMAT_HEADER_H

#include "format/limits.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What was recorded, beyond the event classes. Reports show an absent fact as null. */
enum sr_fact {
    SR_FACT_KERNEL_STACKS = 1 << 0,
    SR_FACT_USER_STACKS = 1 << 1,
    SR_FACT_CONTEXT = 1 << 2, /* Of wakings. */
    SR_FACT_TIMERS = 1 << 3,  /* SR_WAKING_TIMER. */
    SR_FACT_IOWAIT = 1 << 4,
    SR_FACT_THROTTLING = 1 << 5,
    SR_FACT_TASK_THROTTLING = 1 << 6, /* Each thread shows its own throttling: Linux 6.18 on. */
    SR_FACT_SNAPSHOT = 1 << 7,
    SR_FACT_ATTRIBUTES = 1 << 8,
    SR_FACT_WALL_CLOCK = 1 << 9,
    SR_FACT_STEAL = 1 << 10,
    SR_FACT_VECTORS = 1 << 11, /* Ticks and IPIs, as interrupts. */
    SR_FACT_MIGRATIONS = 1 << 12,
    SR_FACT_WAKINGS = 1 << 13,  /* Absent from imported text that has only switches. */
    SR_FACT_LATENESS = 1 << 14, /* Timers' due times, and the limits on real-time threads. */
    SR_FACT_ALL = (1 << 15) - 1
};

extern const char *const sr_fact_names[]; /* Indexed by bit; ends with NULL. */

/* Known keys: host, kernel (the release), machine, writer, source (rec, or what was
 * imported), sample_hz, work and focus (rec's filters, as typed), missing (what the kernel or the
 * privileges lacked, in words), redacted and made_by. */
struct sr_property {
    char key[SR_MAX_PROPERTY_KEY_BYTES + 1];
    char value[SR_MAX_PROPERTY_BYTES + 1];
};

struct sr_header {
    int64_t start_ns;       /* Events before this are the checkpoint, not part of the trace. */
    int64_t wall_offset_ns; /* CLOCK_REALTIME less CLOCK_MONOTONIC, with SR_FACT_WALL_CLOCK. */
    uint32_t classes;       /* Of enum sr_class. */
    uint32_t facts;
    size_t property_count;
    struct sr_property properties[SR_MAX_PROPERTIES];
};

/* Sets or replaces a property, cutting a long value. False if there is no room for its key. */
bool sr_header_set(struct sr_header *header, const char *key, const char *value);
/* Marks a trace that rep's `command` made of what began at `source_start_ns`. */
void sr_header_set_made_by(struct sr_header *header, const char *command, int64_t source_start_ns);
/* NULL if absent. */
const char *sr_header_get(const struct sr_header *header, const char *key);

/* Where a segment starts, in the file and in time. */
struct sr_segment {
    uint64_t offset;
    int64_t start_ns;
    int64_t wall_offset_ns;
};

#endif
