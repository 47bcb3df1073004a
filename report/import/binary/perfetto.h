/* A Perfetto trace: packets, some of which are bundles of one CPU's ftrace events. The field
 * numbers in these files are those of Perfetto's protos/perfetto/trace. */
#ifndef SR_REPORT_IMPORT_BINARY_PERFETTO_H
#define SR_REPORT_IMPORT_BINARY_PERFETTO_H

#include "base/array.h"
#include "base/map.h"
#include "report/files/wire.h"
#include "report/import/binary/bytes.h"
#include "report/import/builder.h"

struct sr_bundles {
    struct sr_builder *builder;
    struct sr_map symbols; /* The kernel's, by sequence and number: string ids. */
    SR_ARRAY(uint32_t) names;
    bool has_other_clock; /* Not the boot clock. */
    int64_t latest_ns[SR_MAX_CPUS];
    uint64_t offset; /* Of the packet at hand, for messages. */
    uint32_t sequence;
};

struct sr_symbol_key {
    uint64_t sequence, number;
};

SR_MUST_CHECK bool sr_bundle_read(struct sr_bundles *bundles, struct sr_cursor bundle,
                                  struct sr_error *err);

static inline struct sr_slice sr_wire_text(const struct sr_wire_field *field)
{
    return sr_text_in(field->bytes.at, sr_cursor_left(&field->bytes));
}

/* The message's last field of that number, or a zeroed one. */
struct sr_wire_field sr_wire_find(struct sr_cursor message, uint32_t number);

#endif
