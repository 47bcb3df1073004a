/* The kernel's tracepoints, by the descriptions that tracefs gives of them and that perf.data and
 * trace.dat both carry. Offsets and sizes differ with the kernel, its patches and its word size. */
#ifndef SR_REPORT_IMPORT_BINARY_TRACEPOINTS_H
#define SR_REPORT_IMPORT_BINARY_TRACEPOINTS_H

#include "base/array.h"
#include "report/import/binary/fields.h"
#include "report/import/binary/view.h"

#define SR_TRACEPOINT_IDS 65536
#define SR_TRACEPOINT_STACK SR_RECORD_TYPES /* The type of ftrace's kernel_stack. */

struct sr_field_place {
    uint32_t offset, size; /* The size is 0 if there is no such field. */
    enum {
        SR_PLACE_HERE,
        SR_PLACE_FROM_START, /* The field has the offset and size of the text. */
        SR_PLACE_FROM_FIELD,
    } kind;
};

struct sr_tracepoint {
    uint32_t type;
    uint32_t vector_name;
    struct sr_field_place tid, flags, slots[SR_SLOTS];
    /* Of a switch: the letters of each of the low bits of its state. */
    uint16_t letters[16];
    unsigned letter_count;
};

/* Names the function at a kernel address, or gives none. */
struct sr_address_namer {
    struct sr_slice (*name)(void *context, uint64_t address);
    void *context;
};

/* Zeroed but for its builder and namer, it is empty. */
struct sr_tracepoints {
    struct sr_builder *builder;
    struct sr_address_namer namer;
    bool out_of_memory;
    uint64_t types; /* A bit for each that is described. */
    struct sr_field_place page_time, page_size, page_data;
    SR_ARRAY(struct sr_tracepoint) known;
    uint16_t index[SR_TRACEPOINT_IDS]; /* Plus 1. */
};

void sr_tracepoints_free(struct sr_tracepoints *tracepoints);
/* Takes the text of a `format` file. One that is of no use is passed over. */
void sr_tracepoints_add(struct sr_tracepoints *tracepoints, struct sr_slice format);

/* The parts of trace-cmd's header, which perf has too. The first is its opening, up to the page
 * size; it sets the scanner's byte order, and is false if that is not there. */
bool sr_tracing_open(struct sr_scanner *scanner, char *version, size_t capacity,
                     uint32_t *page_bytes);
void sr_tracepoints_read_headers(struct sr_tracepoints *tracepoints, struct sr_scanner *scanner);
void sr_tracepoints_read_formats(struct sr_tracepoints *tracepoints, struct sr_scanner *scanner);
void sr_tracepoints_read_systems(struct sr_tracepoints *tracepoints, struct sr_scanner *scanner);

/* NULL for one that is of no use. */
static inline const struct sr_tracepoint *sr_tracepoint_of(const struct sr_tracepoints *tracepoints,
                                                           uint64_t id)
{
    return id < SR_TRACEPOINT_IDS && tracepoints->index[id]
               ? &tracepoints->known.items[tracepoints->index[id] - 1]
               : NULL;
}

/* Fills all of a record but its time and CPU. False if the bytes are too few. */
bool sr_tracepoint_decode(const struct sr_tracepoints *tracepoints,
                          const struct sr_tracepoint *tracepoint, struct sr_bytes raw,
                          struct sr_tracer_record *record);

#endif
