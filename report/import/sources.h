/* Each reads one kind of file into a builder. Damage is no failure while anything can be read. */
#ifndef SR_REPORT_IMPORT_SOURCES_H
#define SR_REPORT_IMPORT_SOURCES_H

#include "report/files/file.h"
#include "report/import/builder.h"

typedef bool sr_source_fn(const struct sr_input_file *input, struct sr_builder *builder,
                          struct sr_error *err);

SR_MUST_CHECK sr_source_fn sr_read_text;
SR_MUST_CHECK sr_source_fn sr_read_perf_data;
SR_MUST_CHECK sr_source_fn sr_read_trace_dat;
SR_MUST_CHECK sr_source_fn sr_read_perfetto;

#endif
