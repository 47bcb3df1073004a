/* trace-cmd's file, as in trace-cmd.dat.v6(5) and v7(5): tables, then each CPU's pages of each
 * instance's ring buffer, as the kernel wrote them. */
#ifndef SR_REPORT_IMPORT_BINARY_TRACE_DAT_H
#define SR_REPORT_IMPORT_BINARY_TRACE_DAT_H

#include "report/import/binary/tracepoints.h"
#include "report/import/binary/unpacker.h"
#include "symbols/kallsyms.h"

#define SR_DAT_MAX_PAGE_BYTES (8U << 20)

/* One instance's pages of one CPU. */
struct sr_dat_ring {
    uint32_t buffer, cpu;
    uint64_t offset, size;
};

struct sr_dat_buffer {
    uint32_t name; /* 0 for the top one. */
    uint32_t page_bytes;
    char clock[32];
    bool is_packed;
    uint64_t table_offset; /* Of its list of rings in version 6, and of its section in 7. */
};

/* From a CPU's `stats` file. */
struct sr_dat_counts {
    uint32_t buffer_name, cpu;
    uint64_t events, dropped;
};

struct sr_dat {
    struct sr_builder *builder;
    struct sr_view view;
    struct sr_unpacker unpacker;
    bool (*unpack)(struct sr_unpacker *unpacker, const uint8_t *bytes, size_t size);
    struct sr_tracepoints tracepoints;
    struct sr_kallsyms *symbols;
    struct sr_dat_buffer buffers[SR_MAX_BUFFERS];
    uint32_t buffer_count;
    SR_ARRAY(struct sr_dat_ring) rings;
    SR_ARRAY(struct sr_dat_counts) counts;
    /* A cut took the list of rings: they follow each other from here, as the counts say. */
    uint64_t unlisted_offset;
    uint64_t time_offset_ns;
    uint32_t tsc_multiplier, tsc_shift;
};

/* dat_header.c. Set the builder and the view of a zeroed one first. */
SR_MUST_CHECK bool sr_dat_read_header(struct sr_dat *dat, struct sr_error *err);
/* Takes a compressed block, whose bytes last until the next. They have failed if it is damaged. */
struct sr_bytes sr_dat_take_block(struct sr_dat *dat, struct sr_scanner *scanner);

#endif
