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
#include "format/header.h"

#include <stdio.h>

#define SR_MAX_DAMAGE_NOTES 64
#define SR_MAX_LISTED_RECORDINGS 64

/* A file has several if one was appended to another. */
struct sr_recording {
    uint64_t offset, size;
    int64_t start_ns, end_ns;
};

struct sr_damage {
    uint64_t offset, size;
    int64_t start_ns, end_ns; /* The stretch of the trace that it may have held. */
    const char *cause;
};

struct sr_reader_status {
    uint32_t format_version;
    bool finished;                     /* It has its closing index. */
    size_t recording, recording_count; /* The one that is being read, from 1; and the file's. */
    struct sr_recording recordings[SR_MAX_LISTED_RECORDINGS];
    uint32_t recording_id; /* If it is 0, nothing proves that what follows damage belongs here. */
    uint64_t offset, size; /* Of this recording in the file. All other offsets count from it. */
    int64_t end_ns; /* The trace lasts from the header's start to here; events may be at it. */
    size_t segment_count;
    const struct sr_segment *segments;
    /* The rest grows as reading goes on. Reading a stretch again does not count it again. */
    uint64_t unknown_events, unknown_chunks; /* From a newer writer, and skipped. */
    size_t damage_count;                     /* The first SR_MAX_DAMAGE_NOTES have notes. */
    struct sr_damage damage[SR_MAX_DAMAGE_NOTES];
};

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
