/* Writes a trace: add events in any order, end a round now and then, and finish.
 * After a failure the writer may only be freed; what the sink took is still a readable trace.
 * Use it from one thread at a time, but see sr_writer_add. */
#ifndef SR_FORMAT_WRITER_H
#define SR_FORMAT_WRITER_H

#include "base/error.h"
#include "format/dict.h"
#include "format/event.h"
#include "format/header.h"
#include "format/loss.h"

#include <stdio.h>

/* One whole round, or the closing index. The bytes are valid during the call only. */
struct sr_output_block {
    const void *bytes;
    size_t size;
    bool starts_segment; /* The blocks from this one on are a trace by themselves. */
    bool closes;         /* The closing index. */
    int64_t start_ns, end_ns;
    int64_t wall_offset_ns;
    uint64_t events;
    struct sr_loss loss;
};

struct sr_sink {
    bool (*write)(void *context, const struct sr_output_block *block, struct sr_error *err);
    void *context;
};

/* Writes to a stream, flushing each block. The caller closes it. */
struct sr_sink sr_sink_of_file(FILE *file);

/* Lets the writer encode a round's groups on the caller's threads. `run` calls
 * job(argument, lane) once for each lane below `lanes`, and returns when all have. */
struct sr_parallel {
    unsigned lanes;
    void (*run)(void *context, void (*job)(void *argument, unsigned lane), void *argument);
    void *context;
};

/* Held while the writer reads the dictionary, if other threads add to it. */
struct sr_dict_guard {
    void (*lock)(void *context);
    void (*unlock)(void *context);
    void *context;
};

/* Zero means the default. */
struct sr_writer_options {
    struct sr_sink sink;
    int compression_level;
    uint64_t segment_events; /* A segment ends with the round that passes either bound. */
    int64_t segment_ns;
    bool
        no_index; /* For a sink that makes its own files: finishing then writes no closing block. */
    bool no_id;   /* For a copy of a trace that has none: an id vouches for the definitions. */
    struct sr_parallel parallel;
    struct sr_dict_guard guard;
};

struct sr_writer_totals {
    uint64_t events;
    uint64_t bytes;
    uint64_t late;
    struct sr_loss loss;
};

struct sr_writer;

/* Nothing is written before the first round ends. The dictionary, which may be a reader's, must
 * outlive the writer; only the definitions that events use are stored. */
SR_MUST_CHECK bool sr_writer_open(const struct sr_header *header, struct sr_dict *dict,
                                  const struct sr_writer_options *options, struct sr_writer **out,
                                  struct sr_error *err);
void sr_writer_free(struct sr_writer *writer);

/* Queues events, each in the stream of its CPU. Events of one stream at one time keep their
 * order. Until the first round ends, an event before the header's start goes into the opening
 * checkpoint. After that, one behind the watermark is stored as a loss.
 * Threads may add at once if no two add to the same stream. */
SR_MUST_CHECK bool sr_writer_add(struct sr_writer *writer, const struct sr_event *events,
                                 size_t count, struct sr_error *err);

/* Writes the queued events before `watermark_ns`, and keeps the others. A watermark at or before
 * the header's start writes nothing, and folds the queue into the opening checkpoint. */
SR_MUST_CHECK bool sr_writer_end_round(struct sr_writer *writer, int64_t watermark_ns,
                                       struct sr_error *err);

/* For events that come in time order, as from a reader or from text: adds one, and ends rounds
 * where they are due. An event may be up to `slack_ns` behind the latest one so far. */
SR_MUST_CHECK bool sr_writer_append(struct sr_writer *writer, const struct sr_event *event,
                                    int64_t slack_ns, struct sr_error *err);

/* Writes the queued events up to and including `end_ns`, drops later ones, and closes. */
SR_MUST_CHECK bool sr_writer_finish(struct sr_writer *writer, int64_t end_ns, struct sr_error *err);

/* Makes the next round open a segment. */
void sr_writer_break_segment(struct sr_writer *writer);
/* The header that later segments repeat: change it when, say, the wall clock jumps. */
struct sr_header *sr_writer_header(struct sr_writer *writer);

/* Bounds a long recording's dictionary. Forgets each definition that nothing in the writer still
 * needs, and that was not added, written or passed to sr_dict_keep since the last sweep. */
void sr_writer_sweep(struct sr_writer *writer);

size_t sr_writer_queued_events(const struct sr_writer *writer);
struct sr_writer_totals sr_writer_totals(const struct sr_writer *writer);

/* Closes a file made of blocks that a sink kept, as the flight recorder's is: blocks in order,
 * from one that starts a segment. `size` is their total, and `end_ns` the last one's. */
SR_MUST_CHECK bool sr_index_write(const struct sr_segment *segments, size_t count, uint64_t size,
                                  int64_t end_ns, struct sr_sink sink, struct sr_error *err);

#endif
