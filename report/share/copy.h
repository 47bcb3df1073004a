/* Feeds a reader's events to a writer: the loop under `rep cut`, `redact` and `symbolize`.
 * The copy is a finished trace, with the definitions that its events use. Damage in the original
 * becomes loss markers, and chunks and fields that the reader does not know are left behind. */
#ifndef SR_REPORT_SHARE_COPY_H
#define SR_REPORT_SHARE_COPY_H

#include "format/reader.h"
#include "format/writer.h"

/* A file to send is written once, so it is worth packing harder than a recording. */
#define SR_SHARING_COMPRESSION 9

/* Zero means the default. */
struct sr_copy_options {
    const char *command; /* Required. It lets that command replace the copy later. */
    struct sr_sink sink;
    /* By default the reader's. Events before its start fold into the opening checkpoint. */
    const struct sr_header *header;
    int64_t end_ns;       /* Exclusive, unless it is the trace's end, the default. */
    struct sr_dict *dict; /* Where the written events' ids point; by default the reader's. */
    int compression_level;
    /* May change each event's fields, but not its time. */
    bool (*rewrite)(void *context, struct sr_event *event, struct sr_error *err);
    /* Asked before each event, if set: whether to sr_writer_sweep. */
    bool (*wants_sweep)(void *context);
    void *context;
};

typedef bool sr_copy_visit_fn(void *context, const struct sr_event *event, struct sr_error *err);

/* Reads from the checkpoint before `from_ns` to `to_ns`, so that the reader's dictionary
 * holds that stretch's definitions, with the frame names that came late. Call it before copying.
 * `visit` may be NULL. */
SR_MUST_CHECK bool sr_copy_survey(struct sr_reader *reader, int64_t from_ns, int64_t to_ns,
                                  sr_copy_visit_fn *visit, void *context, struct sr_error *err);

/* Seeks, copies and finishes. `totals` may be NULL. */
SR_MUST_CHECK bool sr_copy_trace(struct sr_reader *reader, const struct sr_copy_options *options,
                                 struct sr_writer_totals *totals, struct sr_error *err);

#endif
