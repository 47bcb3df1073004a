/* Reads a trace as one stream of events, ordered by time, then CPU (SR_NO_CPU last), then
 * position. The file is untrusted. What comes out is in range: types are known, tids, CPUs and
 * choices are as format/schema.h says, and times, with durations added, are below twice
 * SR_MAX_TIME_NS. Ids may be undefined, and events may contradict each other.
 *
 * The stream opens with a checkpoint: events from before sr_reader_position's start, which are
 * the latest facts about each live thread and CPU, with their true times. They set the state and
 * are not part of the trace. A switch among them has SR_NO_TID on one side.
 *
 * Damage is no error: it is noted, and appears in the stream as a `lost` event.
 * Use each reader from one thread at a time. It may decode ahead on a thread of its own, so nothing
 * but readers may use its file. What it gives does not depend on that. */
#ifndef SR_FORMAT_READER_H
#define SR_FORMAT_READER_H

#include "base/error.h"
#include "format/dict.h"
#include "format/event.h"
#include "format/read/status.h"

#include <stdio.h>

struct sr_reader_position {
    int64_t start_ns; /* Of the segment where this pass began. */
    uint64_t offset;  /* For showing progress. */
};

struct sr_reader;

/* The file must be seekable and outlive the reader. A file of another kind fails with
 * SR_BAD_INPUT, and a trace that needs a newer reader with SR_UNSUPPORTED. */
SR_MUST_CHECK bool sr_reader_open(FILE *file, struct sr_reader **out, struct sr_error *err);
/* That reads the file's first recording that has a round. This reads the one of that number, from
 * 1; or fails with SR_USAGE. */
SR_MUST_CHECK bool sr_reader_open_recording(FILE *file, size_t number, struct sr_reader **out,
                                            struct sr_error *err);
void sr_reader_free(struct sr_reader *reader);

/* Whether a file's first bytes, 16 or more, are a trace's. */
bool sr_reader_recognises(const void *bytes, size_t size);
/* Whether they are what `zstd -d` makes of a trace, which cannot be read. */
bool sr_reader_recognises_unpacked(const void *bytes, size_t size);

const struct sr_header *sr_reader_header(const struct sr_reader *reader);
const struct sr_reader_status *sr_reader_status(const struct sr_reader *reader);
struct sr_reader_position sr_reader_position(const struct sr_reader *reader);
/* Holds each definition before an event uses it, and keeps it across seeks. A frame's name can
 * come up to a few rounds later, so look names up last. */
struct sr_dict *sr_reader_dict(struct sr_reader *reader);

/* Whether these bytes hold a sound header of a chunk. */
bool sr_reader_finds_chunk(const uint8_t *bytes, size_t size);

/* Starts a new pass at the last segment that starts at or before `time_ns`, or at the first. */
void sr_reader_seek(struct sr_reader *reader, int64_t time_ns);

/* Gives the next run of events, valid until the next call. A count of 0 is the end. */
SR_MUST_CHECK bool sr_reader_read(struct sr_reader *reader, const struct sr_event **events,
                                  size_t *count, struct sr_error *err);

/* Calls `watch` with each run that sr_reader_read gives, the empty one at the end included. */
typedef void sr_watch_fn(void *context, const struct sr_event *events, size_t count);
void sr_reader_watch(struct sr_reader *reader, sr_watch_fn *watch, void *context);

/* Loads the definitions from where the pass is until a few rounds after `until_ns`, or after the
 * pass if that is later, so that the frames up to there have their names. It decodes no event, and
 * the pass itself does not move. */
SR_MUST_CHECK bool sr_reader_read_names(struct sr_reader *reader, int64_t until_ns,
                                        struct sr_error *err);

#endif
