/* Another tracer's file, as a trace: for `rep import`, and for any command that is given one. */
#ifndef SR_REPORT_IMPORT_CONVERT_H
#define SR_REPORT_IMPORT_CONVERT_H

#include "report/files/file.h"
#include "report/import/builder.h"

/* Zeroed, it may be freed. It must stay in place. */
struct sr_conversion {
    struct sr_builder *builder;
    struct sr_progress progress;
};

/* Reads the whole file. One with no events fails, with advice. */
SR_MUST_CHECK bool sr_conversion_read(struct sr_conversion *conversion, const struct sr_call *call,
                                      const struct sr_input_file *input, struct sr_error *err);
/* Says what the file lacks, but for lost events and a cut, which its trace shows. */
void sr_conversion_warn(const struct sr_conversion *conversion, const struct sr_call *call,
                        const char *name);
void sr_conversion_free(struct sr_conversion *conversion);

/* Puts a temporary trace in the place of a file for which sr_file_is_foreign holds. The trace of
 * one that was cut is unfinished. */
SR_MUST_CHECK bool sr_convert_in_place(const struct sr_call *call, struct sr_input_file *input,
                                       bool *is_damaged, struct sr_error *err);

#endif
